"""Where an atlas lies best on a patient, of all shifts and a few sizes, as it is and mirrored.

Scans of one site are cropped differently and a limb may be the left or the right, so no start can be assumed.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy import fft, ndimage

from DoseReadyLib.arrays import FloatArray
from SyntheticCTLib.atlases.store import BODY, BONE
from SyntheticCTLib.atlases.volumes import Volume, Warp

STEP_MM = 8.0
SCALES = (0.87, 1.0, 1.15)
BONE_EMPHASIS = 30.0
UNCOVERED_COST = 1.5
"""Of a voxel that the atlas does not reach, as a multiple of the variance in the patient's image."""


def importance(patient: Volume) -> FloatArray:
    """How much each voxel counts when atlases are compared: most near bone, and not at all far from the body."""
    body, bone = (
        ndimage.gaussian_filter(one / max(one.max(), 1e-6), STEP_MM / patient.spacing_mm, mode="nearest")
        for one in patient.values[[BODY, BONE]]
    )
    return np.minimum(2 * body, 1) + BONE_EMPHASIS * bone


def placements(patient: Volume, atlases: Sequence[Volume]) -> list[tuple[float, int, Warp]]:
    """A score, the atlas's number and its warp, twice for each atlas, best first.

    The weighted squared difference at every shift at once is a sum of correlations, which the FFT gives.
    """
    weights = importance(patient)
    centred = patient.values - np.average(patient.values, (1, 2, 3), weights, keepdims=True)
    uncovered = UNCOVERED_COST * np.average((centred**2).sum(axis=0), weights=weights)
    terms = np.array([*(2 * patient.values), uncovered - (patient.values**2).sum(axis=0), -np.ones_like(weights)])
    weighted = Volume((terms * weights / weights.sum()).astype(np.float32), patient.spacing_mm)
    poses = [_posed(weighted, scale, side) for side, scale in itertools.product((1, -1), SCALES)]
    resampled = [_posed(atlas, 1.0, 1)[1] for atlas in atlases]
    largest = np.max([values.shape[1:] for values in resampled], axis=0)
    shape = [fft.next_fast_len(n, True) for n in largest + np.max([values.shape[1:] for _, values in poses], axis=0)]
    spectra = [fft.rfftn(values / np.float32(abs(np.linalg.det(pose))), shape).conj() for pose, values in poses]
    found = []
    for number, values in enumerate(resampled):
        spectrum = fft.rfftn(np.array([*values, np.ones_like(values[0]), (values**2).sum(axis=0)]), shape)
        tried = []
        for (pose, _), of_patient in zip(poses, spectra, strict=True):
            gains = fft.irfftn((spectrum * of_patient).sum(axis=0), shape)
            peak = np.array(np.unravel_index(gains.argmax(), shape))
            affine = pose.copy()
            affine[:3, 3] += STEP_MM * np.where(peak < largest, peak, peak - shape)
            tried.append((float(gains.max()), number, Warp(affine)))
        found += [max(side, key=lambda one: one[0]) for side in (tried[: len(SCALES)], tried[len(SCALES) :])]
    return sorted(found, key=lambda one: -one[0])


def _posed(volume: Volume, scale: float, side: int) -> tuple[FloatArray, FloatArray]:
    """The matrix that scales and perhaps mirrors the volume, and the result on voxels of `STEP_MM`."""
    shape = np.maximum(np.rint(scale * volume.shape * volume.spacing_mm / STEP_MM), 1).astype(int)
    pose = np.diag([scale, scale, side * scale, 1.0])
    pose[2, 3] = shape[2] * STEP_MM * (side < 0)
    return pose, Warp(np.linalg.inv(pose)).pulled(volume, shape, np.full(3, STEP_MM))
