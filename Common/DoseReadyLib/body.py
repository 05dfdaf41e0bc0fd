"""The patient's outline in a CT, and the CT without what lies outside it."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.couch import LEAST_HOLLOW_MM, are_rails, couch_region, is_thick
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import AIR_HU, above, hu_of, image_like, resample_mask, spacing_zyx_mm
from DoseReadyLib.no_data import NO_DATA_HU, no_data
from DoseReadyLib.parts import Parts
from DoseReadyLib.provenance import labelled, named, provenance_of

SKIN_HU = -500.0
"""Halfway from air to tissue, so that blur does not move the outline."""
BLURRED_SHELL_HU = -750.0
"""In a blurred image a thin couch top reaches skin's level only where the patient lies on it."""
SHELL_RADIUS_MM = 4.0
"""Couch shells, masks and sheets are thinner than twice this."""
APPENDAGE_LENGTH_MM = 80.0
"""Thin parts that join the body are anatomy (an ear, the nose) up to this length, and equipment beyond it."""
LIMB_RADIUS_MM = 10.0
LUNG_ABOVE_AIR_HU = 120.0
SLAB_ABOVE_AIR_HU = 200.0
"""Cushions and foam are lighter than this."""
SLAB_RADIUS_MM = 7.0
DENSEST_AIR_HU = -850.0
WATER_LIKE_HU = 60.0


def ct_body(ct: sitk.Image, shown: BoolArray | None = None) -> sitk.Image:
    """A mask of the patient, lungs and gas included, couch and other equipment left out.

    `shown` marks the voxels of an upright CT in which a couch would show. By default they are all that have data.
    """
    turned = morphology.upright(ct)
    hu, spacing = sitk.GetArrayViewFromImage(turned), spacing_zyx_mm(turned)
    position = provenance_of(ct).patient_position
    couch = _couch(hu, ~no_data(turned) if shown is None else shown, spacing, position)
    light = ~above(hu, SKIN_HU)
    solid = ~(light | couch)
    air_hu = float(np.clip(hu.min(), AIR_HU, DENSEST_AIR_HU))
    solid |= _lung_slabs(above(hu, air_hu + SLAB_ABOVE_AIR_HU) & light, solid, spacing)
    core = _thick_parts(morphology.opened(solid, SHELL_RADIUS_MM, spacing), spacing, position)
    if not core.any():
        raise InputError(f"The {named(ct, 'CT')} shows no body: nothing solid is denser than {SKIN_HU:.0f} HU.")
    tissue = solid & morphology.dilated(core, max(SHELL_RADIUS_MM / 2, *spacing[1:]), spacing)
    tissue |= _slivers(solid, spacing)
    tissue |= _appendages(solid & ~tissue, tissue, spacing)
    return morphology.stored_like(
        image_like(_with_cavities(tissue, above(hu, air_hu + LUNG_ABOVE_AIR_HU) & light, spacing), turned), ct
    )


def without_couch(ct: sitk.Image, body: sitk.Image) -> sitk.Image:
    """The CT with air outside the body. The skin's partial volume is kept, since it holds part of the patient."""
    hu, inside = hu_of(ct), resample_mask(body, ct)
    skin = morphology.grown(inside, (1, 1, 1)) & (hu <= SKIN_HU)
    hu[~(inside | skin)] = AIR_HU
    hu[no_data(ct)] = NO_DATA_HU
    return labelled(image_like(hu, ct), provenance_of(ct))


def _couch(hu: FloatArray, shown: BoolArray, spacing: FloatArray, position: str) -> BoolArray:
    """[y, x]. No couch is a thick slab of water: that is part of a phantom, and is there at treatment too."""
    sharp, blurred = (
        couch_region(solid, shown, spacing, position) if solid.any() else np.zeros(hu.shape[1:], bool)
        for solid in (above(hu, level) & shown for level in (SKIN_HU, BLURRED_SHELL_HU))
    )
    # Of a hollow couch whose top is blurred, the floor alone can reach skin's level.
    is_floor = (blurred.sum() - sharp.sum()) / hu.shape[2] * spacing[1] >= LEAST_HOLLOW_MM
    couch = blurred if is_floor or not sharp.any() else sharp
    return couch & (not is_thick(couch & (np.abs(hu[len(hu) // 2]) < WATER_LIKE_HU), spacing))


def _thick_parts(solid: BoolArray, spacing: FloatArray, position: str) -> BoolArray:
    """The largest part, others as thick as a limb, and a phantom's slabs of its own width; not a couch's rails."""
    parts = Parts(solid)
    keep = parts.touching(morphology.eroded(solid, LIMB_RADIUS_MM, spacing))
    if parts.count:
        widths, largest = np.transpose(parts.boxes())[:, 2], parts.sizes().argmax()
        is_whole = widths[largest, 0] > 0 and widths[largest, 1] < solid.shape[2]
        keep &= ~are_rails(parts, spacing, position)
        keep |= is_whole & (np.abs(widths - widths[largest]) <= 1).all(axis=1)
        keep[largest] = True
    return parts.mask(keep)


def _lung_slabs(light: BoolArray, solid: BoolArray, spacing: FloatArray) -> BoolArray:
    """Thick, light matter with thick solid before and behind it: the lung of a slab phantom, which no wall encloses."""
    slabs = morphology.opened(light, SLAB_RADIUS_MM, spacing)
    if len(planes := np.flatnonzero(slabs.any(axis=(1, 2)))):
        thick = morphology.opened(solid[planes], SHELL_RADIUS_MM / 2, spacing)
        rows = np.arange(1, thick.shape[1] + 1, dtype=np.int16)[:, None]
        last, first = ((side * rows).max(axis=1, keepdims=True) for side in (thick, thick[:, ::-1]))
        slabs[planes] &= (rows <= last) & (rows[::-1] <= first)
    return slabs


def _slivers(solid: BoolArray, spacing: FloatArray) -> BoolArray:
    """What the left or right edge leaves of another limb. A couch crosses those edges flat; this stands tall."""
    slivers = np.zeros_like(solid)
    _, rows, columns = morphology.window(LIMB_RADIUS_MM, spacing)
    for side in (slice(None, columns), slice(None, -columns - 1, -1)):
        tall = ndimage.binary_opening(solid[..., side][..., :1], np.ones((1, rows, 1), bool))
        slivers[..., side] |= tall & np.logical_and.accumulate(solid[..., side], axis=2)
    return slivers


def _appendages(thin: BoolArray, tissue: BoolArray, spacing: FloatArray) -> BoolArray:
    parts = Parts(thin)
    starts, stops = parts.boxes()
    is_short = ((stops - starts).T * spacing <= APPENDAGE_LENGTH_MM).all(axis=1)
    return parts.mask(is_short & parts.touching(morphology.grown(tissue, (1, 1, 1))))


def _with_cavities(tissue: BoolArray, lung: BoolArray, spacing: FloatArray) -> BoolArray:
    """Adds what the tissue encloses, and lung that the image's edge has cut open."""
    gaps = Parts(~tissue, in_plane=True)
    is_lung = gaps.sizes_in(lung) > 0.7 * gaps.sizes()
    is_lung &= gaps.touching(~morphology.dilated(tissue, LIMB_RADIUS_MM, spacing))
    return ~gaps.mask(gaps.reaching_sides() & ~is_lung)
