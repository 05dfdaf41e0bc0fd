"""The same detector with few pixels. Scatter is smooth, so it is found there and then spread over the real pixels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.threads import in_threads, one_blas_thread
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scan import FRAMES_PER_BLOCK, Scan

DETAIL_PIXELS = 128
LEAST_SIGNAL = 1e-6
"""Of the air scan's maximum: below any detector's noise."""


class Resizer:
    """Between two sets of pixels over one detector: means on to larger pixels, linear interpolation on to smaller."""

    def __init__(self, shape: tuple[int, ...], new_shape: tuple[int, ...]) -> None:
        self._rows = resizing_matrix(shape[-2], new_shape[-2])
        self._sparse_rows = sparse.csr_array(self._rows)
        self._columns = resizing_matrix(shape[-1], new_shape[-1]).T.copy()

    def frame(self, frame: FloatArray) -> FloatArray:
        # The sparse product takes the step that involves the large frame.
        if len(self._rows) < len(frame):
            return (self._sparse_rows @ frame) @ self._columns
        return self._sparse_rows @ (frame @ self._columns)


def resized(frames: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    """For small frames, along the last two axes."""
    if frames.shape[-2:] == shape[-2:]:
        return frames
    return resizing_matrix(frames.shape[-2], shape[-2]) @ frames @ resizing_matrix(frames.shape[-1], shape[-1]).T


def resizing_matrix(count: int, new_count: int) -> FloatArray:
    """[new pixel, pixel]. Interpolation goes on straight beyond the outermost centres, which keeps a slope."""
    edges = np.linspace(0, count, new_count + 1)
    if new_count <= count or count == 1:
        below = np.clip(edges[:, None] - np.arange(count), 0, 1)
        return (np.diff(below, axis=0) * new_count / count).astype(np.float32)
    centres = (edges[1:] + edges[:-1] - 1) / 2
    first = np.clip(np.floor(centres), 0, count - 2).astype(int)
    matrix = np.zeros((new_count, count), np.float32)
    matrix[np.arange(new_count), first] = 1 - (centres - first)
    matrix[np.arange(new_count), first + 1] = centres - first
    return matrix


def resized_geometry(geometry: Geometry, shape: tuple[int, int]) -> Geometry:
    (rows, columns), (along_u_mm, along_v_mm) = geometry.shape, geometry.pixel_mm
    return replace(geometry, shape=shape, pixel_mm=(along_u_mm * columns / shape[1], along_v_mm * rows / shape[0]))


def air_of(scan: Scan) -> FloatArray:
    """Flat where the scan has none."""
    if scan.air is None:
        return np.ones(scan.geometry.shape, np.float32)
    return np.maximum(scan.air, LEAST_SIGNAL, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class CoarseScan:
    signal: FloatArray
    """[frame, row, column]: what reached the detector, in the units of `air`."""
    air: FloatArray
    geometry: Geometry

    @classmethod
    @one_blas_thread()
    def of(cls, scan: Scan, shape: tuple[int, int]) -> "CoarseScan":
        air, resizer = air_of(scan), Resizer(scan.geometry.shape, shape)
        signal = np.empty((len(scan.geometry), *shape), np.float32)

        def fill(frames: range) -> None:
            work = np.empty_like(air)
            for frame in frames:
                np.exp(np.negative(scan.line_integrals[frame], out=work), out=work)
                signal[frame] = resizer.frame(np.multiply(work, air, out=work))

        list(in_threads(fill, blocks_of(len(signal))))
        coarse_air = np.maximum(resizer.frame(air), LEAST_SIGNAL)
        return cls(np.maximum(signal, LEAST_SIGNAL, out=signal), coarse_air, resized_geometry(scan.geometry, shape))

    def resized(self, shape: tuple[int, int]) -> "CoarseScan":
        signal, air = (np.maximum(resized(values, shape), LEAST_SIGNAL) for values in (self.signal, self.air))
        return CoarseScan(signal, air, resized_geometry(self.geometry, shape))

    def thinned(self, most_frames: int) -> "CoarseScan":
        frames = evenly_chosen(len(self.signal), most_frames)
        return CoarseScan(self.signal[frames], self.air, self.geometry.of_frames(frames))


def evenly_chosen(count: int, most: int) -> IntArray:
    """The first and the last are among them, so that a short scan keeps its arc."""
    return np.unique(np.rint(np.linspace(0, count - 1, min(count, most))).astype(int))


def blocks_of(count: int) -> list[range]:
    return [range(first, min(first + FRAMES_PER_BLOCK, count)) for first in range(0, count, FRAMES_PER_BLOCK)]


def detail_shape(geometry: Geometry) -> tuple[int, int]:
    """Fine enough to show ribs."""
    return min(geometry.shape[0], DETAIL_PIXELS), min(geometry.shape[1], DETAIL_PIXELS)
