"""The patient's outline in a CT, and the CT without what lies outside it."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.couch import couch_region
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import AIR_HU, hu_of, image_like, resample_mask, spacing_zyx_mm
from DoseReadyLib.no_data import NO_DATA_HU, no_data
from DoseReadyLib.provenance import named, provenance_of, with_provenance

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


def ct_body(ct: sitk.Image) -> sitk.Image:
    """A mask of the patient, lungs and gas included, couch and other equipment left out."""
    turned = morphology.upright(ct)
    hu, spacing = hu_of(turned), spacing_zyx_mm(turned)
    solid = hu > SKIN_HU
    if solid.any():
        has_data, position = ~no_data(turned), provenance_of(ct).patient_position
        couches = (couch_region(hu > level, has_data, spacing, position) for level in (SKIN_HU, BLURRED_SHELL_HU))
        solid &= ~next((couch for couch in couches if couch.any()), np.False_)
    air_hu = min(float(hu.min()), DENSEST_AIR_HU)
    solid |= _lung_slabs((hu > air_hu + SLAB_ABOVE_AIR_HU) & (hu <= SKIN_HU), solid, spacing)
    core = _thick_parts(morphology.opened(solid, SHELL_RADIUS_MM, spacing), spacing)
    if not core.any():
        raise InputError(f"The {named(ct, 'CT')} shows no body: nothing solid is denser than {SKIN_HU:.0f} HU.")
    tissue = solid & morphology.dilated(core, max(SHELL_RADIUS_MM / 2, *spacing[1:]), spacing)
    tissue |= _slivers(solid, spacing)
    tissue |= _appendages(solid & ~tissue, tissue, spacing)
    return morphology.stored_like(
        image_like(_with_cavities(tissue, (hu > air_hu + LUNG_ABOVE_AIR_HU) & (hu <= SKIN_HU), spacing), turned), ct
    )


def without_couch(ct: sitk.Image, body: sitk.Image) -> sitk.Image:
    """The CT with air outside the body. The skin's partial volume is kept, since it holds part of the patient."""
    hu, inside = hu_of(ct), resample_mask(body, ct)
    skin = morphology.grown(inside, (1, 1, 1)) & (hu <= SKIN_HU)
    hu = np.where(inside | skin, hu, np.float32(AIR_HU))
    hu[no_data(ct)] = NO_DATA_HU
    return with_provenance(image_like(hu, ct), provenance_of(ct))


def _thick_parts(solid: BoolArray, spacing: FloatArray) -> BoolArray:
    """The largest part, others as thick as a limb, and a phantom's slabs of its own width; not a couch's rails."""
    labels, count = ndimage.label(solid)
    keep = morphology.touching(labels, count, morphology.eroded(solid, LIMB_RADIUS_MM, spacing))
    if count:
        widths = np.array([(0, 0), *((box[2].start, box[2].stop) for box in ndimage.find_objects(labels))])
        largest = np.bincount(labels[solid]).argmax()
        is_whole = widths[largest, 0] > 0 and widths[largest, 1] < solid.shape[2]
        keep |= is_whole & (np.abs(widths - widths[largest]) <= 1).all(axis=1)
        keep[largest] = True
    return keep[labels]


def _lung_slabs(light: BoolArray, solid: BoolArray, spacing: FloatArray) -> BoolArray:
    """Thick, light matter with thick solid before and behind it: the lung of a slab phantom, which no wall encloses."""
    slabs = morphology.opened(light, SLAB_RADIUS_MM, spacing)
    for k in np.flatnonzero(slabs.any(axis=(1, 2))):
        thick = morphology.opened(solid[k : k + 1], SHELL_RADIUS_MM / 2, spacing)[0]
        before, after = (np.logical_or.accumulate(side) for side in (thick, thick[::-1]))
        slabs[k] &= before & after[::-1]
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
    labels, count = ndimage.label(thin)
    keep = morphology.touching(labels, count, thin & morphology.grown(tissue, (1, 1, 1)))
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        keep[label] &= max(np.array([side.stop - side.start for side in box]) * spacing) <= APPENDAGE_LENGTH_MM
    return keep[labels]


def _with_cavities(tissue: BoolArray, lung: BoolArray, spacing: FloatArray) -> BoolArray:
    """Adds what the tissue encloses, and lung that the image's edge has cut open."""
    labels, count = morphology.label_in_plane(~tissue)
    sizes = np.bincount(labels.ravel(), minlength=count + 1)
    lung_like = np.bincount(labels[lung], minlength=count + 1) > 0.7 * sizes
    lung_like &= morphology.touching(labels, count, morphology.eroded(~tissue, LIMB_RADIUS_MM, spacing))
    return (~morphology.reaching_sides(labels, count) | lung_like)[labels]
