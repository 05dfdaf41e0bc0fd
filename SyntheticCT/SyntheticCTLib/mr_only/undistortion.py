"""An MR, or a synthetic CT made from it, put back into its true geometry."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.body import ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import require_kind, shows_air_in_hu
from DoseReadyLib.no_data import NO_DATA_HU, no_data
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from SyntheticCTLib.mr_only.distortion import LEAST_JACOBIAN, Distortion, distortion_of
from SyntheticCTLib.mr_only.measured_fields import MeasuredField
from SyntheticCTLib.mr_only.settings import UndistortionSettings
from SyntheticCTLib.outline import mr_body

CORRECTED = "Its distortion was corrected from {}. Structures drawn before that do not fit it."
SOURCES = ("a measured field", "a B0 map")


@dataclass(frozen=True, eq=False)
class Undistorted:
    image: sitk.Image
    distortion: Distortion

    @property
    def notes(self) -> tuple[str, ...]:
        return provenance_of(self.image).notes

    @property
    def headline(self) -> str:
        figures = self.distortion.figures
        return (
            f"The body was moved by {figures['mean_body_displacement_mm']:.1f} mm on average, and by "
            f"{figures['largest_body_displacement_mm']:.1f} mm at most."
        )

    def summary(self) -> dict[str, Any]:
        return dict(self.distortion.figures)


def undistort(
    image: sitk.Image,
    settings: UndistortionSettings,
    field: MeasuredField | None = None,
    b0_hz: sitk.Image | None = None,
) -> Undistorted:
    """On the image's own grid. Voxels that the scan did not reach are empty in an MR, and marked in a CT."""
    known = provenance_of(image)
    kind = "CT" if known.modality == "CT" or shows_air_in_hu(image) else "MR"
    require_kind(image, kind)
    notes = [CORRECTED.format(source) for source, one in zip(SOURCES, (field, b0_hz), strict=True) if one is not None]
    if set(notes) & set(known.notes):
        raise InputError(f"The {named(image, kind)} has had this correction already. Give the scanner's own image.")
    with progress.stage("Outlining", 0.0, 0.2):
        body = ct_body(image) if kind == "CT" else _mr_body(image)
    with progress.stage("Placing the field", 0.2, 0.5):
        distortion = distortion_of(image, body, settings, field, b0_hz)
    with progress.stage("Correcting", 0.5, 1.0):
        transform = distortion.true_to_mr
        given = images.hu_of(image) if kind == "CT" else images.values_of(image)
        # Linear interpolation would blur a cortex by an amount that changes from place to place.
        moved = sitk.Resample(images.image_like(given, image), image, transform, sitk.sitkBSpline)
        values = np.clip(images.values_of(moved), given.min(), given.max())
        if kind == "MR" and settings.correct_intensity:
            values *= images.regridded(np.maximum(distortion.jacobian, LEAST_JACOBIAN), distortion.grid, image)
        has_data = ~no_data(image) if kind == "CT" else given != 0
        reached = images.resample_mask(images.image_like(has_data, image), image, transform)
        values[~reached] = NO_DATA_HU if kind == "CT" else 0
    labels = known.derived(
        modality=kind,
        technique=known.technique,
        synthetic_method=known.synthetic_method,
        is_stopping_power=known.is_stopping_power,
        notes=(*known.notes, *notes, *distortion.notes),
    )
    return Undistorted(with_provenance(images.image_like(values, image), labels), distortion)


def _mr_body(mr: sitk.Image) -> sitk.Image:
    upright = morphology.upright(mr)
    body = mr_body(images.values_of(upright), images.spacing_zyx_mm(upright))
    if not body.any():
        raise InputError(f"The {named(mr, 'MR')} shows no body, only noise. Check that it is the right series.")
    return images.image_like(body, upright)
