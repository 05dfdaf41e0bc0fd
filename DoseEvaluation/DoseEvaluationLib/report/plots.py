"""The plots of DVHs, profiles and gamma. Names stay out of them: the page sets those as text, in any script."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from DoseEvaluationLib.dose_results import DoseComparison
from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.gamma_results import GammaResult
from DoseEvaluationLib.report.style import GRID, LINE, WIDTH_INCHES

MOST_CURVES = 10
MARKER_CC = 0.1
PALEST = 0.65
LEAST_COLOUR_DISTANCE = 0.2
DIFFERENTIAL_BINS = 150
PROFILE_DIRECTIONS = ("Right to left", "Anterior to posterior", "Inferior to superior")
REFERENCE_LINE: dict[str, Any] = {"lw": 1.2}
TEST_LINE: dict[str, Any] = {"lw": 2, "ls": (0, (2, 2))}


def curve_colours(evaluation: Evaluation) -> dict[str, str]:
    """The target and the structures with most dose, in their own colours where these can be told apart."""
    means_gy = {name: dvh.mean_gy for name, dvh in evaluation.reference_dvhs.items() if dvh.mean_gy is not None}
    target = evaluation.target.structure.name
    markers = {name for name, dvh in evaluation.reference_dvhs.items() if dvh.volume_cc < MARKER_CC}
    plotted = sorted(means_gy, key=lambda name: (name != target, name in markers, -means_gy[name]))[:MOST_CURVES]
    spare = [np.array(colormaps[name](index)[:3]) for name in ("Set1", "tab20b") for index in range(20)]
    used: dict[str, np.ndarray] = {}
    for name in plotted:
        own = evaluation.structures.named(name).colour_rgb
        choices = [
            c * min(1, PALEST / (c @ (0.3, 0.6, 0.1) + 1e-9)) for c in ([np.divide(own, 255)] if own else []) + spare
        ]
        distinct = (c for c in choices if all(np.linalg.norm(c - u) > LEAST_COLOUR_DISTANCE for u in used.values()))
        used[name] = next(distinct, choices[0])
    return {name: to_hex(tuple(colour)) for name, colour in used.items()}


def dvh_figure(evaluation: Evaluation, colours: Mapping[str, str]) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, 3.7))
    spacing = {"left": 0.065, "right": 0.98, "bottom": 0.13, "top": 0.92, "wspace": 0.05}
    everything, close_up = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1), gridspec_kw=spacing)
    both = evaluation.reference_dvhs, evaluation.test_dvhs
    highest_gy = max((dvhs[name].max_gy or 0 for dvhs in both for name in colours), default=0) or 1.0
    _draw_curves(everything, evaluation, colours, 0, 1.03 * highest_gy)
    everything.set(title="Structures", ylabel="Volume (%)", ylim=(0, 102))
    target = evaluation.target.structure.name
    ends_gy = [dvhs[target].dose_at_percent(percent) or 0 for dvhs in both for percent in (99, 0)]
    margin_gy = 0.01 * highest_gy
    only_target = {name: colour for name, colour in colours.items() if name == target}
    _draw_curves(close_up, evaluation, only_target, max(min(ends_gy) - margin_gy, 0), max(ends_gy) + margin_gy)
    close_up.set_title("Target, enlarged")
    return figure


def _draw_curves(axes: Axes, evaluation: Evaluation, colours: Mapping[str, str], low_gy: float, high_gy: float) -> None:
    doses_gy = np.linspace(low_gy, high_gy, 600)
    for name, colour in colours.items():
        axes.plot(
            doses_gy, evaluation.reference_dvhs[name].cumulative_percent(doses_gy), color=colour, **REFERENCE_LINE
        )
        axes.plot(doses_gy, evaluation.test_dvhs[name].cumulative_percent(doses_gy), color=colour, **TEST_LINE)
    axes.set(xlabel="Dose (Gy)", xlim=(low_gy, high_gy))
    axes.grid(color=GRID)


def dose_figures(comparison: DoseComparison, colours: Mapping[str, str]) -> dict[str, Figure]:
    """By the names that the page knows them by."""
    return {
        "gamma_histogram": _gamma_figure(comparison.gammas[0]),
        "dose_profiles": _profile_figure(comparison),
        "differential_dvh": _differential_figure(comparison, colours),
    }


def _gamma_figure(result: GammaResult) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, 2.1))
    axes = figure.add_axes((0.065, 0.22, 0.91, 0.73))
    edges, points = result.histogram()
    colours = np.where(edges[1:] <= 1, "#6aa7d4", "#f4772e").tolist()
    axes.bar(edges[:-1], 100 * points / result.points, np.diff(edges), align="edge", color=colours, edgecolor="white")
    axes.axvline(1, color=LINE, lw=0.8)
    axes.set(xlabel=f"Gamma {result.criterion}", ylabel="Points (%)", xlim=(0, edges[-1]))
    return figure


def _profile_figure(comparison: DoseComparison) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, 3.6))
    spacing = {"left": 0.065, "right": 0.98, "bottom": 0.13, "top": 0.92, "wspace": 0.06, "hspace": 0.1}
    doses, differences = figure.subplots(2, 3, sharex="col", sharey="row", height_ratios=(2, 1), gridspec_kw=spacing)
    centre_mm = comparison.reference.points[0][0]
    for axis, direction in enumerate(PROFILE_DIRECTIONS):
        reference, test = comparison.reference.profiles[axis], comparison.test.profiles[axis]
        from_centre_mm = reference.start_mm[axis] + reference.distance_mm - centre_mm[axis]
        reference_gy, test_gy = np.array(reference.dose_gy, float), np.array(test.dose_gy, float)
        doses[axis].plot(from_centre_mm, reference_gy, color=LINE, **REFERENCE_LINE)
        doses[axis].plot(from_centre_mm, test_gy, color="#d1495b", **TEST_LINE)
        differences[axis].plot(from_centre_mm, 100 * (test_gy - reference_gy) / comparison.percent_of_gy, lw=1.2)
        doses[axis].set_title(direction)
        differences[axis].set_xlabel(f"From the {comparison.centre} (mm)")
        for axes in (doses[axis], differences[axis]):
            axes.grid(color=GRID)
    doses[0].set_ylabel("Dose (Gy)")
    span_percent = max(1, *np.abs(differences[0].get_ylim()))
    differences[0].set(ylabel="Difference (%)", ylim=(-span_percent, span_percent))
    return figure


def _differential_figure(comparison: DoseComparison, colours: Mapping[str, str]) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, 2.6))
    axes = figure.add_axes((0.065, 0.18, 0.915, 0.77))
    both = (comparison.reference_dvhs, REFERENCE_LINE), (comparison.test_dvhs, TEST_LINE)
    highest_gy = max((dvhs[name].max_gy or 0 for dvhs, _ in both for name in colours), default=0) or 1.0
    edges_gy = np.linspace(0, 1.03 * highest_gy, DIFFERENTIAL_BINS + 1)
    for name, colour in colours.items():
        for dvhs, line in both:
            percent_per_gy = 100 * dvhs[name].differential_cc_per_gy(edges_gy) / dvhs[name].covered_cc
            axes.plot((edges_gy[:-1] + edges_gy[1:]) / 2, percent_per_gy, color=colour, **line)
    # A target's peak, or an organ's at no dose, is a hundred times as high as the rest.
    axes.set_yscale("symlog", linthresh=10.0 ** round(np.log10(60 / highest_gy)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="Dose (Gy)", ylabel="Volume (% per Gy)", xlim=(0, edges_gy[-1]), ylim=(0, None))
    axes.grid(color=GRID)
    return figure
