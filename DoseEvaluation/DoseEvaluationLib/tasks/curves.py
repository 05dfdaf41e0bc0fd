"""Dose-volume histograms as the points of a plot."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from DoseEvaluationLib.dvh_results import Dvh
from DoseReadyLib.arrays import FloatArray

if TYPE_CHECKING:
    from DoseEvaluationLib.robustness import DvhBands

POINTS = 500

Curves = dict[str, FloatArray]
"""By structure name, three rows: doses in Gy, the percentage that gets at least each, and cc per Gy round each."""


def band_curves(bands: "DvhBands") -> dict[str, Curves]:
    """By what the legend adds to a name. These have no differential row."""
    return {
        f", {edge}": {
            name: np.stack([bands.doses_gy, getattr(band, f"{edge}_percent")])
            for name, band in bands.structures.items()
        }
        for edge in ("nominal", "lowest", "highest")
    }


def curves_of(histograms: Mapping[str, Dvh]) -> Curves:
    doses_gy, step_gy = np.linspace(0, 1.01 * max(dvh.max_gy or 0 for dvh in histograms.values()), POINTS, retstep=True)
    edges_gy = (np.arange(POINTS + 1) - 0.5) * (step_gy or 1.0)
    return {
        name: np.stack([doses_gy, dvh.cumulative_percent(doses_gy), dvh.differential_cc_per_gy(edges_gy)])
        for name, dvh in histograms.items()
        if dvh.covered_fraction
    }
