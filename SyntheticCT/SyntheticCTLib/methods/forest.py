"""A structured random forest with auto-context.

Each tree predicts a patch of CT from selected MR features, and overlapping patches are averaged. Later passes also
see the CT that the pass before predicted. Each group of trees is grown without some of the patients, and a training
patient's context comes from the trees that never saw them, so it has the faults that a new patient's will have.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.scratch import scratch_folder
from SyntheticCTLib import features
from SyntheticCTLib.description import DescribedMr, TrainingPatient, is_sound_spacing, working_grid
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.patches import PATCH
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.settings import ForestSettings, TrainingSettings
from SyntheticCTLib.trees import Trees

GROUPS = 4
SELECTION_SAMPLES = 30_000
SELECTION_TREES = 8
MIN_LEAF_SAMPLES = 5
MIN_GAIN_HU2 = 0.03
"""A split must lower the mean squared error by this much; smaller ones fit the CT's noise."""
CONVERGED = 0.005
"""Passes stop when one lowers the error on unseen patients by less than this share."""
NOISE_HU = 8.0


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    spacing = np.array(fitted.details["spacing_zyx_mm"])
    working = mr.on_grid(working_grid(mr, spacing))
    with progress.stage("", 0.0, 0.5):
        chosen = fitted.arrays["features"]
        described = DescribedMr.of(working, features.mr_channels(working, chosen), chosen)
    context_hu, (*earlier, last) = None, _passes(fitted)
    with progress.stage("", 0.5, 0.8):
        for trees in progress.each(earlier):
            context_hu = described.predicted_hu(trees, context_hu, spacing)
    with progress.stage("", 0.8, 1.0):
        hu, spread_hu = described.final_hu(last, context_hu, spacing)
    # Trees agree on what is common to many voxels, so their spread leaves out the CT's own noise.
    hu, uncertainty_hu = (
        images.regridded(one, working.grid, mr.grid) for one in (hu, spread_hu + NOISE_HU * working.body)
    )
    note = (
        "The forest knows only what its training patients showed: another site, MR sequence or scanner, and implants, "
        "can give wrong CT numbers without warning."
    )
    return Prediction(hu, (note,), uncertainty_hu.astype(np.float32))


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    chosen, passes = fitted.arrays["features"], _passes(fitted)
    spacing = np.array(fitted.details["spacing_zyx_mm"], float)
    return bool(
        is_sound_spacing(fitted.details["spacing_zyx_mm"])
        and features.are_sound(chosen, features.mr_channel_count(contrasts))
        and passes
        and passes[0].is_sound(len(chosen), len(PATCH))
        and all(trees.is_sound(len(chosen) + len(features.context_features(spacing)), len(PATCH)) for trees in passes)
    )


def fit(pairs: Sequence[TrainingPair], settings: TrainingSettings) -> Fitted:
    random = np.random.default_rng(settings.seed)
    spacing = np.median([pair.mr.spacing_zyx_mm for pair in pairs], axis=0)
    candidates = features.mr_features(len(pairs[0].mr.contrasts), spacing)
    count = math.ceil(settings.forest.samples / len(pairs))
    with scratch_folder() as scratch:
        patients = []
        with progress.stage("Describing the training MRs", 0.0, 0.25):
            for index in progress.each(range(len(pairs))):
                pair = pairs[index]
                pair = pair.on_grid(working_grid(pair.mr, spacing))
                patients.append(TrainingPatient.of(pair, candidates, count, random, Path(scratch, str(index))))
        with progress.stage("Selecting features", 0.25, 0.3):
            selected = _most_telling(patients, settings.forest.selected_features, random)
        with progress.stage("Growing the forest", 0.3, 1.0):
            passes, held_out_mae_hu = _grow_passes(patients, selected, spacing, settings.forest, random)
    arrays = {f"pass{n}.{name}": array for n, trees in enumerate(passes) for name, array in trees._asdict().items()}
    details = {"spacing_zyx_mm": spacing.tolist(), "passes": len(passes)}
    return Fitted(arrays | {"features": candidates[selected]}, details, held_out_mae_hu)


def _passes(fitted: Fitted) -> list[Trees]:
    numbers = range(fitted.details["passes"])
    return [Trees(*(fitted.arrays[f"pass{number}.{name}"] for name in Trees._fields)) for number in numbers]


def _most_telling(patients: list[TrainingPatient], count: int, random: np.random.Generator) -> IntArray:
    values, targets_hu, weights = _stacked(patients, [patient.values for patient in patients])
    some = random.permutation(len(values))[:SELECTION_SAMPLES]
    forest = _grow((values[some], targets_hu[some], weights[some]), SELECTION_TREES, random)
    return np.sort(np.argsort(-forest.feature_importances_)[:count])


def _grow_passes(
    patients: list[TrainingPatient],
    selected: IntArray,
    spacing: FloatArray,
    settings: ForestSettings,
    random: np.random.Generator,
) -> tuple[list[Trees], tuple[float, ...]]:
    group_count = min(GROUPS, len(patients))
    values = [patient.values.take(selected, axis=1) for patient in patients]
    passes: list[Trees] = []
    blind: list[Trees] = []
    errors_hu: tuple[float, ...] = ()
    for _ in progress.each(range(settings.passes)):
        if blind:
            with progress.stage("", 0.0, 0.25):
                for n in progress.each(range(len(patients))):
                    context = patients[n].next_context(blind[n % group_count], selected, spacing)
                    values[n] = np.hstack([values[n][:, : len(selected)], context])
        groups = []
        with progress.stage("", 0.25, 1.0):
            for group in progress.each(range(group_count)):
                seen = [n for n in range(len(patients)) if n % group_count != group] or [0]
                samples = _stacked([patients[n] for n in seen], [values[n] for n in seen])
                groups.append(_grow(samples, math.ceil(settings.trees / group_count), random).estimators_)
        blind = [Trees.from_estimators(group) for group in groups]
        held_out = tuple(patient.mae_hu(blind[n % group_count], values[n]) for n, patient in enumerate(patients))
        passes.append(Trees.from_estimators([tree for group in groups for tree in group]))
        before, errors_hu = errors_hu, held_out if group_count > 1 else ()
        if before and sum(errors_hu) > (1 - CONVERGED) * sum(before):
            break
    return passes, errors_hu


def _stacked(patients: list[TrainingPatient], values: list[FloatArray]) -> tuple[FloatArray, ...]:
    return tuple(map(np.concatenate, (values, [p.targets_hu for p in patients], [p.weights for p in patients])))


def _grow(samples: tuple[FloatArray, ...], trees: int, random: np.random.Generator) -> Any:
    from sklearn.ensemble import ExtraTreesRegressor

    values, targets_hu, weights = samples
    return ExtraTreesRegressor(
        trees,
        max_features=0.3,
        min_samples_leaf=MIN_LEAF_SAMPLES,
        min_impurity_decrease=MIN_GAIN_HU2,
        n_jobs=-1,
        random_state=int(random.integers(2**31)),
    ).fit(np.asfortranarray(values), targets_hu, weights)
