"""One beam as an item of an RT Plan."""

import numpy as np
from pydicom import Dataset

from DoseEvaluationLib.beam_items import decimal
from DoseEvaluationLib.control_point_reading import ROTATIONS
from DoseEvaluationLib.photon_plan import PhotonBeam, Wedge
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.items import item


def photon_beam_item(beam: PhotonBeam, number: int) -> Dataset:
    definitions, openings = _collimator(beam)
    points = beam.control_points
    angles_deg = (points.gantry_deg, points.collimator_deg, points.couch_deg)
    settings = np.column_stack([*angles_deg, points.isocentres_mm, *openings.values()])
    moves_with_beam_on = np.diff(settings, axis=0)[np.diff(points.cumulative_weights) > 0].any()
    mode = (
        item(FluenceMode="NON_STANDARD", FluenceModeID="FFF") if beam.is_unflattened else item(FluenceMode="STANDARD")
    )
    dataset = item(
        BeamNumber=number,
        BeamName=beam.name,
        BeamType="DYNAMIC" if moves_with_beam_on else "STATIC",
        RadiationType="PHOTON",
        PrimaryFluenceModeSequence=[mode],
        TreatmentMachineName="Generic",
        PrimaryDosimeterUnit="MU",
        SourceAxisDistance=decimal(beam.source_axis_distance_mm),
        BeamLimitingDeviceSequence=definitions,
        ReferencedPatientSetupNumber=number,
        TreatmentDeliveryType="TREATMENT",
        NumberOfWedges=int(beam.wedge is not None),
        NumberOfCompensators=0,
        NumberOfBoli=len(beam.bolus_roi_numbers),
        NumberOfBlocks=0,
        FinalCumulativeMetersetWeight="1",
        NumberOfControlPoints=len(points),
        ControlPointSequence=_control_points(beam, openings),
    )
    if beam.wedge:
        dataset.WedgeSequence = [_wedge(beam.wedge)]
    if beam.bolus_roi_numbers:
        dataset.ReferencedBolusSequence = [item(ReferencedROINumber=roi) for roi in beam.bolus_roi_numbers]
    return dataset


def _decimals(values: FloatArray) -> list[str]:
    return [decimal(value) for value in values]


def _collimator(beam: PhotonBeam) -> tuple[list[Dataset], dict[str, FloatArray]]:
    """The devices, and by their types the positions at every control point. Two layers are named as Varian does."""
    jaws = {"ASYMX": beam.jaws_x_mm, "ASYMY": beam.jaws_y_mm}
    openings = {kind: positions_mm for kind, positions_mm in jaws.items() if positions_mm is not None}
    definitions = [item(RTBeamLimitingDeviceType=kind, NumberOfLeafJawPairs=1) for kind in openings]
    for number, layer in enumerate(beam.leaf_layers, 1):
        is_stacked = sum(other.axis == layer.axis for other in beam.leaf_layers) > 1
        kind = f"MLC{layer.axis.upper()}{number if is_stacked else ''}"
        openings[kind] = layer.positions_mm.reshape(len(beam.control_points), -1)
        definition = item(
            RTBeamLimitingDeviceType=kind,
            NumberOfLeafJawPairs=len(layer.boundaries_mm) - 1,
            LeafPositionBoundaries=_decimals(layer.boundaries_mm),
        )
        definitions.append(definition)
    return definitions, openings


def _control_points(beam: PhotonBeam, openings: dict[str, FloatArray]) -> list[Dataset]:
    """The first holds every setting, and each of the others all those that change anywhere in the beam."""
    points = beam.control_points
    items = [
        item(ControlPointIndex=index, CumulativeMetersetWeight=decimal(weight))
        for index, weight in enumerate(points.cumulative_weights)
    ]

    def stating(values: FloatArray) -> list[tuple[Dataset, FloatArray]]:
        return list(zip(items, values, strict=True))[: None if np.ptp(values, axis=0).any() else 1]

    angles = (points.gantry_deg, points.collimator_deg, points.couch_deg)
    for (angle_word, direction_word, rising), angles_deg in zip(ROTATIONS.values(), angles, strict=True):
        directions = {0: "NONE", 1: rising, -1: "CC" if rising == "CW" else "CW"}
        signs = np.sign(np.diff(angles_deg, append=angles_deg[-1]).round(6))
        for (point, angle_deg), sign in zip(stating(angles_deg), signs, strict=False):
            setattr(point, angle_word, decimal(round(float(angle_deg), 6) % 360))
            setattr(point, direction_word, directions[sign])
    for point, isocentre_mm in stating(points.isocentres_mm):
        point.IsocenterPosition = _decimals(isocentre_mm)
    for kind, positions_mm in openings.items():
        for point, row_mm in stating(positions_mm):
            opening = item(RTBeamLimitingDeviceType=kind, LeafJawPositions=_decimals(row_mm))
            point.BeamLimitingDevicePositionSequence = [*point.get("BeamLimitingDevicePositionSequence", []), opening]
    if beam.wedge:
        for point, is_in in stating(np.array(beam.wedge.inserted, dtype=float)):
            point.WedgePositionSequence = [item(ReferencedWedgeNumber=1, WedgePosition="IN" if is_in else "OUT")]
    items[0].update(
        item(
            NominalBeamEnergy=decimal(beam.energy_mv),
            TableTopEccentricAngle="0",
            TableTopEccentricRotationDirection="NONE",
            TableTopVerticalPosition=None,
            TableTopLongitudinalPosition=None,
            TableTopLateralPosition=None,
        )
    )
    return items


def _wedge(wedge: Wedge) -> Dataset:
    return item(
        WedgeNumber=1,
        WedgeType=wedge.kind,
        WedgeID=wedge.name,
        WedgeAngle=round(wedge.angle_deg),
        WedgeFactor=decimal(wedge.factor) if wedge.factor else None,
        WedgeOrientation=decimal(wedge.orientation_deg),
    )
