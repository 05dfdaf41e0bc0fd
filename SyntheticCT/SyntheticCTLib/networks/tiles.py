"""Runs a network over a volume of any size in overlapping tiles, so that its memory stays small."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.networks.runtime import fast_precision
from SyntheticCTLib.networks.blending import Box, blended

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

    def run(box: Box) -> FloatArray:
        slices = np.arange(box[0].start - context_slices, box[0].stop + context_slices).clip(0, len(needed) - 1)
        tile = torch.from_numpy(channels[:, slices, box[1], box[2]]).to(device)
        height, width = tile.shape[2:]
        with fast_precision(device):
            output = network(functional.pad(tile, (0, -width % MULTIPLE, 0, -height % MULTIPLE), "replicate"))
        return output[..., :height, :width].float().cpu().numpy()

    return blended(run, needed, tile_zyx, overlap_zyx)


def as_slices(volume: torch.Tensor, offsets: Sequence[int]) -> torch.Tensor:
    """From [channel, z, y, x] with context at both ends to a batch of slices whose channels hold their neighbours."""
    reach = max(offsets)
    indices = torch.arange(reach, volume.shape[1] - reach)[:, None] + torch.tensor(offsets)
    return volume[:, indices].transpose(0, 1).flatten(1, 2)
