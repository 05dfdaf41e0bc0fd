"""Inputs that differ from a model's in ways that are easy to miss."""

import numpy as np
import pytest

from DoseReadyLib.files import read_image
from DoseReadyLib.images import hu_of
from DoseReadyLib.phantoms import generate
from SyntheticCTLib.checks.resemblance import against_training, ranges_of
from SyntheticCTLib.checks.traits import is_cropped, traits_of
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import PreparationSettings

AS_SCANNED = PreparationSettings(correct_bias=False)


def findings(mr, training):
    return list(against_training(traits_of(mr), ranges_of(map(traits_of, training)), is_cropped(mr)))


def test_a_bright_bladder_tells_a_t2_pelvis_from_a_t1_one():
    known, unseen = (generate("pelvis", seed, ("t1", "t2"), (5, 5, 8)).mrs for seed in (20, 24))
    for trained, other in (("t1", "t2"), ("t2", "t1")):
        training = [prepare([known[trained]], PreparationSettings())]
        assert not findings(prepare([unseen[trained]], PreparationSettings()), training)
        assert any(
            "as in a T2" in one.text for one in findings(prepare([unseen[other]], PreparationSettings()), training)
        )


def test_a_real_buttock_without_a_bones_shaft_is_no_leg(real_data):
    leg, other_leg, buttock = (
        prepare([read_image(real_data(f"sarcoma-{site}") / name / "mr.mha", "MR")], AS_SCANNED)
        for site, name in (("leg", "STS_038"), ("leg", "STS_050"), ("pelvis", "STS_002"))
    )
    assert not findings(other_leg, [leg])
    assert [one.kind for one in findings(buttock, [leg]) if "cortex" in one.text] == ["site"]


def test_muscle_and_not_lung_sets_the_scale_of_a_ute_thorax():
    thorax = generate("thorax", 0, ("ute1", "ute2"), (6, 6, 10))
    later = prepare(list(thorax.mrs.values()), AS_SCANNED, names=list(thorax.mrs)).contrast("ute2")
    assert np.median(later[np.abs(hu_of(thorax.ct) - 48) < 20]) == pytest.approx(1, abs=0.2)
