"""Random patches of the training patients, each moved and shaded so that no two are alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from SyntheticCTLib.networks.volumes import TrainingVolume, TrainingVolumes

UNWARPED_SHARE = 0.3
"""Interpolation blurs, so some patches are only mirrored and turned by right angles."""
SIZE_SPREAD, STRETCH_SPREAD = 0.22, 0.1
GAIN_SPREAD, GAMMA_SPREAD, SHADING_SPREAD, NOISE = 0.08, 0.15, 0.1, 0.08


class Batch(NamedTuple):
    """Each is [patch, channel, slice, y, x]."""

    inputs: torch.Tensor
    ct: torch.Tensor
    known: torch.Tensor


def draw_batch(
    volumes: TrainingVolumes,
    count: int,
    offsets: Sequence[int],
    width: int,
    random: np.random.Generator,
    device: torch.device,
) -> Batch:
    """`offsets` are the slices of a patch, counted from its middle one."""
    patients = random.integers(len(volumes.patients), size=count)
    patches = torch.stack([_patch(volumes.patients[n], offsets, width, random, device) for n in patients])
    _shade(patches[:, : volumes.contrasts], random)
    return Batch(patches[:, :-2], patches[:, -2:-1], (patches[:, -1:] > 0.99).float())


def _patch(
    patient: TrainingVolume, offsets: Sequence[int], width: int, random: np.random.Generator, device: torch.device
) -> torch.Tensor:
    channels = patient.channels()
    size = np.array(channels.shape[2:])
    z, *centre = random.choice(patient.centres).tolist()
    margin = np.minimum(width // 3, size // 2)
    centre = np.clip(centre + random.integers(-width // 4, width // 4 + 1, 2), margin, size - margin) + 0.5
    matrix = _random_matrix(random)
    reach = np.abs(matrix).sum(axis=1) * width / 2 + 1
    low, high = np.maximum(centre - reach, 0).astype(int), np.minimum(centre + reach + 1, size).astype(int)
    slices = np.clip(z + random.choice([-1, 1]) * np.array(offsets), 0, channels.shape[1] - 1)
    box = torch.from_numpy(np.ascontiguousarray(channels[:, slices, low[0] : high[0], low[1] : high[1]]))
    steps = torch.arange(width, device=device) - (width - 1) / 2
    y, x = (
        (row[0] * steps[:, None] + row[1] * steps + (at + 0.5)) * (2 / length) - 1
        for row, at, length in zip(matrix.tolist(), (centre - low).tolist(), (high - low).tolist(), strict=True)
    )
    points = torch.stack([x, y], dim=-1)[None]
    patch = functional.grid_sample(
        box.to(device, torch.float32).flatten(0, 1)[None], points, padding_mode="border", align_corners=False
    ).view(*box.shape[:2], width, width)
    patch[-1] *= (x.abs() < 1) & (y.abs() < 1)
    return patch


def _random_matrix(random: np.random.Generator) -> np.ndarray:
    mirror = np.diag(random.choice([-1.0, 1.0], 2))[random.permutation(2)]
    if random.random() < UNWARPED_SHARE:
        return mirror
    angle = random.uniform(-np.pi / 4, np.pi / 4)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return np.exp(random.normal(0, SIZE_SPREAD) + random.normal(0, STRETCH_SPREAD, (2, 1))) * turn @ mirror


def _shade(contrasts: torch.Tensor, random: np.random.Generator) -> None:
    """Contrasts of one patch share their gain and shading, so that the ratios between them hold."""
    count, channels, _, height, width = contrasts.shape

    def normal(spread: float, *shape: int) -> torch.Tensor:
        return torch.from_numpy(spread * random.standard_normal(shape, np.float32)).to(contrasts.device)

    shading = normal(GAIN_SPREAD, count, 1, 1, 1) + normal(SHADING_SPREAD, count, 1, 4, 4)
    shading = functional.interpolate(shading, (height, width), mode="bicubic", align_corners=True)
    gamma = normal(GAMMA_SPREAD, count, 1, 1, 1, 1).exp()
    contrasts.copy_((contrasts.clamp(min=1e-3).log() * gamma + shading[:, :, None]).exp())
    # Rolling one plane of noise is as good as drawing all of them, and far quicker.
    noise = normal(NOISE, height * width + channels * contrasts.shape[2] * 331)
    planes = noise.unfold(0, height * width, 331)[:-1].reshape(contrasts.shape[1:])
    contrasts.addcmul_(planes, normal(1.0, count, 1, 1, 1, 1))
