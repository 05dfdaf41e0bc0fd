"""One step of a diffeomorphic registration: a small, smooth displacement, composed with the field so far.

As in Morphons (Knutsson and Andersson 2005), each node has a certainty for every direction, and uncertain nodes follow
certain ones. The certainty falls where the images differ in a way that no displacement explains.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.volumes import Volume

GRID_MULTIPLE = 8
"""Registrations have three levels, and the coarsest one's nodes are this many voxels apart."""
SWEEPS, OVER_RELAXATION = 12, 1.7
LONGEST_STEP_VOXELS = 1.0
"""Half the distance between nodes."""
REST_NODES = 2.0
EDGE_BLUR_VOXELS = 0.5
"""An edge's place is no surer than this, however high its contrast."""


@dataclass(frozen=True)
class Model:
    noise_hu: float
    """Differences and contrasts well below this move nothing."""
    stiffness: float
    """Of the membrane that the field is held to, against certainties of at most 1."""
    yield_strain: float
    """Beyond this strain the membrane gives way, so that lung can slide along the ribs and fat can thin."""


def rest_of(field: Volume, likely: Volume | None = None) -> Volume:
    """What is smooth in the field so far. A membrane that is slack there no longer shrinks the motion's extremes."""
    shape = fields.on_nodes(likely, field.grid).values if likely else 0
    smooth = field.with_values(field.values - shape).blurred(REST_NODES * field.grid.spacing_mm[0])
    return field.with_values(shape + smooth.values)


def stepped(field: Volume, fixed: Volume, moved: Volume, weights: Volume, model: Model, rest: Volume) -> Volume:
    """`moved` is the moving image warped by `field`. The voxels are cubes, and the nodes twice as far apart.

    The membrane is slack at `rest`, a field on the nodes.
    """
    voxel_mm = np.float32(fixed.grid.spacing_mm[0])
    evidence = _evidence(fixed.values, moved.values, weights.values, np.float32(model.noise_hu))
    in_voxels = (field.values - rest.values) / voxel_mm
    step = _relaxed(evidence, in_voxels, np.float32(model.stiffness), np.float32(2 * model.yield_strain)) - in_voxels
    lengths = np.sqrt(np.einsum("...c,...c", step, step))
    step *= (voxel_mm / np.maximum(lengths / LONGEST_STEP_VOXELS, 1))[..., None]
    return fields.composed(field.with_values(step), field)


@njit(cache=True, fastmath=True, nogil=True)
def _evidence(fixed: FloatArray, moved: FloatArray, weights: FloatArray, noise: np.float32) -> FloatArray:
    """For each node, of its eight voxels: the certainty (zz, yy, xx, zy, zx, yx) and the pull (z, y, x)."""
    planes, rows, columns = fixed.shape
    evidence = np.zeros((planes // 2, rows // 2, columns // 2, 9), np.float32)
    quarter, blur = np.float32(0.25), np.float32(EDGE_BLUR_VOXELS**2)
    for p, q, r in np.ndindex(evidence.shape[:3]):
        zz = yy = xx = zy = zx = yx = z = y = x = squares = count = np.float32(0)
        for corner in range(8):
            k, j, i = 2 * p + (corner >> 2), 2 * q + (corner >> 1 & 1), 2 * r + (corner & 1)
            weight = weights[k, j, i]
            if weight == 0:
                continue
            k0, j0, i0 = max(k - 1, 0), max(j - 1, 0), max(i - 1, 0)
            k1, j1, i1 = min(k + 1, planes - 1), min(j + 1, rows - 1), min(i + 1, columns - 1)
            gz = quarter * (fixed[k1, j, i] - fixed[k0, j, i] + moved[k1, j, i] - moved[k0, j, i])
            gy = quarter * (fixed[k, j1, i] - fixed[k, j0, i] + moved[k, j1, i] - moved[k, j0, i])
            gx = quarter * (fixed[k, j, i1] - fixed[k, j, i0] + moved[k, j, i1] - moved[k, j, i0])
            difference = fixed[k, j, i] - moved[k, j, i]
            wz, wy, wx = weight * gz, weight * gy, weight * gx
            zz, yy, xx, zy, zx, yx = zz + wz * gz, yy + wy * gy, xx + wx * gx, zy + wz * gy, zx + wz * gx, yx + wy * gx
            z, y, x = z + wz * difference, y + wy * difference, x + wx * difference
            squares, count = squares + weight * difference * difference, count + weight
        if count > 0:
            scale = blur * count / np.float32(8) / (count * noise * noise + squares + blur * (zz + yy + xx))
            for n, value in enumerate((zz, yy, xx, zy, zx, yx, z, y, x)):
                evidence[p, q, r, n] = scale * value
    return evidence


@njit(cache=True, fastmath=True, nogil=True)
def _relaxed(evidence: FloatArray, start: FloatArray, stiffness: np.float32, give: np.float32) -> FloatArray:
    """The field that best meets the evidence and the membrane, by successive over-relaxation."""
    planes, rows, columns, _ = start.shape
    zero, one = np.float32(0), np.float32(1)
    # A border of nodes that no spring holds spares the inner loop every test. Springs lead to the next node of an axis.
    field = np.zeros((planes + 2, rows + 2, columns + 2, 3), np.float32)
    springs = np.zeros_like(field)
    for k, j, i in np.ndindex(start.shape[:3]):
        for axis, (p, q, r) in enumerate(((k + 1, j, i), (k, j + 1, i), (k, j, i + 1))):
            field[k + 1, j + 1, i + 1, axis] = start[k, j, i, axis]
            if p < planes and q < rows and r < columns:
                stretch = zero
                for n in range(3):
                    stretch += (start[p, q, r, n] - start[k, j, i, n]) ** 2
                springs[k + 1, j + 1, i + 1, axis] = stiffness / np.sqrt(one + stretch / (give * give))
    solved = np.empty((planes, rows, columns, 9), np.float32)
    for k, j, i in np.ndindex(start.shape[:3]):
        held = (
            np.float32(1e-6) + springs[k, j + 1, i + 1, 0] + springs[k + 1, j, i + 1, 1] + springs[k + 1, j + 1, i, 2]
        )
        for axis in range(3):
            held += springs[k + 1, j + 1, i + 1, axis]
        e, u = evidence[k, j, i], start[k, j, i]
        zz, yy, xx, zy, zx, yx = e[0] + held, e[1] + held, e[2] + held, e[3], e[4], e[5]
        cofactors = (
            yy * xx - yx * yx, zz * xx - zx * zx, zz * yy - zy * zy,
            zx * yx - zy * xx, zy * yx - zx * yy, zy * zx - zz * yx,
        )  # fmt: skip
        determinant = zz * cofactors[0] + zy * cofactors[3] + zx * cofactors[4]
        for n in range(6):
            solved[k, j, i, n] = cofactors[n] / determinant
        solved[k, j, i, 6] = e[6] + e[0] * u[0] + zy * u[1] + zx * u[2]
        solved[k, j, i, 7] = e[7] + zy * u[0] + e[1] * u[1] + yx * u[2]
        solved[k, j, i, 8] = e[8] + zx * u[0] + yx * u[1] + e[2] * u[2]
    for half_sweep in range(2 * SWEEPS):
        for k in range(planes):
            for j in range(rows):
                for i in range((k + j + half_sweep) & 1, columns, 2):
                    _relax_node(field, springs, solved, np.uint64(k), np.uint64(j), np.uint64(i))
    return field[1:-1, 1:-1, 1:-1]


@njit(cache=True, fastmath=True, nogil=True, inline="always")
def _relax_node(
    field: FloatArray, springs: FloatArray, solved: FloatArray, k: np.uint64, j: np.uint64, i: np.uint64
) -> None:
    one, over = np.uint64(1), np.float32(OVER_RELAXATION)
    p, q, r = k + one, j + one, i + one
    z, y, x = solved[k, j, i, 6], solved[k, j, i, 7], solved[k, j, i, 8]
    for spring, a, b, c in (
        (springs[k, q, r, 0], k, q, r),
        (springs[p, j, r, 1], p, j, r),
        (springs[p, q, i, 2], p, q, i),
        (springs[p, q, r, 0], p + one, q, r),
        (springs[p, q, r, 1], p, q + one, r),
        (springs[p, q, r, 2], p, q, r + one),
    ):
        z, y, x = z + spring * field[a, b, c, 0], y + spring * field[a, b, c, 1], x + spring * field[a, b, c, 2]
    zy, zx, yx = solved[k, j, i, 3], solved[k, j, i, 4], solved[k, j, i, 5]
    field[p, q, r, 0] += over * (solved[k, j, i, 0] * z + zy * y + zx * x - field[p, q, r, 0])
    field[p, q, r, 1] += over * (zy * z + solved[k, j, i, 1] * y + yx * x - field[p, q, r, 1])
    field[p, q, r, 2] += over * (zx * z + yx * y + solved[k, j, i, 2] * x - field[p, q, r, 2])
