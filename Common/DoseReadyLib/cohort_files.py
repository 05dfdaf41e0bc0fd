"""The files of a cohort's patients, from a folder of patient folders or from a CSV list."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from DoseReadyLib.errors import InputError
from DoseReadyLib.image_files import image_suffix
from DoseReadyLib.text_tables import UNREADABLE, read_lines, table_in

Roles = Mapping[str, re.Pattern[str]]
"""What a file or a column may be called, in lower case and without a suffix, for each part that it can play."""
RT_ROLES = {
    "structures": re.compile(r"structures(\.seg)?|rtstruct|rs(\..*)?"),
    "plan": re.compile(r"(rt)?plan|r[pn](\..*)?"),
}
"""As every kind of cohort calls them."""
OTHER_SUFFIXES = (".dcm", ".tfm", ".h5")
"""Beside images: DICOM objects and ITK transforms."""


@dataclass(frozen=True)
class PatientFiles:
    """A patient's faults are raised only when its files are asked for, so that the other patients can go on."""

    name: str
    """It may identify the patient."""
    where: str
    """How a message calls the folder or the line."""
    found: tuple[tuple[str, Path], ...]
    fault: str = ""
    columns: tuple[str, ...] = ()
    """In a list, the title of the column that each of `found` stands in."""

    def every(self, role: str) -> tuple[Path, ...]:
        if self.fault:
            raise InputError(self.fault)
        return tuple(path for its_role, path in self.found if its_role == role)

    def optional(self, role: str) -> Path | None:
        paths = self.every(role)
        if len(paths) > 1:
            raise InputError(f'{self.where} has both "{paths[0].name}" and "{paths[1].name}". Keep one.')
        return paths[0] if paths else None

    def required(self, role: str) -> Path:
        return self.optional(role) or self.at_least_one(role)[0]

    def at_least_one(self, role: str) -> tuple[Path, ...]:
        if not self.every(role):
            raise InputError(f'{self.where} has no "{role}". Add it, or take the patient out of the cohort.')
        return self.every(role)


def list_patients(cohort: Path, roles: Roles, columns: Sequence[str]) -> list[PatientFiles]:
    """In the order of the folders' names or of the lines. A list must have the roles in `columns`."""
    if not cohort.exists():
        raise InputError(f'Cohort "{cohort}" does not exist. Give a folder of patient folders, or a CSV file.')
    if not cohort.is_dir():
        return _from_table(cohort, roles, columns)
    return [patient for folder in patient_folders(cohort) if (patient := patient_in(folder, roles))]


def patient_folders(cohort: Path) -> list[Path]:
    try:
        return sorted(entry for entry in cohort.iterdir() if entry.is_dir() and not entry.name.startswith((".", "__")))
    except OSError as error:
        raise InputError(f'Cohort "{cohort}" cannot be read: {error.strerror}.') from error


def patient_in(folder: Path, roles: Roles) -> PatientFiles | None:
    """A folder that holds no image, such as SynthRAD's `overview`, is not a patient."""
    where = f'Patient folder "{folder}"'
    try:
        entries = [e for e in folder.iterdir() if e.is_dir() or _suffix(e)]
    except OSError as error:
        return PatientFiles(folder.name, where, (), f"{where} cannot be read: {error.strerror}.")
    found = [(_role(stem(entry), roles), entry) for entry in sorted(entries, key=lambda e: e.name.lower())]
    if not any(role or image_suffix(entry) for role, entry in found):
        return None
    return PatientFiles(folder.name, where, tuple(found))


def stem(path: Path) -> str:
    return path.name.lower().removesuffix(_suffix(path))


def _suffix(path: Path) -> str:
    suffix = path.suffix.lower()
    return suffix if suffix in OTHER_SUFFIXES else image_suffix(path)


def _role(name: str, roles: Roles) -> str:
    return next((role for role, pattern in roles.items() if pattern.fullmatch(name.strip().lower())), "")


def _from_table(table: Path, roles: Roles, columns: Sequence[str]) -> list[PatientFiles]:
    def is_header(cells: list[str]) -> bool:
        return set(columns) <= {_role(cell, roles) for cell in cells}

    listed = table_in(read_lines(table, "Cohort list"), f'Cohort list "{table}"', is_heading=is_header)
    if not listed.headings:
        names = " and ".join(f'"{column}"' for column in columns)
        raise InputError(f'Cohort list "{table}" has no header row that names the columns {names}.')
    titles = [cell.lower() for cell in listed.headings]
    patients = []
    for line, cells in listed.rows:
        where, fault = f'Line {line} of cohort list "{table}"', ""
        filled = [(_role(title, roles), title, cell) for title, cell in zip(titles, cells, strict=False) if cell]
        found = tuple((role, table.parent / cell.replace("\\", "/")) for role, _, cell in filled if role)
        if any(cells[len(titles) :]):
            fault = f"{where} has more cells than the header. Put quotes round a path that holds the separator."
        elif any(UNREADABLE in path.as_posix() for _, path in found):
            fault = f"{where} names a file in letters that are not UTF-8. Save the list as CSV in UTF-8."
        # Path.exists raises for a name that no file can have.
        elif missing := [path for _, path in found if not os.path.exists(path)]:  # noqa: PTH110
            fault = f'{where} names "{missing[0]!s:.500}", which does not exist.'
        name = next((cell for _, title, cell in filled if title.startswith(("id", "patient", "name", "case"))), "")
        used = tuple(title for role, title, _ in filled if role)
        patients.append(PatientFiles(name or f"line {line}", where, found, fault, used))
    return patients
