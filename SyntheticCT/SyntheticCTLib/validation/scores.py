"""Every method's figures for one patient."""

import functools
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from DoseEvaluationLib.evaluation_settings import files_in
from DoseEvaluationLib.image_metrics import compare_images
from DoseEvaluationLib.image_settings import ImageSettings
from DoseReadyLib import images
from DoseReadyLib.errors import InputError
from DoseReadyLib.threads import one_blas_thread
from SyntheticCTLib.validation.references import Reference
from SyntheticCTLib.validation.settings import ValidationSettings
from SyntheticCTLib.validation.trials import Trial, trial_for
from SyntheticCTLib.validation.work import changed_values, keep, name_for, stamps_of

IMAGE_KEYS = ("mae_hu", "me_hu", "psnr_db", "ncc", "ms_ssim", "bone_dice")
CORRELATED_VOXELS = 50_000


def score_paths(patient: Reference, made: Path, settings: ValidationSettings, work: Path) -> dict[str, Path]:
    """For "image", and for each radiation."""
    files = stamps_of([patient.structures, patient.plan, *files_in(settings.dose.values()).values()])
    of_dose = (changed_values(settings.dose), settings.target, files)
    parts = {"image": ()} | {radiation: of_dose for radiation in settings.radiations if radiation != "none"}
    made_name = (made.parent.name, made.name)
    return {part: work / "scores" / f"{name_for(made_name, part, of)}.json" for part, of in parts.items()}


@one_blas_thread()
def score_patient(patient: Reference, wanted: Mapping[Path, Mapping[str, Path]], settings: ValidationSettings) -> None:
    """`wanted` gives the missing `score_paths` of each synthetic CT. What is refused is kept as a "refusal"."""
    warnings.filterwarnings("ignore", module="pydicom")

    @functools.cache
    def trial(radiation: str) -> Trial | InputError:
        try:
            return trial_for(patient, radiation, settings)
        except InputError as error:
            return error

    def dose_figures(radiation: str, hu: Any) -> dict[str, Any]:
        if isinstance(found := trial(radiation), InputError):
            raise found
        return found.figures(hu.astype(np.float32))

    for path, parts in wanted.items():
        with np.load(path) as stored:
            made = dict(stored)
        for part, destination in parts.items():
            try:
                if "refusal" in made:
                    raise InputError(str(made["refusal"]))
                figures = _image_figures(patient, made) if part == "image" else dose_figures(part, made["hu"])
            except InputError as error:
                figures = {"refusal": str(error)}
            keep(figures, destination)


def _image_figures(patient: Reference, made: Mapping[str, Any]) -> dict[str, Any]:
    pair, hu = patient.pair(), made["hu"].astype(np.float32)
    reference, test, mask = (images.image_like(array, pair.mr.grid) for array in (pair.hu, hu, pair.mask))
    comparison = compare_images(reference, test, ImageSettings(), mask)
    figures = {key: getattr(comparison, key) for key in IMAGE_KEYS} | {"bone_mae_hu": comparison.tissues["bone"].mae_hu}
    figures |= {key: float(made[key]) for key in ("seconds", "training_seconds")}
    if (unaligned_hu := patient.unaligned_hu()) is not None:
        figures["unaligned_mae_hu"] = float(np.abs(hu[pair.mask] - unaligned_hu).mean())
    if "unfit" in made:
        figures["unfit_share"] = float(made["unfit"])
    if "uncertainty_hu" in made:
        every = slice(None, None, pair.mask.sum() // CORRELATED_VOXELS + 1)
        errors, expected = np.abs(hu - pair.hu)[pair.mask], made["uncertainty_hu"][pair.mask].astype(np.float32)
        figures["uncertainty_hu"] = float(expected.mean())
        if np.ptp(expected[every]):
            figures["uncertainty_correlation"] = float(stats.pearsonr(errors[every], expected[every]).statistic)
    return {key: value for key, value in figures.items() if value is not None}
