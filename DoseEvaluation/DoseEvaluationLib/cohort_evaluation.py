"""Is a way of making CTs good enough for dose? Every patient of a cohort is evaluated, and then all together."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from DoseEvaluationLib.cohort_cases import Finished, find_cases, paths_of
from DoseEvaluationLib.cohort_job import evaluate_case
from DoseEvaluationLib.cohort_patients import LeftOut, Patient, patient_from
from DoseEvaluationLib.cohort_results import Cohort
from DoseEvaluationLib.cohort_settings import CohortSettings
from DoseEvaluationLib.evaluation_inputs import FILE_ROLES, PLANNED
from DoseEvaluationLib.evaluation_settings import EvaluationSettings, files_in
from DoseEvaluationLib.goals import goals_of
from DoseEvaluationLib.report.cohort_report import write_cohort_report
from DoseEvaluationLib.report.folder import RESULTS
from DoseReadyLib import progress
from DoseReadyLib.clusters import on_cluster
from DoseReadyLib.cohort_files import PatientFiles
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_folder_output, new_output

PATIENTS = "patients"
_NOT_OF_THE_CASE = {PLANNED, *FILE_ROLES.values()}
Case = PatientFiles | Finished


def evaluate_cohort(
    sources: Sequence[Path],
    settings: CohortSettings,
    folder: Path,
    overwrite: bool = False,
    prescription_gy: float | None = None,
) -> Cohort:
    """Writes `folder`, headed by report.html. A patient that cannot be evaluated is left out, and the rest go on.

    `prescription_gy` serves ready doses, and plans that state none.
    """
    cases = find_cases(sources)
    inputs = [case.folder for case in cases if isinstance(case, Finished)]
    inputs += [path for case in cases if isinstance(case, PatientFiles) for _, path in case.found]
    inputs += files_in(settings.values()).values()
    check_folder_output(folder, overwrite, [*sources, *inputs])
    with new_output(folder, overwrite) as draft:
        (draft / PATIENTS).mkdir(parents=True)
        with progress.stage("Evaluating the patients", 0.0, 0.95):
            ended = _outcomes(cases, settings, prescription_gy, draft)
            outcomes = _without_repeats(sorted(ended, key=lambda one: one.number))
        patients = tuple(one for one in outcomes if isinstance(one, Patient))
        left_out = tuple(one for one in outcomes if isinstance(one, LeftOut))
        if not patients:
            raise InputError(f"No patient of the cohort could be evaluated. The first: {left_out[0].message}")
        cohort = Cohort(patients, left_out, settings.evaluation.tolerances.dose_tolerance_percent)
        with progress.stage("Writing the report", 0.95, 1.0):
            write_cohort_report(cohort, draft)
    return cohort


def _outcomes(
    cases: Sequence[Case], settings: CohortSettings, prescription_gy: float | None, draft: Path
) -> Iterator[Patient | LeftOut]:
    names = {n: case.name if settings.name_patients else f"Patient {n}" for n, case in enumerate(cases, start=1)}

    def left_out(number: int, cause: str, message: str) -> LeftOut:
        return LeftOut(number, names[number], cause, message)

    jobs, of_each = {}, _for_workers(settings.evaluation)
    for number, case in enumerate(cases, start=1):
        if isinstance(case, Finished):
            try:
                yield patient_from(json.loads((case.folder / RESULTS).read_bytes()), number, names[number])
            except (OSError, ValueError, LookupError, TypeError):
                message = f'"{case.folder / RESULTS}" is damaged, or was not written by `doseready evaluate`.'
                yield left_out(number, "Its results could not be read.", message)
        else:
            try:
                jobs[number] = partial(evaluate_case, paths_of(case), of_each, prescription_gy)
            except InputError as error:
                yield left_out(number, "Its files are missing or unclear.", str(error))

    with closing(on_cluster(jobs, settings.scheduler, settings.workers)) as ended:
        for number, files in ended:
            if isinstance(files, InputError):
                yield left_out(number, "Its input was refused.", str(files))
            elif isinstance(files, Exception):
                message = f"Its calculation broke off ({type(files).__name__}: {' '.join(str(files).split())})."
                yield left_out(number, "Its calculation broke off.", message)
            else:
                own = f"{PATIENTS}/{number:0{max(len(str(len(cases))), 3)}d}"
                (draft / own).mkdir()
                for name, content in files.items():
                    (draft / own / name).write_bytes(content)
                yield patient_from(json.loads(files[RESULTS]), number, names[number], f"{own}/report.html")


def _for_workers(settings: EvaluationSettings) -> EvaluationSettings:
    """A worker may run in another folder. Goals that no patient could use are refused here, once."""
    goals_of(settings.dvh)
    values = settings.values()
    paths = {name: str(path.absolute()) for name, path in files_in(values).items()}
    return EvaluationSettings.from_values(values | paths)


def _without_repeats(outcomes: Sequence[Patient | LeftOut]) -> list[Patient | LeftOut]:
    """A patient that is counted twice narrows every interval."""
    first_with: dict[str, Patient] = {}
    kept = []
    for outcome in outcomes:
        if isinstance(outcome, Patient):
            own = {role: digest for role, digest in outcome.checksums.items() if role not in _NOT_OF_THE_CASE}
            first = first_with.setdefault(json.dumps([outcome.radiation, own], sort_keys=True), outcome)
            if first is not outcome:
                cause = f"It has the same inputs as {first.name}."
                outcome = LeftOut(outcome.number, outcome.name, cause, cause)
        kept.append(outcome)
    return kept
