import dataclasses
import subprocess

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.ion_plan import Layer, RangeShifter
from DoseEvaluationLib.meterset import in_protons
from DoseEvaluationLib.plans import read_plan, write_plan
from DoseEvaluationLib.recalculation import recalculate
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS, BeamGeometry
from DoseReadyLib.dicom.items import item
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import values_of
from DoseReadyLib.provenance import provenance_of
from Testing.DoseEvaluation.protons.phantoms import depth_dose, fall_off_mm, field, tank

PLAN = dataclasses.replace(
    field(120, 8, sources_mm=(2000, 2500), shifter=RangeShifter(40, 150, "RS4")),
    fractions=5,
    prescription_gy=10.0,
    target_name="Tümör",
)


def edited(tmp_path, level, **values):
    dataset = pydicom.dcmread(write_plan(PLAN, tmp_path / "plan.dcm"))
    beam, group = dataset.IonBeamSequence[0], dataset.FractionGroupSequence[0]
    first, last = beam.IonControlPointSequence
    parts = {"plan": dataset, "beam": beam, "first": first, "last": last, "delivery": group.ReferencedBeamSequence[0]}
    parts |= {"shifter": first.RangeShifterSettingsSequence[0], "setup": dataset.PatientSetupSequence[0]}
    parts[level].update(item(**values))
    dataset.save_as(tmp_path / "plan.dcm")
    return tmp_path / "plan.dcm"


@given(st.floats(0, 359), st.floats(0, 359), st.sampled_from(PATIENT_POSITIONS), st.sampled_from([1, 30, 8001]))
def test_a_plan_comes_back_as_it_was_written(tmp_path_factory, gantry, couch, position, count):
    random = np.random.default_rng(count)
    layer = Layer(123.45, random.uniform(-100, 100, (count, 2)), random.uniform(1, 1e8, count))
    geometry = BeamGeometry((1.5, -200.25, 1e-3), gantry, couch, position)
    plan = dataclasses.replace(PLAN, beams=(dataclasses.replace(PLAN.beams[0], geometry=geometry, layers=(layer,)),))
    read = read_plan(write_plan(plan, tmp_path_factory.mktemp("plan")))
    (beam,) = read.beams
    assert (read.fractions, read.prescription_gy, read.target_name) == (5, 10, "Tümör")
    assert (beam.range_shifter, beam.source_distances_mm) == (RangeShifter(40, 150, "RS4"), (2000, 2500))
    np.testing.assert_allclose(beam.geometry.beam_to_patient(), geometry.beam_to_patient(), atol=1e-7)
    np.testing.assert_allclose(beam.spots_mm, layer.spots_mm, rtol=1e-6)
    np.testing.assert_allclose(beam.layers[0].weights, layer.weights, rtol=1e-6)


@pytest.mark.parametrize("structure_set_uid", ["", "1.2.3.4"])
def test_a_written_plan_is_valid_dicom_unapproved_and_for_research(tmp_path, program, structure_set_uid):
    plan = dataclasses.replace(PLAN, beams=PLAN.beams + field(70, 4).beams, structure_set_uid=structure_set_uid)
    file = write_plan(plan, tmp_path / "plan.dcm")
    findings = subprocess.run([program("dciodvfy"), file], capture_output=True, encoding="utf-8").stderr
    assert "RTIonPlan" in findings
    assert "Error" not in findings
    dataset = pydicom.dcmread(file)
    assert (dataset.ApprovalStatus, dataset.PlanIntent) == ("UNAPPROVED", "RESEARCH")


@pytest.mark.parametrize(
    ("level", "values", "named"),
    [
        ("beam", {"RadiationType": "ION"}, "radiation type ION"),
        ("beam", {"NumberOfCompensators": 1}, "compensator"),
        ("beam", {"NumberOfWedges": 1, "NumberOfBlocks": 1}, "aperture and a wedge"),
        ("beam", {"NumberOfBoli": 1}, "bolus that refers to no structure"),
        ("beam", {"NumberOfRangeModulators": 1}, "ridge filter"),
        ("beam", {"IonBeamLimitingDeviceSequence": [item(RTBeamLimitingDeviceType="MLCX")]}, "multileaf"),
        ("beam", {"LateralSpreadingDeviceSequence": [item(LateralSpreadingDeviceType="SCATTERER")]}, "scatterer"),
        ("beam", {"ScanMode": "NONE"}, "passive scattering"),
        ("beam", {"ScanMode": "MODULATED_SPEC", "ModulatedScanModeType": "LINEAR"}, "line scanning"),
        ("beam", {"FinalCumulativeMetersetWeight": 5}, "add up to"),
        ("beam", {"TreatmentDeliveryType": "SETUP"}, "no treatment beam"),
        ("beam", {"NumberOfControlPoints": 4}, "control points are missing"),
        ("setup", {"PatientPosition": "SITTING"}, "SITTING"),
        ("first", {"TableTopPitchAngle": 2.0}, "couch pitch"),
        ("first", {"NominalBeamEnergy": 244}, "244 MeV"),
        ("first", {"IsocenterPosition": None}, "no isocentre"),
        ("first", {"ScanSpotMetersetWeights": [float("nan")] * 25}, "not a number"),
        ("last", {"GantryAngle": 10}, "moving gantry"),
        ("last", {"RangeShifterSettingsSequence": [item(RangeShifterSetting="OUT")]}, "changes its range shifter"),
        ("shifter", {"RangeShifterWaterEquivalentThickness": None}, "water-equivalent thickness"),
        ("shifter", {"RangeShifterWaterEquivalentThickness": 150.0}, "stops all its protons"),
        ("delivery", {"BeamMeterset": None}, "no meterset"),
        ("plan", {"FractionGroupSequence": []}, "one fraction group"),
    ],
)
def test_what_the_engine_does_not_model_is_refused_by_name(tmp_path, level, values, named):
    with pytest.raises(InputError, match=f"plan.dcm.*{named}"):
        in_protons(read_plan(edited(tmp_path, level, **values)), DoseSettings())


def test_layers_keep_their_order_their_paintings_and_the_bolus(tmp_path):
    layers = tuple(Layer(mev, np.zeros((1, 2)), np.ones(1), n) for mev, n in ((120, 3), (110, 1), (120, 2)))
    beam = dataclasses.replace(PLAN.beams[0], layers=layers, bolus_roi_numbers=(7,))
    plan = read_plan(write_plan(dataclasses.replace(PLAN, beams=(beam,)), tmp_path))
    assert [(layer.energy_mev, layer.paintings) for layer in plan.beams[0].layers] == [(120, 3), (110, 1), (120, 2)]
    ct, body = tank(20, 10)
    with pytest.raises(InputError, match="bolus, structure number 7"):
        recalculate(plan, ct, DoseSettings(), body)


def test_a_range_shifter_that_is_out_is_not_applied(tmp_path):
    assert read_plan(edited(tmp_path, "shifter", RangeShifterSetting="OUT")).beams[0].range_shifter is None


def test_a_plan_cut_short_anywhere_is_refused(tmp_path):
    whole = write_plan(PLAN, tmp_path / "whole.dcm").read_bytes()
    for length in range(1, len(whole) - 30, 97):
        (tmp_path / "cut.dcm").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"cut\.dcm"):
            read_plan(tmp_path / "cut.dcm")


def test_a_plan_in_mu_that_states_no_dose_needs_the_machines_calibration(tmp_path):
    plan = read_plan(edited(tmp_path, "beam", PrimaryDosimeterUnit="MU"))
    with pytest.raises(InputError, match="--protons-per-mu"):
        in_protons(plan, DoseSettings())
    # PSTAR's stopping powers at 100 and 120 MeV
    weights = in_protons(plan, DoseSettings(protons_per_mu=2))[0][0].layers[0].weights
    assert weights == pytest.approx(2 * 1e8 * 7.289 / 6.38, rel=0.005)


def test_real_plans_with_an_aperture_are_refused_by_name(real_data):
    with pytest.raises(InputError, match="block or aperture"):
        read_plan(real_data("vendor-oddities") / "ion-plan-demo")


def test_a_real_eclipse_plan_keeps_its_fields_and_range_shifter(real_data):
    plan = read_plan(next(real_data("proton-head-phantom").glob("RN*")))
    assert (plan.fractions, plan.meterset_unit, plan.target_name) == (5, "MU", "")
    assert [sum(layer.weights.sum() for layer in beam.layers) for beam in plan.beams] == pytest.approx(
        [5199.03, 5532.59, 4726.13], rel=1e-4
    )
    assert plan.beams[0].range_shifter.water_thickness_mm == 57


def test_a_raystation_plan_has_raystations_range_and_stated_dose_on_one_scale_for_every_ct(real_data):
    plan = read_plan(real_data("proton-water-raystation") / "plan03_sobp_raystation")
    geometry = dataclasses.replace(plan.beams[0].geometry, isocentre_mm=(0, 102.5, 0))
    stated = dataclasses.replace(plan.beams[0].stated_dose, point_mm=geometry.isocentre_mm)
    plan = dataclasses.replace(plan, beams=(dataclasses.replace(plan.beams[0], geometry=geometry, stated_dose=stated),))
    y_mm, dose = depth_dose(plan, *tank(200, 102))
    assert np.interp(102.5, y_mm, dose) == pytest.approx(1.1 * 1.824, rel=0.01)
    # RayStation's 155.9 mm is behind a PMMA slab that is worth 0.8 mm more than water.
    assert fall_off_mm(y_mm, dose) == pytest.approx(155.9 + 0.8, abs=1)
    dense_ct, body = tank(200, 102, inside=lambda x, y, z: 1500 * (y > 20))
    dense = recalculate(plan, dense_ct, DoseSettings(), body)
    assert values_of(dense)[52, 12, 52] == pytest.approx(np.interp(5, y_mm, dose), rel=0.003)
    assert any("not to check the plan's absolute dose" in note for note in provenance_of(dense).notes)


def test_a_plan_in_mu_with_no_depth_for_its_dose_needs_the_machines_calibration(real_data):
    plan = read_plan(real_data("proton-water-raystation") / "plan02_mono")
    with pytest.raises(InputError, match="protons-per-mu"):
        in_protons(plan, DoseSettings())
