"""What fills each voxel: the CT's tissue, and the materials that structures put in its place."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from DoseEvaluationLib.engines.calibration import Calibration
from DoseEvaluationLib.engines.densities import Quantity, tissue_indices
from DoseReadyLib.arrays import BoolArray, FloatArray

Samples = NDArray[np.uint8]
"""A bit for each of eight points in a voxel."""
SHARE = np.array([number.bit_count() / 8 for number in range(256)], np.float32)
"""Of a voxel, by its samples."""
Box = tuple[slice, ...]
"""[z, y, x] indices of the CT, which may run beyond it to either side."""
_SLAB = 8


@dataclass(frozen=True, eq=False)
class Material:
    name: str
    values: dict[Quantity, float]
    tissue: int
    """Into `TISSUES`."""


@dataclass(frozen=True, eq=False)
class Insert:
    material: Material
    box: Box
    samples: Samples


@dataclass(frozen=True, eq=False)
class Matter:
    """Holds no volume of its own but masks; values are worked out slab by slab, when they are asked for."""

    ct: sitk.Image
    calibration: Calibration
    scanned: BoolArray
    """Where the CT's values count."""
    inserts: tuple[Insert, ...] = ()
    """Where they overlap, the first wins."""
    scale: float = 1.0

    @property
    def ct_box(self) -> Box:
        return tuple(slice(0, size) for size in self.scanned.shape)

    def values(self, quantity: Quantity, box: Box) -> FloatArray:
        result = np.zeros(shape_of(box), np.float32)
        for slab, part in _slabs(box, result):
            self._fill(part, slab, quantity)
            taken = np.zeros(part.shape, np.uint8)
            if shares := list(self._shares(slab, taken)):
                part *= SHARE[~taken]
            for material, where, share in shares:
                part[where] += share * np.float32(material.values[quantity])
            if self.scale != 1:
                part *= np.float32(self.scale)
        return result

    def tissue(self, box: Box) -> NDArray[np.uint8]:
        """Of a voxel with several, the one that has the most mass."""
        result = np.zeros(shape_of(box), np.uint8)
        for slab, part in _slabs(box, result):
            heaviest, taken = np.zeros(part.shape, np.float32), np.zeros(part.shape, np.uint8)
            self._fill(heaviest, slab, "mass_density")
            part[heaviest > 0] = tissue_indices(heaviest[heaviest > 0])
            if shares := list(self._shares(slab, taken)):
                heaviest *= SHARE[~taken]
            for material, where, share in shares:
                mass = share * np.float32(material.values["mass_density"])
                part[where][mass > heaviest[where]] = material.tissue
                np.maximum(heaviest[where], mass, out=heaviest[where])
        return result

    def replaced(self) -> BoolArray:
        """The CT's voxels that are at least half taken by inserts."""
        taken = np.zeros(self.scanned.shape, np.uint8)
        for insert in self.inserts:
            if common := overlap(self.ct_box, insert.box):
                taken[common[0]] |= insert.samples[common[1]]
        return (SHARE >= 0.5)[taken] if self.inserts else taken.view(bool)

    def _fill(self, part: FloatArray, slab: Box, quantity: Quantity) -> None:
        if common := overlap(slab, self.ct_box):
            scanned = self.scanned[common[1]]
            hu = np.maximum(sitk.GetArrayViewFromImage(self.ct)[common[1]][scanned], -1000.0)
            part[common[0]][scanned] = self.calibration(hu, quantity)

    def _shares(self, slab: Box, taken: Samples) -> Iterator[tuple[Material, Box, FloatArray]]:
        """What each insert gets of the slab's voxels, which it marks in `taken`."""
        for insert in self.inserts:
            if common := overlap(slab, insert.box):
                where, samples = common[0], insert.samples[common[1]]
                yield insert.material, where, SHARE[samples & ~taken[where]]
                taken[where] |= samples


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def overlap(first: Box, second: Box) -> tuple[Box, Box] | None:
    """Their common part, as indices into an array of each."""
    common = [(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True)]
    if any(start >= stop for start, stop in common):
        return None
    in_first, in_second = (
        tuple(slice(start - side.start, stop - side.start) for (start, stop), side in zip(common, box, strict=True))
        for box in (first, second)
    )
    return in_first, in_second


def placed(array: NDArray[np.generic], grid: sitk.Image, box: Box) -> sitk.Image:
    """The array as an image of that box of the grid."""
    image = sitk.GetImageFromArray(array)
    image.SetSpacing(grid.GetSpacing())
    image.SetDirection(grid.GetDirection())
    image.SetOrigin(grid.TransformContinuousIndexToPhysicalPoint([float(side.start) for side in box[::-1]]))
    return image


def _slabs(box: Box, array: NDArray[np.generic]) -> Iterator[tuple[Box, NDArray]]:
    for first in range(0, len(array), _SLAB):
        part = array[first : first + _SLAB]
        yield (slice(box[0].start + first, box[0].start + first + len(part)), *box[1:]), part
