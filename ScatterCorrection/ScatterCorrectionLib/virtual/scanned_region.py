"""The field of view of a cone-beam CT that a scanner has reconstructed, which it does not record."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.optimize import minimize

from DoseReadyLib import images, morphology
from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.no_data import no_data

SECTORS = 72
LEAST_RIM_SHARE = 0.2
RIM_VOXELS = 0.7


def scanned_region(cbct: sitk.Image) -> sitk.Image:
    """A mask. Scanners pad with one value, often that of air, so the padding is told from air by its round edge."""
    upright = morphology.upright(cbct)
    values, missing = images.values_of(upright), no_data(upright)
    if missing.any():
        return images.image_like(~missing, upright)
    varies = values != values[len(values) // 2, 0, 0]
    region = np.broadcast_to(varies.any(axis=(1, 2))[:, None, None], values.shape).copy()
    outline = varies.any(axis=0)
    if outline.sum() > SECTORS:
        steps_mm = images.spacing_zyx_mm(upright)[1:]
        places_mm = np.moveaxis(np.indices(outline.shape), 0, -1) * steps_mm
        rim_mm = places_mm[outline & ~ndimage.binary_erosion(outline)]
        y_mm, x_mm = np.moveaxis(places_mm - _enclosing_centre_mm(rim_mm), -1, 0)
        radii_mm, sectors = np.hypot(y_mm, x_mm), (np.arctan2(y_mm, x_mm) // (2 * np.pi / SECTORS)).astype(int)
        if widest_mm := _rim_radius_mm(radii_mm[outline], sectors[outline], steps_mm.max()):
            # The ends of a cone-beam volume taper.
            for plane, filled in zip(region, varies, strict=True):
                if filled.any():
                    plane &= radii_mm <= (
                        _rim_radius_mm(radii_mm[filled], sectors[filled], steps_mm.max()) or widest_mm
                    )
    return images.image_like(region, upright)


def _enclosing_centre_mm(points_mm: FloatArray) -> FloatArray:
    """Of the smallest circle round the points."""
    start = (points_mm.min(axis=0) + points_mm.max(axis=0)) / 2
    options = {"initial_simplex": start + np.array([(0, 0), (5, 0), (0, 5)]), "xatol": 0.05}
    return minimize(lambda c: np.hypot(*(points_mm - c).T).max(), start, method="Nelder-Mead", options=options).x


def _rim_radius_mm(radii_mm: FloatArray, sectors: IntArray, voxel_mm: float) -> float | None:
    """The largest radius, if the data reach it along more of the circle than a patient's outline would."""
    radius_mm = float(radii_mm.max())
    reached = np.unique(sectors[radii_mm > radius_mm - RIM_VOXELS * voxel_mm])
    return radius_mm if len(reached) >= LEAST_RIM_SHARE * SECTORS else None
