"""The evaluation of one patient of a cohort, from its files to those of its report."""

import threading
import warnings
from pathlib import Path

from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_files import read_inputs
from DoseEvaluationLib.evaluation_inputs import FILE_ROLES
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.report import write_evaluation
from DoseReadyLib.scratch import scratch_folder

_ONE_AT_A_TIME = threading.Lock()
"""Another's cluster may run several threads in a worker, and neither matplotlib nor numba's pool allows that."""


def evaluate_case(
    paths: dict[str, Path], settings: EvaluationSettings, prescription_gy: float | None
) -> dict[str, bytes]:
    """Runs in a worker, which need not see the output folder: it returns the report's files, less the images."""
    warnings.filterwarnings("ignore", module="pydicom")
    with _ONE_AT_A_TIME, scratch_folder() as scratch:
        own = {role: str(paths[role]) for role in FILE_ROLES if role in paths}
        inputs = read_inputs(paths, EvaluationSettings.from_values(settings.values() | own))
        # The patients' own plans may each prescribe another dose.
        is_prescribed = inputs["plan"] and inputs["plan"].prescription_gy
        evaluation = evaluate(**inputs, prescription_gy=None if is_prescribed else prescription_gy)
        folder = write_evaluation(evaluation, Path(scratch, "evaluation")).parent
        return {file.name: file.read_bytes() for file in folder.iterdir() if file.suffix in (".html", ".json", ".csv")}
