"""An image's distortion, from the gradients' measured field and a B0 map. Their displacements add."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import images, morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS, BeamGeometry
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.provenance import named, provenance_of
from SyntheticCTLib.mr_only.measured_fields import MeasuredField, as_transform
from SyntheticCTLib.mr_only.settings import DIRECTIONS, UNSTATED, DistortionSettings

FINEST_MM = 2.0
LARGEST_MM = 40.0
LEAST_JACOBIAN = 0.2
RADIANS_BELOW = 3.2


@dataclass(frozen=True, eq=False)
class Distortion:
    """The MR shows a point at its true position plus the vector there, in patient coordinates."""

    grid: sitk.Image
    vectors_mm: FloatArray
    jacobian: FloatArray
    """A small volume's size in the MR over its true size."""
    figures: dict[str, Any]
    notes: tuple[str, ...]

    @property
    def true_to_mr(self) -> sitk.Transform:
        return as_transform(self.vectors_mm, self.grid)


def distortion_of(
    image: sitk.Image,
    body: sitk.Image,
    settings: DistortionSettings,
    field: MeasuredField | None,
    b0_hz: sitk.Image | None,
) -> Distortion:
    """Over the image's box. The figures, and the refusals, concern the body."""
    grid = images.grid_with_spacing(image, np.maximum(image.GetSpacing(), FINEST_MM))
    parts = [] if field is None else [_carried(field, grid, _patient_to_field(image, settings))]
    parts += [] if b0_hz is None else [_carried(_b0_field(b0_hz, image, settings), grid, None)]
    if not parts:
        raise InputError("There is no measurement of the distortion. Give a field with --field, or a B0 map with --b0.")
    vectors_mm, measured = np.sum([part[0] for part in parts], axis=0), np.all([part[1] for part in parts], axis=0)
    inside, jacobian = images.resample_mask(body, grid), _jacobian(vectors_mm, grid)
    beyond_percent, notes = 100 * float((~measured[inside]).mean()), []
    if beyond_percent:
        beyond = f"{beyond_percent:.3g}% of the body in the {{}} lies beyond where the distortion was measured"
        if settings.beyond_field == "refuse" or not measured[inside].any():
            raise InputError(
                f"{beyond.format(named(image, 'image'))}. Check the field's frame and the magnet's isocentre. To use "
                "the nearest measured displacement there, which is usually too small, pass --beyond-field hold."
            )
        notes.append(f"{beyond.format('image')}, and got the nearest measured displacement, which may be too small.")
    lengths_mm = np.linalg.norm(vectors_mm[inside], axis=1)
    if lengths_mm.max() > LARGEST_MM or jacobian[inside].min() < LEAST_JACOBIAN:
        raise InputError(
            f"The field moves the body by up to {lengths_mm.max():.1f} mm, and its least Jacobian is "
            f"{jacobian[inside].min():.2f}. Over {LARGEST_MM:g} mm or under {LEAST_JACOBIAN:g}, an MR cannot be "
            "restored. Check the field's units and axes, and that a B0 map is unwrapped and smooth."
        )
    figures = {
        "largest_body_displacement_mm": float(lengths_mm.max()),
        "mean_body_displacement_mm": float(lengths_mm.mean()),
        "least_jacobian": float(jacobian[inside].min()),
        "largest_jacobian": float(jacobian[inside].max()),
        "body_beyond_field_percent": beyond_percent,
    }
    return Distortion(grid, vectors_mm, jacobian, figures | (field.figures if field else {}), tuple(notes))


def _patient_to_field(image: sitk.Image, settings: DistortionSettings) -> FloatArray | None:
    """A scanner's frame has the axes of a patient who lies head first and supine."""
    if settings.field_frame != "scanner":
        if settings.magnet_isocentre_mm:
            raise InputError("A field in the patient's frame needs no magnet isocentre. Check --field-frame.")
        return None
    position = (
        provenance_of(image).patient_position if settings.patient_position == "auto" else settings.patient_position
    )
    if position not in PATIENT_POSITIONS:
        raise InputError(
            f"The {named(image, 'image')} does not say how the patient lay, and the field stays with the magnet. "
            "State it with --patient-position."
        )
    if not settings.magnet_isocentre_mm:
        raise InputError(
            f"The {named(image, 'image')} does not say where the magnet's isocentre lay, which moves with the table. "
            "State it with --magnet-isocentre-mm."
        )
    patient_to_room = BeamGeometry(settings.magnet_isocentre_mm, 0.0, 0.0, position).patient_to_beam()
    return BeamGeometry((0.0, 0.0, 0.0), 0.0).beam_to_patient() @ patient_to_room


def _b0_field(b0_hz: sitk.Image, image: sitk.Image, settings: DistortionSettings) -> MeasuredField:
    if not (settings.bandwidth_hz and settings.readout_pixel_mm and settings.readout_towards != UNSTATED):
        raise InputError("A B0 map needs the MR's --bandwidth-hz, --readout-pixel-mm and --readout-towards.")
    if (modality := provenance_of(b0_hz).modality) not in ("", "MR"):
        raise InputError(f"The {named(b0_hz, 'B0 map')} is marked {modality}, not MR. Check which file goes where.")
    require_same_frame(provenance_of(image), "image", provenance_of(b0_hz), "B0 map")
    offsets_hz = images.values_of(b0_hz)
    if np.abs(offsets_hz).max() < RADIANS_BELOW:
        raise InputError(f"The {named(b0_hz, 'B0 map')} is all but zero, as a map of phase or ppm is. Give it in Hz.")
    axes = np.reshape(image.GetDirection(), (3, 3)).T
    along = axes @ DIRECTIONS[settings.readout_towards]
    readout = (axes * np.sign(along)[:, None])[np.abs(along).argmax()]
    shifts_mm = offsets_hz * (settings.readout_pixel_mm / settings.bandwidth_hz)
    # Scanners write zero where there is no signal. Taken as measured, that would tear the skin.
    has_signal = offsets_hz != 0
    covered = morphology.filled(morphology.grown(has_signal, (1, 1, 1)))
    return MeasuredField(_held(shifts_mm, has_signal, b0_hz)[..., None] * readout, images.image_like(covered, b0_hz))


def _carried(field: MeasuredField, grid: sitk.Image, to_field: FloatArray | None) -> tuple[FloatArray, BoolArray]:
    """The vectors on the grid, and where they are measured."""
    matrix, lattice = np.eye(4) if to_field is None else to_field, field.measured
    transform = sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())
    # Interpolation up to the border needs true values just beyond it.
    vectors_mm = _held(field.vectors_mm, morphology.grown(images.mask_of(lattice), (1, 1, 1)), lattice)
    steps = images.patient_to_index(lattice) @ matrix @ images.index_to_patient(grid)
    carried = [
        ndimage.affine_transform(
            one, steps[2::-1, 2::-1], steps[2::-1, 3], grid.GetSize()[::-1], order=1, mode="nearest"
        )
        for one in np.moveaxis(vectors_mm @ matrix[:3, :3], -1, 0)
    ]
    return np.stack(carried, axis=-1), images.resample_mask(lattice, grid, transform)


def _held(values: FloatArray, known: BoolArray, grid: sitk.Image) -> FloatArray:
    """Unknown voxels take the nearest known value, with the seams between them smoothed."""
    if known.all():
        return values
    nearest = ndimage.distance_transform_edt(~known, images.spacing_zyx_mm(grid), False, True)
    held = ndimage.gaussian_filter(values[tuple(nearest)], 1.0, axes=(0, 1, 2), mode="nearest")
    held[known] = values[known]
    return held


def _jacobian(vectors_mm: FloatArray, grid: sitk.Image) -> FloatArray:
    """ITK's own filter ignores an image's direction."""
    along_axes = (vectors_mm @ np.reshape(grid.GetDirection(), (3, 3))).astype(np.float32)
    slopes = [np.gradient(along_axes, mm, axis=2 - n) for n, mm in enumerate(grid.GetSpacing())]
    for n, slope in enumerate(slopes):
        slope[..., n] += 1
    return np.einsum("...v,...v", slopes[0], np.cross(slopes[1], slopes[2]))
