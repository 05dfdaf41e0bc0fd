"""A structure's density override, as the ROI Physical Properties of its observation."""

import math

from pydicom import Dataset

from DoseReadyLib.dicom.datasets import numbers
from DoseReadyLib.dicom.items import item
from DoseReadyLib.structures import Override

_PROPERTIES = {
    "mass_density": "REL_MASS_DENSITY",
    "electron_density": "REL_ELEC_DENSITY",
    "stopping_power": "REL_STOP_RATIO",
    "mean_excitation_ev": "MEAN_EXCI_ENERGY",
}


def override_of(observation: Dataset) -> Override | None:
    """From an item of the RT ROI Observations Sequence. Its values are checked only when a dose needs them."""
    items = {
        str(one.get("ROIPhysicalProperty") or "").upper(): one
        for one in observation.get("ROIPhysicalPropertiesSequence") or []
    }
    mass, electron, stopping, excitation = (_value(items.get(term)) for term in _PROPERTIES.values())
    elements = items.get("ELEM_FRACTION", Dataset()).get("ROIElementalCompositionSequence") or []
    override = Override(
        mass,
        electron,
        stopping,
        excitation,
        tuple(int(one.get("ROIElementalCompositionAtomicNumber") or 0) for one in elements),
        tuple(float(one.get("ROIElementalCompositionAtomicMassFraction") or 0) for one in elements),
        str(observation.get("MaterialID") or "").strip(),
    )
    return None if override == Override() else override


def add_override(observation: Dataset, override: Override) -> None:
    stated = {term: value for name, term in _PROPERTIES.items() if (value := getattr(override, name)) is not None}
    items = [_property(term, value) for term, value in stated.items()]
    if override.atomic_numbers:
        items.append(_property("ELEM_FRACTION", 0.0))
        items[-1].ROIElementalCompositionSequence = list(
            map(_element, override.atomic_numbers, override.mass_fractions)
        )
    if items:
        observation.ROIPhysicalPropertiesSequence = items
    if override.material:
        observation.MaterialID = override.material[:16]


def _value(stated: Dataset | None) -> float | None:
    """A damaged value is NaN, so that the contours still serve for a DVH."""
    try:
        values = numbers(stated or Dataset(), "ROIPhysicalPropertyValue")
    except ValueError:
        return math.nan
    return float(values[0]) if len(values) else None


def _property(term: str, value: float) -> Dataset:
    return item(ROIPhysicalProperty=term, ROIPhysicalPropertyValue=f"{value:.9g}")


def _element(atomic_number: int, mass_fraction: float) -> Dataset:
    return item(
        ROIElementalCompositionAtomicNumber=atomic_number, ROIElementalCompositionAtomicMassFraction=mass_fraction
    )
