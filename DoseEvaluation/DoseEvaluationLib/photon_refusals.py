"""What an RT Plan can hold that would shape the dose, and that the photon engine does not model."""

from pydicom import Dataset

from DoseEvaluationLib.beam_items import tilts
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS
from DoseReadyLib.dicom.datasets import numbers

SOURCE_AXIS_DISTANCE_MM = 1000.0
_MACHINES = {
    "tomotherapy": ("tomotherapy", "hi-art", "radixact"),
    "Gamma Knife shots": ("gammaplan", "gamma knife"),
    "CyberKnife beams": ("cyberknife", "multiplan"),
    "an MR-linac's magnetic field": ("viewray", "mridian"),
}
"""By words in the name of the maker or model. Their files can look like a linac's, with the delivery left out."""
_ACCESSORIES = {
    "a block": ("NumberOfBlocks", "BlockSequence"),
    "a compensator": ("NumberOfCompensators", "CompensatorSequence"),
    "an applicator or cone": ("ApplicatorSequence",),
}
_FIXED = {
    "NominalBeamEnergy": "an energy that changes",
    "TableTopVerticalPosition": "a couch top that moves",
    "TableTopLongitudinalPosition": "a couch top that moves",
    "TableTopLateralPosition": "a couch top that moves",
}


def unmodelled_in_plan(dataset: Dataset) -> list[str]:
    makers = " ".join(
        str(part.get(word) or "")
        for part in [dataset, *(dataset.get("BeamSequence") or [])]
        for word in ("Manufacturer", "ManufacturerModelName")
    ).lower()
    found = [feature for feature, words in _MACHINES.items() if any(word in makers for word in words)]
    if dataset.get("ApplicationSetupSequence") or any(
        group.get("NumberOfBrachyApplicationSetups") for group in dataset.get("FractionGroupSequence") or []
    ):
        found.append("brachytherapy")
    return found


def unmodelled_in_beam(beam: Dataset, set_up: Dataset) -> list[str]:
    points = beam.ControlPointSequence
    found = _in_source(beam) + _accessories(beam) + tilts(points)
    if (position := set_up.get("PatientPosition")) not in PATIENT_POSITIONS:
        found.append(f"a chair or an unknown patient position ({position or 'none is given'})")
    if set_up.get("ShieldingDeviceSequence"):
        found.append("a shield on the patient")
    if "TBI" in (set_up.get("SetupTechnique"), beam.get("HighDoseTechniqueType")):
        found.append("total body irradiation")
    for word, feature in _FIXED.items():
        values = [value for point in points for value in numbers(point, word)]
        if values and max(values) - min(values) > 0.01:
            found.append(feature)
    return list(dict.fromkeys(found))


def _in_source(beam: Dataset) -> list[str]:
    if (radiation := beam.get("RadiationType")) != "PHOTON":
        return [f"{str(radiation).lower()}s" if radiation else "no radiation type"]
    found = []
    if (unit := beam.get("PrimaryDosimeterUnit") or "MU") != "MU":
        found.append(f"the meterset unit {unit} of a cobalt or tomotherapy unit")
    for distance_mm in numbers(beam, "SourceAxisDistance"):
        if abs(distance_mm - SOURCE_AXIS_DISTANCE_MM) > 1:
            found.append(f"a source-axis distance of {distance_mm:g} mm (an MR-linac, a robot or a cobalt unit)")
    for mode in beam.get("PrimaryFluenceModeSequence") or []:
        if mode.FluenceMode != "STANDARD" and "FFF" not in (name := str(mode.get("FluenceModeID") or "")).upper():
            found.append(f"the fluence mode {name or mode.FluenceMode}")
    return found


def _accessories(beam: Dataset) -> list[str]:
    found = [feature for feature, words in _ACCESSORIES.items() if any(beam.get(word) for word in words)]
    tray_factors = [f for word in ("TotalBlockTrayFactor", "TotalCompensatorTrayFactor") for f in numbers(beam, word)]
    # Some systems write 0 for no tray.
    if not found and any(0 < factor < 0.9995 for factor in tray_factors):
        found.append("a tray")
    for accessory in beam.get("GeneralAccessorySequence") or []:
        if (kind := accessory.get("GeneralAccessoryType")) != "IMAGE_DETECTOR":
            found.append(f"an accessory ({kind or 'of no stated type'})")
    if len(beam.get("WedgeSequence") or []) > 1:
        found.append("more than one wedge")
    return found
