"""Paints solids into the voxels of an image, with partial-volume edges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.phantoms.mr_signal import signals
from DoseReadyLib.phantoms.shapes import Shape
from DoseReadyLib.phantoms.tissues import AIR, Tissue

NEAR_MM = 3.0
FAR_MM = 100.0
TEXTURE_CELL_MM = 1.5


@dataclass(frozen=True)
class Mixture:
    """Two tissues that are mingled more finely than voxels show, such as marrow and its trabeculae."""

    matrix: Tissue
    added: Tissue
    share: FloatArray | float
    """Of the volume that `added` takes, in each voxel."""


Material = Tissue | Mixture


@dataclass(frozen=True)
class Palette:
    """How one patient's tissues look. The textures are cubes that tile the anatomy."""

    ct_texture: FloatArray
    mr_texture: FloatArray
    own: Callable[[Tissue], Tissue]


class Canvas:
    """`points_mm` is (3, z, y, x): where each voxel lies in the anatomy. It holds the CT and the given MR echoes."""

    def __init__(self, points_mm: FloatArray, edge_mm: float, palette: Palette, echoes: Sequence[str] = ()) -> None:
        self.points_mm = points_mm
        self.compression: FloatArray | float = 1.0
        """How much of the resting anatomy's volume each unit of volume holds; under 1 in an inflated lung."""
        self._edge_mm, self._palette, self._echoes = edge_mm, palette, list(echoes)
        self._extents_mm = [
            (points_mm[axis].min(axis=others), points_mm[axis].max(axis=others))
            for axis, others in enumerate([(0, 1), (0, 2), (1, 2)])
        ]
        cells = np.floor(points_mm / TEXTURE_CELL_MM).astype(np.int32)
        self._cells = np.ravel_multi_index(tuple(cells), palette.ct_texture.shape, mode="wrap").ravel()
        self._channels = np.zeros((1 + 2 * len(echoes), *points_mm.shape[1:]), np.float32)
        self.hu = self._channels[0]
        self.hu[:] = AIR.hu

    def water_and_fat(self, echo: str) -> FloatArray:
        first = 1 + 2 * self._echoes.index(echo)
        return self._channels[first : first + 2]

    def distance_mm(self, shapes: Sequence[Shape], within_mm: float = NEAR_MM) -> FloatArray:
        """The signed distance to the union of the shapes. It is right only inside them and `within_mm` of them."""
        distance = np.full(self.hu.shape, FAR_MM, np.float32)
        for shape in shapes:
            box = self._box_around(shape, self._edge_mm + within_mm)
            np.minimum(distance[box], shape.distance_mm(*self.points_mm[:, *box]), out=distance[box])
        return distance

    def paint(self, distance_mm: FloatArray, outermost: Material, *deeper: tuple[FloatArray | float, Material]) -> None:
        """`deeper` gives what lies below each depth in mm, in order. A layer thinner than a voxel keeps its volume."""
        touched = np.flatnonzero(distance_mm < self._edge_mm / 2)
        distance, cells = distance_mm.ravel()[touched], self._cells[touched]
        fractions = [
            np.clip(0.5 - (distance + _at(depth_mm, touched)) / self._edge_mm, 0, 1)
            for depth_mm in (0.0, *(depth_mm for depth_mm, _ in deeper))
        ]
        layers = [self._layer(material, touched) for material in (outermost, *(material for _, material in deeper))]
        ct_texture = self._palette.ct_texture.ravel()[cells]
        mr_texture = self._palette.mr_texture.ravel()[cells] if self._echoes else ct_texture
        for channel, image in enumerate(self._channels.reshape(len(self._channels), -1)):
            texture = mr_texture if channel else ct_texture
            painted = above = image[touched]
            for fraction, layer in zip(fractions, layers, strict=True):
                value = layer(channel, texture)
                painted, above = painted + fraction * (value - above), value
            image[touched] = painted

    def _layer(self, material: Material, touched: NDArray[np.intp]) -> Callable[[int, FloatArray], FloatArray]:
        """The material's values at the touched voxels, given a channel and its texture."""
        if isinstance(material, Mixture):
            matrix, added = self._layer(material.matrix, touched), self._layer(material.added, touched)
            share = np.clip(_at(material.share, touched), 0, 1, dtype=np.float32)
            return lambda *where: (1 - share) * matrix(*where) + share * added(*where)
        tissue = self._palette.own(material)
        looks = [(tissue.hu, tissue.texture_hu), *(part for echo in self._echoes for part in signals(tissue, echo))]
        return lambda channel, texture: looks[channel][0] + looks[channel][1] * texture

    def _box_around(self, shape: Shape, reach_mm: float) -> tuple[slice, ...]:
        box = []
        for (lowest, highest), low, high in zip(self._extents_mm, shape.low_mm, shape.high_mm, strict=True):
            near = np.flatnonzero((highest >= low - reach_mm) & (lowest <= high + reach_mm))
            box.append(slice(near[0], near[-1] + 1) if near.size else slice(0, 0))
        return tuple(box[::-1])


def _at(values: FloatArray | float, touched: NDArray[np.intp]) -> FloatArray | float:
    return values.ravel()[touched] if isinstance(values, np.ndarray) else values
