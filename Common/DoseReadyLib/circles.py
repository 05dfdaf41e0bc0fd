"""The circle that fits points in a plane, such as the rim of a scanner's field of view."""

import numpy as np

from DoseReadyLib.arrays import FloatArray


def fitted_circle(points: FloatArray) -> tuple[FloatArray, float]:
    """Centre and radius for (n, 2) points. With |p|² = 2 p·c + r² − |c|², the least squares are linear."""
    terms = np.column_stack([2 * points, np.ones(len(points))])
    solution = np.linalg.lstsq(terms, np.square(points).sum(axis=1), rcond=None)[0]
    return solution[:2], float(np.sqrt(max(solution[2] + np.square(solution[:2]).sum(), 0)))
