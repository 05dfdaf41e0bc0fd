"""What the reports that sum up many results share: a folder with results.json, figures/ and report.html."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from DoseEvaluationLib.headline_figures import decimals_of
from DoseEvaluationLib.report.folder import FIGURES, REPORT, RESULTS, now, write_json
from DoseEvaluationLib.report.page import render
from DoseEvaluationLib.report.style import save_figure, styled
from DoseReadyLib import progress


def write_overview(
    template: str | Path,
    results: Mapping[str, Any],
    plots: Mapping[str, Callable[[], Figure]],
    folder: Path,
    **for_page: Any,
) -> None:
    (folder / FIGURES).mkdir()
    with styled():
        for name, draw in progress.each(plots.items()):
            save_figure(draw(), folder / FIGURES / f"{name}.png")
    results = {**results, "created": now()}
    write_json(results, folder / RESULTS)
    page = render(template, results | for_page | {"decimals_of": decimals_of}, folder / FIGURES)
    (folder / REPORT).write_text(page, encoding="utf-8")
