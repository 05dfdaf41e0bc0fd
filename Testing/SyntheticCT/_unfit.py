"""Simulated inputs that a model of T1 images is not fit for, made from any T1 image."""

import numpy as np
from scipy import ndimage

from DoseReadyLib import images


def with_contrast(prepared, levels):
    """No signal, muscle, tissue between the two, and fat get these four levels."""
    signal = np.interp(prepared.anatomy, (0, 1, 2, 3), levels)
    return images.image_like((100 * np.where(prepared.body, signal, 0)).astype(np.float32), prepared.grid)


def as_t2(prepared):
    """Fat over muscle is 6, as at an echo time of 90 ms with a T2 of 40 ms in muscle and 120 ms in fat."""
    return with_contrast(prepared, (0, 1, 3.5, 6))


def fat_suppressed(prepared):
    return with_contrast(prepared, (0, 1, 0.9, 0.45))


def inverted(prepared):
    return with_contrast(prepared, (4, 3, 2, 1))


def ct_as_mr(pair):
    """Without its intercept, so that no value is negative and the readers take it."""
    return images.image_like(np.maximum(pair.hu + 1000, 0).astype(np.float32), pair.mr.grid)


def with_implant(prepared, width_mm=35.0, piled_up=True):
    """A ball without signal deep in the body. Frequency encoding moves a part of its signal to one side of it."""
    spacing, signal = prepared.spacing_zyx_mm, prepared.anatomy.copy()
    middle = len(signal) // 2
    depth = ndimage.distance_transform_edt(np.pad(prepared.body[middle], 1))[1:-1, 1:-1]
    centre = (middle, *np.unravel_index(depth.argmax(), depth.shape))
    z, y, x = np.ix_(*((np.arange(size) - at) * mm for size, at, mm in zip(signal.shape, centre, spacing, strict=True)))
    beyond_mm = np.sqrt(z**2 + y**2 + x**2) - width_mm / 2
    if piled_up:
        signal[(beyond_mm < 5) & (y > width_mm / 4)] += 5
    signal[beyond_mm < 0] *= 0.05
    return images.image_like(100 * signal, prepared.grid)
