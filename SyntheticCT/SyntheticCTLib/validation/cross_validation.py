"""Aligns each patient, trains and runs each method fold by fold, scores all alike, and writes the report."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from DoseEvaluationLib.evaluation_settings import files_in
from DoseReadyLib import progress
from DoseReadyLib.clusters import one_cluster
from DoseReadyLib.cohort_files import PatientFiles, stem
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_folder_output, new_output
from SyntheticCTLib.checksums import SEEN
from SyntheticCTLib.cohort import case_of, patients_in
from SyntheticCTLib.methods import TRAINED_METHODS
from SyntheticCTLib.model import load_model
from SyntheticCTLib.validation.folds import folds_of, people_in, run_fold
from SyntheticCTLib.validation.references import Reference, make_reference
from SyntheticCTLib.validation.report import write_report
from SyntheticCTLib.validation.results import Problem, Validation
from SyntheticCTLib.validation.scores import score_paths, score_patient
from SyntheticCTLib.validation.settings import ValidationSettings
from SyntheticCTLib.validation.work import changed_values, failures_of, kept, name_for, stamps_of, work_folder

Made = dict[str, dict[str, Path]]
"""The synthetic CTs' files, by method and then by patient."""
_PRIVATE = ("work", "scheduler", "workers", "checkpoints")
_PART_NAMES = {"image": "CT", "proton": "proton dose", "photon": "photon dose"}


def validate(cohort: Path, settings: ValidationSettings, folder: Path, overwrite: bool = False) -> Validation:
    """Writes `folder`, headed by report.html. The same call resumes after an interruption."""
    listed, values = patients_in(cohort.absolute()), settings.values()
    files = files_in(values) | ({"start_from": Path(values["start_from"])} if values["start_from"] else {})
    check_folder_output(
        folder, overwrite, [cohort, *files.values(), *(path for one in listed for _, path in one.found)]
    )
    # A worker may run in another folder.
    for_workers = ValidationSettings.from_values(values | {name: str(path.absolute()) for name, path in files.items()})
    seen = load_model(files["start_from"]).fitted.details.get(SEEN, ()) if "start_from" in files else ()
    with work_folder(settings.work, folder) as work, one_cluster():
        run = _Run(for_workers, work, seen, cohort.is_dir())
        with progress.stage("Aligning each CT to its MR", 0.0, 0.1):
            patients = run.references(listed)
        with progress.stage("Training and synthesizing", 0.1, 0.8):
            made = run.synthetic_cts(patients)
        with progress.stage("Scoring", 0.8, 0.97):
            cases = run.scores(patients, made)
        if not any(cases.values()):
            raise InputError(f"No patient could be scored. The first fault: {run.problems[0].message}")
        records = {name: kept(patient.record) for name, patient in patients.items()}
        people = len(people_in(patients.values()))
        notes = {
            "These patients are simulated.": any(record["simulated"] for record in records.values()),
            "Scans of one patient share a fold, but the means and tests count each scan.": people < len(patients),
            "Networks started from a given model. If it learned from other scans of these patients, or from these "
            "prepared otherwise, their errors are too low.": "start_from" in files,
        }
        validation = Validation(
            cases,
            {m: settings.folds_for(m, people) if m in TRAINED_METHODS else None for m in settings.compared},
            {name: record["alignment"] | {"flags": record["flags"]} for name, record in records.items()},
            tuple(dict.fromkeys(run.problems)),
            tuple(note for note, holds in notes.items() if holds),
            {k: "given" if k in files else v for k, v in changed_values(settings).items() if k not in _PRIVATE},
        )
        with progress.stage("Writing the report", 0.97, 1.0), new_output(folder, overwrite) as draft:
            draft.mkdir()
            write_report(validation, patients, made, draft)
    return validation


@dataclass
class _Run:
    settings: ValidationSettings
    work: Path
    seen: Sequence[str] = ()
    """Checksums of the MRs that the networks' first weights learned from."""
    is_ordered_by_name: bool = False
    """As the MRs in a patient's folder are. A list has them in columns."""
    problems: list[Problem] = field(default_factory=list)

    def references(self, listed: list[PatientFiles]) -> dict[str, Reference]:
        alignment, patients = self.settings.learning.alignment, {}
        is_named = self.settings.name_patients and len({one.name for one in listed}) == len(listed)
        for number, one in enumerate(listed, 1):
            name = one.name if is_named else f"Patient {number}"
            try:
                case, structures, plan = case_of(one), one.optional("structures"), one.optional("plan")
            except InputError as refusal:
                self._note(f"{name} was left out", refusal)
                continue
            files = stamps_of([*case.mrs, case.ct, case.mask])
            key = name_for(files, case.names, changed_values(alignment), bool(structures or plan))
            patients[name] = Reference(case, self.work / "pairs" / key, structures, plan)
        jobs = {n: partial(make_reference, p, alignment) for n, p in patients.items() if not p.record.exists()}
        for name, error in self._failures(jobs):
            self._note(f"{name} was left out", error)
            del patients[name]
        patients = self._comparable(patients)
        least = 2 if set(self.settings.methods) & set(TRAINED_METHODS) else 1
        if (people := len(people_in(patients.values()))) < least:
            causes = "".join(f" {problem.message}" for problem in self.problems[:3])
            raise InputError(f"This needs {least} or more usable patients, and the cohort has {people}.{causes}")
        return patients

    def synthetic_cts(self, patients: dict[str, Reference]) -> Made:
        folds = [
            f for m in self.settings.compared for f in folds_of(m, list(patients.values()), self.settings, self.work)
        ]
        jobs = {
            n: partial(run_fold, f) for n, f in enumerate(folds) if not all(f.made_for(p).exists() for p in f.tested)
        }
        for number, error in self._failures(jobs):
            self._note(f"A fold of {folds[number].method} could not be run", error)
        made: Made = {method: {} for method in self.settings.compared}
        for name, patient in patients.items():
            for fold in folds:
                if patient in fold.tested and fold.made_for(patient).exists():
                    made[fold.method][name] = fold.made_for(patient)
        return made

    def scores(self, patients: dict[str, Reference], made: Made) -> dict[str, dict[str, dict[str, float]]]:
        paths = {
            (method, name): score_paths(patients[name], path, self.settings, self.work)
            for method, cts in made.items()
            for name, path in cts.items()
        }
        wanted: dict[str, dict[Path, dict[str, Path]]] = {}
        for (method, name), parts in paths.items():
            if missing := {part: path for part, path in parts.items() if not path.exists()}:
                wanted.setdefault(name, {})[made[method][name]] = missing
        jobs = {name: partial(score_patient, patients[name], parts, self.settings) for name, parts in wanted.items()}
        for name, error in self._failures(jobs):
            self._note(f"{name} could not be scored in full", error)
        cases: dict[str, dict[str, dict[str, float]]] = {method: {} for method in made}
        for (method, name), parts in paths.items():
            for part, figures in ((part, kept(path)) for part, path in parts.items() if path.exists()):
                if "refusal" not in figures:
                    cases[method].setdefault(name, {}).update(figures)
                    continue
                self._note(f"{method} has no {_PART_NAMES[part]} for {name}", InputError(figures["refusal"]))
                if part == "image":
                    break
        return cases

    def _comparable(self, patients: dict[str, Reference]) -> dict[str, Reference]:
        """A patient that is listed twice, or that the first weights saw, would be tested on its own training data."""
        records = {name: kept(patient.record) for name, patient in patients.items()}
        kinds = {name: self._contrasts(patients[name], record["contrasts"]) for name, record in records.items()}
        counts, first_with, usable = Counter(kinds.values()), dict[str, str](), {}
        for name, record in records.items():
            if twins := {first_with.setdefault(checksum, name) for checksum in record["checksums"]} - {name}:
                cause = f"it has the same image as {min(twins)}"
            elif kinds[name] != counts.most_common(1)[0][0]:
                cause = "its contrasts are not the others'"
            elif set(record["checksums"]) & set(self.seen):
                cause = "the model that training starts from has learned from it"
            else:
                usable[name] = patients[name]
                continue
            self.problems.append(Problem(*[f"{name} was left out: {cause}."] * 2))
        return usable

    def _contrasts(self, patient: Reference, names: list[str]) -> tuple[str, ...]:
        """Among several MRs in a folder, one of no known contrast is told by its file's name."""
        if not (self.is_ordered_by_name and len(names) > 1):
            return tuple(names)
        return tuple(name or stem(path) for name, path in zip(names, patient.case.mrs, strict=True))

    def _failures(self, jobs: dict[Any, Any]) -> list[tuple[Any, Exception]]:
        return list(failures_of(jobs, self.settings.scheduler, self.settings.workers))

    def _note(self, what: str, error: Exception) -> None:
        is_refusal = isinstance(error, InputError)
        cause = str(error) if is_refusal else f"{type(error).__name__}: {' '.join(str(error).split())}"
        statement = f"{what}: {'its input was refused' if is_refusal else 'the calculation broke off'}."
        self.problems.append(Problem(statement, f"{what}. {cause}"))
