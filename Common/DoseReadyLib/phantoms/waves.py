"""Smooth random fields that are the same at any voxel size and in any pose."""

import numpy as np

from DoseReadyLib.arrays import BoolArray, FloatArray


class Waves:
    """A sum of plane waves in random directions, with a mean of 0 and a standard deviation of 1."""

    def __init__(self, random: np.random.Generator, wavelength_mm: float, count: int = 4) -> None:
        directions = random.standard_normal((count, 3))
        lengths_mm = wavelength_mm * random.uniform(0.8, 1.25, (count, 1))
        vectors = 2 * np.pi / lengths_mm * directions / np.linalg.norm(directions, axis=1, keepdims=True)
        self._waves = np.column_stack([vectors, random.uniform(0, 2 * np.pi, count)]).tolist()

    def at(self, points_mm: FloatArray) -> FloatArray:
        """`points_mm` is (3, ...)."""
        x, y, z = points_mm
        total = np.zeros_like(x)
        for along_x, along_y, along_z, phase in self._waves:
            total += np.sin(along_x * x + along_y * y + along_z * z + phase)
        return total * (2 / len(self._waves)) ** 0.5

    def within(self, points_mm: FloatArray, where: BoolArray) -> FloatArray:
        """Zero elsewhere, which saves the time."""
        field = np.zeros(where.shape, np.float32)
        field[where] = self.at(np.stack([part[where] for part in points_mm]))
        return field
