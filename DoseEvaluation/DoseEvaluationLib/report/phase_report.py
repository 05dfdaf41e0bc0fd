"""A 4D evaluation's report, tables, JSON and accumulated doses."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from DoseEvaluationLib.earlier_outputs import of_earlier_report
from DoseEvaluationLib.headline_figures import TARGET_DOSES
from DoseEvaluationLib.phase_figures import CURVE_PERCENTS
from DoseEvaluationLib.phase_interplay import Interplay
from DoseEvaluationLib.phase_results import SIDES, PhaseEvaluation
from DoseEvaluationLib.plans import write_plan
from DoseEvaluationLib.report.folder import REPORT
from DoseEvaluationLib.report.overview import write_overview
from DoseEvaluationLib.report.style import DOT, FAINT_LINE, GRID, LINE, WIDTH_INCHES
from DoseReadyLib.files import write_image
from DoseReadyLib.outputs import new_output
from DoseReadyLib.spreadsheets import write_rows

COLOURS = {"planned": FAINT_LINE, "reference": DOT, "test": "#c8561a", "interplay": "#5b2c83"}


def write_phase_evaluation(evaluation: PhaseEvaluation, folder: Path, overwrite: bool = False) -> Path:
    """Returns the report's path."""
    results = evaluation.summary()
    plots = {"phases": partial(_phase_figure, evaluation), "dvh": partial(_dvh_figure, evaluation)}
    if evaluation.interplay:
        plots["interplay"] = partial(_interplay_figure, evaluation, evaluation.interplay)
    with new_output(folder, overwrite, of_earlier_report(folder)) as draft:
        draft.mkdir()
        write_overview("phases.html", results, plots, draft, shown_doses=evaluation.shown_doses())
        write_image(evaluation.reference_dose, draft / "accumulated_reference_dose.nrrd")
        write_image(evaluation.test_dose, draft / "accumulated_test_dose.nrrd")
        if evaluation.interplay:
            write_image(evaluation.interplay.dose, draft / "interplay_dose.nrrd")
        if evaluation.plan_is_ours:
            write_plan(evaluation.plan, draft / "plan.dcm")
        write_rows(map(_phase_row, results["phases"]), draft / "phases.csv")
        write_rows(_dose_rows(evaluation), draft / "doses.csv")
    return folder / REPORT


def _phase_row(phase: Mapping[str, Any]) -> dict[str, Any]:
    shift = {f"Target shift {axis} (mm)": mm for axis, mm in zip("xyz", phase["target_shift_mm"], strict=True)}
    failed = sum(goal["outcome"] == "fail" for goal in phase["goals"]["test"])
    return {"phase": phase["name"], "verdict": phase["verdict"], "goals failed": failed} | phase["figures"] | shift


def _dose_rows(evaluation: PhaseEvaluation) -> Iterator[dict[str, Any]]:
    doses = [("planned", "reference", evaluation.planned)]
    doses += [(phase.name, side, getattr(phase, side)) for phase in evaluation.phases for side in SIDES]
    doses += [("accumulated", side, getattr(evaluation, side)) for side in SIDES]
    if interplay := evaluation.interplay:
        doses += [("interplay", "test", interplay.course)]
        doses += [(f"interplay, fraction {n}", "test", one) for n, one in enumerate(interplay.fractions, 1)]
    for phase, side, dose in doses:
        yield from ({"phase": phase, "ct": side, "structure": name} | row for name, row in dose.structures.items())


def _phase_figure(evaluation: PhaseEvaluation) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, 2.9), layout="constrained")
    *doses, motion = figure.subplots(1, len(TARGET_DOSES) + 1)
    names, target = [phase.name for phase in evaluation.phases], evaluation.target
    for axes, (key, name) in zip(doses, TARGET_DOSES.items(), strict=True):
        axes.axhline(evaluation.planned.structures[target][key] or np.nan, color=COLOURS["planned"], label="Planned")
        for side, style in zip(SIDES, ("o-", "s--"), strict=True):
            doses_gy = np.array([getattr(phase, side).structures[target][key] for phase in evaluation.phases], float)
            axes.plot(names, doses_gy, style, color=COLOURS[side], ms=3.5, lw=1.2, label=side.capitalize())
        axes.set_title(f"Target {name} (Gy)")
    shifts_mm = np.transpose([phase.target_shift_mm for phase in evaluation.phases])
    for shift_mm, direction, style in zip(shifts_mm, ("Left", "Posterior", "Superior"), (":", "--", "-"), strict=True):
        motion.plot(names, shift_mm, style, color=LINE, marker=".", lw=1.2, label=direction)
    motion.set_title("Target shift (mm)")
    for axes in figure.axes:
        axes.set_xlabel("Phase")
        axes.tick_params(axis="x", labelsize=8)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.grid(color=GRID)
    lines = [*doses[0].lines, *motion.lines]
    figure.legend(handles=lines, loc="outside lower center", ncols=len(lines), frameon=False)
    return figure


def _dvh_figure(evaluation: PhaseEvaluation) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, 3.0), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, side in zip(panels, SIDES, strict=True):
        curves_gy = np.array([getattr(phase, side).target_curve_gy for phase in evaluation.phases])
        band = curves_gy.min(axis=0), curves_gy.max(axis=0)
        axes.fill_betweenx(CURVE_PERCENTS, *band, color=COLOURS[side], alpha=0.2, lw=0, label="Range of the phases")
        axes.plot(evaluation.planned.target_curve_gy, CURVE_PERCENTS, color=COLOURS["planned"], label="Planned")
        axes.plot(getattr(evaluation, side).target_curve_gy, CURVE_PERCENTS, color=COLOURS[side], label="Accumulated")
        axes.set(title=f"Target on the {side} CT", xlabel="Dose (Gy)", ylim=(0, 102))
        axes.grid(color=GRID)
        axes.legend(loc="lower left", fontsize=8.5, frameon=False)
    panels[0].set_ylabel("Volume (%)")
    return figure


def _interplay_figure(evaluation: PhaseEvaluation, interplay: Interplay) -> Figure:
    figure = Figure(figsize=(WIDTH_INCHES, 3.0), layout="constrained")
    axes = figure.subplots()
    for number, one in enumerate(interplay.fractions):
        label = None if number else "Interplay, single fractions"
        axes.plot(one.target_curve_gy, CURVE_PERCENTS, color=COLOURS["interplay"], alpha=0.35, lw=0.9, label=label)
    axes.plot(evaluation.planned.target_curve_gy, CURVE_PERCENTS, color=COLOURS["planned"], label="Static")
    axes.plot(evaluation.test.target_curve_gy, CURVE_PERCENTS, color=COLOURS["test"], label="Even 4D")
    axes.plot(interplay.course.target_curve_gy, CURVE_PERCENTS, "--", color=COLOURS["interplay"], label="Interplay")
    axes.set(xlabel="Target dose (Gy)", ylabel="Volume (%)", ylim=(0, 102))
    axes.grid(color=GRID)
    axes.legend(loc="lower left", fontsize=8.5, frameon=False)
    return figure
