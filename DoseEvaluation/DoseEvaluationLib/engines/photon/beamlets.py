"""A quick linear map from a static beam's fluence to dose, for optimisers.

It is a pencil beam of a few Gaussians, matched to the engine's square fields in water. It knows the depth along each
ray but no lateral change of density, and no leaves, so a finished plan's dose is the engine's to give.
"""

import functools
import math
import weakref
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, optimize, sparse, special

from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.photon.head import off_axis_ratios, off_axis_softness
from DoseEvaluationLib.engines.photon.lattice import SMALLEST_MAGNIFICATION, lattice_through
from DoseEvaluationLib.engines.photon.machine import BeamModel
from DoseEvaluationLib.engines.photon.patient import averaged
from DoseEvaluationLib.engines.photon.water import SOURCE_MM, gy_per_unit, relative_dose
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.images import transform_points

_SIGMAS_MM = np.array([2.0, 5.0, 16.0, 55.0])
_FIELDS_MM = np.array([7.5, 12.5, 22.5, 42.5, 82.5, 162.5, 252.5])
_DEPTHS_MM = np.array([0, 3, 6, 10, 15, 20, 27, 35, 50, 70, 100, 130, 160, 200, 250, 300, 360, 430, 520], float)
_TRACING_MM = 4.0
_REACH_MM = 150.0
_densities: weakref.WeakKeyDictionary[Medium, sitk.Image] = weakref.WeakKeyDictionary()


class BeamletOperator:
    """Fluence is [y, x] between the edges, in monitor units for which each beamlet is open. Dose is in Gy."""

    def __init__(
        self,
        geometry: BeamGeometry,
        model: BeamModel,
        medium: Medium,
        x_edges_mm: FloatArray,
        y_edges_mm: FloatArray,
        points_mm: FloatArray,
    ) -> None:
        edges_mm = [np.asarray(edges, float) for edges in (y_edges_mm, x_edges_mm)]
        centres_y, centres_x = ((edges[1:] + edges[:-1]) / 2 for edges in edges_mm)
        self._profile = off_axis_ratios(model, centres_y[:, None], centres_x)
        in_beam_mm = transform_points(geometry.patient_to_beam(), points_mm)
        scales = np.maximum(1 + in_beam_mm[:, 2] / SOURCE_MM, SMALLEST_MAGNIFICATION)
        rays_mm = (in_beam_mm[:, 1::-1] / scales[:, None]).T
        tangents = np.hypot(*rays_mm) / SOURCE_MM
        depths_mm = _depths_mm(geometry, medium, edges_mm, in_beam_mm) * np.hypot(1, tangents)
        depths_mm *= off_axis_softness(model, tangents)
        self._parts = []
        for sigma_mm, curve in zip(_SIGMAS_MM, _gaussian_doses(model), strict=True):
            nodes_mm = [np.arange(e[0] - 4 * sigma_mm, e[-1] + 4.5 * sigma_mm, sigma_mm / 2) for e in edges_mm]
            blur_y, blur_x = (
                np.diff(special.ndtr((edges - nodes[:, None]) / sigma_mm), axis=1)
                for edges, nodes in zip(edges_mm, nodes_mm, strict=True)
            )
            sampling = _bilinear(nodes_mm, rays_mm, np.interp(depths_mm, _DEPTHS_MM, curve) / scales**2)
            self._parts.append((blur_y, blur_x, sampling, sampling.T))

    def dose(self, fluence_mu: FloatArray) -> FloatArray:
        fluence = fluence_mu * self._profile
        return np.sum([sampling @ (y @ fluence @ x.T).ravel() for y, x, sampling, _ in self._parts], axis=0)

    def transposed(self, values: FloatArray) -> FloatArray:
        parts = [y.T @ (spreading @ values).reshape(len(y), len(x)) @ x for y, x, _, spreading in self._parts]
        return np.sum(parts, axis=0) * self._profile


@functools.lru_cache(8)
def _gaussian_doses(model: BeamModel) -> FloatArray:
    """[Gaussian, depth] in Gy per MU, at the isocentre's distance."""
    flat = replace(model, radii_mm=(0.0,), off_axis_ratios=(1.0,), off_axis_softening=0.0, jaw_transmission=0.0)
    ssd_mm, points_mm = 900.0, np.outer(_DEPTHS_MM, (0, 0, 1))
    doses = np.array([relative_dose(flat, (side_mm, side_mm), ssd_mm, points_mm, 2.5) for side_mm in _FIELDS_MM])
    doses *= ((ssd_mm + _DEPTHS_MM) / SOURCE_MM) ** 2 * gy_per_unit(model, 2.5)
    on_axis = special.erf(_FIELDS_MM[:, None] / (2 * math.sqrt(2) * _SIGMAS_MM)) ** 2
    return np.array([optimize.nnls(on_axis, at_depth)[0] for at_depth in doses.T]).T


def _depths_mm(
    geometry: BeamGeometry, medium: Medium, edges_mm: list[FloatArray], in_beam_mm: FloatArray
) -> FloatArray:
    field_mm = np.array([(edges[0] - _REACH_MM, edges[-1] + _REACH_MM) for edges in edges_mm])
    lattice = lattice_through(geometry, SOURCE_MM, _TRACING_MM, field_mm, medium.corners_mm)
    if lattice is None:
        return np.zeros(len(in_beam_mm))
    if medium not in _densities:
        _densities[medium] = averaged(medium.continued_electron_density, _TRACING_MM)
    cells_mm = lattice.sampled(_densities[medium], sitk.GetArrayViewFromImage(_densities[medium]), "cpu")
    cells_mm *= lattice.magnifications[:, None, None] * _TRACING_MM
    depths_mm = np.cumsum(cells_mm, axis=0) - cells_mm / 2
    return ndimage.map_coordinates(depths_mm, lattice.indices(in_beam_mm), float, order=1, mode="nearest")


def _bilinear(nodes_mm: list[FloatArray], rays_mm: FloatArray, weights: FloatArray) -> sparse.csr_array:
    """[point, node]: each point's weight, shared between the four nodes round its ray."""
    places = np.array([(ray - nodes[0]) / (nodes[1] - nodes[0]) for ray, nodes in zip(rays_mm, nodes_mm, strict=True)])
    rows, columns = (len(nodes) for nodes in nodes_mm)
    inside = np.flatnonzero((places >= 0).all(axis=0) & (places[0] < rows - 1) & (places[1] < columns - 1))
    (v, u), (row, column) = np.modf(places[:, inside])
    shares = np.array([(1 - v) * (1 - u), (1 - v) * u, v * (1 - u), v * u]) * weights[inside]
    nodes = (row * columns + column).astype(int) + np.array([[0], [1], [columns], [columns + 1]])
    return sparse.csr_array((shares.ravel(), (np.tile(inside, 4), nodes.ravel())), (len(weights), rows * columns))
