"""How a scan was taken: a CT's tube voltage and an MR's sequence. Only numbers are kept, so nothing names a patient."""

import math
from contextlib import suppress

from pydicom import Dataset

_KEYWORDS: dict[str, dict[str, tuple[str, ...]]] = {
    "CT": {"tube_voltage_kv": ("KVP",)},
    "MR": {
        "repetition_time_ms": ("RepetitionTime",),
        "echo_time_ms": ("EchoTime", "EffectiveEchoTime"),
        "inversion_time_ms": ("InversionTime", "InversionTimes"),
        "field_strength_t": ("MagneticFieldStrength",),
    },
}
_MACROS = (
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "CTXRayDetailsSequence",
    "MRTimingAndRelatedParametersSequence",
    "MREchoSequence",
    "MRModifierSequence",
)


def technique_of(dataset: Dataset) -> dict[str, float]:
    """What is missing, zero or malformed is left out."""
    holders, found = _holders(dataset), {}
    for name, keywords in _KEYWORDS.get(str(dataset.get("Modality")), {}).items():
        for holder in holders:
            for keyword in keywords:
                with suppress(TypeError, ValueError):
                    if 0 < (value := float(holder.get(keyword))) < math.inf:
                        found[name] = value
    return found


def add_technique(dataset: Dataset, technique: dict[str, float]) -> None:
    for name, keywords in _KEYWORDS[dataset.Modality].items():
        if name in technique:
            setattr(dataset, keywords[0], f"{technique[name]:.9g}")


def _holders(dataset: Dataset) -> list[Dataset]:
    """An enhanced image keeps these attributes in its functional groups."""
    sequences = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
    groups = [group for keyword in sequences for group in (dataset.get(keyword) or [])[:1]]
    return [dataset, *(item for group in groups for macro in _MACROS for item in (group.get(macro) or [])[:1])]
