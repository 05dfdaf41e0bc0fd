"""The figures of one evaluation that are followed over phases or patients, taken from its JSON."""

from collections.abc import Mapping
from typing import Any

IMAGE_FIGURES = {
    "mae_hu": "MAE (HU)",
    "me_hu": "ME (HU)",
    "psnr_db": "PSNR (dB)",
    "ms_ssim": "MS-SSIM",
    "bone_dice": "Bone Dice",
}
RANGE = "R80 shift (mm)"
REPRODUCED = "Planning system, gamma 3%/3 mm (%)"
TARGET_DOSES = {"d98_gy": "D98", "mean_gy": "Dmean", "d2_gy": "D2"}
TARGET_CHECKS = {"d98_gy": "target_d98", "mean_gy": "target_mean", "d2_gy": "target_d2"}
ORGAN_DOSES = {"mean_gy": "Dmean", "d2_gy": "D2"}


def headline_figures(results: Mapping[str, Any]) -> dict[str, float]:
    """By name and unit, without those that are undefined. The R80 shift is the largest that was judged."""
    figures = {name: results["images"].get(key) for key, name in IMAGE_FIGURES.items()}
    for gamma in results["gamma"]:
        figures[f"Gamma {gamma['dose_percent']:g}%/{gamma['distance_mm']:g} mm (%)"] = gamma["pass_percent"]
    shifts_mm = [check["value"] for check in results["checks"] if check["key"] == "range"]
    figures[RANGE] = max((shift for shift in shifts_mm if shift is not None), default=None)
    if ranges := results.get("range"):
        figures |= _range_figures(ranges["beams"])
    if paths := results.get("photon_paths"):
        figures["Water depth change (mm)"] = paths["water_depth_change_mm"]
    if floor := results.get("noise_floor"):
        figures["Noise floor in the target (%)"] = floor["target_percent"]
    if reproduced := results.get("planning_system"):
        figures[REPRODUCED] = reproduced["gamma"][0]["pass_percent"]
        figures["Planning system, output factor"] = reproduced["output_factor"]
    return {name: float(value) for name, value in figures.items() if value is not None}


def _range_figures(beams: list[dict[str, Any]]) -> dict[str, float | None]:
    """Each is the median of the beam in which it is largest, with its sign."""
    medians_mm = {
        "Median R90 shift (mm)": [beam.get("r90_median_shift_mm") for beam in beams],
        "Median Bragg-peak shift (mm)": [(beam.get("bragg_peaks") or {}).get("median_shift_mm") for beam in beams],
        "Median water-thickness change (mm)": [beam.get("water_median_difference_mm") for beam in beams],
    }
    return {
        name: max((mm for mm in found if mm is not None), key=abs, default=None) for name, found in medians_mm.items()
    }


def verdict_line(results: Mapping[str, Any]) -> str:
    return f"Verdict: {results['verdict']}. {' '.join(results['reasons'])}"


def decimals_of(name: str) -> int:
    return 1 if name.endswith(("(HU)", "(dB)")) else 2 if name.endswith(")") else 3
