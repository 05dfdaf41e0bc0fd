import dataclasses
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from DoseEvaluationLib.photon_plan import ControlPoints, LeafLayer, PhotonPlan, Wedge
from DoseEvaluationLib.plans import read_plan, write_plan
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS
from DoseReadyLib.dicom.items import item
from DoseReadyLib.errors import InputError
from Testing.DoseEvaluation.photon_plans.builders import beam, dataset_of, saved


def random_beam(seed, count, axes, position="HFS"):
    random = np.random.default_rng(seed)
    rises = random.uniform(0.1, 1, count - 1) * (np.arange(count - 1) % 2 == 0)
    steps_deg = random.uniform(-170, 170, (3, count)) * random.integers(0, 2, (3, count))
    weights = np.append(0, np.cumsum(rises)) / np.cumsum(rises)[-1]
    points = ControlPoints(weights, *steps_deg.cumsum(axis=1), random.uniform(-300, 300, (count, 3)))
    layers = tuple(
        LeafLayer(axis, np.linspace(-50, 50, pairs + 1), np.sort(random.uniform(-90, 90, (count, 2, pairs)), axis=1))
        for pairs, axis in enumerate(axes, 4)
    )
    jaws_y_mm = np.sort(random.uniform(-200, 200, (count, 2)))
    changes = {"jaws_x_mm": None} if layers and seed % 2 else {}
    changes |= {"patient_position": position, "is_unflattened": bool(seed % 3), "bolus_roi_numbers": (7,) * (seed % 2)}
    return beam(weights, control_points=points, leaf_layers=layers, jaws_y_mm=jaws_y_mm, **changes)


@given(
    st.integers(0, 999), st.integers(2, 9), st.sampled_from(["", "x", "y", "xx"]), st.sampled_from(PATIENT_POSITIONS)
)
def test_a_plan_comes_back_as_it_was_written(tmp_path_factory, seed, count, axes, position):
    written = random_beam(seed, count, axes, position)
    plan = read_plan(write_plan(PhotonPlan((written,), 7, 14.0, "Tümör"), tmp_path_factory.mktemp("plan")))
    (read,) = plan.beams
    assert (plan.fractions, plan.prescription_gy, plan.target_name) == (7, 14, "Tümör")
    for name in ("monitor_units", "energy_mv", "is_unflattened", "bolus_roi_numbers"):
        assert getattr(read, name) == getattr(written, name)
    np.testing.assert_allclose(read.control_points.cumulative_weights, written.control_points.cumulative_weights)
    for place in np.arange(0, count - 0.9, 0.25):
        matrices = (one.geometry_at(place).beam_to_patient() for one in (read, written))
        np.testing.assert_allclose(*matrices, atol=1e-5)
    assert (read.jaws_x_mm is None) == (written.jaws_x_mm is None)
    np.testing.assert_allclose(read.jaws_y_mm, written.jaws_y_mm, atol=1e-6)
    for ours, theirs in zip(read.leaf_layers, written.leaf_layers, strict=True):
        assert ours.axis == theirs.axis
        np.testing.assert_allclose(ours.boundaries_mm, theirs.boundaries_mm, atol=1e-6)
        np.testing.assert_allclose(ours.positions_mm, theirs.positions_mm, atol=1e-6)


@pytest.mark.parametrize("structure_set_uid", ["", "1.2.3.4"])
def test_a_written_plan_is_valid_dicom(tmp_path, program, structure_set_uid):
    wedged = beam((0, 0.3, 0.3, 1), wedge=Wedge("MOTORIZED", 60, 90, (True, True, False, False), "W60", 0.27))
    beams = (beam(), wedged, random_beam(1, 6, "x"), random_beam(2, 3, "y"))
    file = write_plan(PhotonPlan(beams, 5, 10.0, "PTV", structure_set_uid=structure_set_uid), tmp_path / "plan.dcm")
    findings = subprocess.run([program("dciodvfy"), file], capture_output=True, encoding="utf-8").stderr
    assert "RTPlan" in findings
    assert "Error" not in findings
    assert dataclasses.astuple(read_plan(file).beams[1].wedge) == dataclasses.astuple(wedged.wedge)


@pytest.mark.parametrize(
    ("machine", "mu_per_min", "is_unflattened", "notes"),
    [
        ("Linac", 600, False, 0),
        ("Linac", 1400, True, 1),
        ("V FFF", 520, False, 1),
        ("V FFF", 800, True, 1),
        ("V FFF", None, True, 1),
    ],
)
def test_without_a_fluence_mode_the_dose_rate_tells_the_filter(tmp_path, machine, mu_per_min, is_unflattened, notes):
    dataset = dataset_of(tmp_path, beam())
    written = dataset.BeamSequence[0]
    del written.PrimaryFluenceModeSequence
    written.TreatmentMachineName, written.ControlPointSequence[0].DoseRateSet = machine, mu_per_min
    plan = read_plan(saved(dataset))
    assert plan.beams[0].is_unflattened is is_unflattened
    assert sum("no fluence mode" in note for note in plan.provenance.notes) == notes


def turning(tmp_path, part, angles_deg, directions):
    dataset = dataset_of(tmp_path, beam(np.linspace(0, 1, len(angles_deg))))
    dataset.BeamSequence[0].BeamType = "DYNAMIC"
    for index, point in enumerate(dataset.BeamSequence[0].ControlPointSequence):
        setattr(point, f"{part}Angle", angles_deg[index])
        if index < len(directions):
            setattr(point, f"{part}RotationDirection", directions[index])
    return read_plan(saved(dataset)).beams[0].control_points


@pytest.mark.parametrize(
    ("stated", "directions", "expected"),
    [
        ([5, 5], ["NONE"], [5, 5]),  # This and the next are examples of DICOM PS3.3 C.8.8.14.8.
        ([5, 5], ["CW", "NONE"], [5, 365]),
        ([181, 179], ["CW", "NONE"], [181, 539]),
        ([181, 179], ["CC", "NONE"], [181, 179]),
        ([356, 358, 0, 2, 4], ["CW"], [356, 358, 360, 362, 364]),
        ([184, 182, 180, 178, 176], ["CC"], [184, 182, 180, 178, 176]),
        ([10, 12, 12, 14, 12, 10], ["CW"], [10, 12, 12, 14, 12, 10]),
    ],
)
def test_the_gantry_turns_the_way_that_the_plan_says(tmp_path, stated, directions, expected):
    assert turning(tmp_path, "Gantry", stated, directions).gantry_deg == pytest.approx(expected)


def test_couch_and_collimator_angles_grow_anticlockwise(tmp_path):
    # The standard's third example: a table that turns anticlockwise from 170 to 160 degrees turns by 350.
    assert turning(tmp_path, "PatientSupport", [170, 160], ["CC"]).couch_deg == pytest.approx([170, 520])
    assert turning(tmp_path, "BeamLimitingDevice", [10, 340], ["CW"]).collimator_deg == pytest.approx([10, -20])


def test_an_arc_without_a_direction_is_refused(tmp_path):
    with pytest.raises(InputError, match="does not say which way"):
        turning(tmp_path, "Gantry", [100, 260], ["NONE"])


def test_weights_are_shares_of_the_final_weight_and_what_is_left_out_stays(tmp_path):
    dataset = dataset_of(tmp_path, beam((0, 0.25, 1)))
    dataset.BeamSequence[0].FinalCumulativeMetersetWeight = 100
    for point, weight in zip(points := dataset.BeamSequence[0].ControlPointSequence, (0, 25, 100), strict=True):
        point.CumulativeMetersetWeight = weight
    points[1].BeamLimitingDevicePositionSequence = [item(RTBeamLimitingDeviceType="X", LeafJawPositions=[-7, 7])]
    (read,) = read_plan(saved(dataset)).beams
    assert (read.monitor_units, read.control_points.cumulative_weights.tolist()) == (200, [0, 0.25, 1])
    assert read.jaws_x_mm.tolist() == [[-50, 40], [-7, 7], [-7, 7]]
    assert read.leaf_layers[0].positions_mm[2].tolist() == [[-20, -30, -40], [10, 15, 20]]


@pytest.mark.parametrize(("orientation_deg", "expected"), [(0, (0, 1)), (90, (-1, 0)), (180, (0, -1))])
def test_a_wedges_thin_edge_points_to_the_gantry_and_turns_anticlockwise(orientation_deg, expected):
    assert Wedge("STANDARD", 30, orientation_deg, (True, True)).towards_thin_edge == pytest.approx(expected)


def enhanced(tmp_path, *devices):
    """Each device is its type's code, its angle, its boundaries, its positions and its offset."""
    dataset = dataset_of(tmp_path)
    first = dataset.BeamSequence[0].ControlPointSequence[0]
    del dataset.BeamSequence[0].BeamLimitingDeviceSequence, first.BeamLimitingDevicePositionSequence
    dataset.BeamSequence[0].EnhancedRTBeamLimitingDeviceSequence = [
        item(
            DeviceIndex=index,
            DeviceTypeCodeSequence=[item(CodeValue=code, CodeMeaning="Variable Circular Collimator")],
            BeamModifierOrientationAngle=angle_deg,
            ParallelRTBeamDelimiterDeviceSequence=[item(ParallelRTBeamDelimiterBoundaries=boundaries_mm)],
        )
        for index, (code, angle_deg, boundaries_mm, _, _) in enumerate(devices, 1)
    ]
    first.EnhancedRTBeamLimitingOpeningSequence = [
        item(ReferencedDeviceIndex=index, ParallelRTBeamDelimiterPositions=tips_mm, RTBeamLimitingDeviceOffset=offset)
        for index, (*_, tips_mm, offset) in enumerate(devices, 1)
    ]
    return read_plan(saved(dataset)).beams[0]


def test_the_enhanced_sequence_gives_jaws_and_two_layers(tmp_path):
    read = enhanced(
        tmp_path,
        ("130330", 90, [-200, 200], [-30, 20], [0, 0]),
        ("130331", 0, [-10, 0, 10], [-1, -2, 3, 4], [0, 0]),
        ("130331", 0, [-10, 0, 10], [-5, -6, 7, 8], [1, 5]),
    )
    assert (read.jaws_x_mm, read.jaws_y_mm.tolist()) == (None, [[-30, 20]] * 2)
    assert [layer.boundaries_mm.tolist() for layer in read.leaf_layers] == [[-10, 0, 10], [-5, 5, 15]]
    assert [layer.positions_mm[1].tolist() for layer in read.leaf_layers] == [[[-1, -2], [3, 4]], [[-4, -5], [8, 9]]]


def test_enhanced_leaves_at_a_right_angle_are_counted_against_x(tmp_path):
    (layer,) = enhanced(tmp_path, ("130331", 90, [0, 10, 30], [-1, -2, 3, 4], [0, 0])).leaf_layers
    assert (layer.axis, layer.boundaries_mm.tolist()) == ("y", [-30, -10, 0])
    assert layer.positions_mm[0].tolist() == [[-2, -1], [4, 3]]


def test_an_iris_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match="Variable Circular Collimator"):
        enhanced(tmp_path, ("130332", 0, [0, 1], [0, 1], [0, 0]))
