"""How well a CT shows the anatomy of the real pancreas cone-beam CT, by measures that no shading changes."""

import numpy as np
from scipy import ndimage

from DoseReadyLib import images

CENTRE_MM = (-13.5, 63.5, 325.0)
"""Of the slices that the cone-beam CT and the planning CT share."""
STEP_MM = (2.0, 2.0, 3.0)
SIZE = (100, 124, 30)
RADIUS_MM = 90.0
SPINE_X_MM = 16.0
"""Other bone is left out, with the kidneys, which contrast makes as bright in the planning CT."""


def likeness(ct, cbct):
    """Dice of gas and of the spine within 90 mm of the axis, and the mean distance between the front skins in mm."""
    grid = images.grid_with_spacing(cbct, STEP_MM)[: SIZE[0], : SIZE[1], : SIZE[2]]
    grid.SetOrigin((CENTRE_MM - (np.array(SIZE) - 1) / 2 * STEP_MM).tolist())
    (gas, bone, skin_mm), (day_gas, day_bone, day_skin_mm) = (
        _parts(images.hu_of(images.resample(image, grid, images.AIR_HU))) for image in (ct, cbct)
    )
    return _dice(gas, day_gas), _dice(bone, day_bone), float(np.abs(skin_mm - day_skin_mm).mean())


def _parts(hu):
    surround = ndimage.median_filter(hu[::2, ::4, ::4], (3, 9, 9))
    contrast = hu - ndimage.zoom(surround, np.divide(hu.shape, surround.shape), order=1)
    y_mm, x_mm = ((np.arange(count) - (count - 1) / 2) * STEP_MM[0] for count in hu.shape[1:])
    inside = np.hypot(y_mm[:, None], x_mm) < RADIUS_MM
    front = hu[:, :30, np.abs(x_mm) < 40]
    skin_mm = ndimage.gaussian_filter1d(front, 1, axis=1, order=1).argmax(axis=1) * STEP_MM[1]
    return (
        inside & (contrast < -400),
        inside & (y_mm[:, None] > 25) & (np.abs(x_mm - SPINE_X_MM) < 30) & (contrast > 130),
        skin_mm,
    )


def _dice(first, second):
    return float(2 * (first & second).sum() / (first.sum() + second.sum()))
