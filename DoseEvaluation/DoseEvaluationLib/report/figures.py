"""Draws all of a report's figures into a folder."""

from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.report.image_plots import image_figures
from DoseEvaluationLib.report.plots import curve_colours, dose_figures, dvh_figure
from DoseEvaluationLib.report.range_plots import range_figure
from DoseEvaluationLib.report.slices import ct_figure, dose_figure, planning_system_figure
from DoseReadyLib import progress

DOTS_PER_INCH = 150
STYLE = {"font.size": 9.5, "axes.titlesize": 10, "axes.edgecolor": "#8a939e", "axes.axisbelow": True}
STYLE |= {"text.parse_math": False}  # A name between dollar signs would be typeset as a formula, or refused.


def draw_figures(evaluation: Evaluation, folder: Path) -> dict[str, Any]:
    """Returns what the page needs to know about them."""

    from DoseEvaluationLib.report.robustness_plot import bands_figure  # It takes its style from here.

    def save(figure: Figure, name: str, done: float) -> None:
        figure.savefig(folder / f"{name}.png", dpi=DOTS_PER_INCH)
        progress.report(done)

    colours = curve_colours(evaluation)
    with matplotlib.style.context(["default", STYLE]):
        save(ct_figure(evaluation), "ct", 0.35)
        for name, figure in image_figures(evaluation.images):
            save(figure, name, 0.45)
        save(dose_figure(evaluation), "dose", 0.75)
        save(dvh_figure(evaluation, colours), "dvh", 0.85)
        for name, figure in dose_figures(evaluation.dose, colours).items():
            save(figure, name, 0.9)
        for number, beam in enumerate(evaluation.ranges.beams if evaluation.ranges else (), start=1):
            save(range_figure(beam, evaluation.settings.tolerances), f"range_{number}", 0.95)
        if evaluation.reproduction:
            save(planning_system_figure(evaluation, evaluation.reproduction), "planning_system", 0.98)
        for side, bands in evaluation.bands.items():
            save(bands_figure(bands, colours), f"bands_{side}", 0.99)
    return {"dvh_colours": colours}
