"""A beam's delivery as moments, and as runs of them during which the machine hardly turns."""

import math

import numpy as np

from DoseEvaluationLib.engines.photon.apertures import Moments
from DoseEvaluationLib.photon_plan import PhotonBeam
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry

FINEST_STEP_DEG = 2.0
STEPS_PER_SECTOR = 6
"""Scatter is smooth, so a sector's steps share one calculation of it."""
_LEAF_STEP_MM = 1.0
_DEGREES_PER_MM = 1.0


def sectors_of(
    beam: PhotonBeam, wedged: bool, step_deg: float = FINEST_STEP_DEG
) -> list[tuple[Moments, list[Moments]]]:
    """What is delivered with the wedge in or out, as (sector, its steps). A beam that does not turn has one step."""
    turns_deg = _turns_deg(beam)
    moments = _moments(beam, turns_deg / step_deg)
    inserted = np.array(beam.wedge.inserted) if beam.wedge else np.zeros(len(beam.control_points), bool)
    moments = moments[inserted[moments.control_points.astype(int)] == wedged]
    # Arcs whose control points are a little over one step apart keep one step to each.
    count = math.ceil(turns_deg.sum() / (1.03 * step_deg))
    steps = (moments.of(np.cumsum([0, *turns_deg])) * count / (turns_deg.sum() or 1)).astype(int)
    sectors = steps // STEPS_PER_SECTOR
    return [
        (moments[sectors == sector], [moments[steps == step] for step in np.unique(steps[sectors == sector])])
        for sector in np.unique(sectors)
    ]


def mean_geometry(beam: PhotonBeam, moments: Moments) -> BeamGeometry:
    turned_deg = np.cumsum([0, *_turns_deg(beam)])
    mean_deg = np.average(moments.of(turned_deg), weights=moments.monitor_units)
    return beam.geometry_at(float(np.interp(mean_deg, turned_deg, np.arange(len(turned_deg)))))


def _turns_deg(beam: PhotonBeam) -> FloatArray:
    """From each control point to the next, of the gantry, collimator and couch together. A shift counts as a turn."""
    points = beam.control_points
    angles_deg = np.column_stack([points.gantry_deg, points.collimator_deg, points.couch_deg])
    return np.linalg.norm(np.diff(np.hstack([angles_deg, points.isocentres_mm * _DEGREES_PER_MM]), axis=0), axis=1)


def _moments(beam: PhotonBeam, steps: FloatArray) -> Moments:
    """`steps` is how many steps the machine turns from each control point to the next."""
    monitor_units = np.diff(beam.control_points.cumulative_weights) * beam.monitor_units
    moving = [jaws for jaws in (beam.jaws_x_mm, beam.jaws_y_mm) if jaws is not None]
    moving += [layer.positions_mm.reshape(len(layer.positions_mm), -1) for layer in beam.leaf_layers]
    needs = [np.abs(np.diff(positions_mm, axis=0)).max(axis=1) / _LEAF_STEP_MM for positions_mm in moving]
    needed = np.ceil(np.max([*needs, 4 * steps, np.ones_like(steps)], axis=0))
    counts = np.where(monitor_units > 0, needed, 0).astype(int)
    intervals = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(intervals)) - (np.cumsum(counts) - counts)[intervals]
    return Moments(intervals + (within + 0.5) / counts[intervals], monitor_units[intervals] / counts[intervals])
