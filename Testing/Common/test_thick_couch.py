import numpy as np
import pytest

from DoseReadyLib import images
from DoseReadyLib.body import ct_body
from DoseReadyLib.provenance import with_provenance
from Testing.Common.test_body import X, Y, Z, outline, scan, slab

TRUNK = (X / (130 + 0.2 * Z)) ** 2 + ((Y + 30) / 80) ** 2 <= 1


@pytest.mark.parametrize(
    "couch",
    [
        slab(51, 40),
        slab(51, 70),
        slab(51, 200),
        slab(60, 50),
        slab(51 - X**2 / 1500, 50),
        slab(51, 60 - X**2 / 900),
        slab(51, 20) | slab(85, 25),
    ],
    ids=["40 mm", "70 mm", "to the edge", "under a pad", "curved", "thinner at its sides", "overlay on a cradle"],
)
@pytest.mark.parametrize("couch_hu", [200, -300])
def test_a_thick_couch_is_no_part_of_the_body(couch, couch_hu):
    assert (outline((couch, couch_hu), (TRUNK, 0)) ^ TRUNK).sum() <= 0.004 * TRUNK.sum()


def test_a_thick_couch_under_a_prone_patient_is_left_out():
    turned = scan((slab(51, 50)[:, ::-1], 200), (TRUNK[:, ::-1], 0))
    body = images.mask_of(ct_body(with_provenance(turned, patient_position="HFP")))
    assert (body[:, ::-1] ^ TRUNK).sum() <= 0.004 * TRUNK.sum()


@pytest.mark.parametrize("arm_mm", [25, 35, 42])
def test_arms_beside_the_trunk_do_not_make_its_back_a_couch(arm_mm):
    """In a short scan, where anatomy is as steady as a couch, and as dense as one."""
    trunk = (X / 115) ** 2 + (Y / 100) ** 2 <= 1
    arms = (np.abs(X) - 100 - arm_mm) ** 2 + (Y - 100 + arm_mm) ** 2 <= arm_mm**2
    assert outline((trunk | arms, 100))[trunk | arms].mean() > 0.999


def test_a_blurred_top_above_a_sharp_floor_is_no_skin():
    top, floor = slab(52, 2), slab(100, 4)
    body = outline((top, -600), (top & (np.abs(X) < 30), 100), (floor, 200), (TRUNK, 0))
    assert not body[Y > 51].any()
    assert body[TRUNK].mean() > 0.999


def test_solid_water_under_a_round_phantom_stays_with_it():
    phantom = TRUNK | slab(51, 50)
    assert outline((phantom, 10))[phantom].mean() > 0.999


def test_the_edge_of_what_was_seen_is_no_couch_top():
    trunk = (X / 140) ** 2 + (Y / 100) ** 2 + 0 * Z <= 1
    shown = np.broadcast_to((np.abs(X) < 50) | (np.abs(Y - 68) > 6), trunk.shape)
    body = images.mask_of(ct_body(scan((trunk, 0)), shown))
    assert (body ^ trunk).sum() <= 0.004 * trunk.sum()
