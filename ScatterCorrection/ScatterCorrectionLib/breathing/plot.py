"""The plot by which a user checks the breathing signal and its bins."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy import ndimage

from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.cycles import Breathing


def plot_breathing(breathing: Breathing, count: int = 10, by: str = "phase") -> Figure:
    """The waves in the shroud must keep time with the signal below it, and no bin may be nearly empty."""
    figure = Figure(figsize=(11, 5.5), layout="constrained")
    axes = figure.subplot_mosaic([["shroud", "cycle"], ["signal", "bins"]], width_ratios=(4, 1))
    clock = np.arange(len(breathing.depth)) if breathing.times_s is None else breathing.times_s - breathing.times_s[0]
    bins = bin_weights(breathing, count, by).argmax(axis=1)
    colours = colormaps["hsv"](np.arange(count) / count)[:, :3] * 0.85
    peaks = np.interp(np.arange(1, breathing.cycles_passed()[-1]), breathing.cycles_passed(), clock)

    if breathing.shroud is not None:
        period = len(clock) / breathing.cycles()
        waves = breathing.shroud - 0.8 * ndimage.gaussian_filter1d(breathing.shroud, period, axis=0)
        low, high = np.percentile(waves, [1, 99])
        axes["shroud"].pcolormesh(clock, np.arange(waves.shape[1]), waves.T, cmap="gray", vmin=low, vmax=high)
    axes["shroud"].plot(peaks, np.zeros_like(peaks), "^", color=colours[0], clip_on=False)
    axes["shroud"].sharex(axes["signal"])
    axes["shroud"].set(ylabel="Detector row", title="The projections, summed across; ends of inhalation are marked")

    axes["signal"].plot(clock, breathing.depth, color="0.5", lw=0.8, zorder=1)
    axes["signal"].scatter(clock, breathing.depth, 9, colours[bins])
    axes["signal"].set(
        xlabel="Frame" if breathing.times_s is None else "Time (s)",
        ylabel="Depth of breath",
        xlim=(clock[0], clock[-1]),
        title=f"{breathing.cycles():.0f} breaths, coloured by bin",
    )
    axes["cycle"].scatter(100 * breathing.phase, breathing.depth, 4, colours[bins])
    axes["cycle"].set(xlabel="Phase (%)", ylabel="Depth of breath", xlim=(0, 100))
    axes["bins"].bar(np.arange(count), np.bincount(bins, minlength=count), color=colours)
    axes["bins"].set(xlabel=f"Bin, by {by}", ylabel="Frames")
    return figure
