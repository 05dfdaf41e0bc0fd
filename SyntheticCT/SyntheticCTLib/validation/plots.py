"""The pictures of a cross-validation."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from DoseEvaluationLib.report.style import DOT, GRID, LINE, WIDTH_INCHES
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.validation.results import Validation

PANELS = {
    "mae_hu": "MAE (HU)",
    "bone_dice": "Bone Dice",
    "proton_r80_mm": "R80 difference (mm)",
    "photon_dmean_percent": "Photon Dmean error (%)",
}
WINDOW_HU, BONE_HU, ACROSS = (-300, 900), 200, 6


def spread_figure(validation: Validation) -> Figure:
    methods = validation.ranking
    keys = [key for key in PANELS if any(validation.values_of(method, key) for method in methods)]
    figure = Figure(figsize=(WIDTH_INCHES, 1.0 + 0.3 * len(methods)), layout="constrained")
    for axes, key in zip(figure.subplots(1, len(keys), sharey=True, squeeze=False)[0], keys, strict=True):
        for row, method in enumerate(methods):
            if values := validation.values_of(method, key):
                axes.plot(values, row + np.linspace(-0.2, 0.2, len(values) + 2)[1:-1], "o", color=DOT, ms=3.5, mew=0)
                axes.plot([np.mean(values)] * 2, [row - 0.38, row + 0.38], color=LINE, lw=1.8)
        axes.set(xlabel=PANELS[key], ylim=(len(methods) - 0.5, -0.5))
        axes.set_yticks(range(len(methods)), methods)
        axes.grid(color=GRID)
    return figure


def slices_figure(pair: TrainingPair, made: Mapping[str, Path]) -> Figure:
    """The slice that halves the patient's bone."""
    amounts = ((pair.hu >= BONE_HU) & pair.mask).sum(axis=(1, 2)) + 1e-6 * pair.mask.sum(axis=(1, 2))
    z = int(np.searchsorted(amounts.cumsum(), amounts.sum() / 2))
    pictures = {"Input": pair.mr.anatomy[z], "Aligned CT": pair.hu[z]}
    for method, path in made.items():
        with np.load(path) as stored:
            pictures[method] = stored["hu"][z]
    _, row_mm, column_mm = pair.mr.spacing_zyx_mm
    across, shape = min(len(pictures), ACROSS), pair.hu.shape[1] * row_mm / (pair.hu.shape[2] * column_mm)
    rows = math.ceil(len(pictures) / across)
    figure = Figure(figsize=(WIDTH_INCHES, rows * (WIDTH_INCHES / across * shape + 0.3)), layout="constrained")
    for number, (title, values) in enumerate(pictures.items(), 1):
        axes, window = (
            figure.add_subplot(rows, across, number),
            WINDOW_HU if number > 1 else np.percentile(values, (0, 99.5)),
        )
        axes.imshow(values, cmap="gray", vmin=window[0], vmax=window[1], aspect=row_mm / column_mm)
        axes.set_title(title)
        axes.set_axis_off()
    return figure
