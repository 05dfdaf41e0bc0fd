"""Mask operations within axial planes, on arrays indexed [z, y, x] from an `upright` image."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.images import image_like
from DoseReadyLib.parts import Parts
from DoseReadyLib.provenance import provenance_of, with_provenance

WORD_BITS = 64


def upright(image: sitk.Image) -> sitk.Image:
    """The same voxels, reordered so that the axes run as nearly as they can to left, posterior and superior."""
    if _orientation(image) == "LPS":
        return image
    return with_provenance(sitk.DICOMOrient(image, "LPS"), provenance_of(image))


def stored_like(image: sitk.Image, original: sitk.Image) -> sitk.Image:
    """Undoes `upright`."""
    orientation = _orientation(original)
    stored = image if orientation == "LPS" else sitk.DICOMOrient(image, orientation)
    return image_like(sitk.GetArrayViewFromImage(stored), original)


def _orientation(image: sitk.Image) -> str:
    return sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(image.GetDirection())


def window(radius_mm: float, spacing_zyx_mm: FloatArray) -> tuple[int, ...]:
    """The size in voxels of a square in the axial plane that reaches `radius_mm` from its centre."""
    return (1, *(2 * int(radius_mm / step + 0.5) + 1 for step in spacing_zyx_mm[1:]))


def grown(mask: BoolArray, reach_voxels: Sequence[int]) -> BoolArray:
    """Dilation by a box, in doubling shifts of whole arrays that hold 64 voxels a word."""
    width = mask.shape[-1]
    words = np.zeros((*mask.shape[:-1], width // WORD_BITS + 1), "<u8")
    words.view(np.uint8)[..., : -(-width // 8)] = np.packbits(np.ascontiguousarray(mask), axis=-1, bitorder="little")
    for axis, reach in enumerate(map(int, reach_voxels)):
        lines, done = np.moveaxis(words, axis, 0), 0
        while (step := min(done + 1, reach - done, WORD_BITS - 1)) > 0:
            before = lines.copy(order="K")
            if axis == mask.ndim - 1:
                lines |= before << step | before >> step
                lines[1:] |= before[:-1] >> (WORD_BITS - step)
                lines[:-1] |= before[1:] << (WORD_BITS - step)
            else:
                lines[step:] |= before[:-step]
                lines[:-step] |= before[step:]
            done += step
    return np.unpackbits(words.view(np.uint8), axis=-1, count=width, bitorder="little").view(bool)


def dilated(mask: BoolArray, radius_mm: float, spacing_zyx_mm: FloatArray) -> BoolArray:
    return grown(mask, [size // 2 for size in window(radius_mm, spacing_zyx_mm)])


def eroded(mask: BoolArray, radius_mm: float, spacing_zyx_mm: FloatArray) -> BoolArray:
    """The image's edge erodes nothing."""
    return ~dilated(~mask, radius_mm, spacing_zyx_mm)


def opened(mask: BoolArray, radius_mm: float, spacing_zyx_mm: FloatArray) -> BoolArray:
    return dilated(eroded(mask, radius_mm, spacing_zyx_mm), radius_mm, spacing_zyx_mm)


def closed(mask: BoolArray, radius_mm: float, spacing_zyx_mm: FloatArray) -> BoolArray:
    return eroded(dilated(mask, radius_mm, spacing_zyx_mm), radius_mm, spacing_zyx_mm)


def label_in_plane(mask: BoolArray) -> tuple[IntArray, int]:
    from scipy import ndimage  # Every command loads this module, and SciPy would double the start of some.

    return ndimage.label(mask, np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0))))


def touching(labels: IntArray, count: int, where: BoolArray) -> BoolArray:
    """For each label, whether it has a voxel in `where`. False for the background."""
    found = np.zeros(count + 1, bool)
    found[labels[where]] = True
    found[0] = False
    return found


def reaching_sides(labels: IntArray, count: int) -> BoolArray:
    """For each label, whether it reaches the edge of its axial plane."""
    sides = np.ones(labels.shape, bool)
    sides[:, 1:-1, 1:-1] = False
    return touching(labels, count, sides)


def filled(mask: BoolArray) -> BoolArray:
    """The mask with what it encloses in each axial plane."""
    gaps = Parts(~mask, in_plane=True)
    return ~gaps.mask(gaps.reaching_sides())


def large_parts(mask: BoolArray, share_of_largest: float) -> BoolArray:
    parts = Parts(mask)
    sizes = parts.sizes()
    return parts.mask(sizes >= share_of_largest * sizes.max(initial=0))
