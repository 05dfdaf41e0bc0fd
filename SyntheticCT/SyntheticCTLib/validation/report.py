"""A cross-validation's report, tables and JSON."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from DoseEvaluationLib.report.overview import write_overview
from DoseReadyLib.spreadsheets import write_rows
from SyntheticCTLib.validation.plots import slices_figure, spread_figure
from SyntheticCTLib.validation.references import Reference
from SyntheticCTLib.validation.results import LIMITS, Validation
from SyntheticCTLib.validation.tables import case_rows, method_rows

TEMPLATE = Path(__file__).parent / "templates" / "validation.html"


def write_report(
    validation: Validation, patients: Mapping[str, Reference], made: Mapping[str, Mapping[str, Path]], folder: Path
) -> None:
    """Into a folder that exists. The pictures show the patient with the best method's median MAE."""
    results = validation.summary()
    best = validation.cases[results["best"]]
    shown = sorted(best, key=lambda name: best[name]["mae_hu"])[len(best) // 2]
    cts = {method: made[method][shown] for method in validation.ranking if shown in validation.cases[method]}
    plots = {
        "spread": partial(spread_figure, validation),
        "slices": partial(slices_figure, patients[shown].pair(), cts),
    }
    write_overview(TEMPLATE, results, plots, folder, shown=shown, limits=LIMITS, verdict=f"{results['best']} is first")
    write_rows(method_rows(results), folder / "methods.csv")
    write_rows(case_rows(results), folder / "cases.csv")
