"""From a cohort to a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from DoseReadyLib import images, progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, read_mask
from DoseReadyLib.outputs import check_output, remove_scratch
from DoseReadyLib.provenance import SIMULATED, provenance_of
from DoseReadyLib.scratch import scratch_folder
from DoseReadyLib.threads import in_threads, one_blas_thread
from SyntheticCTLib.alignment import Alignment, align_prepared
from SyntheticCTLib.checks.resemblance import ranges_of
from SyntheticCTLib.checks.traits import technique_of, traits_of
from SyntheticCTLib.cohort import Case
from SyntheticCTLib.cone_beam import prepare_cone_beam
from SyntheticCTLib.methods.protocol import trained_method_named
from SyntheticCTLib.model import Model, load_model
from SyntheticCTLib.pairs import StoredPairs, TrainingPair
from SyntheticCTLib.preparation import CONE_BEAM, prepare
from SyntheticCTLib.settings import AlignmentSettings, TrainingSettings
from SyntheticCTLib.training_cts import (
    CT_IS_STOPPING_POWER,
    CT_VOLTAGE,
    StoppingPowerPairs,
    ct_calibration,
    training_cts_of,
)

PATIENTS_AT_ONCE = 4


# The limit is one for the whole process, so it is set before threads begin to set and restore it.
@one_blas_thread()
def train(cases: Sequence[Case], settings: TrainingSettings) -> Model:
    if not cases:
        raise InputError("There is no patient to train on.")
    ct_calibration(settings)  # A faulty table or first model is refused before any work.
    if settings.network.start_from:
        load_model(settings.network.start_from)
    with scratch_folder() as scratch:
        paths = [Path(scratch, f"{number}.npz") for number in range(len(cases))]
        with progress.stage("Aligning each CT to its MR", 0.0, 0.35):
            stored = in_threads(
                lambda n: store_pair(cases[n], settings.alignment, paths[n]), range(len(cases)), PATIENTS_AT_ONCE
            )
            simulated = [next(stored) for _ in progress.each(cases)]
        with progress.stage("Training", 0.35, 1.0):
            return fit_model(StoredPairs(paths), settings, all(simulated))


def check_model_output(
    path: Path, overwrite: bool, cohort: Path, cases: Sequence[Case], settings: TrainingSettings
) -> None:
    files = [Path(name) for name in (settings.output.ct_calibration, settings.network.start_from) if name]
    check_output(path, overwrite, [cohort, *files, *(one for case in cases for one in (*case.mrs, case.ct, case.mask))])
    if path.is_dir():
        raise InputError(f"Output {path} is a folder. Name the model's file, such as pelvis.doseready.")


@contextmanager
def checkpoints_beside(model_path: Path, settings: TrainingSettings) -> Iterator[TrainingSettings]:
    """Unless the user names a folder, checkpoints lie beside the model until it has been written."""
    if settings.network.budget.checkpoints:
        yield settings
        return
    folder = model_path.with_name(f"{model_path.name}.checkpoints")
    yield TrainingSettings.from_values(settings.values() | {"checkpoints": str(folder)})
    remove_scratch(folder)


def fit_model(pairs: Sequence[TrainingPair], settings: TrainingSettings, simulated: bool = False) -> Model:
    traits, scans = zip(*((traits_of(pair.mr), pair.scans) for pair in pairs), strict=True)
    cts = training_cts_of(scans, settings)
    of_inputs = [{name: value for name, value in one.items() if not name.startswith("ct_")} for one in scans]
    taught = StoppingPowerPairs(pairs, ct_calibration(settings)) if cts.is_stopping_power else pairs
    fitted = trained_method_named(settings.method).fit(taught, settings)
    names = pairs[0].mr.names
    return Model(
        settings.method,
        fitted,
        len(names),
        len(pairs),
        settings.alignment.preparation,
        settings.recorded(),
        simulated,
        names if any(names) else (),
        ranges_of([*traits, *of_inputs]),
        cts,
    )


def store_pair(case: Case, settings: AlignmentSettings, path: Path) -> bool:
    """Prepares and aligns one patient, saves the pair, and says whether the patient is simulated."""
    pair, _ = aligned_pair(case, settings)
    pair.save(path)
    return SIMULATED in provenance_of(pair.mr.grid).notes


def aligned_pair(case: Case, settings: AlignmentSettings) -> tuple[TrainingPair, Alignment]:
    if case.names == (CONE_BEAM,):
        inputs = [read_image(case.mrs[0], "CT")]
        mr = prepare_cone_beam(inputs[0], settings.preparation)
    else:
        inputs = [read_image(source, "MR") for source in case.mrs]
        mr = prepare(inputs, settings.preparation, names=case.names)
    ct = read_image(case.ct, "CT")
    aligned, known = align_prepared(mr, ct, settings, mr.grid), provenance_of(ct)
    mask = images.mask_of(aligned.mask)
    if case.mask:
        mask &= images.resample_mask(read_mask(case.mask), mr.grid)
        if not mask.any():
            raise InputError(f'Mask "{case.mask}" does not overlap the body in "{case.mrs[0]}". Draw it on the MR.')
    of_ct = {CT_VOLTAGE: known.technique.get("tube_voltage_kv", 0), CT_IS_STOPPING_POWER: known.is_stopping_power}
    return TrainingPair(mr, images.hu_of(aligned.ct), mask, technique_of(inputs) | of_ct), aligned
