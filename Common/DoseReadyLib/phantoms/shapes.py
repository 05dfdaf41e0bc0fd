"""Solids given by their approximate signed distance in millimetres, negative inside."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from DoseReadyLib.arrays import FloatArray

Triple = tuple[float, float, float]
TRUNK_SQUARENESS = 2.5
"""The exponent of a trunk's superellipse."""


@dataclass(frozen=True)
class Shape:
    distance_mm: Callable[[FloatArray, FloatArray, FloatArray], FloatArray]
    low_mm: FloatArray
    high_mm: FloatArray

    def mirrored(self) -> "Shape":
        """The same solid on the patient's other side."""
        low, high = self.low_mm.copy(), self.high_mm.copy()
        low[0], high[0] = -self.high_mm[0], -self.low_mm[0]
        return Shape(lambda x, y, z: self.distance_mm(-x, y, z), low, high)


def both_sides(shapes: Sequence[Shape]) -> list[Shape]:
    return [*shapes, *(shape.mirrored() for shape in shapes)]


def ellipsoid(centre_mm: Triple, radii_mm: Triple) -> Shape:
    def distance_mm(*point: FloatArray) -> FloatArray:
        scaled = [(p - float(c)) / float(r) for p, c, r in zip(point, centre_mm, radii_mm, strict=True)]
        level = np.sqrt(sum(s * s for s in scaled)) + 1e-6
        slope = np.sqrt(sum((s / float(r)) ** 2 for s, r in zip(scaled, radii_mm, strict=True))) + 1e-9
        return level * (level - 1) / slope

    return Shape(distance_mm, np.subtract(centre_mm, radii_mm), np.add(centre_mm, radii_mm))


def tube(*knots: Sequence[float]) -> list[Shape]:
    """Round-ended cones from each (x, y, z, radius) to the next."""
    rows = np.array(knots, float)
    return [_cone(rows[index], rows[index + 1]) for index in range(len(rows) - 1)]


def _cone(start: FloatArray, end: FloatArray) -> Shape:
    low = np.minimum(start[:3] - start[3], end[:3] - end[3])
    high = np.maximum(start[:3] + start[3], end[:3] + end[3])
    return Shape(lambda *point: _from_segment_mm(point, start.tolist(), end.tolist()), low, high)


def plate(*sections: Sequence[float]) -> Shape:
    """A solid lofted through axial sections, each (z, x1, y1, radius1, x2, y2, radius2), in ascending z."""
    rows = np.array(sections, float)

    def distance_mm(x: FloatArray, y: FloatArray, z: FloatArray) -> FloatArray:
        section = _sections_at(rows, z)
        within_plane = _from_segment_mm((x, y), section[:3], section[3:])
        return np.maximum(within_plane, np.maximum(sections[0][0] - z, z - sections[-1][0]))

    ends = rows[:, 1:].reshape(-1, 3)
    low = np.append((ends[:, :2] - ends[:, 2:]).min(axis=0), rows[0, 0])
    high = np.append((ends[:, :2] + ends[:, 2:]).max(axis=0), rows[-1, 0])
    return Shape(distance_mm, low, high)


def trunk(*sections: Sequence[float]) -> Shape:
    """A rounded oblong about the midline, through sections (z, centre y, half-width, half-depth). It has no ends."""
    rows = np.array(sections, float)

    def distance_mm(x: FloatArray, y: FloatArray, z: FloatArray) -> FloatArray:
        centre_y, half_width, half_depth = _sections_at(rows, z)
        across, deep = np.abs(x) / half_width + 1e-3, np.abs(y - centre_y) / half_depth + 1e-3
        level = (across**TRUNK_SQUARENESS + deep**TRUNK_SQUARENESS) ** (1 / TRUNK_SQUARENESS)
        return np.sqrt(x * x + (y - centre_y) ** 2 + 1) * (1 - 1 / level)

    reach = np.array([rows[:, 2].max(), (np.abs(rows[:, 1]) + rows[:, 3]).max(), 1000])
    return Shape(distance_mm, -reach, reach)


def _sections_at(rows: FloatArray, z: FloatArray) -> list[FloatArray]:
    # A table of fine steps is several times quicker than interpolating at every voxel.
    step_mm = 0.25
    levels = np.arange(rows[0, 0], rows[-1, 0] + step_mm, step_mm)
    index = np.clip((z - float(rows[0, 0])) / step_mm + 0.5, 0, len(levels) - 1).astype(np.intp)
    return [np.interp(levels, rows[:, 0], column).astype(np.float32)[index] for column in rows.T[1:]]


def _from_segment_mm(point: Sequence[FloatArray], start: Sequence[FloatArray], end: Sequence[FloatArray]) -> FloatArray:
    """`start` and `end` hold the point's coordinates and then a radius."""
    offsets = [p - s for p, s in zip(point, start, strict=False)]
    steps = [e - s for e, s in zip(end[:-1], start, strict=False)]
    pairs = list(zip(offsets, steps, strict=True))
    along = np.clip(sum(o * s for o, s in pairs) / sum(s * s for s in steps), 0, 1)
    return np.sqrt(sum((o - along * s) ** 2 for o, s in pairs)) - (start[-1] + along * (end[-1] - start[-1]))


def blended(first_mm: FloatArray, second_mm: FloatArray, width_mm: float) -> FloatArray:
    """The union of two solids, with the crease between them filled. Both must be right within `width_mm`."""
    near = np.maximum(width_mm - np.abs(first_mm - second_mm), 0)
    return np.minimum(first_mm, second_mm) - near * near / (4 * width_mm)


def overlap(*distances_mm: FloatArray) -> FloatArray:
    """What is inside all the solids. A negated distance stands for a solid's outside."""
    return functools.reduce(np.maximum, distances_mm)
