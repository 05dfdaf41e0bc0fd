"""Cross-validation from the panel and the console."""

from pathlib import Path
from typing import Any

from DoseEvaluationLib.scene.arguments import checked_folder, for_worker
from DoseEvaluationLib.scene.figures import add_records, add_report
from DoseEvaluationLib.scene.form_parts import clinic_fields, cohort_fields, file_field, with_cohort
from DoseReadyLib.scene.jobs import Call, Steps
from DoseReadyLib.scene.logic import absolute
from DoseReadyLib.scene.panel.fields import PathField
from DoseReadyLib.scene.panel.form import Form
from DoseReadyLib.scene.results import Outputs, Result
from DoseReadyLib.settings import Description
from SyntheticCTLib import tasks
from SyntheticCTLib.validation.settings import ValidationSettings
from SyntheticCTLib.validation.tables import case_rows, headline, method_rows


def validation_form() -> Form:
    inputs = [
        *cohort_fields(
            "One folder a patient, each with an mr and a ct.", "A CSV file that lists each patient's MR and CT."
        ),
        PathField("out", "Write to", "A new or empty folder. The same one resumes a job.", "folder", required=True),
        *clinic_fields(),
        file_field(ValidationSettings, "start_from"),
    ]
    purpose = "Ranks methods by their error in patients that they were not trained on. These are read from disk."
    hidden: dict[str, Description | None] = {"scheduler": None}  # A stored scene must not choose where jobs are sent.
    return Form("validate", "Compare methods on a cohort", purpose, inputs, [ValidationSettings], with_cohort, hidden)


def validation_steps(module: str, cohort: Path | str, out: Path | str, values: dict[str, Any]) -> Steps[Result]:
    values = for_worker(values, paths=("work", "checkpoints", "start_from"))
    task = tasks.for_methods(tasks.VALIDATE, *ValidationSettings.from_values(values).methods)
    folder = checked_folder(out, False, [absolute(cohort)])
    found = yield Call(task, {"cohort": absolute(cohort), "destination": folder, "settings": values})
    summary, name = found["summary"], folder.name
    outputs = Outputs(module, None, headline(summary), [*found["problems"], *summary["notes"]], f"{name} validation")
    add_records(outputs, "figures", f"Methods of {name}", method_rows(summary))
    add_records(outputs, "cases", f"Patients of {name}", case_rows(summary))
    add_report(outputs, name, Path(summary["report"]))
    return outputs.result(summary)
