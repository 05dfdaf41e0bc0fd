"""Images that hold proton stopping power in place of CT numbers.

Such an image is a CT whose provenance has `is_stopping_power`, and whose values are 1000 × (ratio to water − 1): air
is -1000 and water 0, so that outlining, alignment and image metrics work on it as on any CT.
"""

import SimpleITK as sitk

from DoseReadyLib.images import image_like, values_of
from DoseReadyLib.provenance import provenance_of, with_provenance


def holds_ratios(image: sitk.Image) -> bool:
    """Whether air is about 0 and tissue about 1."""
    values = sitk.GetArrayViewFromImage(image)
    return bool(values.dtype.kind == "f" and -0.2 < values.min() < 0.1 and 0.8 < values.max() < 25)


def marked_as_stopping_power(image: sitk.Image) -> sitk.Image:
    """From an image of plain ratios to water, or one that is on the scale already."""
    scaled = image_like(1000 * (values_of(image) - 1), image) if holds_ratios(image) else image
    provenance = provenance_of(image)
    if scaled is image and provenance.is_stopping_power and provenance.modality:
        return image
    return with_provenance(scaled, provenance, modality=provenance.modality or "CT", is_stopping_power=True)
