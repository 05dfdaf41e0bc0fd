"""How a scan's deep soft tissue reads, which is much the same in every patient and so gauges a correction."""

import functools

import numpy as np
from scipy import ndimage, optimize

from DoseReadyLib.arrays import FloatArray, IntArray
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.scatter.coarse import CoarseScan, evenly_chosen, resized, resized_geometry
from ScatterCorrectionLib.scatter.hardening import Hardening
from ScatterCorrectionLib.scatter.preview import Preview
from ScatterCorrectionLib.scatter.removal import primary_line_integrals
from ScatterCorrectionLib.scatter.superposition import KERNEL_SHAPE, scatter_in

CALIBRATION_FRAMES, CALIBRATION_SHAPE = 90, (48, 48)
CHECKED_FRAMES = 60
MOST_STRENGTH, STRENGTH_TOLERANCE = 3.0, 0.005
LEAST_TISSUE_VOXELS = 30
USUAL_TISSUE_HU = (-50.0, 100.0)
NOTED_SHADING_HU = 120.0


def calibrated(
    scan: CoarseScan, depths_mm: FloatArray, hardening: Hardening, tissue_hu: float
) -> tuple[float, float, str]:
    """The kernels' strength, a factor for the line integrals, and a sentence on how they were found."""
    few = scan.thinned(CALIBRATION_FRAMES).resized(CALIBRATION_SHAPE)
    small, depths_mm = few.resized(KERNEL_SHAPE), depths_mm[evenly_chosen(len(depths_mm), CALIBRATION_FRAMES)]
    preview, hardening = Preview(few.geometry), hardening.resized(CALIBRATION_SHAPE[1])

    @functools.cache
    def volume(strength: float) -> FloatArray:
        scatter = resized(scatter_in(small, depths_mm, strength), CALIBRATION_SHAPE)
        return preview.reconstructed(hardening.linearised(primary_line_integrals(few, scatter)))

    tissue = deep_tissue(volume(1.0))
    if tissue is None:
        return 1.0, 1.0, "The scan shows no soft tissue to set that by, so check its HU."

    def excess(strength: float) -> float:
        return float(np.median(volume(strength)[tissue])) / (WATER_MU_PER_MM * (1 + tissue_hu / 1000)) - 1

    assumption = f"deep soft tissue was taken to be {tissue_hu:g} HU"
    if excess(0.0) >= 0:
        return 0.0, 1 / (1 + excess(0.0)), f"None was evident, and {assumption} to set the scale."
    strongest = next((strength for strength in (1.0, 2.0, MOST_STRENGTH) if excess(strength) >= 0), None)
    if strongest is None:
        return 1.0, 1 / (1 + excess(1.0)), f"No strength fits, so check the air scan and the HU: {assumption}."
    return optimize.brentq(excess, 0.0, strongest, xtol=STRENGTH_TOLERANCE), 1.0, f"To set that, {assumption}."


def tissue_notes(corrected: Scan) -> list[str]:
    tissue_hu = _deep_tissue_hu(corrected)
    hu = float(np.median(tissue_hu)) if tissue_hu.size else 0.0
    if USUAL_TISSUE_HU[0] <= hu <= USUAL_TISSUE_HU[1]:
        return []
    return [
        f"After the correction, deep soft tissue reads {hu:.0f} HU. Unless this is a phantom, the HU are wrong: "
        "the scan's grid, filter or air scan may differ from the training scans'."
    ]


def shading_notes(corrected: Scan) -> list[str]:
    """A wrong profile of the beam leaves rings round the axis, which no median shows."""
    tissue_hu = _deep_tissue_hu(corrected)
    if not tissue_hu.size:
        return []
    inner, *_, outer = map(np.median, np.array_split(tissue_hu, 4))
    if abs(inner - outer) <= NOTED_SHADING_HU:
        return []
    return [
        f"After the correction, soft tissue reads {inner:.0f} HU near the axis and {outer:.0f} HU far from it, so the "
        "HU are wrong. Give an air scan or, on Elekta, the right --elekta-filter; or correct with a prior CT."
    ]


def _deep_tissue_hu(corrected: Scan) -> FloatArray:
    """From the axis outwards."""
    few = corrected.of_frames(evenly_chosen(len(corrected.geometry), CHECKED_FRAMES))
    preview = Preview(resized_geometry(few.geometry, CALIBRATION_SHAPE))
    mu = preview.reconstructed(resized(few.line_integrals, CALIBRATION_SHAPE))
    if (tissue := deep_tissue(mu)) is None:
        return np.empty(0)
    x_mm, y_mm, _ = preview.grid.axes_mm()
    return 1000 * (mu[tissue][np.argsort(np.hypot(x_mm[tissue[2]], y_mm[tissue[1]]))] / WATER_MU_PER_MM - 1)


def deep_tissue(mu: FloatArray) -> tuple[IntArray, ...] | None:
    """The deeper half of the soft tissue, away from skin, lung and the fat beneath the skin. None if there is none."""
    matter = mu[mu > 0.4 * WATER_MU_PER_MM]
    if matter.size < LEAST_TISSUE_VOXELS:
        return None
    tissue = ndimage.binary_erosion(mu > 0.7 * np.median(matter))
    if np.count_nonzero(tissue) < LEAST_TISSUE_VOXELS:
        return None
    depths = ndimage.distance_transform_edt(tissue)
    return np.nonzero(depths >= np.median(depths[tissue]))
