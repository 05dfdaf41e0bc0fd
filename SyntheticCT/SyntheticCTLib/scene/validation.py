"""Cross-validation from the panel and the console."""

from pathlib import Path
from typing import Any

from DoseEvaluationLib.scene.arguments import checked_folder, for_worker
from DoseEvaluationLib.scene.figures import add_records
from DoseEvaluationLib.scene.form_parts import clinic_fields, file_field, one_of
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.jobs import Call, Steps
from DoseReadyLib.scene.logic import absolute
from DoseReadyLib.scene.panel.fields import PathField
from DoseReadyLib.scene.panel.form import Arguments, Form
from DoseReadyLib.scene.results import REPORT, Outputs, Result
from DoseReadyLib.settings import Description
from SyntheticCTLib import tasks
from SyntheticCTLib.validation.settings import ValidationSettings
from SyntheticCTLib.validation.tables import case_rows, headline, method_rows


def validation_form() -> Form:
    inputs = [
        PathField("cohort", "Cohort", "One folder a patient, each with an mr and a ct.", "folder"),
        PathField("cohort_file", "Or its list", "A CSV file that lists each patient's MR and CT."),
        PathField("out", "Write to", "A new or empty folder. The same one resumes a job.", "folder", required=True),
        *clinic_fields(),
        file_field(ValidationSettings, "start_from"),
    ]
    purpose = "Ranks methods by their error in patients that they were not trained on. These are read from disk."
    hidden: dict[str, Description | None] = {"scheduler": None}  # A stored scene must not choose where jobs are sent.
    return Form("validate", "Compare methods on a cohort", purpose, inputs, [ValidationSettings], _arguments, hidden)


def _arguments(values: Arguments) -> Arguments:
    if ("cohort" in values) == ("cohort_file" in values):
        raise InputError("Choose either the cohort's folder or its list.")
    return one_of(values, "cohort")


def validation_steps(module: str, cohort: Path | str, out: Path | str, values: dict[str, Any]) -> Steps[Result]:
    folders = {name: str(absolute(values[name])) for name in ("work", "checkpoints", "start_from") if values.get(name)}
    values = for_worker(values) | folders
    task = tasks.for_methods(tasks.VALIDATE, *ValidationSettings.from_values(values).methods)
    folder = checked_folder(out, False, [absolute(cohort)])
    found = yield Call(task, {"cohort": absolute(cohort), "destination": folder, "settings": values})
    summary, name = found["summary"], folder.name
    outputs = Outputs(module, None, headline(summary), [*found["problems"], *summary["notes"]], f"{name} validation")
    add_records(outputs, "figures", f"Methods of {name}", method_rows(summary))
    add_records(outputs, "cases", f"Patients of {name}", case_rows(summary))
    outputs.text(REPORT, f"Report of {name}", Path(summary["report"]).read_text(encoding="utf-8"), REPORT)
    return outputs.result(summary)
