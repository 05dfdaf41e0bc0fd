"""Which rays a scan measured, how often, and so what it can reconstruct."""

import math
from dataclasses import dataclass

import numpy as np

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry, Grid

NOTED_GAP_DEG, OPEN_GAP_DEG, REFUSED_GAP_DEG = 10.0, 20.0, 60.0
ARC_TOLERANCE_DEG = 1.0
CENTRED_RATIO, SHORT_SCAN_RATIO = 0.9, 0.5
"""Of the detector's two sides: above the first it counts as centred, and below the second it needs a whole turn."""
WIDEST_TAPER_MM = 120.0
HEIGHT_RANGE_MM = 20.0


@dataclass(frozen=True, eq=False)
class Coverage:
    turned_rad: FloatArray
    """How far into the arc each frame lies, counted towards larger angles whichever way the gantry went."""
    steps_rad: FloatArray
    """Each frame's share of the arc."""
    is_whole_turn: bool
    widest_gap_deg: float
    near_mm: float
    far_mm: float
    """How far the detector reaches in every frame, on its narrow and its wide side of the axis."""
    far_sign: int
    """Of u on the wide side."""

    @property
    def arc_rad(self) -> float:
        return float(self.steps_rad.sum())

    @property
    def is_shifted(self) -> bool:
        """Whether the wide side has to stand in for the narrow one, half a turn later."""
        return self.is_whole_turn and self.near_mm < CENTRED_RATIO * self.far_mm

    @property
    def reach_mm(self) -> float:
        """Rays with a smaller |u| were measured in every direction."""
        return self.far_mm if self.is_shifted else self.near_mm

    @property
    def notes(self) -> tuple[str, ...]:
        if self.widest_gap_deg <= NOTED_GAP_DEG:
            return ()
        return (f"The scan has no frames over {self.widest_gap_deg:.0f}° of its arc, which causes streaks.",)


def coverage_of(geometry: Geometry) -> Coverage:
    """Refuses a scan from which no volume can be reconstructed."""
    _check_orbit(geometry)
    angles = geometry.angles_rad % math.tau
    order = np.argsort(angles)
    gaps = np.diff(angles[order], append=angles[order[0]] + math.tau)
    start = int(gaps.argmax()) + 1
    order, gaps = np.roll(order, -start), np.roll(gaps, -start)
    # Frames of one breathing phase come in clusters, so an arc's opening is a gap much wider than the others.
    is_whole_turn = bool(gaps[-1] <= max(math.radians(OPEN_GAP_DEG), 2 * gaps[:-1].max()))
    if not is_whole_turn:
        gaps[-1] = np.median(gaps[:-1])
    steps = np.empty(len(angles))
    steps[order] = (gaps + np.roll(gaps, 1)) / 2
    turned = (angles - angles[order[0]]) % math.tau + gaps[-1] / 2

    half_mm, shifts_mm = geometry.shape[1] * geometry.pixel_mm[0] / 2, geometry.centres_mm[:, 0]
    left_mm, right_mm = float(half_mm - shifts_mm.max()), float(half_mm + shifts_mm.min())
    sides = (left_mm, right_mm, 1) if right_mm >= left_mm else (right_mm, left_mm, -1)
    coverage = Coverage(turned, steps, is_whole_turn, math.degrees(gaps.max()), *sides)
    _check_enough(coverage, geometry)
    return coverage


def redundancy_weights(geometry: Geometry) -> FloatArray:
    """[frame, column]: smooth weights that add up to 1 over the two directions in which a line can be measured."""
    return weights_at(geometry.columns_mm(), coverage_of(geometry), geometry)


def weights_at(u_mm: FloatArray, coverage: Coverage, geometry: Geometry) -> FloatArray:
    """`redundancy_weights` at any places [frame, column], on the detector or beside it."""
    if coverage.is_shifted:  # Wang (2002), with a level middle where the overlap is wide.
        taper_mm = min(2 * coverage.near_mm, WIDEST_TAPER_MM)
        own, opposite = (rise((coverage.near_mm + sign * coverage.far_sign * u_mm) / taper_mm) for sign in (1, -1))
        return (own / (own + opposite)).astype(np.float32)
    if coverage.is_whole_turn:
        return np.full(u_mm.shape, 0.5, np.float32)
    # Parker (1982), over the whole of the arc. The line at angle a and fan angle g returns at a + 180° − 2g.
    fan, turned = np.arctan(u_mm / geometry.source_detector_mm[:, None]), coverage.turned_rad[:, None]
    entering, leaving = (np.maximum(coverage.arc_rad - math.pi + sign * 2 * fan, 1e-6) for sign in (1, -1))
    return (rise(turned / entering) * rise((coverage.arc_rad - turned) / leaving)).astype(np.float32)


def rise(fraction: FloatArray) -> FloatArray:
    """Smoothly from 0 to 1."""
    return np.sin(np.pi / 2 * np.clip(fraction, 0, 1)) ** 2


def field_radius_mm(geometry: Geometry) -> float:
    fan = np.arctan(coverage_of(geometry).reach_mm / geometry.source_detector_mm)
    return float(np.min(geometry.source_axis_mm * np.sin(fan)))


def field_of_view(geometry: Geometry, grid: Grid) -> BoolArray:
    """[z, y, x]: the voxels whose centres were seen from every direction. It is a cylinder with conical ends."""
    x_mm, y_mm, z_mm = grid.axes_mm()
    lowest_mm, highest_mm = np.full(grid.shape[1:], -np.inf), np.full(grid.shape[1:], np.inf)
    inside = np.hypot(x_mm, y_mm[:, None]) <= field_radius_mm(geometry)
    lower, upper = _edge_slopes(geometry)
    for frame in range(0, len(geometry), max(len(geometry) // 90, 1)):
        angle, height_mm = geometry.angles_rad[frame], geometry.source_heights_mm[frame]
        depth_mm = geometry.source_axis_mm[frame] - x_mm * np.sin(angle) + y_mm[:, None] * np.cos(angle)
        np.maximum(lowest_mm, height_mm + lower[frame] * depth_mm, out=lowest_mm)
        np.minimum(highest_mm, height_mm + upper[frame] * depth_mm, out=highest_mm)
    return inside & (z_mm[:, None, None] >= lowest_mm) & (z_mm[:, None, None] <= highest_mm)


def default_grid(geometry: Geometry, spacing_mm: float | tuple[float, ...]) -> Grid:
    """Centred on the isocentre, and just large enough for the field of view."""
    spacing = np.broadcast_to(spacing_mm, 3).astype(float)
    lower_mm, upper_mm = (geometry.source_heights_mm + s * geometry.source_axis_mm for s in _edge_slopes(geometry))
    half_mm = np.array([*[field_radius_mm(geometry)] * 2, max(-lower_mm.max(), upper_mm.min())])
    return Grid(tuple(np.ceil(2 * half_mm / spacing - 1e-6).astype(int).tolist()), tuple(spacing.tolist()))


def _edge_slopes(geometry: Geometry) -> list[FloatArray]:
    """Of the rays to the detector's lower and upper edges, in each frame."""
    half_mm = geometry.shape[0] * geometry.pixel_mm[1] / 2
    return [(geometry.centres_mm[:, 1] + sign * half_mm) / geometry.source_detector_mm for sign in (-1, 1)]


def _check_orbit(geometry: Geometry) -> None:
    if len(geometry) < 2:
        raise InputError("The scan has fewer than two frames, so it holds no volume. Export the whole scan.")
    if not all(np.isfinite(value).all() for value in vars(geometry).values()):
        raise InputError("The scan's geometry has an angle, distance or shift that is not a number. Correct it.")
    if (travel_mm := np.ptp(geometry.source_heights_mm)) > HEIGHT_RANGE_MM:
        raise InputError(
            f"The source moves {travel_mm:.0f} mm along the axis during the scan, and only circular orbits can be "
            "reconstructed. Give one circle at a time."
        )


def _check_enough(coverage: Coverage, geometry: Geometry) -> None:
    if coverage.near_mm < geometry.pixel_mm[0] / 2:
        raise InputError(
            f"The detector is shifted by {np.abs(geometry.centres_mm[:, 0]).max():.0f} mm, so that it does not see the "
            "axis of rotation. Check the shift and the pixel size in the scan's geometry."
        )
    if coverage.near_mm < SHORT_SCAN_RATIO * coverage.far_mm:
        needed_deg, reason = 360.0, "with its shifted detector"
    else:
        fan_deg = 2 * math.degrees(math.atan(coverage.near_mm / geometry.source_detector_mm.min()))
        needed_deg, reason = 180 + fan_deg, "for half a turn and the width of its fan"
    if (found_deg := math.degrees(coverage.arc_rad)) < needed_deg - ARC_TOLERANCE_DEG:
        raise InputError(
            f"The scan covers an arc of {found_deg:.0f}°, and needs {needed_deg:.0f}° {reason}. "
            "Check that every frame was exported, or scan again."
        )
    if coverage.widest_gap_deg > REFUSED_GAP_DEG:
        raise InputError(
            f"The scan has no frames over {coverage.widest_gap_deg:.0f}° of its arc, and at most "
            f"{REFUSED_GAP_DEG:.0f}° can be bridged. Check that every frame was exported, or scan again."
        )
