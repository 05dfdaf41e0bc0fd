"""Which patients a cohort has, and which of their files plays which part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from DoseEvaluationLib.evaluation_inputs import FILE_ROLES
from DoseEvaluationLib.report.folder import RESULTS
from DoseReadyLib.cohort_files import RT_ROLES, PatientFiles, list_patients, patient_folders, patient_in
from DoseReadyLib.dicom.search import read_header
from DoseReadyLib.errors import InputError

PATIENTS_TABLE = "patients.csv"
"""Marks a cohort's own output, which may lie among its patients."""
_REFERENCE, _TEST = r"(ref(erence)?|ct)", r"(test|sct)"
ROLES = {
    "reference": re.compile(r"ref(erence)?([\W_]?ct)?|ct"),
    "test": re.compile(r"test([\W_]?ct)?|sct|synthetic[\W_]?ct"),
    **RT_ROLES,
    "reference_dose": re.compile(rf"{_REFERENCE}[\W_]?dose|dose[\W_]?{_REFERENCE}"),
    "test_dose": re.compile(rf"{_TEST}[\W_]?dose|dose[\W_]?{_TEST}"),
    "planned_dose": re.compile(r"(planned|tps|rt)[\W_]?dose|rd(\..*)?"),
    "mask": re.compile(r"mask"),
    "registration": re.compile(r"reg(istration)?|re\..*"),
    "field_of_view": re.compile(r"fov|field[\W_]?of[\W_]?view"),
    "machine": re.compile(r"machine"),
    "calibration": re.compile(r"calibration"),
    "density_calibration": re.compile(r"density[\W_]?calibration"),
}
"""The last three take the place of the settings of those names."""
_TABLE_SUFFIXES = (".json", ".csv", ".txt")


@dataclass(frozen=True)
class Finished:
    """The output folder of an earlier evaluation."""

    folder: Path

    @property
    def name(self) -> str:
        return self.folder.name


def find_cases(sources: Sequence[Path]) -> list[PatientFiles | Finished]:
    """Each source is a CSV list, a finished evaluation, or a folder of patient folders and finished evaluations."""
    cases: list[PatientFiles | Finished] = []
    for source in (source.absolute() for source in sources):
        if (source / RESULTS).is_file():
            found: list[PatientFiles | Finished] = [Finished(source)]
        elif source.is_dir():
            found = [case for folder in patient_folders(source) if (case := _case_in(folder))]
        else:
            found = list(list_patients(source, ROLES, ("reference", "test")))
        if not found:
            raise InputError(
                f'Cohort "{source}" holds no patient. Each needs a folder with a "reference" and a "test" CT in it, '
                "or the output folder of `doseready evaluate`."
            )
        cases += found
    return cases


def _case_in(folder: Path) -> PatientFiles | Finished | None:
    """Any folder of folders or DICOM files counts, so that a patient with misnamed files is reported."""
    patient = patient_in(folder, ROLES)
    if patient and patient.fault:
        return patient
    if (folder / RESULTS).is_file():
        return None if (folder / PATIENTS_TABLE).is_file() else Finished(folder)
    if patient is None and any(entry.is_dir() or read_header(entry) for entry in folder.iterdir()):
        return PatientFiles(folder.name, f'Patient folder "{folder}"', ())
    return patient and replace(patient, found=patient.found + _tables_in(folder))


def _tables_in(folder: Path) -> tuple[tuple[str, Path], ...]:
    """Only these roles are looked for among text files: a "ct.json" describes an image, and is none."""
    files = [file for file in sorted(folder.iterdir()) if file.suffix.lower() in _TABLE_SUFFIXES]
    return tuple((role, file) for file in files for role in FILE_ROLES if ROLES[role].fullmatch(file.stem.lower()))


def paths_of(patient: PatientFiles) -> dict[str, Path]:
    paths = {role: patient.required(role) for role in ("reference", "test")}
    paths |= {role: path for role in ROLES if role != "planned_dose" and (path := patient.optional(role))}
    if "plan" in paths and (planned := patient.every("planned_dose")):
        # A planning system may export one file a beam, which the reader sums from their folder.
        are_beams = len(planned) > 1 and all(path.suffix.lower() == ".dcm" for path in planned)
        paths["planned_dose"] = planned[0].parent if are_beams else patient.required("planned_dose")
    if "reference_dose" in paths or "test_dose" in paths:
        paths |= {role: patient.required(role) for role in ("reference_dose", "test_dose")}
    return paths
