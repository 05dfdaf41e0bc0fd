"""Overlapping tiles of a volume, and the blend of what a network gives for them. It needs no torch."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray

Box = tuple[slice, ...]


def blended(
    run: Callable[[Box], FloatArray],
    needed: BoolArray,
    tile: Sequence[int],
    overlap: Sequence[int],
    whole_tiles: bool = False,
) -> FloatArray:
    """`run` gives [output, z, y, x] for a box. Tiles without a `needed` voxel are passed over, and give zero.

    Tiles shrink to what covers the volume, unless they must be `whole_tiles`; the volume is then no smaller than one.
    """
    total, weights = None, np.zeros(needed.shape, np.float32)
    spans = (_spans(*sizes, whole_tiles) for sizes in zip(needed.shape, tile, overlap, strict=True))
    for box in progress.each([box for box in itertools.product(*spans) if needed[box].any()]):
        output = run(box)
        z, y, x = (_taper(side.stop - side.start, shared) for side, shared in zip(box, overlap, strict=True))
        weight = z[:, None, None] * y[:, None] * x
        total = np.zeros((len(output), *needed.shape), np.float32) if total is None else total
        total[:, *box] += output * weight
        weights[box] += weight
    assert total is not None
    return np.divide(total, weights, out=total, where=weights > 0)


def _spans(length: int, tile: int, overlap: int, whole_tiles: bool) -> list[slice]:
    count = max(math.ceil((length - overlap) / (tile - overlap)), 1)
    size = tile if whole_tiles else math.ceil((length + (count - 1) * overlap) / count)
    return [slice(start, start + size) for start in np.linspace(0, length - size, count).round().astype(int).tolist()]


def _taper(length: int, overlap: int) -> FloatArray:
    from_edge = np.minimum(np.arange(length), np.arange(length)[::-1]) + 1
    return np.minimum(from_edge / (overlap + 1), 1).astype(np.float32) ** 2
