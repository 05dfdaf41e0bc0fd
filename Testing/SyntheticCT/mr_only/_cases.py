"""Distortions and cone-beam scans whose truth is known."""

import itertools

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib.images import hu_of, image_like, index_to_patient, resample, transform_points

HEADINGS = "true_x,true_y,true_z,measured_x,measured_y,measured_z"


def points_mm(image):
    """[z, y, x, coordinate]"""
    return transform_points(index_to_patient(image), np.moveaxis(np.indices(image.GetSize()[::-1])[::-1], 0, -1))


def gradient_error_mm(places_mm):
    """Third-order solid harmonics, as gradient coils have, of other strengths for each coil: some mm at 200 mm."""
    x, y, z = np.moveaxis(places_mm / 200, -1, 0)
    across = 4 * z**2 - x**2 - y**2
    return np.stack([3 * x * across + 2 * x * y, 2 * y * across, 2 * z * (2 * z**2 - 3 * x**2 - 3 * y**2)], axis=-1)


def marker_rows(distortion=gradient_error_mm, half_mm=(200, 150, 125), step_mm=50, noise_mm=0.0):
    true_mm = np.array(list(itertools.product(*(np.arange(-half, half + 1, step_mm) for half in half_mm))), float)
    noise = np.random.default_rng(0).normal(0, noise_mm, true_mm.shape)
    return np.c_[true_mm, true_mm + distortion(true_mm) + noise]


def write_markers(path, rows):
    np.savetxt(path, rows, "%.3f", ",", header=HEADINGS, comments="")
    return path


def cone_beam_of(ct, shift_mm=(4.0, -6.0, 3.0), radius_mm=None):
    """The patient, moved, with cupping, a one-sided shade, three quarters of bone's contrast, and noise."""
    moved = resample(ct, ct, -1000.0, sitk.TranslationTransform(3, np.negative(shift_mm).tolist()))
    hu, places_mm = hu_of(moved), points_mm(ct)
    x, y, _ = np.moveaxis(places_mm - places_mm.mean(axis=(0, 1, 2)), -1, 0)
    hu = np.where(hu > 100, 100 + 0.75 * (hu - 100), hu)
    hu = (hu + 1000) * (0.85 + 0.15 * (x**2 + y**2) / 150**2 + 0.08 * y / 100) - 1000
    hu += ndimage.gaussian_filter(np.random.default_rng(0).normal(0, 30, hu.shape), 0.5) * (hu > -950)
    if radius_mm:
        hu[np.hypot(x, y) > radius_mm] = -1000
    return image_like(hu.astype(np.float32), ct)[:, :, 2:-2]
