"""CT numbers for what needs X-ray contrast, also from an image of stopping power."""

import SimpleITK as sitk

from DoseEvaluationLib.engines.calibration import GENERIC, Calibration
from DoseEvaluationLib.engines.densities import Quantity, continued_line
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import AIR_HU, image_like, values_of
from DoseReadyLib.provenance import provenance_of, with_provenance

_NODES_HU = tuple(range(-1000, 3001, 5))


def hu_for(values: FloatArray, quantity: Quantity, calibration: Calibration) -> FloatArray:
    """The CT numbers to which the calibration gives these values."""
    return continued_line(values, calibration(_NODES_HU, quantity), _NODES_HU)  # type: ignore[arg-type]


def in_hu(ct: sitk.Image, calibration: Calibration = GENERIC) -> sitk.Image:
    known = provenance_of(ct)
    if not known.is_stopping_power:
        return ct
    values = values_of(ct)
    for plane in values:
        matter = plane > AIR_HU
        plane[matter] = hu_for(1 + plane[matter] / 1000, "stopping_power", calibration)
    return with_provenance(image_like(values, ct), known, is_stopping_power=False)
