"""Open fields in a water tank, by the transport that patients get; and the absolute dose that follows from one."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from DoseEvaluationLib.engines.photon.delivery import sectors_of
from DoseEvaluationLib.engines.photon.head import Head, Ramp
from DoseEvaluationLib.engines.photon.lattice import Lattice
from DoseEvaluationLib.engines.photon.machine import BeamModel
from DoseEvaluationLib.engines.photon.transport import exposures_of
from DoseEvaluationLib.photon_plan import ControlPoints, PhotonBeam
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.images import transform_points
from DoseReadyLib.threads import one_blas_thread

SOURCE_MM = 1000.0
_GEOMETRY = BeamGeometry((0.0, 0.0, 0.0), 0.0)
_BEYOND_MM = 100.0


@dataclass(frozen=True, eq=False)
class _Tank:
    ssd_mm: float
    corners_mm: FloatArray

    def density(self, lattice: Lattice) -> FloatArray:
        below_mm = lattice.source_mm * np.log(lattice.magnifications * lattice.source_mm / self.ssd_mm)
        filled = np.clip(below_mm / lattice.spacing_mm + 0.5, 0, 1).astype(np.float32)
        return filled[:, None, None] * np.ones(lattice.shape, np.float32)


@functools.lru_cache(32)
def gy_per_unit(model: BeamModel, spacing_mm: float) -> float:
    """What turns the transport's dose into Gy."""
    calibration = model.calibration
    depths_mm = np.arange(5.0, 60.0) if calibration.depth_mm is None else np.array([calibration.depth_mm])
    field_mm = (calibration.field_mm, calibration.field_mm)
    dose = relative_dose(model, field_mm, calibration.ssd_mm, np.outer(depths_mm, (0, 0, 1)), spacing_mm)
    return calibration.gy_per_mu / float(dose.max())


@one_blas_thread()
def relative_dose(
    model: BeamModel,
    field_mm: tuple[float, float],
    ssd_mm: float,
    points_mm: FloatArray,
    spacing_mm: float = 2.0,
    ramp: Ramp | None = None,
) -> FloatArray:
    """Uncalibrated, at (x, y, depth below the surface) points, in a field of (x, y) size that the jaws set."""
    points_mm = np.asarray(points_mm, float)
    in_beam_mm = points_mm + np.array([0, 0, ssd_mm - SOURCE_MM])
    half_mm = np.maximum(np.abs(points_mm[:, :2]).max(axis=0), np.multiply(field_mm, ssd_mm / SOURCE_MM / 2))
    depths_mm = np.array([min(points_mm[:, 2].min(), 0), points_mm[:, 2].max() + _BEYOND_MM]) + ssd_mm - SOURCE_MM
    corners_mm = list(itertools.product(*np.outer(half_mm + _BEYOND_MM, (-1, 1)), depths_mm))
    tank = _Tank(ssd_mm, transform_points(_GEOMETRY.beam_to_patient(), corners_mm))
    jaws_x_mm, jaws_y_mm = (np.array([[-side_mm / 2, side_mm / 2]] * 2) for side_mm in field_mm)
    beam = PhotonBeam("", model.energy_mv, 1.0, ControlPoints.static(_GEOMETRY, np.arange(2.0)), jaws_x_mm, jaws_y_mm)
    ((sector, steps),) = sectors_of(beam, wedged=False)
    dose = np.zeros(len(points_mm))
    for exposure in exposures_of(Head(beam, model, ramp=ramp), sector, steps, tank, spacing_mm):
        dose += ndimage.map_coordinates(exposure.dose(tank, "cpu"), exposure.lattice.indices(in_beam_mm), order=1)
    return dose
