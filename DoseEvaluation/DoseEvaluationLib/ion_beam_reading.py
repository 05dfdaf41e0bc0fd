"""One beam of an RT Ion Plan. Whatever would shape the dose and is not modelled is refused by name."""

import itertools
import math

import numpy as np
from pydicom import Dataset

from DoseEvaluationLib.beam_items import refuse_unmodelled, tilts
from DoseEvaluationLib.ion_plan import RBE, IonBeam, Layer, RangeShifter, StatedDose
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS, BeamGeometry
from DoseReadyLib.dicom.datasets import numbers
from DoseReadyLib.dicom.items import item
from DoseReadyLib.errors import InputError

FURTHEST_SPOT_MM = 300.0
NEAREST_SOURCE_MM = 1000.0
FURTHEST_SOURCE_MM = 1e9
"""It leaves room for the large number that stands for parallel scanning."""
_THICKNESS = "RangeShifterWaterEquivalentThickness"
_ACCESSORIES = {
    "a block or aperture": ("NumberOfBlocks", "IonBlockSequence"),
    "a compensator": ("NumberOfCompensators", "IonRangeCompensatorSequence"),
    "a wedge": ("NumberOfWedges", "IonWedgeSequence"),
    "a range modulator or ridge filter": ("NumberOfRangeModulators", "RangeModulatorSequence"),
    "jaws or a multileaf collimator": ("IonBeamLimitingDeviceSequence",),
    "an applicator": ("ApplicatorSequence",),
}
_FIXED = {
    "GantryAngle": "a moving gantry",
    "PatientSupportAngle": "a moving couch",
    "IsocenterPosition": "a moving isocentre",
}


def read_beam(beam: Dataset, delivery: Dataset, patient_position: str, source: str) -> IonBeam:
    """`delivery` is the beam's item in the fraction group."""
    name = f"Beam {beam.BeamNumber}"
    subject = f'{name} of plan "{source}"'
    points = list(beam.IonControlPointSequence)
    if len(points) != int(beam.NumberOfControlPoints):
        raise ValueError("control points are missing")
    refuse_unmodelled(subject, _unmodelled(beam, points, patient_position))
    isocentre_mm = numbers(points[0], "IsocenterPosition")
    if len(isocentre_mm) != 3:
        raise InputError(f"{subject} has no isocentre. Export the plan with its patient geometry.")
    gantry_deg, couch_deg = (float(numbers(points[0], word)[0]) for word in ("GantryAngle", "PatientSupportAngle"))
    along_x_mm, along_y_mm = _floats(beam, "VirtualSourceAxisDistances")
    if min(along_x_mm, along_y_mm) < NEAREST_SOURCE_MM:
        raise InputError(f"{subject} has a virtual source under {NEAREST_SOURCE_MM:g} mm away. Check the export.")
    if max(along_x_mm, along_y_mm) > FURTHEST_SOURCE_MM:
        raise ValueError("its virtual source distance is far too large")
    boluses = tuple(int(one.ReferencedROINumber) for one in beam.get("ReferencedBolusSequence", []))
    if len(boluses) < int(beam.get("NumberOfBoli") or 0):
        raise InputError(f"{subject} has a bolus that refers to no structure. Export the plan again.")
    return IonBeam(
        name,
        BeamGeometry(tuple(isocentre_mm.tolist()), gantry_deg, couch_deg, patient_position),
        (float(along_x_mm), float(along_y_mm)),
        _layers(beam, points, delivery, subject),
        _range_shifter(beam, points, subject),
        _stated_dose(delivery),
        bolus_roi_numbers=boluses,
    )


def _floats(dataset: Dataset, keyword: str) -> np.ndarray:
    """A binary floating-point attribute. A spot map too long for its explicit VR arrives as bytes."""
    value = dataset[keyword].value
    values = np.array(np.frombuffer(value, "<f4") if isinstance(value, bytes) else value, dtype=float, ndmin=1)
    if not np.isfinite(values).all():
        raise ValueError(f"{keyword} is not a number")
    return values


def _unmodelled(beam: Dataset, points: list[Dataset], patient_position: str) -> list[str]:
    found = [feature for feature, words in _ACCESSORIES.items() if any(beam.get(word) for word in words)]
    if beam.RadiationType != "PROTON":
        found.append(f"the radiation type {beam.RadiationType}")
    if beam.ScanMode not in ("MODULATED", "MODULATED_SPEC"):
        found.append(f"passive scattering or uniform scanning (scan mode {beam.ScanMode})")
    if beam.get("ModulatedScanModeType") in ("LINEAR", "MIXED"):
        found.append("line scanning")
    settings = [s for point in points for s in point.get("LateralSpreadingDeviceSettingsSequence", [])]
    if any(
        d.get("LateralSpreadingDeviceType") == "SCATTERER" for d in beam.get("LateralSpreadingDeviceSequence", [])
    ) or any(s.get("LateralSpreadingDeviceWaterEquivalentThickness") for s in settings):
        found.append("a scatterer")
    if beam.get("PatientSupportType") == "CHAIR" or patient_position not in PATIENT_POSITIONS:
        found.append(f"a chair or an unknown patient position ({patient_position or 'none is given'})")
    if any(one.get("GeneralAccessoryType") != "IMAGE_DETECTOR" for one in beam.get("GeneralAccessorySequence") or []):
        found.append("an accessory")
    found += tilts(points)
    for word, feature in _FIXED.items():
        if len({tuple(values) for point in points if len(values := numbers(point, word))}) > 1:
            found.append(feature)
    return found


def _layers(beam: Dataset, points: list[Dataset], delivery: Dataset, subject: str) -> tuple[Layer, ...]:
    """In the order of delivery. Control points that follow each other at one energy make one layer."""
    runs: list[tuple[tuple[float, int], np.ndarray]] = []
    energy_mev = float(points[0].NominalBeamEnergy)
    for point in points:
        energy_mev = float(point.get("NominalBeamEnergy") or energy_mev)
        if point.get("NumberOfScanSpotPositions"):
            positions_mm = _floats(point, "ScanSpotPositionMap").reshape(-1, 2)
            table = np.column_stack([positions_mm, _floats(point, "ScanSpotMetersetWeights")])
            if (table[:, 2] < 0).any() or np.abs(positions_mm).max() > FURTHEST_SPOT_MM:
                raise InputError(
                    f"{subject} has a spot of negative weight, or over {FURTHEST_SPOT_MM:g} mm off axis. "
                    "Check the export."
                )
            if table[:, 2].any():
                runs.append(((energy_mev, max(int(point.get("NumberOfPaintings") or 1), 1)), table[table[:, 2] > 0]))
    tables = [(key, np.vstack([table for _, table in run])) for key, run in itertools.groupby(runs, lambda r: r[0])]
    total, final = sum(table[:, 2].sum() for _, table in runs), float(beam.FinalCumulativeMetersetWeight)
    if not (total and abs(total - final) <= 0.005 * final):
        raise InputError(
            f"{subject} has spot weights that add up to {total:g}, not {final:g} as it states. Export it again."
        )
    meterset = numbers(delivery, "BeamMeterset")
    if not (len(meterset) and meterset[0] > 0):
        raise InputError(f"{subject} has no meterset. Calculate the plan in the planning system, then export it.")
    return tuple(Layer(mev, table[:, :2], table[:, 2] * (meterset[0] / final), times) for (mev, times), table in tables)


def _range_shifter(beam: Dataset, points: list[Dataset], subject: str) -> RangeShifter | None:
    listed = {int(one.RangeShifterNumber): one for one in beam.get("RangeShifterSequence", [])}
    states = [point.RangeShifterSettingsSequence for point in points if point.get("RangeShifterSettingsSequence")]
    if (listed or beam.get("NumberOfRangeShifters")) and not points[0].get("RangeShifterSettingsSequence"):
        if len(listed) != 1 or states or beam.RangeShifterSequence[0].get("RangeShifterType") != "BINARY":
            raise InputError(f"{subject} lists a range shifter, but not its setting at the start. Export it again.")
        states = [[item(ReferencedRangeShifterNumber=next(iter(listed)), RangeShifterSetting="IN")]]
    inserted = [[one for one in state if not _is_out(one)] for state in states]
    if not any(inserted):
        return None
    thicknesses_mm = [one.get(_THICKNESS) for one in inserted[0]]
    if not all(_is_same(state, inserted[0]) for state in inserted):
        raise InputError(f"{subject} changes its range shifter between layers, which is not modelled. Split the beam.")
    devices = [listed.get(one.get("ReferencedRangeShifterNumber"), Dataset()) for one in inserted[0]]
    is_single = len(devices) == 1 and inserted[0][0].get("RangeShifterSetting") in ("IN", "1")
    if None in thicknesses_mm and not (is_single and devices[0].get("RangeShifterID")):
        raise InputError(
            f"{subject} has a range shifter of several parts or of no ID, whose water-equivalent thickness it does not "
            "give. Export the plan with Range Shifter Water Equivalent Thickness (300A,0366)."
        )
    stated_mm = [one.get("IsocenterToRangeShifterDistance") for one in inserted[0]]
    distances_mm = [mm or points[0].get("SnoutPosition") for mm in stated_mm]
    if not (
        all(mm and 0 < mm < NEAREST_SOURCE_MM for mm in distances_mm)
        and all(mm is None or 0 < mm < NEAREST_SOURCE_MM for mm in thicknesses_mm)
    ):
        raise InputError(f"{subject} gives no usable position or thickness for its range shifter. Check the export.")
    return RangeShifter(
        math.nan if None in thicknesses_mm else float(sum(thicknesses_mm)),
        float(min(distances_mm)),
        str(devices[0].get("RangeShifterID") or "") if len(devices) == 1 else "",
        distance_is_snout=not any(stated_mm),
    )


def _is_out(setting: Dataset) -> bool:
    """A binary shifter's setting can be a digit for each of its plates."""
    state, thickness_mm = str(setting.get("RangeShifterSetting") or ""), setting.get(_THICKNESS)
    return state == "OUT" or thickness_mm == 0 or (thickness_mm is None and set(state) == {"0"})


def _is_same(state: list[Dataset], first: list[Dataset]) -> bool:
    words = ("ReferencedRangeShifterNumber", "RangeShifterSetting", _THICKNESS)
    return len(state) == len(first) and all(
        later.get(word) in (None, start.get(word)) for later, start in zip(state, first, strict=True) for word in words
    )


def _stated_dose(delivery: Dataset) -> StatedDose | None:
    dose_gy, point_mm = numbers(delivery, "BeamDose"), numbers(delivery, "BeamDoseSpecificationPoint")
    if not (len(dose_gy) and dose_gy[0] > 0):
        return None
    depth_mm = delivery.get("BeamDosePointEquivalentDepth")
    return StatedDose(
        float(dose_gy[0]) * (RBE if delivery.get("BeamDoseType") == "PHYSICAL" else 1.0),
        tuple(point_mm.tolist()) if len(point_mm) == 3 else None,
        float(depth_mm) if depth_mm and 0 < depth_mm < 400 else None,
    )
