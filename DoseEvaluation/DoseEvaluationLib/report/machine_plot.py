"""A fitted photon machine's curves over the measured ones, with the differences below."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from DoseEvaluationLib.commissioning.comparison import DOSE_PERCENT, OutputComparison, ScanComparison
from DoseEvaluationLib.commissioning.photon_fit import BeamFit

_GROUPS = (
    ("Depth dose", ("depth dose",), "Depth (mm)", "% of the dose at 100 mm"),
    ("Crossline", ("crossline",), "Position (mm)", "Dose (deeper profiles are drawn lower)"),
    ("Inline and diagonal", ("inline", "diagonal"), "Position (mm)", "Dose (deeper profiles are drawn lower)"),
)
_FALL_PER_MM = 0.004
"""Sets profiles at different depths apart."""


def fit_figure(beams: Sequence[BeamFit]) -> Figure:
    columns = len(_GROUPS) + any(beam.outputs for beam in beams)
    figure = Figure(figsize=(4.6 * columns, 5.6 * len(beams)), layout="constrained")
    for beam, row in zip(beams, figure.subfigures(len(beams), squeeze=False)[:, 0], strict=True):
        row.suptitle(f"{beam.model.label}: measured (dots) and calculated (lines)")
        upper, lower = row.subplots(2, columns, sharex="col", height_ratios=(3, 1))
        fields_mm = sorted({one.scan.set_up.field_mm for one in beam.scans})
        colours = {field_mm: colormaps["tab10"](index % 10) for index, field_mm in enumerate(fields_mm)}
        for (title, kinds, x_label, y_label), curves, differences in zip(_GROUPS, upper, lower, strict=False):
            for one in (one for one in beam.scans if one.scan.kind in kinds):
                _draw_scan(one, curves, differences, colours[one.scan.set_up.field_mm])
            curves.set(title=title, ylabel=y_label)
            differences.set_xlabel(x_label)
        for field_mm, colour in colours.items():
            upper[0].plot([], [], color=colour, label="{:g} by {:g} mm".format(*field_mm))
        upper[0].legend(frameon=False, fontsize="small")
        if columns > len(_GROUPS):
            _draw_outputs(beam.outputs, upper[-1], lower[-1])
        for curves, axes in zip(upper, lower, strict=True):
            for one_axes in (curves, axes):
                one_axes.set_visible(curves.has_data())
            axes.axhspan(-DOSE_PERCENT, DOSE_PERCENT, color="0.92", zorder=0)
            axes.set(ylim=(-5, 5), ylabel="Difference (%)")
    return figure


def _draw_scan(one: ScanComparison, curves: Axes, differences: Axes, colour: tuple[float, ...]) -> None:
    positions_mm, scale = one.scan.positions_mm, 100 * np.exp(-_FALL_PER_MM * one.scan.origin_mm[2])
    curves.plot(positions_mm, scale * one.measured, ".", color=colour, ms=2.5, alpha=0.5)
    curves.plot(positions_mm, scale * one.calculated, color=colour, lw=0.8)
    differences.plot(positions_mm, one.differences_percent, color=colour, lw=0.6)


def _draw_outputs(outputs: Sequence[OutputComparison], curves: Axes, differences: Axes) -> None:
    sides_mm = [2 / np.reciprocal(np.array(one.factor.set_up.field_mm, float)).sum() for one in outputs]
    curves.plot(sides_mm, [one.measured for one in outputs], ".", color="0.2")
    curves.plot(sides_mm, [one.calculated for one in outputs], "_", color="tab:blue", ms=10)
    curves.set(title="Output factors")
    differences.plot(sides_mm, [one.difference_percent for one in outputs], ".", color="tab:blue")
    differences.set_xlabel("Equivalent square (mm)")
