"""One beam as an item of an RT Ion Plan."""

import math

import numpy as np
from pydicom import Dataset

from DoseEvaluationLib.beam_items import decimal
from DoseEvaluationLib.ion_plan import IonBeam
from DoseReadyLib.dicom.items import item

FWHM_PER_SIGMA = math.sqrt(8 * math.log(2))
MOST_SPOTS_PER_POINT = 8000
"""An attribute's length has 16 bits."""


def beam_item(beam: IonBeam, number: int, meterset_unit: str) -> Dataset:
    points = _control_points(beam)
    points[0].update(_set_up(beam))
    dataset = item(
        BeamNumber=number,
        BeamName=beam.name,
        BeamType="STATIC",
        RadiationType="PROTON",
        ScanMode="MODULATED",
        ModulatedScanModeType="STATIONARY",
        TreatmentMachineName=_short(beam.machine.name),
        PrimaryDosimeterUnit=meterset_unit,
        VirtualSourceAxisDistances=list(beam.source_distances_mm),
        ReferencedPatientSetupNumber=number,
        TreatmentDeliveryType="TREATMENT",
        NumberOfWedges=0,
        NumberOfCompensators=0,
        NumberOfBoli=len(beam.bolus_roi_numbers),
        NumberOfBlocks=0,
        NumberOfRangeShifters=int(beam.range_shifter is not None),
        NumberOfLateralSpreadingDevices=0,
        NumberOfRangeModulators=0,
        PatientSupportType="TABLE",
        FinalCumulativeMetersetWeight=points[-1].CumulativeMetersetWeight,
        NumberOfControlPoints=len(points),
        IonControlPointSequence=points,
    )
    if beam.bolus_roi_numbers:
        dataset.ReferencedBolusSequence = [item(ReferencedROINumber=roi) for roi in beam.bolus_roi_numbers]
    if shifter := beam.range_shifter:
        name = _short(shifter.identifier) or f"{shifter.water_thickness_mm:.4g} mm water"
        dataset.RangeShifterSequence = [item(RangeShifterNumber=1, RangeShifterID=name, RangeShifterType="BINARY")]
    return dataset


def _short(text: str) -> str:
    """As a DICOM short string."""
    return text.replace("\\", "/")[:16].strip()


def _control_points(beam: IonBeam) -> list[Dataset]:
    """Two for each run of spots: one that starts it and holds the weights, and one that ends it."""
    points: list[Dataset] = []
    delivered = 0.0
    for layer in beam.layers:
        for first in range(0, len(layer.weights), MOST_SPOTS_PER_POINT):
            run = slice(first, first + MOST_SPOTS_PER_POINT)
            for weights in (layer.weights[run], np.zeros_like(layer.weights[run])):
                point = item(
                    ControlPointIndex=len(points),
                    CumulativeMetersetWeight=decimal(delivered),
                    NominalBeamEnergy=decimal(layer.energy_mev),
                    ScanSpotTuneID="Generic",
                    NumberOfScanSpotPositions=len(weights),
                    ScanSpotPositionMap=layer.spots_mm[run].ravel().tolist(),
                    ScanSpotMetersetWeights=weights.tolist(),
                    ScanningSpotSize=[FWHM_PER_SIGMA * mm for mm in beam.machine.source(layer.energy_mev).sigmas_mm],
                    NumberOfPaintings=layer.paintings,
                )
                points.append(point)
                delivered += float(weights.sum())
    return points


def _set_up(beam: IonBeam) -> Dataset:
    dataset = item(
        GantryAngle=decimal(beam.geometry.gantry_deg),
        GantryRotationDirection="NONE",
        GantryPitchAngle=0.0,
        GantryPitchRotationDirection="NONE",
        BeamLimitingDeviceAngle="0",
        BeamLimitingDeviceRotationDirection="NONE",
        PatientSupportAngle=decimal(beam.geometry.couch_deg),
        PatientSupportRotationDirection="NONE",
        TableTopPitchAngle=0.0,
        TableTopPitchRotationDirection="NONE",
        TableTopRollAngle=0.0,
        TableTopRollRotationDirection="NONE",
        TableTopVerticalPosition=None,
        TableTopLongitudinalPosition=None,
        TableTopLateralPosition=None,
        SnoutPosition=None,
        IsocenterPosition=[decimal(value) for value in beam.geometry.isocentre_mm],
    )
    if shifter := beam.range_shifter:
        dataset.SnoutPosition = shifter.distance_mm
        setting = item(ReferencedRangeShifterNumber=1, RangeShifterSetting="IN")
        if not shifter.distance_is_snout:
            setting.IsocenterToRangeShifterDistance = shifter.distance_mm
        if not math.isnan(shifter.water_thickness_mm):
            setting.RangeShifterWaterEquivalentThickness = shifter.water_thickness_mm
        dataset.RangeShifterSettingsSequence = [setting]
    return dataset
