"""A cohort: a folder with one folder for each patient, or a CSV file that lists their images."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from DoseReadyLib.cohort_files import RT_ROLES, PatientFiles, list_patients, stem
from DoseReadyLib.errors import InputError
from SyntheticCTLib.acquisitions import contrast_called
from SyntheticCTLib.preparation import CONE_BEAM

_ROLES = {
    "mr": re.compile(r"mri?([\W_\d].*)?"),
    CONE_BEAM: re.compile(r"cbct"),
    "ct": re.compile(r"ct"),
    "mask": re.compile(r"mask"),
    **RT_ROLES,
}


@dataclass(frozen=True)
class Case:
    name: str
    """It may identify the patient, so it is for messages only."""
    mrs: tuple[Path, ...]
    ct: Path
    mask: Path | None = None
    """Limits the voxels that are learned from."""
    names: tuple[str, ...] = ()
    """The contrast of each of `mrs`, "" where it is unknown. Empty if none is known."""


def patients_in(path: Path) -> list[PatientFiles]:
    if patients := list_patients(path, _ROLES, ("ct",)):
        return patients
    raise InputError(
        f'Cohort "{path}" holds no patient. Each needs a folder with an "mr" (or a "cbct") and a "ct" in it.'
    )


def case_of(patient: PatientFiles) -> Case:
    """A cone-beam CT is the input only where there is no MR."""
    if not patient.every("mr") and (scan := patient.optional(CONE_BEAM)):
        return Case(patient.name, (scan,), patient.required("ct"), patient.optional("mask"), (CONE_BEAM,))
    images = patient.at_least_one("mr"), patient.required("ct"), patient.optional("mask")
    return Case(patient.name, *images, contrasts_of(patient))


def read_cohort(path: Path | str) -> list[Case]:
    path = Path(path)
    cases = [case_of(patient) for patient in patients_in(path)]
    if len({case.names == (CONE_BEAM,) for case in cases}) > 1:
        raise InputError(f'In cohort "{path}", some patients have an MR and others a cone-beam CT. Keep one kind.')
    # Several contrasts in a folder are taken in the order of their names, which must therefore agree.
    if path.is_dir() and len({tuple(map(stem, case.mrs)) for case in cases if len(case.mrs) > 1}) > 1:
        raise InputError(f'In cohort "{path}", the MRs have different names. Every patient needs the same contrasts.')
    for case in cases:
        if len(case.mrs) != len(cases[0].mrs):
            raise InputError(
                f'In cohort "{path}", {cases[0].name} has {len(cases[0].mrs)} MR image(s) but {case.name} has '
                f"{len(case.mrs)}. Every patient needs the same contrasts."
            )
    if len(namings := {case.names for case in cases}) == 1:
        return cases
    if len(namings - {()}) > 1 or len(cases[0].mrs) > 1:
        raise InputError(f'In cohort "{path}", the MRs have different names. Every patient needs the same contrasts.')
    return [replace(case, names=()) for case in cases]


def contrasts_of(patient: PatientFiles) -> tuple[str, ...]:
    """What the patient's MRs are, by the titles of their columns or else by their own names."""
    titles = patient.columns or ("",) * len(patient.found)
    names = tuple(
        contrast_called(title) or contrast_called(stem(path))
        for title, (role, path) in zip(titles, patient.found, strict=True)
        if role == "mr"
    )
    return names if any(names) else ()


def without(cases: list[Case], names: tuple[str, ...]) -> list[Case]:
    """A misspelt name is refused: it would leave a test patient in the training data."""
    known = [case.name for case in cases]
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"The cohort has no patient {', '.join(unknown)} to leave out. It holds {', '.join(known)}.")
    return [case for case in cases if case.name not in names]
