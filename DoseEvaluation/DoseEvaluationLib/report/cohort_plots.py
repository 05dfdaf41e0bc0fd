"""A cohort's box, Bland-Altman and correlation plots. Each dot is a patient."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from DoseEvaluationLib.cohort_results import Cohort
from DoseEvaluationLib.report.style import DOT, GRID, LINE, TOLERANCE, WIDTH_INCHES

DIFFERENCE = "Test − reference (%)"


def box_figure(cohort: Cohort) -> Figure:
    shown = ("MAE", "ME", "Gamma", "R80")
    others = {name: values for name, values in cohort.figures.items() if name.rpartition(": ")[2].startswith(shown)}
    figure = Figure(figsize=(WIDTH_INCHES, 3.0), layout="constrained")
    widths = (3.5 * len(cohort.groups), *[1] * len(others))
    doses, *rest = figure.subplots(1, 1 + len(others), width_ratios=widths, squeeze=False)[0]
    labelled = {f"{s.doses[0].figure}\n{s.group.rstrip(': ')}".strip(): s for s in cohort.target_doses}
    _boxes(doses, {label: [dose.percent for dose in s.doses] for label, s in labelled.items()})
    _show_tolerance(doses, cohort)
    doses.set(title="Target", ylabel=DIFFERENCE)
    for axes, (name, values) in zip(rest, others.items(), strict=True):
        _boxes(axes, {"": values})
        _label(axes, name)
        axes.set_xticks([])
    return figure


def bland_altman_figure(cohort: Cohort) -> Figure:
    figure, panels = _panels(len(cohort.target_doses), 3, 3.0, sharey=True)
    for axes, statistics in zip(panels, cohort.target_doses, strict=True):
        _dots(axes, [(d.reference_gy + d.test_gy) / 2 for d in statistics.doses], [d.percent for d in statistics.doses])
        axes.axhline(statistics.spread.mean, color=LINE, lw=1.2)
        for limit in (statistics.agreement.lower_limit, statistics.agreement.upper_limit):
            if limit is not None:
                axes.axhline(limit, color=LINE, lw=1.2, ls="--")
        _show_tolerance(axes, cohort)
        axes.set(title=statistics.name, xlabel="Mean of both doses (Gy)")
        axes.locator_params(axis="x", nbins=3)
    for axes in panels[::3]:
        axes.set_ylabel(DIFFERENCE)
    return figure


def correlation_figure(cohort: Cohort) -> Figure:
    figure, panels = _panels(len(cohort.relations), 4, 2.8)
    for axes, relation in zip(panels, cohort.relations, strict=True):
        _dots(axes, *zip(*relation.points, strict=True))
        r = relation.correlation.pearson_r
        title = "r is undefined" if r is None else f"r = {r:z.2f}".replace("-", "−")
        axes.set(title=title, xlabel=relation.image_error)
        _label(axes, relation.dose_error.replace(": ", "\n"))
    return figure


def _panels(count: int, most_across: int, row_inches: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    rows = math.ceil(count / most_across)
    figure = Figure(figsize=(WIDTH_INCHES, rows * row_inches), layout="constrained")
    panels = list(figure.subplots(rows, min(count, most_across), sharey=sharey, squeeze=False).flat)
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _boxes(axes: Axes, groups: dict[str, list[float]]) -> None:
    for position, values in enumerate(groups.values()):
        axes.boxplot(values, positions=[position], widths=0.6, showfliers=False, medianprops={"color": LINE, "lw": 2})
        _dots(axes, (position + np.linspace(-0.2, 0.2, len(values) + 2)[1:-1]).tolist(), values)
    axes.set_xticks(range(len(groups)), list(groups))
    axes.grid(False, axis="x")


def _dots(axes: Axes, x: Sequence[float], y: Sequence[float]) -> None:
    axes.plot(x, y, "o", color=DOT, ms=4, alpha=0.8, mew=0)
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(color=GRID)


def _label(axes: Axes, name: str) -> None:
    axes.set_ylabel(name)
    if "Gamma" in name:
        low, high = axes.get_ylim()
        axes.set_ylim(top=min(high, 100 + (100 - low) / 20))


def _show_tolerance(axes: Axes, cohort: Cohort) -> None:
    axes.axhspan(-cohort.tolerance_percent, cohort.tolerance_percent, color=TOLERANCE, zorder=0)
