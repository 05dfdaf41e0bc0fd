"""What a multi-energy scanner stores as CT images: maps that are not in HU, and HU that no tube's curve fits."""

import re

from pydicom import Dataset

_MAPS = {
    "effective atomic number": r"EFF_ATOMIC_NUM|Z_EFF",
    "electron density": r"ELECTRON_DENSITY|EDW?",
    "material density": r"MAT_SPECIFIC|MAT_FRACTIONAL|MAT_VALUE_BASED|MGML|PCT",
    "modified HU": r"MAT_MODIFIED|HU_MOD",
}
"""By their Image Type or Rescale Type (PS3.3 C.8.2.1.1.1 and C.11.1.1.2)."""
_OTHER_HU = {"VMI": "virtual monoenergetic", "MAT_REMOVED": "multi-energy, with a material removed"}


def spectral_map_of(dataset: Dataset) -> str:
    """What the values are, if they are not CT numbers."""
    return next((what for what, terms in _MAPS.items() if any(re.fullmatch(terms, w) for w in _words(dataset))), "")


def spectral_notes(dataset: Dataset) -> tuple[str, ...]:
    return tuple(
        f"The CT is {what}, so its bone is not that of a 120 kV scan. Dose needs a calibration made for such images."
        for term, what in _OTHER_HU.items()
        if term in _words(dataset)
    )


def _words(dataset: Dataset) -> list[str]:
    if dataset.get("Modality") != "CT":
        return []
    return re.findall(r"\w+", f"{dataset.get('ImageType')} {dataset.get('RescaleType')}")
