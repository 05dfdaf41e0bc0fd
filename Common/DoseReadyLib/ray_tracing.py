"""Straight rays through an image."""

import math
from typing import Any

import numba
import numpy as np
import SimpleITK as sitk
from numba import cuda
from numba.extending import register_jitable

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import CPU_OPTIONS, CUDA_OPTIONS, run_on_cpu, run_on_cuda
from DoseReadyLib.images import patient_to_index, transform_points


def path_integrals(
    image: sitk.Image, starts_mm: FloatArray, steps_mm: FloatArray, count: int, device: str = "cpu"
) -> FloatArray:
    """The image's integral in mm from each ray's start to start + i × step, as [i, ray]. Outside the image is zero."""
    to_index = patient_to_index(image)
    starts, steps = transform_points(to_index, starts_mm), steps_mm @ to_index[:3, :3].T
    samples_per_step = max(math.ceil(np.linalg.norm(steps, axis=1).max() - 0.25), 1)
    volume = np.asarray(sitk.GetArrayViewFromImage(image), np.float32).view()
    volume.flags.writeable = False  # One array type, so one compilation.
    integrals = np.zeros((count, len(starts)), np.float32)
    arguments = (volume, starts, steps, np.linalg.norm(steps_mm, axis=1), samples_per_step, integrals)
    if device == "cuda":
        run_on_cuda(_integrate_on_cuda, len(starts), *arguments, outputs=[integrals])
    else:
        run_on_cpu(_integrate_on_cpu, len(starts), *arguments)
    return integrals


def entry_voxels(image: sitk.Image, starts_mm: FloatArray, directions: FloatArray) -> tuple[Any, Any]:
    """Which lines meet the image, and the [z, y, x] index arrays of the voxels through which those enter it."""
    to_index = patient_to_index(image)
    starts, steps = transform_points(to_index, starts_mm), directions @ to_index[:3, :3].T
    steps = np.where(np.abs(steps) < 1e-12, 1e-12, steps)
    size = np.array(image.GetSize())
    crossings = np.stack([(-0.5 - starts) / steps, (size - 0.5 - starts) / steps])
    entering, leaving = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
    meets = entering < leaving
    indices = np.clip(np.rint((starts + entering[:, None] * steps)[meets]), 0, size - 1).astype(int)
    return meets, tuple(indices.T[::-1])


@register_jitable
def interpolate(volume: Any, x: float, y: float, z: float) -> float:
    """Trilinear, at a voxel index. The outermost voxels reach to the image's edge, and beyond that is zero."""
    depth, height, width = volume.shape
    if not (-0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5 and -0.5 <= z <= depth - 0.5):
        return 0.0
    i, j, k = int(x), int(y), int(z)
    u, v, w = x - i, y - j, z - k
    i1 = i + 1 if 0 < x < width - 1 else i
    j1 = j + 1 if 0 < y < height - 1 else j
    k1 = k + 1 if 0 < z < depth - 1 else k
    near = (volume[k, j, i] * (1 - u) + volume[k, j, i1] * u) * (1 - v)
    near += (volume[k, j1, i] * (1 - u) + volume[k, j1, i1] * u) * v
    far = (volume[k1, j, i] * (1 - u) + volume[k1, j, i1] * u) * (1 - v)
    far += (volume[k1, j1, i] * (1 - u) + volume[k1, j1, i1] * u) * v
    return near * (1 - w) + far * w


@register_jitable
def _integrate(ray: int, volume: Any, starts: Any, steps: Any, lengths_mm: Any, samples: int, integrals: Any) -> None:
    total = 0.0
    for step in range(1, integrals.shape[0]):
        for sample in range(samples):
            along = step - (sample + 0.5) / samples
            total += interpolate(
                volume,
                starts[ray, 0] + along * steps[ray, 0],
                starts[ray, 1] + along * steps[ray, 1],
                starts[ray, 2] + along * steps[ray, 2],
            )
        integrals[step, ray] = total * lengths_mm[ray] / samples


@numba.njit(**CPU_OPTIONS)
def _integrate_on_cpu(
    first: int, last: int, volume: Any, starts: Any, steps: Any, lengths_mm: Any, samples: int, integrals: Any
) -> None:
    for ray in range(first, last):
        _integrate(ray, volume, starts, steps, lengths_mm, samples, integrals)


@cuda.jit(**CUDA_OPTIONS)
def _integrate_on_cuda(volume: Any, starts: Any, steps: Any, lengths_mm: Any, samples: int, integrals: Any) -> None:
    ray = cuda.grid(1)
    if ray < starts.shape[0]:
        _integrate(ray, volume, starts, steps, lengths_mm, samples, integrals)
