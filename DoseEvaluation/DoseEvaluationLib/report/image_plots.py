"""Plots of an image comparison."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from DoseEvaluationLib.image_results import ImageComparison, PathLengths, Profile
from DoseEvaluationLib.report.style import FAINT_LINE, GRID, LINE, WIDTH_INCHES

REFERENCE_COLOUR, TEST_COLOUR, THIRD_COLOUR = LINE, "#d9591f", "#3a7fb8"
AXIS_LABELS = {"x": "x (mm), right to left", "y": "y (mm), front to back", "z": "z (mm), feet to head"}


def image_figures(comparison: ImageComparison) -> Iterator[tuple[str, Figure]]:
    """Each with the name of its file."""
    figure = Figure(figsize=(WIDTH_INCHES, 6.2))
    spacing = {"left": 0.075, "right": 0.98, "bottom": 0.08, "top": 0.95, "wspace": 0.22, "hspace": 0.36}
    drawers = (_draw_error_by_hu, _draw_joint_histogram, _draw_thresholds, _draw_roc)
    for draw, axes in zip(drawers, figure.subplots(2, 2, gridspec_kw=spacing).flat, strict=True):
        axes.grid(color=GRID)
        draw(axes, comparison)
    yield "ct_numbers", figure

    figure = Figure(figsize=(WIDTH_INCHES, 5.2))
    rows = figure.add_gridspec(2, 3, left=0.075, right=0.98, bottom=0.09, top=0.94, hspace=0.48)
    columns = np.ravel(np.array(rows[0, :].subgridspec(1, 3, wspace=0.14).subplots(sharey=True)))
    for axes, name, point_mm in zip(columns, comparison.profiles, comparison.point_mm, strict=True):
        _draw_profile(axes, name, comparison.profiles[name], point_mm)
    _draw_path_lengths(figure.add_subplot(rows[1, :]), comparison.path_lengths)
    yield "ct_lines", figure


def _draw_error_by_hu(axes: Axes, comparison: ImageComparison) -> None:
    bins, edges_hu = comparison.error_by_hu, _edges_hu(comparison)
    shown = slice(len(edges_hu) - 1)
    axes.axhline(0, color=FAINT_LINE, lw=0.8)
    axes.stairs(bins.mae_hu[shown], edges_hu, baseline=None, color=REFERENCE_COLOUR, lw=1.4, label="Mean absolute")
    axes.stairs(bins.me_hu[shown], edges_hu, baseline=None, color=TEST_COLOUR, lw=1.1, label="Mean")
    axes.set(title="Error by CT number", xlabel="Reference (HU)", ylabel="Test − reference (HU)")
    axes.legend(fontsize=8.5, frameon=False)


def _draw_joint_histogram(axes: Axes, comparison: ImageComparison) -> None:
    edges_hu = _edges_hu(comparison)
    voxels = comparison.joint_histogram[: len(edges_hu) - 1, : len(edges_hu) - 1].T
    norm = LogNorm(1, max(voxels.max(), 10))
    cells = axes.pcolormesh(edges_hu, edges_hu, np.ma.masked_equal(voxels, 0), norm=norm, cmap="viridis")
    axes.axline((0, 0), slope=1, color=TEST_COLOUR, lw=0.8)
    axes.set(title="Joint histogram", xlabel="Reference (HU)", ylabel="Test (HU)")
    axes.figure.colorbar(cells, ax=axes, label="Voxels", pad=0.02, format="{x:,.0f}").minorticks_off()


def _draw_thresholds(axes: Axes, comparison: ImageComparison) -> None:
    curves = comparison.by_threshold
    axes.set(title="Bone by threshold", xlabel="Threshold in both CTs (HU)", ylim=(-0.02, 1.02))
    axes.set_xlim(curves.threshold_hu[0], curves.threshold_hu[-1])
    if np.isnan(curves.dice).all():
        _say(axes, "Neither CT has bone")
        return
    axes.plot(curves.threshold_hu, curves.dice, color=REFERENCE_COLOUR, lw=1.6, label="Dice")
    axes.plot(curves.threshold_hu, curves.sensitivity, color=TEST_COLOUR, ls="--", label="Sensitivity")
    axes.plot(curves.threshold_hu, curves.specificity, color=THIRD_COLOUR, ls=":", label="Specificity")
    axes.legend(fontsize=8.5, frameon=False)


def _draw_roc(axes: Axes, comparison: ImageComparison) -> None:
    roc, bone = comparison.bone_roc, comparison.bone
    axes.set(title="ROC for bone", xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.02, 1), ylim=(-0.02, 1.02))
    if bone.sensitivity is None or bone.specificity is None:
        _say(axes, "Needs both bone and other tissue in the reference")
        return
    axes.plot(roc.false_positive_rate, roc.sensitivity, color=REFERENCE_COLOUR, label=f"Area {bone.roc_auc:.3f}")
    axes.plot(1 - bone.specificity, bone.sensitivity, "o", color=TEST_COLOUR, label="At the bone threshold")
    axes.legend(fontsize=8.5, frameon=False, loc="lower right")


def _draw_profile(axes: Axes, name: str, profile: Profile, point_mm: float) -> None:
    axes.axvline(point_mm, color=FAINT_LINE, lw=0.8, ls=":")
    axes.plot(profile.position_mm, profile.reference_hu, color=REFERENCE_COLOUR, lw=1.1, label="Reference")
    axes.plot(profile.position_mm, profile.test_hu, color=TEST_COLOUR, lw=1.1, ls=(0, (4, 1.5)), label="Test")
    axes.margins(x=0)
    axes.set(title=f"Profile along {name}", xlabel=AXIS_LABELS[name], ylabel="HU" if name == "x" else "")
    axes.grid(color=GRID)
    if name == "z":
        axes.legend(fontsize=8.5, frameon=False)


def _draw_path_lengths(axes: Axes, paths: PathLengths) -> None:
    axes.axhline(0, color=FAINT_LINE, lw=0.8)
    axes.plot(paths.gantry_deg, paths.difference_mm, ".-", color=THIRD_COLOUR, lw=1)
    axes.set(title="Water-equivalent path length from the skin to the point", xlabel="Gantry angle (°)")
    span_mm = max(1.15 * abs(paths.summary()["worst_mm"] or 0), 1)
    axes.set(ylabel="Test − reference (mm)", xticks=range(0, 361, 45), xlim=(-3, 360), ylim=(-span_mm, span_mm))
    axes.grid(color=GRID)
    if np.isnan(paths.difference_mm).all():
        _say(axes, "The body is cut off at every angle")


def _edges_hu(comparison: ImageComparison) -> np.ndarray:
    """Of the bins up to the last that either CT reaches."""
    from_hu, last = comparison.error_by_hu.from_hu, np.max(np.nonzero(comparison.joint_histogram))
    return np.append(from_hu[: last + 1], from_hu[last] + from_hu[1] - from_hu[0])


def _say(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.6, text, transform=axes.transAxes, ha="center", color="#515c69")
