"""Draws all of a report's figures into a folder."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.report.image_plots import image_figures
from DoseEvaluationLib.report.plots import curve_colours, dose_figures, dvh_figure
from DoseEvaluationLib.report.range_plots import range_figure
from DoseEvaluationLib.report.robustness_plot import bands_figure
from DoseEvaluationLib.report.slices import ct_figure, dose_figure, planning_system_figure
from DoseEvaluationLib.report.style import save_figure, styled
from DoseReadyLib import progress


def draw_figures(evaluation: Evaluation, folder: Path) -> dict[str, Any]:
    """Returns what the page needs to know about them."""

    def save(figure: Figure, name: str, done: float) -> None:
        save_figure(figure, folder / f"{name}.png")
        progress.report(done)

    colours = curve_colours(evaluation)
    with styled():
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
