"""From exact projections of ellipsoids to a CT in patient coordinates."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from DoseEvaluationLib.ion_plan import IonPlan
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import corners_mm, mask_of, values_of
from DoseReadyLib.no_data import no_data
from DoseReadyLib.provenance import Provenance, provenance_of, with_provenance
from ScatterCorrectionLib.comparison.settings import ComparisonSettings
from ScatterCorrectionLib.correction import correct, way_for, with_water
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.inputs import open_scan
from ScatterCorrectionLib.pipeline import reconstruct
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.scanners.settings import ReadSettings
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings
from ScatterCorrectionLib.set_up import UNPLACED
from ScatterCorrectionLib.settings import CorrectionSettings, DeformationSettings, ReconstructionSettings
from Testing.DoseEvaluation.test_evaluation_engines import PROTONS, WATER
from Testing.ScatterCorrection.ellipsoids import exact_scan, phantom

SCAN = exact_scan(phantom(), Geometry.circular(np.arange(0, 360, 4), (40, 72), 6.0))
BONE_MM, LUNG_MM = (10, 48, -10), (-55, -10, 0)


def reconstructed(scan=SCAN, prior=None, **values):
    return reconstruct(scan, ReconstructionSettings.from_values(values), prior)


def hu_at(ct, point_mm):
    return ct.EvaluateAtPhysicalPoint(np.asarray(point_mm, float).tolist())


def plan_at(*isocentres_mm, **known):
    beam = PROTONS.beams[0]
    beams = tuple(replace(beam, geometry=replace(beam.geometry, isocentre_mm=one)) for one in isocentres_mm)
    return IonPlan(beams, 1, provenance=Provenance(**known))


@pytest.mark.parametrize(
    ("position", "to_patient"),
    [
        ("HFS", lambda x, y, z: (x, y, z)),
        ("FFS", lambda x, y, z: (-x, y, -z)),
        ("HFP", lambda x, y, z: (-x, -y, z)),
        ("HFDL", lambda x, y, z: (y, -x, z)),  # On the left side, down is the patient's left.
    ],
)
def test_the_ct_is_centred_on_the_isocentre_and_sized_along_the_patients_axes(position, to_patient):
    isocentre_mm = np.array([12.0, -30.0, 400.0])
    scan = replace(SCAN, isocentre_mm=tuple(isocentre_mm), provenance=Provenance(patient_position=position))
    (ct,) = reconstructed(scan, size=(50, 40, 12), spacing_mm=(4, 5, 6)).phases
    assert (ct.GetSize(), ct.GetSpacing()) == ((50, 40, 12), (4, 5, 6))
    assert corners_mm(ct).mean(axis=0) == approx(isocentre_mm)
    found = [hu_at(ct, isocentre_mm + to_patient(*point)) for point in (BONE_MM, LUNG_MM)]
    assert found == approx([1000, -750], abs=30)


def test_what_the_scan_did_not_see_is_marked_as_without_data():
    result = reconstructed()
    seen, missing = mask_of(result.field_of_view), no_data(result.phases[0])
    assert missing[seen].mean() < 1e-4 and missing[~seen].mean() > 0.9
    # The detector's 432 mm are 281 mm at the isocentre.
    assert seen[len(seen) // 2].sum() * result.phases[0].GetSpacing()[0] ** 2 == approx(np.pi * 140**2, rel=0.06)


def test_line_integrals_are_taken_as_they_are_on_the_scale_of_the_water_given():
    dimmer = replace(SCAN, line_integrals=0.9 * SCAN.line_integrals)
    assumed, told = reconstructed(dimmer), reconstructed(dimmer, water_mu_per_mm=0.018)
    assert [hu_at(one.phases[0], (0, 20, -30)) for one in (assumed, told)] == approx([-100, 0], abs=15)
    assert told.correction == "none" and "--water-mu" in assumed.notes[-1] and "--water-mu" not in str(told.notes)


def test_a_corrected_scan_keeps_its_own_scale_of_water():
    made = reconstructed(replace(SCAN, state="corrected", water_mu_per_mm=0.02), water_mu_per_mm=0.018)
    assert hu_at(made.phases[0], (0, 20, -30)) == approx(0, abs=15) and "was not used" in made.notes[0]


def test_line_integrals_on_another_scale_reach_a_correction_on_that_of_real_water():
    scan = with_water(replace(SCAN, line_integrals=50 * SCAN.line_integrals), 1.0, "prior")
    np.testing.assert_allclose(scan.line_integrals, SCAN.line_integrals, rtol=1e-5)


def test_a_ct_whose_place_in_the_plan_is_unknown_says_so():
    assert UNPLACED in reconstructed(spacing_mm=12).notes
    assert UNPLACED not in reconstructed(spacing_mm=12, isocentre_mm=(0, 0, 0)).notes
    assert UNPLACED not in reconstructed(replace(SCAN, isocentre_mm=(1, 2, 3)), spacing_mm=12).notes


def test_raw_counts_that_are_left_uncorrected_say_so_in_the_ct():
    (ct,) = reconstructed(replace(SCAN, state="raw"), correction="none").phases
    assert "not fit for dose" in provenance_of(ct).notes[-1]
    assert values_of(ct).min() >= -1500


@pytest.mark.parametrize(
    ("state", "has_prior", "has_model", "way"),
    [
        ("raw", False, False, "kernels"),
        ("given", False, False, "none"),
        ("given", True, False, "prior"),
        ("raw", True, True, "model"),
        ("corrected", True, True, "none"),
    ],
)
def test_the_best_correction_at_hand_is_chosen_and_none_is_made_twice(state, has_prior, has_model, way):
    assert way_for(replace(SCAN, state=state), "auto", has_prior, has_model) == way


@pytest.mark.parametrize(
    ("values", "way_out"),
    [
        ({"correction": "prior"}, "--prior"),
        ({"correction": "model"}, "--model"),
        ({"couch_shift": True}, "--prior"),
        ({"method": "rooster", "phases": 1}, "--phases 2"),
        ({"method": "rooster"}, "--phases 1|3D"),
        ({"size": (64, 64)}, "three"),
        ({"spacing_mm": 0.1}, "larger --spacing"),
        ({"phases": 1, "breathing_signal": "signal.txt"}, "Leave out"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(values, way_out):
    with pytest.raises(InputError, match=way_out):
        reconstructed(**values)


def test_a_corrected_scan_is_not_corrected_again():
    with pytest.raises(InputError, match="corrected already"):
        correct(replace(SCAN, state="corrected"), CorrectionSettings())


def test_a_correction_refuses_a_prior_with_a_model_as_its_command_does():
    with pytest.raises(InputError, match="no use for the prior"):
        correct(SCAN, CorrectionSettings(), [WATER], model=object())


def test_a_prior_of_another_patient_or_in_an_unstated_position_is_refused():
    named = replace(SCAN, provenance=Provenance(identity={"PatientID": "A1"}))
    with pytest.raises(InputError, match="different patient IDs"):
        reconstructed(named, [with_provenance(WATER, identity={"PatientID": "B2"})])
    with pytest.raises(InputError, match="--patient-position FFS"):
        reconstructed(SCAN, [with_provenance(WATER, patient_position="FFS")])


def test_a_plan_places_a_scan_that_does_not_know_its_place_in_the_plans_frame(tmp_path):
    plan = plan_at((1.0, 2.0, 3.0), frame_of_reference_uid="1.2.3", identity={"PatientID": "A1"})
    for frame_uid, own_mm, expected_mm in (
        ("", (0, 0, 0), (1, 2, 3)),
        ("1.2.3", (7, 8, 9), (7, 8, 9)),
        ("4.5", (7, 8, 9), (1, 2, 3)),
    ):
        known = Provenance(frame_of_reference_uid=frame_uid)
        write_scan(replace(SCAN, isocentre_mm=own_mm, provenance=known), tmp_path / "scan", overwrite=True)
        scan = open_scan(tmp_path / "scan", ReadSettings(), plan)
        assert scan.isocentre_mm == expected_mm
    made = provenance_of(reconstructed(scan).phases[0])
    assert (made.frame_of_reference_uid, made.identity, made.patient_position) == ("1.2.3", {"PatientID": "A1"}, "HFS")

    two = plan_at((0.0, 0.0, 0.0), (0.0, 0.0, 80.0), frame_of_reference_uid="1.2.3")
    with pytest.raises(InputError, match="several isocentres"):
        open_scan(tmp_path / "scan", ReadSettings(), two)
    assert open_scan(tmp_path / "scan", ReadSettings(isocentre_mm=(0, 0, 80)), two).isocentre_mm == (0, 0, 80)


@pytest.mark.parametrize(
    "kind", [ReconstructionSettings, DeformationSettings, ComparisonSettings, ScatterTrainingSettings]
)
def test_no_two_settings_of_a_job_share_a_name_or_an_option(kind):
    described = kind.describe()
    assert len({one.name for one in described}) == len({one.option for one in described}) == len(described)
