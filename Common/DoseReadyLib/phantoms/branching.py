"""Trees of vessels or airways that fill an organ."""

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.phantoms.shapes import Shape, tube


def tree(root_mm: FloatArray, radius_mm: float, supplied_mm: FloatArray, generations: int) -> list[Shape]:
    """Each branch runs part of the way to the centre of the (n, 3) points that it supplies, and then halves them.

    Radii follow Murray's law: their cubes add up.
    """
    if generations == 0 or len(supplied_mm) < 2:
        return []
    centre_mm = supplied_mm.mean(axis=0)
    offsets_mm = supplied_mm - centre_mm
    along_longest_axis = offsets_mm @ np.linalg.eigh(offsets_mm.T @ offsets_mm)[1][:, -1]
    fork_mm = root_mm + (0.9 if generations == 1 else 0.45) * (centre_mm - root_mm)
    branches = tube((*root_mm, radius_mm), (*fork_mm, 0.85 * radius_mm))
    # An eigenvector's sign is arbitrary, which changes only the order of the halves.
    for half in (supplied_mm[along_longest_axis < 0], supplied_mm[along_longest_axis >= 0]):
        branches += tree(fork_mm, radius_mm * (len(half) / len(supplied_mm)) ** (1 / 3), half, generations - 1)
    return branches
