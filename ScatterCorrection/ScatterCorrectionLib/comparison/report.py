"""A comparison's folder: the report, its tables and JSON, the CTs and the plan."""

from pathlib import Path

from DoseEvaluationLib.earlier_outputs import of_earlier_report
from DoseEvaluationLib.plans import write_plan
from DoseEvaluationLib.report.folder import REPORT
from DoseEvaluationLib.report.overview import write_overview
from DoseReadyLib import progress
from DoseReadyLib.files import write_image
from DoseReadyLib.outputs import new_output
from DoseReadyLib.phase_output import write_phases
from DoseReadyLib.spreadsheets import write_rows
from ScatterCorrectionLib.comparison.figures import figures_of
from ScatterCorrectionLib.comparison.results import Comparison
from ScatterCorrectionLib.comparison.settings import ComparisonSettings
from ScatterCorrectionLib.comparison.tables import TITLES, pair_title, phase_rows

TEMPLATE = Path(__file__).parent / "templates" / "comparison.html"
IMAGES, PLAN = "images", "plan.dcm"


def write_comparison(comparison: Comparison, folder: Path, overwrite: bool = False, with_images: bool = True) -> Path:
    """Returns the report's path."""
    results = comparison.summary()
    options = {description.name: description.option for description in ComparisonSettings.describe()}
    for_page = {"titles": TITLES, "pair_title": pair_title, "own_options": options}
    with new_output(folder, overwrite, of_earlier_report(folder)) as draft:
        draft.mkdir()
        with progress.stage("", 0.0, 0.7):
            write_overview(TEMPLATE, results, figures_of(comparison), draft, **for_page)
        write_rows(phase_rows(results), draft / "phases.csv")
        if comparison.treatment and comparison.treatment.plan_is_ours:
            write_plan(comparison.treatment.plan, draft / PLAN)
        if with_images:
            write_image(comparison.field_of_view, draft / IMAGES / "field_of_view.mha")
            with progress.stage("", 0.7, 1.0):
                for name, made in progress.each(comparison.reconstructions.items()):
                    write_phases(made.phases, draft / IMAGES / f"{name}.mha")
    return folder / REPORT
