"""A static photon beam for the optimiser."""

import numpy as np
from scipy import ndimage

from DoseEvaluationLib.beam_angles import PHOTON_SOURCE_MM
from DoseEvaluationLib.engines.fan import projected_mm
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.photon.beamlets import BeamletOperator
from DoseEvaluationLib.engines.photon.machine import BeamModel
from DoseEvaluationLib.optimisation.leaf_sequencing import (
    CONTROL_POINTS,
    LEAF_BOUNDARIES_MM,
    LEAF_WIDTH_MM,
    sliding_window,
)
from DoseEvaluationLib.optimisation.samples import Samples
from DoseEvaluationLib.photon_plan import ControlPoints, PhotonBeam
from DoseEvaluationLib.scenarios import NOMINAL, Scenario
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.errors import InputError

PENUMBRA_MM = 8.0
"""Bixels with their centre this close to the treated volume's shadow may be opened."""
SHADOW_PIXELS_PER_BIXEL = 5
ROUGHNESS_WEIGHT = 0.002


class PhotonField:
    """Weights are the MU of square bixels, one leaf wide."""

    scenarios: tuple[Scenario, ...] = (NOMINAL,)

    def __init__(
        self, name: str, geometry: BeamGeometry, model: BeamModel, medium: Medium, samples: Samples, beams: int
    ) -> None:
        self._name, self._geometry, self._model = name, geometry, model
        field_mm = projected_mm(geometry, (PHOTON_SOURCE_MM,) * 2, samples.points_mm[samples.treated])
        if np.abs(field_mm).max() >= LEAF_BOUNDARIES_MM[-1]:
            raise InputError(
                f"From gantry {geometry.gantry_deg:g}° the target does not fit into a field of "
                f"{2 * LEAF_BOUNDARIES_MM[-1]:g} mm. Choose a smaller target."
            )
        pixel_mm, middle = LEAF_WIDTH_MM / SHADOW_PIXELS_PER_BIXEL, SHADOW_PIXELS_PER_BIXEL // 2
        is_lit = np.ones(((len(LEAF_BOUNDARIES_MM) - 1) * SHADOW_PIXELS_PER_BIXEL,) * 2, bool)
        is_lit[*((field_mm - LEAF_BOUNDARIES_MM[0]) / pixel_mm).astype(int).T[::-1]] = False
        centres = slice(middle, None, SHADOW_PIXELS_PER_BIXEL)
        is_open = ndimage.distance_transform_edt(is_lit, pixel_mm)[centres, centres] <= PENUMBRA_MM
        rows, columns = ndimage.find_objects(is_open.view(np.uint8))[0]
        self._is_open, self._first_leaf = is_open[rows, columns], rows.start
        self._edges_mm = [LEAF_BOUNDARIES_MM[along.start : along.stop + 1] for along in (columns, rows)]
        self._operator = BeamletOperator(
            geometry, model, medium, self._edges_mm[0], self._edges_mm[1], samples.points_mm
        )
        self.size = int(self._is_open.sum())
        gy_per_mu = float(self.dose(np.ones(self.size), 0)[samples.treated].mean())
        self._roughness_weight = ROUGHNESS_WEIGHT * beams * gy_per_mu**2 / self.size
        numbers = self._fluence(np.arange(self.size) + 1.0).astype(int) - 1
        pairs = np.hstack([np.stack([grid[:-1].ravel(), grid[1:].ravel()]) for grid in (numbers, numbers.T)])
        self._neighbours = pairs[:, (pairs >= 0).all(axis=0)]

    def dose(self, weights: FloatArray, scenario: int) -> FloatArray:
        return self._operator.dose(self._fluence(weights)).astype(float)

    def transposed(self, dose: FloatArray, scenario: int) -> FloatArray:
        return self._operator.transposed(dose)[self._is_open].astype(float)

    def roughness(self, weights: FloatArray) -> tuple[float, FloatArray]:
        """Every rise of the fluence costs MU, and with them leakage."""
        first, second = self._neighbours
        steps = weights[first] - weights[second]
        slopes = np.bincount(first, steps, self.size) - np.bincount(second, steps, self.size)
        return self._roughness_weight * float(steps @ steps), 2 * self._roughness_weight * slopes

    def beam(self, weights: FloatArray) -> PhotonBeam:
        monitor_units, leaves = sliding_window(self._fluence(weights), self._edges_mm[0], self._first_leaf)
        jaws_x_mm, jaws_y_mm = (np.tile(edges_mm[[0, -1]], (CONTROL_POINTS, 1)) for edges_mm in self._edges_mm)
        return PhotonBeam(
            self._name,
            self._model.energy_mv,
            monitor_units,
            ControlPoints.static(self._geometry, np.linspace(0, 1, CONTROL_POINTS)),
            jaws_x_mm,
            jaws_y_mm,
            (leaves,),
            self._model.is_unflattened,
            PHOTON_SOURCE_MM,
            self._geometry.patient_position,
        )

    def _fluence(self, weights: FloatArray) -> FloatArray:
        fluence = np.zeros(self._is_open.shape)
        fluence[self._is_open] = weights
        return fluence
