"""`doseready compare-images`"""

import argparse
from pathlib import Path
from typing import Any

from DoseEvaluationLib.image_settings import ImageSettings
from doseready.commands import Outcome
from doseready.options import add_settings, settings_from
from doseready.tables import figure, figures_table, text_table

_TISSUE_COLUMNS = {
    "volume_cc": ("volume (cc)", 1),
    "mae_hu": ("MAE (HU)", 1),
    "me_hu": ("ME (HU)", 1),
    "dice": ("Dice", 3),
    "jaccard": ("Jaccard", 3),
    "correct_percent": ("correct (%)", 1),
}
_SURFACE_COLUMNS = {"mean_mm": ("mean (mm)", 2), "hausdorff95_mm": ("95% (mm)", 2), "hausdorff_mm": ("most (mm)", 2)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, metavar="REFERENCE", help="the CT taken as true")
    parser.add_argument("test", type=Path, metavar="TEST", help="the CT to measure")
    parser.add_argument("--mask", type=Path, metavar="BODY", help="where to compare; by default the reference's body")
    parser.add_argument(
        "--calibration", type=Path, metavar="CSV", help="HU and stopping power, for path lengths; by default generic"
    )
    add_settings(parser, ImageSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, ImageSettings)
    from DoseEvaluationLib.engines.calibration import GENERIC
    from DoseEvaluationLib.engines.calibration_tables import read_calibration
    from DoseEvaluationLib.image_metrics import compare_images
    from DoseReadyLib.files import read_image, read_mask
    from DoseReadyLib.provenance import notes_by_role, provenance_of

    calibration = read_calibration(arguments.calibration) if arguments.calibration else GENERIC
    reference, test = read_image(arguments.reference, "CT"), read_image(arguments.test, "CT")
    mask = arguments.mask and read_mask(arguments.mask)
    result = compare_images(reference, test, settings, mask, calibration=calibration)
    details = result.details()
    paths = details["path_length_difference"]
    rows = [
        ["Mean absolute error (HU)", figure(result.mae_hu, 1)],
        ["Mean error, test minus reference (HU)", figure(result.me_hu, 1)],
        ["Mean absolute error in the field of view (HU)", figure(result.fov_mae_hu, 1)],
        ["Mean error in the field of view (HU)", figure(result.fov_me_hu, 1)],
        ["PSNR (dB)", figure(result.psnr_db, 1)],
        ["NCC", figure(result.ncc, 4)],
        ["SSIM", figure(result.ssim, 4)],
        ["MS-SSIM", figure(result.ms_ssim, 4)],
        [f"Bone Dice (from {settings.bone_threshold_hu:g} HU)", figure(result.bone_dice, 3)],
        ["Bone sensitivity", figure(result.bone.sensitivity, 3)],
        ["Bone specificity", figure(result.bone.specificity, 3)],
        ["Bone ROC area", figure(result.bone.roc_auc, 3)],
        ["Correct as air, soft tissue or bone (%)", figure(result.correct_percent, 1)],
        ["Five-tissue match rate (%)", figure(result.five_tissue_match_percent, 1)],
        [f"Path length difference, mean of {paths['angles']} angles (mm)", figure(paths["mean_mm"], 2)],
        ["Path length difference, worst (mm)", figure(paths["worst_mm"], 2)],
        ["Volume compared (cc)", figure(result.volume_cc, 1)],
    ]
    tables = [text_table(rows), _table("tissue", details["tissues"], _TISSUE_COLUMNS)]
    if result.surfaces:
        tables.append(_table("surface distance", details["surfaces"], _SURFACE_COLUMNS))
    notes = (*notes_by_role({"Reference CT": provenance_of(reference), "Test CT": provenance_of(test)}), *result.notes)
    return Outcome(result.summary() | details, "\n\n".join(tables), tuple(dict.fromkeys(notes)))


def _table(title: str, figures: dict[str, dict[str, Any]], columns: dict[str, tuple[str, int]]) -> str:
    return figures_table(title, {name.replace("_", " "): row for name, row in figures.items()}, columns)
