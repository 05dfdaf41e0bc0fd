"""What the reports that sum up many results share: a folder with results.json, figures/ and report.html."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from DoseEvaluationLib.headline_figures import decimals_of
from DoseEvaluationLib.report.folder import FIGURES, REPORT, RESULTS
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
    results = {**results, "created": datetime.now().astimezone().isoformat(" ", "minutes")}
    (folder / RESULTS).write_text(json.dumps(results, indent=2, allow_nan=False), encoding="utf-8")
    page = render(template, results | for_page | {"decimals_of": decimals_of}, folder / FIGURES)
    (folder / REPORT).write_text(page, encoding="utf-8")
