"""What the scatter study measures besides HU and dose: where the tumour is, and what is left of a change."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.optimize import minimize

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import medium_of
from DoseReadyLib.images import AIR_HU, bounding_box, hu_of, mask_of, resample, resample_mask, values_of

TUMOUR_MARGIN_VOXELS, REACH_VOXELS = 2, 6
RAY_AXES = {"lesion": 1, "effusion": 1, "weight_loss": 2}
"""Of [z, y, x]: front to back through what lies in the lung, and from side to side through the lost fat."""


def tumour_error_mm(ct, truth, tumour):
    """The length of the shift that best lays the true tumour and its border on the CT's."""
    near = ndimage.binary_dilation(mask_of(tumour), iterations=TUMOUR_MARGIN_VOXELS)
    box = bounding_box(near, REACH_VOXELS + 2)
    found, true = ndimage.spline_filter(_hu_on(ct, truth)[box]), hu_of(truth)[box][near[box]]
    points = np.argwhere(near[box]).T

    def mismatch(shift):
        return -np.corrcoef(true, ndimage.map_coordinates(found, points + shift[:, None], prefilter=False))[0, 1]

    start = min((np.array([dz, 0.0, 0.0]) for dz in range(-REACH_VOXELS, REACH_VOXELS + 1)), key=mismatch)
    simplex = np.vstack([start, start + 0.5 * np.eye(3)])
    shift = minimize(mismatch, start, method="Nelder-Mead", options={"initial_simplex": simplex, "xatol": 0.005}).x
    return float(np.linalg.norm(shift * truth.GetSpacing()[::-1]))


def changes_left(ct, case, field_of_view):
    """For each change: the share of its HU that the CT has, and the errors in water path of the rays through it."""
    [truth] = case.truth()
    hu, true_hu, before_hu = _hu_on(ct, truth), hu_of(truth), hu_of(case.unchanged())
    seen, excess = resample_mask(field_of_view, truth), _stopping_power(ct, truth) - _stopping_power(truth, truth)
    unseen_body, found = mask_of(case.mask("body")) & ~seen, {}
    for name, axis in RAY_AXES.items():
        change = mask_of(case.mask(name)) & seen
        rays = change.any(axis=axis) & ~unseen_body.any(axis=axis)
        errors_mm = np.abs(excess.sum(axis=axis)[rays]) * truth.GetSpacing()[2 - axis]
        found[name] = {
            "recovered_percent": float(100 * (hu - before_hu)[change].sum() / (true_hu - before_hu)[change].sum()),
            "mean_mm": float(errors_mm.mean()),
            "p95_mm": float(np.percentile(errors_mm, 95)),
        }
    return found


def _hu_on(ct, grid):
    return hu_of(resample(sitk.Cast(ct, sitk.sitkFloat32), grid, AIR_HU))


def _stopping_power(ct, grid):
    """As the dose engines see it: within the CT's own outline."""
    return values_of(resample(medium_of(ct, None, DoseSettings()).stopping_power, grid, 0.0))
