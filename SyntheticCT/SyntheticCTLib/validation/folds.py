"""One method's synthetic CTs for the patients of one fold, from a model that saw none of them."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import new_output
from DoseReadyLib.threads import one_blas_thread
from SyntheticCTLib.checks.uncertainty import uncertainty_of
from SyntheticCTLib.checks.verdict import check_input
from SyntheticCTLib.methods import NETWORK_METHODS, TRAINED_METHODS
from SyntheticCTLib.methods.protocol import Fitted, method_named
from SyntheticCTLib.pairs import StoredPairs
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.training import fit_model
from SyntheticCTLib.validation.references import Reference
from SyntheticCTLib.validation.settings import BASELINE, ValidationSettings
from SyntheticCTLib.validation.work import changed_values, name_for, stamps_of


@dataclass(frozen=True)
class Fold:
    method: str
    training: tuple[Reference, ...]
    tested: tuple[Reference, ...]
    settings: TrainingSettings | None
    """None for a method that learns nothing."""
    folder: Path

    def made_for(self, patient: Reference) -> Path:
        return self.folder / f"{patient.folder.name}.npz"


def people_in(patients: Iterable[Reference]) -> list[str]:
    return list(dict.fromkeys(patient.case.name for patient in patients))


def folds_of(method: str, patients: Sequence[Reference], settings: ValidationSettings, work: Path) -> list[Fold]:
    """Patients are dealt to the folds in turn, so methods with as many folds have the same ones.

    Scans that a list gives under one ID stay together.
    """
    if method not in TRAINED_METHODS:
        return [Fold(method, (), (patient,), None, work / "made" / name_for(method)) for patient in patients]
    learning, people = settings.learning, people_in(patients)
    count = settings.folds_for(method, len(people))
    checkpoints = learning.network.budget.checkpoints or str(work / "checkpoints")
    training = TrainingSettings.from_values(learning.values() | {"method": method, "checkpoints": checkpoints})
    unused = {"checkpoints"} if method in NETWORK_METHODS else set(learning.network.values())
    used = {name: value for name, value in changed_values(learning).items() if name not in unused}
    start = stamps_of([Path(used["start_from"])]) if "start_from" in used else []
    folds = []
    for number in range(count):
        tested = tuple(patient for patient in patients if patient.case.name in people[number::count])
        others = tuple(patient for patient in patients if patient not in tested)
        name = name_for(method, used, start, [patient.folder.name for patient in others])
        folds.append(Fold(method, others, tested, training, work / "made" / name))
    return folds


@one_blas_thread()
def run_fold(fold: Fold) -> None:
    """A patient that the method refuses gets the refusal in place of a CT, and the others go on.

    One whose input fails its check is scored all the same, and marked.
    """
    method, began = method_named(fold.method), time.perf_counter()
    pairs = StoredPairs([patient.pair_path for patient in fold.training])
    model = fit_model(pairs, fold.settings) if fold.settings else None
    training_seconds = time.perf_counter() - began
    for patient in fold.tested:
        mr, began = (pair := patient.pair()).mr, time.perf_counter()
        try:
            if mr.is_cone_beam and not model and fold.method != BASELINE:
                raise InputError(f"The {fold.method} method takes an MR, not a cone-beam CT.")
            prediction = method.predict(mr, model.fitted if model else Fitted())
            made: dict[str, Any] = {"seconds": time.perf_counter() - began, "training_seconds": training_seconds}
            made["hu"] = np.rint(prediction.hu).astype(np.int16)
            made["uncertainty_hu"] = uncertainty_of(prediction, mr).astype(np.float16)
            made["unfit"] = check_input(mr, pair.scans, fold.method, model.input_ranges if model else {}).is_unfit
        except InputError as error:
            made = {"refusal": str(error)}
        with new_output(fold.made_for(patient), overwrite=True) as draft:
            np.savez(draft, allow_pickle=False, **made)
