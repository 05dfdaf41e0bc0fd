"""From a cohort of raw scans and planning CTs to a ScatterNet."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.cohort_files import list_patients
from DoseReadyLib.errors import InputError
from DoseReadyLib.networks import runtime
from DoseReadyLib.networks.settings import BudgetSettings
from DoseReadyLib.scratch import scratch_folder
from ScatterCorrectionLib.scatter.learning import learn
from ScatterCorrectionLib.scatter.model import ScatterModel
from ScatterCorrectionLib.scatter.pairs import ROLES, Patient, load_pairs, pairs_of, save_pairs
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings
from ScatterCorrectionLib.scatter.stored_examples import StoredExamples


def train_scatter(cohort: Path, settings: ScatterTrainingSettings | None = None) -> ScatterModel:
    """Each patient has a `scan` and a `ct`. The pairs are kept with any checkpoints, so a stopped job resumes."""
    settings = settings or ScatterTrainingSettings()
    patients = [Patient.of(files) for files in list_patients(Path(cohort), ROLES, ("scan", "ct"))]
    if len(patients) < 2:
        raise InputError(
            f'Cohort "{cohort}" has {len(patients)} patient(s), and training needs one to learn from and another to '
            'validate on. Give a folder of patient folders, each with a "scan" and a "ct".'
        )
    runtime.torch_device(settings.budget.network_device)  # A device that cannot be used is refused before any work.
    digests = [patient.digest(settings) for patient in patients]
    with scratch_folder() as scratch:
        paths = [Path(settings.budget.checkpoints or scratch, f"{digest}.pairs") for digest in digests]
        with progress.stage("Correcting each scan with its CT", 0.0, 0.4):
            _store_pairs(patients, paths, settings)
        training, validation = split_by_patient(len(paths), settings.validation_share, settings.seed)
        taught, kept_aside = (
            StoredExamples((load_pairs(paths[index]).examples for index in part), scratch / name)
            for name, part in (("training", training), ("validation", validation))
        )
        scans = [(one.protocol, one.is_simulated) for one in (load_pairs(paths[index]) for index in training)]
        with progress.stage("Training ScatterNet", 0.4, 1.0):
            job = repr((digests, replace(settings, budget=BudgetSettings())))
            learned = learn(taught, kept_aside, job, settings)
    return ScatterModel(
        settings.network_form,
        learned.weights,
        tuple(dict.fromkeys(protocol for protocol, _ in scans)),
        len(training),
        len(validation),
        all(is_simulated for _, is_simulated in scans),
        learned.validation_loss,
        learned.steps,
        {name: value for name, value in settings.values().items() if name != "checkpoints"},
    )


def split_by_patient(count: int, validation_share: float, seed: int) -> tuple[list[int], list[int]]:
    """Frames of one scan are so alike that a split by frame would hide overfitting."""
    order, kept_aside = np.random.default_rng(seed).permutation(count).tolist(), max(int(count * validation_share), 1)
    return sorted(order[kept_aside:]), sorted(order[:kept_aside])


def _store_pairs(patients: Sequence[Patient], paths: Sequence[Path], settings: ScatterTrainingSettings) -> None:
    # torchrun's processes start at different patients, and so share the work if they share the folder.
    first = int(os.environ.get("RANK", 0)) * len(patients) // int(os.environ.get("WORLD_SIZE", 1))
    for index in progress.each(range(first - len(patients), first)):
        if not paths[index].exists():
            try:
                pairs = pairs_of(patients[index], settings)
            except InputError as error:
                raise InputError(f"{patients[index].where} cannot be learned from. {error}") from error
            save_pairs(pairs, paths[index])
