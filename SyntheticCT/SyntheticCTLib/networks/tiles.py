"""Runs a network over a volume of any size in overlapping tiles, so that its memory stays small."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.networks.runtime import fast_precision

MULTIPLE = 16
"""Tiles are padded in plane to a multiple of this, so that a network can halve them four times."""


@torch.inference_mode()
def run_tiled(
    network: Callable[[torch.Tensor], torch.Tensor],
    channels: FloatArray,
    needed: BoolArray,
    tile_zyx: Sequence[int],
    overlap_zyx: Sequence[int],
    device: torch.device,
    context_slices: int = 0,
) -> FloatArray:
    """The network takes [channel, z, y, x] with `context_slices` more at each end, and gives [output, z, y, x].

    Tiles without a `needed` voxel are passed over, and give zero.
    """
    total, weights = None, np.zeros(needed.shape, np.float32)
    spans = map(_spans, needed.shape, tile_zyx, overlap_zyx)
    for box in progress.each([box for box in itertools.product(*spans) if needed[box].any()]):
        slices = np.arange(box[0].start - context_slices, box[0].stop + context_slices).clip(0, len(needed) - 1)
        tile = torch.from_numpy(channels[:, slices, box[1], box[2]]).to(device)
        height, width = tile.shape[2:]
        with fast_precision(device):
            output = network(functional.pad(tile, (0, -width % MULTIPLE, 0, -height % MULTIPLE), "replicate"))
        z, y, x = (_taper(side.stop - side.start, overlap) for side, overlap in zip(box, overlap_zyx, strict=True))
        weight = z[:, None, None] * y[:, None] * x
        total = np.zeros((len(output), *needed.shape), np.float32) if total is None else total
        total[:, *box] += output[..., :height, :width].float().cpu().numpy() * weight
        weights[box] += weight
    assert total is not None
    return np.divide(total, weights, out=total, where=weights > 0)


def as_slices(volume: torch.Tensor, offsets: Sequence[int]) -> torch.Tensor:
    """From [channel, z, y, x] with context at both ends to a batch of slices whose channels hold their neighbours."""
    reach = max(offsets)
    indices = torch.arange(reach, volume.shape[1] - reach)[:, None] + torch.tensor(offsets)
    return volume[:, indices].transpose(0, 1).flatten(1, 2)


def _spans(length: int, tile: int, overlap: int) -> list[slice]:
    count = max(math.ceil((length - overlap) / (tile - overlap)), 1)
    size = math.ceil((length + (count - 1) * overlap) / count)
    return [slice(start, start + size) for start in np.linspace(0, length - size, count).round().astype(int).tolist()]


def _taper(length: int, overlap: int) -> FloatArray:
    from_edge = np.minimum(np.arange(length), np.arange(length)[::-1]) + 1
    return np.minimum(from_edge / (overlap + 1), 1).astype(np.float32) ** 2
