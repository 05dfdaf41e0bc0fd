"""What the 4D and the cohort report share: a folder with results.json, figures/ and report.html."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from DoseEvaluationLib.headline_figures import decimals_of
from DoseEvaluationLib.report.figures import DOTS_PER_INCH, STYLE
from DoseEvaluationLib.report.folder import FIGURES, REPORT, RESULTS
from DoseEvaluationLib.report.page import render
from DoseReadyLib import progress


def write_overview(
    template: str | Path,
    results: Mapping[str, Any],
    plots: Mapping[str, Callable[[], Figure]],
    folder: Path,
    **for_page: Any,
) -> None:
    (folder / FIGURES).mkdir()
    with matplotlib.style.context(["default", STYLE]):
        for name, draw in progress.each(plots.items()):
            draw().savefig(folder / FIGURES / f"{name}.png", dpi=DOTS_PER_INCH)
    results = {**results, "created": datetime.now().astimezone().isoformat(" ", "minutes")}
    (folder / RESULTS).write_text(json.dumps(results, indent=2, allow_nan=False), encoding="utf-8")
    page = render(template, results | for_page | {"decimals_of": decimals_of}, folder / FIGURES)
    (folder / REPORT).write_text(page, encoding="utf-8")
