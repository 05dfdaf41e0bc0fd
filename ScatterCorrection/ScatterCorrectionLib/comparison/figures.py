"""A comparison's figures: the CTs and doses in the first phase, and the errors over the phases."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from DoseEvaluationLib.report import slices
from DoseEvaluationLib.report.slices import Row, rows_figure
from DoseEvaluationLib.report.style import DOT, GRID, LINE, WIDTH_INCHES
from DoseEvaluationLib.report.views import points_mm
from DoseReadyLib.images import AIR_HU, coverage, hu_of, image_like, mask_of, resample, values_of
from ScatterCorrectionLib.breathing.plot import plot_breathing
from ScatterCorrectionLib.comparison.results import Comparison
from ScatterCorrectionLib.comparison.tables import TITLES, pair_title

COLOURS = {"reference": LINE, "virtual": DOT, "prior": "#c8561a", "model": "#5b2c83", "kernels": "#2e7d4f"}
LUNG_WINDOW_HU = (-1000, 500)


def figures_of(comparison: Comparison) -> dict[str, Callable[[], Figure]]:
    figures = {"cts": partial(_ct_figure, comparison), "differences": partial(_difference_figure, comparison)}
    if comparison.treatment:
        figures["dose"] = partial(_dose_figure, comparison)
    if sorting := comparison.reconstructions["prior"].day.sorting:
        figures["phases"] = partial(_phase_figure, comparison)
        figures["breathing"] = partial(plot_breathing, sorting.breathing, sorting.count, sorting.by)
    return dict(figures)


def _ct_figure(comparison: Comparison) -> Figure:
    rows = []
    for name, phases in comparison.series.items():
        made = comparison.reconstructions.get(name)
        seen = made.field_of_view if made else None
        filled = None if seen is None else image_like(~mask_of(seen) & (hu_of(phases[0]) > slices.TISSUE_HU), seen)
        rows.append(Row(TITLES[name], "HU", phases[0], colormaps["gray"], LUNG_WINDOW_HU, hatched=filled))
    return _in_tissue(rows, comparison)


def _difference_figure(comparison: Comparison) -> Figure:
    seen, limit_hu, rows = comparison.field_of_view, slices.CT_DIFFERENCE_HU, []
    hu = {name: hu_of(resample(phases[0], seen, AIR_HU)) for name, phases in comparison.series.items()}
    covered = {name: coverage(phases[0], seen) for name, phases in comparison.series.items()}
    for pair in comparison.main_pairs:
        shared = mask_of(seen) & covered[pair.test] & covered[pair.reference]
        difference = image_like(np.where(shared, hu[pair.test] - hu[pair.reference], np.nan), seen)
        rows.append(
            Row(
                TITLES[pair.test],
                f"− {TITLES[pair.reference]} (HU)",
                difference,
                colormaps["RdBu_r"],
                (-limit_hu, limit_hu),
            )
        )
    return _in_tissue(rows, comparison)


def _in_tissue(rows: list[Row], comparison: Comparison) -> Figure:
    ct, seen, treatment = comparison.series["prior"][0], comparison.field_of_view, comparison.treatment
    tissue_mm = points_mm((hu_of(ct) > slices.TISSUE_HU) & mask_of(seen), ct)
    return rows_figure(rows, ct, treatment.target.structure if treatment else None, tissue_mm, margin_mm=25)


def _dose_figure(comparison: Comparison) -> Figure:
    treatment, doses = comparison.treatment, comparison.scores.first_doses
    assert treatment
    first, prescription_gy = next(iter(comparison.series)), treatment.prescription_gy
    dose_gy, ct = {name: values_of(dose) for name, dose in doses.items()}, comparison.series[first][0]
    limits_gy = (slices.SHOWN_FROM_PERCENT / 100 * prescription_gy, float(dose_gy[first].max()))
    colours, limit = colormaps["turbo"].with_extremes(under=(0, 0, 0, 0)), slices.DOSE_DIFFERENCE_PERCENT
    rows = [Row(TITLES[first], "Gy", doses[first], colours, limits_gy, ct, 0.55)]
    for pair in comparison.main_pairs:
        test_gy, reference_gy = dose_gy[pair.test], dose_gy[pair.reference]
        is_shown = np.maximum(test_gy, reference_gy) >= limits_gy[0]
        percent = image_like(np.where(is_shown, 100 * (test_gy - reference_gy) / prescription_gy, np.nan), doses[first])
        label, unit = TITLES[pair.test], f"− {TITLES[pair.reference]} (%)"
        rows.append(Row(label, unit, percent, colormaps["RdBu_r"], (-limit, limit), ct, 0.8, smooth=False))
    treated_mm = points_mm(dose_gy[first] >= limits_gy[0], doses[first])
    return rows_figure(rows, ct, treatment.target.structure, treated_mm, margin_mm=25)


def _phase_figure(comparison: Comparison) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, 3.2), layout="constrained")
    errors, *doses = figure.subplots(1, 3 if comparison.treatment else 1, squeeze=False)[0]
    errors.set_title("MAE (HU)")
    for pair, style in zip(comparison.main_pairs, ("o-", "s--", "^:"), strict=True):
        look = {"color": COLOURS[pair.test], "ms": 3.5, "lw": 1.2}
        errors.plot(pair.mae_hu, style, label=pair_title(pair.test, pair.reference), **look)
        for criterion, rates in list(pair.gamma_percent.items())[-1:]:
            doses[0].plot(rates, style, **look)
            doses[0].set_title(f"Gamma {criterion} (%)")
    for name, d98_gy in comparison.scores.d98_gy.items():
        doses[1].plot(d98_gy, ".-", color=COLOURS[name], lw=1.2, label=TITLES[name])
        doses[1].set_title("Target D98 (Gy)")
        doses[1].legend(fontsize=8, frameon=False)
    errors.set_ylim(bottom=0)
    for axes in figure.axes:
        axes.set_xlabel("Phase")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.grid(color=GRID)
    figure.legend(handles=list(errors.lines), loc="outside lower left", ncols=3, frameon=False)
    return figure
