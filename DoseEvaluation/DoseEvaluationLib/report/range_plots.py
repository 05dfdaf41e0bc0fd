"""One proton beam's range in both CTs, as beam's-eye views and histograms."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from DoseEvaluationLib.evaluation_settings import Tolerances
from DoseEvaluationLib.range_comparison import BeamRange
from DoseEvaluationLib.report.style import DOT, LINE, TOLERANCE, WIDTH_INCHES
from DoseEvaluationLib.spot_peaks import SpotPeaks
from DoseReadyLib.arrays import FloatArray

ROW_INCHES = 2.9
MARGIN_LINE: dict[str, Any] = {"color": "#a8141d", "ls": ":", "lw": 1.3}


def range_figure(beam: BeamRange, tolerances: Tolerances) -> Figure:
    """The bone probe has only the first row's shift and histogram."""
    limit_mm = beam.tolerance_mm(tolerances.range_tolerance_mm, tolerances.range_tolerance_percent)
    span_mm = float(np.ceil(max(2.5 * limit_mm, np.percentile(np.abs(beam.shifts_mm), 98) * 1.1, 1)))
    r90_mm, water_mm, spots = beam.r90_shift_mm, beam.water_difference_mm, beam.spots
    if r90_mm is None or water_mm is None or spots is None or beam.reference_water_mm is None:
        figure = Figure(figsize=(WIDTH_INCHES, ROW_INCHES), layout="constrained")
        view, histogram = figure.subplots(1, 2, width_ratios=(2, 3))
        beams_eye_view(view, beam, beam.shift_mm, "Shift (mm of water)", span_mm)
        _histogram(histogram, beam, limit_mm, span_mm)
        return figure
    figure = Figure(figsize=(WIDTH_INCHES, 3 * ROW_INCHES - 0.5), layout="constrained")
    shifts, depths, spreads = figure.subfigures(3, 1, squeeze=False)[:, 0]
    maps = {"R80 shift": beam.shift_mm, "R90 shift": r90_mm, "Water thickness, change": water_mm}
    for axes, (title, values_mm) in zip(shifts.subplots(1, 3), maps.items(), strict=True):
        beams_eye_view(axes, beam, values_mm, f"{title} (mm)", span_mm, "RdBu" if values_mm is water_mm else "RdBu_r")
    assert beam.reference_r90_mm is not None
    maps = {"R80": beam.reference_r80_mm, "R90": beam.reference_r90_mm, "Water thickness": beam.reference_water_mm}
    for axes, (title, values_mm) in zip(depths.subplots(1, 3), maps.items(), strict=True):
        beams_eye_view(axes, beam, values_mm, f"{title}, reference (mm)", None, "viridis")
    histogram, peaks = spreads.subplots(1, 2)
    wide_mm = max(span_mm, 1.15 * beam.margin_mm)
    _histogram(histogram, beam, limit_mm, wide_mm)
    _peaks(peaks, beam, spots, limit_mm, wide_mm)
    return figure


def beams_eye_view(
    axes: Axes, beam: BeamRange, values_mm: FloatArray, title: str, span_mm: float | None, colours: str = "RdBu_r"
) -> None:
    rows, columns = np.nonzero(np.isfinite(beam.shift_mm) | np.isfinite(values_mm))
    shown = tuple(slice(max(indices.min() - 3, 0), indices.max() + 4) for indices in (rows, columns))
    x_mm, y_mm, crosses_bone = beam.x_mm[shown[1]], beam.y_mm[shown[0]], beam.crosses_bone[shown]
    mesh = axes.pcolormesh(x_mm, y_mm, values_mm[shown], cmap=colours, vmin=span_mm and -span_mm, vmax=span_mm)
    if crosses_bone.any() and min(crosses_bone.shape) > 1 and not crosses_bone.all():
        axes.contour(x_mm, y_mm, crosses_bone, [0.5], colors="black", linewidths=0.8)
    axes.set(title=title, xlabel="Gantry x (mm)", ylabel="Gantry y (mm)", facecolor="#d5d9de")
    axes.set_aspect("equal", adjustable="datalim")
    axes.figure.colorbar(mesh, ax=axes, pad=0.02)


def _histogram(axes: Axes, beam: BeamRange, limit_mm: float, span_mm: float) -> None:
    clipped_mm = np.clip(beam.shift_mm, -span_mm, span_mm)
    groups = [clipped_mm[beam.crosses_bone], clipped_mm[np.isfinite(clipped_mm) & ~beam.crosses_bone]]
    axes.axvspan(-limit_mm, limit_mm, color=TOLERANCE, label="Tolerance")
    bins_mm = np.linspace(-span_mm, span_mm, 62).tolist()
    axes.hist(groups, bins=bins_mm, stacked=True, color=[LINE, "#7ba7cf"], label=["Behind bone", "Other rays"])
    if beam.spots:
        axes.axvline(-beam.margin_mm, label="Treatment margin", **MARGIN_LINE)
        axes.axvline(beam.margin_mm, **MARGIN_LINE)
    axes.set(title="All rays", xlabel="R80 shift, test − reference (mm)", ylabel="Rays", xlim=(-span_mm, span_mm))
    axes.legend(fontsize=8.5, framealpha=0.8, edgecolor="none")


def _peaks(axes: Axes, beam: BeamRange, spots: SpotPeaks, limit_mm: float, span_mm: float) -> None:
    sizes = 3 + 25 * spots.proton_percent / spots.proton_percent.max()
    axes.axhspan(-limit_mm, limit_mm, color=TOLERANCE)
    axes.scatter(spots.reference_mm, spots.shift_mm.clip(-span_mm, span_mm), sizes, DOT, alpha=0.5, lw=0)
    for margin_mm in (-beam.margin_mm, beam.margin_mm):
        axes.axhline(margin_mm, **MARGIN_LINE)
    axes.set(title="Each spot's Bragg peak", xlabel="Depth in the reference CT (mm)", ylabel="Shift (mm)")
    axes.set_ylim(-1.03 * span_mm, 1.03 * span_mm)
