"""Tissue classes from an ordinary MR alone, by brightness and shape."""

import itertools
from enum import IntEnum

import numpy as np
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.images import AIR_HU
from SyntheticCTLib.preparation import BRIGHTER_TISSUE, DARKER_TISSUE, PreparedMr


class Tissue(IntEnum):
    AIR = 0
    GAS = 1
    FAT = 2
    SOFT = 3
    MARROW = 4
    CORTEX = 5


TISSUE_HU = {
    Tissue.AIR: AIR_HU,
    Tissue.GAS: AIR_HU,
    Tissue.FAT: -100.0,
    Tissue.SOFT: 40.0,
    Tissue.MARROW: 100.0,
    Tissue.CORTEX: 1100.0,
}
"""Round values at 120 kV. Marrow lies between yellow marrow and spongy bone; cortex allows for blur at its edges."""

FAT_LEVEL = (DARKER_TISSUE + BRIGHTER_TISSUE) / 2
DARK_LEVEL = 0.65 * DARKER_TISSUE
RING_LEVELS = (0.55, 0.8, 1.4, 2.1)
"""A cortex thinner than a voxel never gets dark. Only the first `DARK_RINGS` levels can start a bone."""
DARK_RINGS = 2
MIN_OVERLAP = 0.7
MIN_MARROW_MM2 = 20.0
MAX_MARROW_MM2 = 3500.0
MIN_BONE_LENGTH_MM = 20.0
MAX_CORTEX_MM = 10.0
GAS_RADIUS_MM = 3.0
GAS_LEVEL = 0.3 * DARKER_TISSUE
LUNG_HU = -742.0
"""Inflated lung of ICRU 46, 0.26 g/cm³."""
LUNG_LEVEL = 0.55 * DARKER_TISSUE
LUNG_RADIUS_MM = 6.0
LUNG_DEPTH_MM = 10.0
MIN_LUNG_MM2 = 3500.0


def classify(mr: PreparedMr) -> IntArray:
    """Bone is a dark wall round brighter marrow; gas is an empty dark pocket. Other dark things are tendon."""
    spacing = mr.spacing_zyx_mm
    signal = ndimage.gaussian_filter(mr.anatomy, np.array([0, 0.6, 0.6]) / spacing)
    inner = morphology.eroded(mr.body, 2.0, spacing)
    dark = inner & (signal < DARK_LEVEL)
    marrow = _marrow(signal, inner, spacing)
    cortex = _cortex(dark, marrow, spacing)
    pockets = morphology.opened(inner & (signal < GAS_LEVEL) & ~cortex, GAS_RADIUS_MM, spacing)
    tissues = np.where(mr.body, np.uint8(Tissue.SOFT), np.uint8(Tissue.AIR))
    if fat_is_bright(mr):
        tissues[mr.body & (signal > FAT_LEVEL)] = Tissue.FAT
    tissues[dark & morphology.dilated(pockets, GAS_RADIUS_MM, spacing)] = Tissue.GAS
    tissues[marrow] = Tissue.MARROW
    tissues[cortex] = Tissue.CORTEX
    return tissues


def lungs(mr: PreparedMr) -> BoolArray:
    """Dark spaces that are somewhere wider than a sinus or a loop of bowel gets."""
    spacing = mr.spacing_zyx_mm
    dark = morphology.eroded(mr.body, 4.0, spacing) & (mr.anatomy < LUNG_LEVEL)
    cores = morphology.opened(morphology.closed(dark, 1.5, spacing), LUNG_RADIUS_MM, spacing)
    # The skull and its sinuses make wide dark spaces too, but only thin ones.
    deep = ~morphology.grown(~cores, np.rint(LUNG_DEPTH_MM / spacing).astype(int).tolist())
    sections, _ = morphology.label_in_plane(morphology.dilated(deep, LUNG_DEPTH_MM, spacing))
    is_wide = np.bincount(sections.ravel()) * spacing[1] * spacing[2] >= MIN_LUNG_MM2
    labels, count = ndimage.label(cores)
    found = morphology.touching(labels, count, is_wide[sections] & deep)[labels]
    return dark & morphology.dilated(found, LUNG_RADIUS_MM, spacing)


def tissue_hu(tissues: IntArray) -> FloatArray:
    return np.array([TISSUE_HU[tissue] for tissue in Tissue], np.float32)[tissues]


def fat_is_bright(mr: PreparedMr) -> bool:
    """Whether the layer under the skin is where the bright tissue lies, as it is unless fat was suppressed."""
    deep = morphology.eroded(mr.body, 8.0, mr.spacing_zyx_mm)
    under_skin = morphology.eroded(mr.body, 2.0, mr.spacing_zyx_mm) & ~deep
    bright = mr.anatomy > FAT_LEVEL
    return bool(under_skin.any() and deep.any() and bright[under_skin].mean() > max(bright[deep].mean(), 0.3))


def _marrow(signal: FloatArray, inner: BoolArray, spacing: FloatArray) -> BoolArray:
    """Islands that a dark ring encloses slice after slice, followed on towards the joints, where the ring fades."""
    islands = [_islands(signal, level, inner, spacing) for level in RING_LEVELS]
    labels, _ = ndimage.label(np.any([labels > 0 for labels in islands[:DARK_RINGS]], axis=0))
    lengths_mm = [(box[0].stop - box[0].start) * spacing[0] for box in ndimage.find_objects(labels)]
    marrow = (np.array([0, *lengths_mm]) >= min(MIN_BONE_LENGTH_MM, len(signal) * spacing[0]))[labels]
    for order in (range(len(signal)), range(len(signal) - 1, -1, -1)):
        for before, here in itertools.pairwise(order):
            for labels in islands:
                marrow[here] |= _continuing(labels[here], marrow[before])
    return marrow


def _islands(signal: FloatArray, level: float, inner: BoolArray, spacing: FloatArray) -> IntArray:
    """Labels of the bright regions of a bone's size that signal below `level` cuts off from the rest."""
    labels, count = morphology.label_in_plane(inner & (signal >= level))
    sizes = np.bincount(labels.ravel(), minlength=count + 1)
    mean_signal = np.bincount(labels.ravel(), signal.ravel(), count + 1) / np.maximum(sizes, 1)
    area_mm2 = sizes * spacing[1] * spacing[2]
    is_island = (area_mm2 >= MIN_MARROW_MM2) & (area_mm2 <= MAX_MARROW_MM2) & (mean_signal > 1.15 * DARKER_TISSUE)
    is_island &= ~morphology.touching(labels, count, morphology.grown(~inner, (0, 1, 1)))
    return np.where(is_island[labels], labels, 0)


def _continuing(labels: IntArray, marrow_before: BoolArray) -> BoolArray:
    sizes = np.bincount(labels.ravel())
    continues = np.bincount(labels[marrow_before], minlength=len(sizes)) >= MIN_OVERLAP * sizes
    continues[0] = False
    return continues[labels]


def _cortex(dark: BoolArray, marrow: BoolArray, spacing: FloatArray) -> BoolArray:
    """The dark wall round the marrow, followed for a few slices where its ring is broken."""
    slices = 2 * int(MAX_CORTEX_MM / spacing[0]) + 1
    near = ndimage.maximum_filter1d(morphology.dilated(marrow, MAX_CORTEX_MM, spacing), slices, axis=0)
    return dark & (morphology.opened(dark & near, 1.0, spacing) | morphology.dilated(marrow, 3.0, spacing))
