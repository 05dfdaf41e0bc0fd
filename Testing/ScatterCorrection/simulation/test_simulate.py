from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import hu_of, image_like
from DoseReadyLib.provenance import with_provenance
from ScatterCorrectionLib.simulation.couch import on_treatment_couch
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.simulation.simulate import SIMULATED_SCAN, simulate
from Testing.ScatterCorrection.simulation.cylinders import Cylinder

SMALL = SimulationSettings(frames=4, columns=64, voxel_mm=3, photons=2000)
CT = Cylinder(60, (12, -9)).ct(3.0)


def lung_over_liver(dome_mm):
    z_mm = (np.arange(40) - 19.5)[:, None, None] * 3
    density = (hu_of(CT)[:1] + 1000) * np.interp(z_mm, [dome_mm - 6, dome_mm + 6], [1, 0.25])
    image = sitk.GetImageFromArray((density - 1000).astype(np.float32))
    image.SetSpacing(CT.GetSpacing())
    image.SetOrigin((*CT.GetOrigin()[:2], z_mm.min()))
    return image


def test_a_scan_is_raw_says_that_it_is_simulated_and_is_centred_on_the_patient():
    scan = simulate([with_provenance(CT, frame_of_reference_uid="1.2.3")], replace(SMALL, scanner="varian")).scan
    assert (scan.state, scan.scanner, scan.kvp, scan.line_integrals.shape) == ("raw", "varian", 125, (4, 48, 64))
    assert SIMULATED_SCAN in scan.provenance.notes
    assert scan.provenance.frame_of_reference_uid == "1.2.3"
    assert scan.isocentre_mm == pytest.approx((12, -9, 0), abs=0.1)
    assert scan.air.max() == pytest.approx(1, abs=0.01)


def test_a_seed_gives_one_scan_and_another_seed_another():
    first, again, other = (simulate([CT], replace(SMALL, seed=seed)).scan.line_integrals for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_four_times_the_charge_halves_the_noise():
    def noise(mas):
        simulated = simulate([CT], replace(SMALL, scatter=False, mas_per_frame=mas), keep_primary=True)
        return (simulated.scan.line_integrals - simulated.primary).std()

    assert noise(0.1) / noise(0.4) == pytest.approx(2, rel=0.05)


def test_a_starved_detector_behind_metal_still_gives_finite_numbers():
    metal = image_like((hu_of(CT) + 1000) * 40 - 1000, CT)
    assert np.isfinite(simulate([metal], replace(SMALL, mas_per_frame=0.001)).scan.line_integrals).all()


def test_the_diaphragms_shadow_follows_the_true_breathing():
    phases = [lung_over_liver(dome_mm) for dome_mm in (0, -10, 0, 10)]
    simulated = simulate(phases, replace(SMALL, mode="full", frames=60, duration_s=20, scatter_step_deg=45))
    liver = simulated.scan.line_integrals[:, :, 28:36].mean(axis=(1, 2))
    assert np.corrcoef(liver, simulated.breathing.depth)[0, 1] < -0.98


@pytest.mark.parametrize(("position", "side"), [("HFS", 1), ("HFP", -1)])
def test_the_couch_lies_under_the_patient_and_is_worth_7_mm_of_water(position, side):
    [lying] = on_treatment_couch([with_provenance(CT, patient_position=position)])
    column = lying.TransformPhysicalPointToIndex((150.0, 0.0, 0.0))[0]
    density = hu_of(lying)[0, :, column] / 1000 + 1
    assert 3 * density.sum() == pytest.approx(2 * 2 * 1.2 + 46 * 0.05, rel=0.02)
    assert side * (lying.GetOrigin()[1] + 3 * np.average(np.arange(len(density)), weights=density) + 9) > 80


def test_progress_runs_to_the_end():
    fractions = []
    with progress.listening(lambda fraction, _: fractions.append(fraction)):
        simulate([CT], SMALL)
    assert np.diff(fractions).min() > -1e-9
    assert fractions[-1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("phases", "changes", "cause"),
    [
        ([], {}, "no CT"),
        ([CT, CT], {}, "Nothing moves"),
        ([CT, CT[1:]], {}, "not on the first phase's grid"),
        ([CT * 0 - 1000], {}, "only air"),
        ([CT * float("nan")], {}, "not finite"),
        ([with_provenance(CT, is_stopping_power=True)], {}, "stopping powers"),
        ([CT], {"isocentre_mm": (0, 0, 500)}, "outside the CT"),
        ([CT], {"isocentre_mm": (0, 0)}, "Give three"),
        ([CT], {"frames": 5000, "columns": 2048}, "Choose fewer"),
        ([Cylinder(400).ct(10.0)], {"isocentre_mm": (200, 0, 0)}, "detector passes at 536 mm"),
    ],
)
def test_what_cannot_be_scanned_is_refused_with_the_cause(phases, changes, cause):
    with pytest.raises(InputError, match=cause):
        simulate(phases, replace(SMALL, **changes))
