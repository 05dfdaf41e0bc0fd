"""DVH bands as a plot, and as a folder of the plot and its tables."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from DoseEvaluationLib.report.style import GRID, LINE, WIDTH_INCHES, save_figure, styled
from DoseEvaluationLib.robustness import DvhBands
from DoseReadyLib.outputs import new_output
from DoseReadyLib.spreadsheets import write_rows

LONGEST_NAME = 24


def bands_figure(bands: DvhBands, colours: Mapping[str, str]) -> Figure:
    """The structures that have a colour, without their names. The line is nominal; the band holds every scenario."""
    figure = Figure(figsize=(WIDTH_INCHES, 3.7), layout="constrained")
    panels = [("Structures", [name for name in colours if name in bands.structures])]
    panels += [("Target, enlarged", [bands.target])] if bands.target in panels[0][1] else []
    row = figure.subplots(1, len(panels), sharey=True, width_ratios=(2, 1)[: len(panels)], squeeze=False)[0]
    for axes, (title, names) in zip(row, panels, strict=True):
        for name in names:
            band, colour = bands.structures[name], colours[name]
            axes.fill_between(bands.doses_gy, band.lowest_percent, band.highest_percent, color=colour, alpha=0.25, lw=0)
            axes.plot(bands.doses_gy, band.nominal_percent, color=colour, lw=1.2)
        if bands.prescription_gy:
            axes.axvline(bands.prescription_gy, color=LINE, lw=0.6, ls=":")
        axes.set(title=title, xlabel="Dose (Gy)", xlim=(0, bands.doses_gy[-1]))
        axes.grid(color=GRID)
    row[0].set(ylabel="Volume (%)", ylim=(0, 102))
    if len(panels) > 1:
        figures_gy, margin_gy = bands.structures[bands.target].figures_gy, 0.03 * bands.doses_gy[-1]
        row[1].set_xlim(max(min(figures_gy["d98_gy"]) - margin_gy, 0), max(figures_gy["d2_gy"]) + margin_gy)
    return figure


def write_bands(bands: DvhBands, folder: Path, overwrite: bool = False) -> None:
    """bands.png; bands.csv, the curves; scenarios.csv, each scenario's figures; and robustness.json."""
    with new_output(folder, overwrite) as draft, styled():
        draft.mkdir()
        save_figure(_named_figure(bands), draft / "bands.png")
        write_rows(
            (
                {"structure": name, "dose_gy": dose_gy}
                | dict(zip(("nominal_percent", "lowest_percent", "highest_percent"), percents, strict=True))
                for name, band in bands.structures.items()
                for dose_gy, *percents in np.column_stack(
                    [bands.doses_gy, band.nominal_percent, band.lowest_percent, band.highest_percent]
                ).tolist()
            ),
            draft / "bands.csv",
        )
        write_rows(
            (
                {"structure": name, "scenario": scenario.name} | {key: gy[row] for key, gy in band.figures_gy.items()}
                for name, band in bands.structures.items()
                for row, scenario in enumerate(bands.scenarios)
            ),
            draft / "scenarios.csv",
        )
        text = json.dumps(bands.summary() | {"notes": bands.notes}, indent=2)
        (draft / "robustness.json").write_text(text, encoding="utf-8")


def _named_figure(bands: DvhBands) -> Figure:
    """The target and the structures with most dose."""
    means_gy = {name: band.figures_gy["mean_gy"][0] for name, band in bands.structures.items()}
    names = sorted(means_gy, key=lambda name: (name != bands.target, -means_gy[name]))[: colormaps["tab10"].N]
    colours = {name: to_hex(colormaps["tab10"](number)) for number, name in enumerate(names)}
    figure = bands_figure(bands, colours)
    lines = [Line2D([], [], color=colour) for colour in colours.values()]
    figure.legend(lines, [name[:LONGEST_NAME] for name in names], loc="outside right upper", frameon=False)
    return figure
