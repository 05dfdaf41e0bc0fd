import copy

import numpy as np
import pytest

from DoseEvaluationLib.plans import read_plan, write_plan
from DoseReadyLib.dicom.items import item
from DoseReadyLib.errors import InputError
from Testing.DoseEvaluation.photon_plans.builders import beam, dataset_of, saved


def course_mu(plan):
    return [plan.fractions * one.monitor_units for one in plan.beams]


def test_fraction_groups_add_up_to_the_whole_course(tmp_path):
    dataset = dataset_of(tmp_path, beam(), beam(monitor_units=50.0), fractions=23)
    boost = copy.deepcopy(dataset.FractionGroupSequence[0])
    boost.update(item(FractionGroupNumber=2, NumberOfFractionsPlanned=7, NumberOfBeams=1))
    boost.ReferencedBeamSequence = [item(ReferencedBeamNumber=2, BeamMeterset=300)]
    dataset.FractionGroupSequence.append(boost)
    plan = read_plan(saved(dataset))
    assert course_mu(plan) == pytest.approx([23 * 200, 23 * 50 + 7 * 300])
    assert plan.prescription_gy is None
    assert "2 fraction groups" in plan.provenance.notes[0]


@pytest.mark.parametrize(
    ("kind", "meterset", "counts", "note"),
    [
        ("SETUP", None, False, ""),
        ("SETUP", 3, False, "set-up beam"),
        ("OPEN_PORTFILM", None, False, ""),
        ("IMAGE_BEAM", 5, True, "imaging beam"),
        ("TREATMENT", 0, False, "meterset of zero"),
        ("TREATMENT", None, False, "taken for a set-up field"),
    ],
)
def test_a_beam_counts_if_it_is_delivered_and_the_notes_say_so(tmp_path, kind, meterset, counts, note):
    dataset = dataset_of(tmp_path, beam(), beam(leaf_layers=()))
    dataset.BeamSequence[1].TreatmentDeliveryType = kind
    dataset.FractionGroupSequence[0].ReferencedBeamSequence[1].BeamMeterset = meterset
    plan = read_plan(saved(dataset))
    assert course_mu(plan) == [1000] + ([5 * meterset] if counts else [])
    assert [note in one for one in plan.provenance.notes] == [True] * bool(note)


def devices(*kinds):
    return [item(RTBeamLimitingDeviceType=kind, NumberOfLeafJawPairs=1) for kind in kinds]


def opening(kind, *positions_mm):
    return [item(RTBeamLimitingDeviceType=kind, LeafJawPositions=list(positions_mm))]


def wedge(kind, **values):
    return item(WedgeType=kind, **{"WedgeAngle": 30, "WedgeOrientation": 0} | values)


@pytest.mark.parametrize(
    ("level", "values", "named"),
    [
        ("plan", {"Manufacturer": "ViewRay"}, "magnetic field"),
        ("plan", {"ManufacturerModelName": "CyberKnife"}, "CyberKnife"),
        ("plan", {"FractionGroupSequence": []}, "fraction group"),
        ("group", {"NumberOfFractionsPlanned": None}, "number of fractions"),
        ("group", {"NumberOfBrachyApplicationSetups": 1}, "brachytherapy"),
        ("group", {"NumberOfBeams": 2}, "lacks some of its beams"),
        ("delivery", {"BeamMeterset": None}, "no meterset"),
        ("delivery", {"BeamMeterset": -5}, "no meterset"),
        ("delivery", {"ReferencedBeamNumber": 9}, "beam 9 is missing"),
        ("setup", {"PatientPosition": "SITTING"}, "SITTING"),
        ("setup", {"ShieldingDeviceSequence": [item(ShieldingDeviceType="EYE")]}, "shield"),
        ("beam", {"RadiationType": "NEUTRON"}, "neutrons"),
        ("beam", {"PrimaryDosimeterUnit": "MINUTE"}, "cobalt"),
        ("beam", {"SourceAxisDistance": 1435}, "1435 mm"),
        ("beam", {"HighDoseTechniqueType": "TBI"}, "total body"),
        ("beam", {"PrimaryFluenceModeSequence": [item(FluenceMode="NON_STANDARD", FluenceModeID="SRS")]}, "mode SRS"),
        ("beam", {"NumberOfBlocks": 1}, "a block"),
        ("beam", {"NumberOfCompensators": 1}, "compensator"),
        ("beam", {"TotalBlockTrayFactor": 0.97}, "a tray"),
        ("beam", {"ApplicatorSequence": [item(ApplicatorType="PHOTON_CIRC")]}, "cone"),
        ("beam", {"GeneralAccessorySequence": [item(GeneralAccessoryType="GRATICULE")]}, "GRATICULE"),
        ("beam", {"NumberOfBoli": 1}, "which structure"),
        ("beam", {"NumberOfWedges": 1}, "wedge that it does not describe"),
        ("beam", {"WedgeSequence": [wedge("STANDARD"), wedge("DYNAMIC")]}, "more than one wedge"),
        ("beam", {"WedgeSequence": [wedge("STANDARD", WedgeOrientation=None)]}, "orientation"),
        ("beam", {"WedgeSequence": [wedge("MOTORIZED")]}, "how many of its monitor units"),
        ("beam", {"WedgeSequence": [wedge(None)]}, "wedge of no stated type"),
        ("beam", {"BeamLimitingDeviceSequence": devices("IRIS")}, "collimator IRIS"),
        ("beam", {"BeamLimitingDeviceSequence": devices("X", "Y")}, "do not match"),
        ("beam", {"FinalCumulativeMetersetWeight": 100}, "do not rise from 0 to 100"),
        ("beam", {"NumberOfControlPoints": 3}, "control points are missing"),
        ("first", {"TableTopPitchAngle": 1.5}, "couch pitch"),
        ("first", {"TableTopRollAngle": 358.0}, "couch roll"),
        ("first", {"TableTopEccentricAngle": 90}, "eccentric"),
        ("first", {"IsocenterPosition": None}, "no isocentre"),
        ("first", {"BeamLimitingDeviceAngle": None}, "no collimator angle"),
        ("first", {"NominalBeamEnergy": None}, "no energy"),
        ("last", {"NominalBeamEnergy": 15}, "energy that changes"),
        ("last", {"BeamLimitingDevicePositionSequence": opening("ASYMX", 10, -10)}, "cross"),
        ("last", {"BeamLimitingDevicePositionSequence": opening("MLCX", 1, 2, 3, 4)}, "do not match"),
    ],
)
def test_what_the_engine_does_not_model_is_refused_by_name(tmp_path, level, values, named):
    dataset = dataset_of(tmp_path)
    group, (first, last) = dataset.FractionGroupSequence[0], dataset.BeamSequence[0].ControlPointSequence
    parts = {"plan": dataset, "beam": dataset.BeamSequence[0], "first": first, "last": last, "group": group}
    parts |= {"delivery": group.ReferencedBeamSequence[0], "setup": dataset.PatientSetupSequence[0]}
    parts[level].update(item(**values))
    with pytest.raises(InputError, match=f"plan.dcm.*{named}"):
        read_plan(saved(dataset))


def test_a_plan_cut_short_anywhere_is_refused(tmp_path):
    dataset_of(tmp_path, beam(), beam())
    whole = (tmp_path / "plan.dcm").read_bytes()
    for length in range(1, len(whole) - 30, 61):
        (tmp_path / "cut.dcm").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"cut\.dcm"):
            read_plan(tmp_path / "cut.dcm")


@pytest.mark.parametrize(
    ("folder", "named"),
    [("eclipse-electron", "electrons"), ("gammaplan", "Gamma Knife"), ("tomotherapy", "tomotherapy")],
)
def test_other_kinds_of_machine_are_refused_by_name(real_data, folder, named):
    with pytest.raises(InputError, match=named):
        read_plan(real_data("vendor-oddities") / folder)


@pytest.mark.parametrize(
    ("path", "monitor_units", "arcs_deg", "leaves", "is_unflattened"),
    [
        ("halcyon", 5 * (2 + 3560.987 + 2992.060), [0, 0, -355, 355], [("x", 28), ("x", 29)], True),
        ("iplan-mlcy", 5 * (389 + 428 + 453), [60, -120, -120], [("y", 26)], False),
        ("monaco-lung-vmat", 3 * 600.262, [180], [("x", 80)], False),
        ("monaco-three-fraction-groups", 13 * 250 + 12 * 240 + 25 * 230, [0] * 6, [("x", 80)], False),
        ("pinnacle-lung-vmat", 10 * 2 * 532.8, [359.9] * 2, [("x", 80)], False),
        ("eclipse-phantom-plans/VMAT_PLAN_WITH_SETUP_FIELDS.dcm", 2 * 503.577, [358, -358], [("x", 60)], False),
    ],
)
def test_vendors_plans_are_read_whole(real_data, tmp_path, path, monitor_units, arcs_deg, leaves, is_unflattened):
    plan = read_plan(real_data("vendor-oddities") / path)
    for read in (plan, read_plan(write_plan(plan, tmp_path))):
        assert sum(course_mu(read)) == pytest.approx(monitor_units, rel=1e-5)
        assert [np.diff(one.control_points.gantry_deg).sum() for one in read.beams] == pytest.approx(arcs_deg, abs=1)
        assert [(layer.axis, len(layer.boundaries_mm) - 1) for layer in read.beams[-1].leaf_layers] == leaves
        assert read.beams[-1].is_unflattened == is_unflattened


def test_a_bolus_stays_with_the_beams_that_refer_to_it(real_data):
    plan = read_plan(real_data("vendor-oddities") / "monaco-three-fraction-groups")
    assert [one.bolus_roi_numbers for one in plan.beams] == [(41,)] * 2 + [()] * 4
