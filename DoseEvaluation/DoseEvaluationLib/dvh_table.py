"""Dose-volume histograms as a spreadsheet."""

import csv
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from DoseEvaluationLib.dose_points import Profile
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.metric_settings import DvhSettings
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.outputs import new_output
from DoseReadyLib.spreadsheets import as_text

FEWEST_STEPS = 500


def write_dvh_table(
    histograms: Mapping[str, Dvh],
    settings: DvhSettings,
    path: Path,
    overwrite: bool = False,
    profiles: Sequence[Profile] = (),
) -> None:
    """One column a structure. Its figures, then its cumulative and its differential curve, one row a dose."""
    summaries = [histogram.summary(settings) for histogram in histograms.values()]
    doses_gy = _round_doses_gy(max(histogram.max_gy or 0 for histogram in histograms.values()))
    curves = np.column_stack([histogram.cumulative_percent(doses_gy) for histogram in histograms.values()])
    slopes = np.column_stack([histogram.differential_cc_per_gy(doses_gy) for histogram in histograms.values()])
    middles_gy = (doses_gy[:-1] + doses_gy[1:]) / 2
    # The byte-order mark makes Excel read accented names as UTF-8.
    with new_output(path, overwrite) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["quantity", "dose_gy", *map(as_text, histograms)])
        writer.writerows([key, "", *(_number(summary[key]) for summary in summaries)] for key in summaries[0])
        writer.writerows(["volume_percent", *map(_number, row)] for row in np.column_stack([doses_gy, curves]))
        writer.writerows(["volume_cc_per_gy", *map(_number, row)] for row in np.column_stack([middles_gy, slopes]))
        for number, profile in enumerate(profiles, start=1):
            writer.writerows(
                [f"profile {number} at {distance_mm:g} mm", _number(dose_gy), *[""] * len(histograms)]
                for distance_mm, dose_gy in zip(profile.distance_mm, profile.dose_gy, strict=True)
            )


def _round_doses_gy(maximum_gy: float) -> FloatArray:
    """From 0 to just past the maximum, in steps of a power of ten."""
    step_gy = 10.0 ** math.floor(math.log10(maximum_gy / FEWEST_STEPS)) if maximum_gy > 0 else 1.0
    return np.arange(max(math.floor(maximum_gy / step_gy), 0) + 2) * step_gy


def _number(value: float | None) -> str:
    return "" if value is None or math.isnan(value) else f"{value:.6g}"
