"""What an MR and a CT scanner make of a painted patient."""

import math
from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import contrasts
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import AIR_HU, image_like
from DoseReadyLib.phantoms.canvas import Canvas
from DoseReadyLib.phantoms.mr_signal import ECHOES
from DoseReadyLib.phantoms.shapes import Triple

CT_NOISE_HU = 10.0


def add_couch(hu: FloatArray, grid: sitk.Image) -> None:
    """A flat top of foam between two carbon-fibre skins, just under the patient's lowest point."""
    x_mm, y_mm = (
        grid.GetOrigin()[axis] + grid.GetSpacing()[axis] * np.arange(grid.GetSize()[axis]) for axis in range(2)
    )
    top_mm = y_mm[(hu > AIR_HU / 2).any(axis=(0, 2))].max() + 3
    half_width_mm = min(210, x_mm[-1] - 8)
    slab_mm = np.maximum(np.abs(y_mm - top_mm - 12)[:, None] - 12, np.abs(x_mm) - half_width_mm)
    shell, core = (np.clip(0.5 - (slab_mm + depth_mm) / grid.GetSpacing()[1], 0, 1) for depth_mm in (0, 3))
    hu += 1200 * (shell - core) + 80 * core


def as_scanned_by_ct(hu: FloatArray, grid: sitk.Image, noise: np.random.Generator) -> sitk.Image:
    noisy = hu + CT_NOISE_HU * noise.standard_normal(hu.shape, np.float32)
    return image_like(np.rint(np.maximum(noisy, -1024)).astype(np.int16), grid)


def coil_shading(points_mm: FloatArray, extent_mm: Triple, random: np.random.Generator) -> FloatArray:
    """Brighter towards the coils in front and behind, and tilted at random."""
    x, y, z = (points_mm[axis] / (extent_mm[axis] / 2) for axis in range(3))
    tilt_x, tilt_y, tilt_z, twist = random.uniform(-0.15, 0.15, 4).tolist()
    return np.exp(
        tilt_x * x + tilt_y * y + tilt_z * z + twist * x * y + random.uniform(0.15, 0.35) * y * y - z * z / 10
    )


def received(
    canvas: Canvas, echo: str, shading: FloatArray, spacing_x_mm: float, sigma: float, noise: np.random.Generator
) -> FloatArray:
    """The real and the imaginary image of an echo, with Gaussian noise in each."""
    water, fat = canvas.water_and_fat(echo)
    fat = _shifted_along_x(fat, ECHOES[echo].fat_shift_mm / spacing_x_mm)
    phase = ECHOES[echo].fat_phase
    parts = sigma * noise.standard_normal((2, *water.shape), np.float32)
    parts[0] += (water + math.cos(phase) * fat) * shading
    parts[1] += math.sin(phase) * fat * shading
    return parts


def magnitude(contrast: str, echoes: Mapping[str, FloatArray]) -> FloatArray:
    """Its noise is Rician. Water and fat are the two-point Dixon sum and difference, and share the echoes' noise."""
    if contrast in echoes:
        return np.hypot(*echoes[contrast])
    sign = 1 if contrast == contrasts.WATER else -1
    return np.hypot(*(echoes[contrasts.IN_PHASE] + sign * echoes[contrasts.OPPOSED_PHASE])) / 2


def _shifted_along_x(image: FloatArray, voxels: float) -> FloatArray:
    reach = math.ceil(voxels)
    weights = np.maximum(1 - np.abs(np.arange(-reach, reach + 1) - voxels), 0)
    return ndimage.convolve1d(image, weights, axis=-1)
