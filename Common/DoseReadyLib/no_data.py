"""Where a CT holds no data. Such voxels read as air, but the body may go on in them, so their border is a cut."""

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.images import above, below
from DoseReadyLib.morphology import grown

NO_DATA_HU = -1023.0
"""What we write there: air to any planning system, and a value that neither scanners nor phantoms fill regions with."""
PADDING_BELOW_HU = -1500.0
"""Scanners pad outside their field of view with values such as -2000 or -3024."""
AIR_BELOW_HU = -950.0
LEAST_AIR_SHARE = 0.2


def no_data(ct: sitk.Image) -> BoolArray:
    """Noise in real air has the odd voxel of our value, so it counts only where it fills a patch."""
    hu = sitk.GetArrayViewFromImage(ct)
    marked = above(hu, NO_DATA_HU - 0.01) & below(hu, NO_DATA_HU + 0.01)
    if marked.any():
        runs = sum((~grown(~marked, reach)).view(np.uint8) for reach in 2 * np.eye(3, dtype=int))
        marked &= grown(np.greater_equal(runs, 2), (2, 2, 2))
    padding = below(hu, PADDING_BELOW_HU)
    padded = np.count_nonzero(padding)
    # An image without air of its own was masked to the body, and its padding is the air.
    has_air = padded and np.count_nonzero(below(hu, AIR_BELOW_HU)) - padded >= LEAST_AIR_SHARE * padded
    return marked | padding if has_air else marked


def cut_surface(ct: sitk.Image, body: BoolArray) -> BoolArray:
    """The voxels without data next to the body; two deep, as interpolation blurs the first."""
    missing = (no_data(ct) | _beyond_scan_circle(ct)) & ~body
    return missing & grown(body, (2, 2, 2)) if missing.any() else missing


def _beyond_scan_circle(ct: sitk.Image) -> BoolArray:
    """[y, x]. Many scanners pad the corners of their slices with plain air, which unlike real air has no noise."""
    hu = sitk.GetArrayViewFromImage(ct)[ct.GetSize()[2] // 2]
    size = len(hu)
    if hu.shape == (size, size):
        beyond_rim = np.hypot(*(np.indices(hu.shape) - (size - 1) / 2)) - size / 2
        corners, air = hu[beyond_rim > 2], hu[(beyond_rim < -2) & (hu < AIR_BELOW_HU)]
        is_padded = corners.size and air.size and corners.min() == corners.max() < AIR_BELOW_HU
        if is_padded and np.mean(air != corners[0]) >= LEAST_AIR_SHARE:
            return beyond_rim > -1
    return np.zeros(hu.shape, bool)
