"""A fitted proton machine beside its measured depth doses."""

from matplotlib.figure import Figure

from DoseEvaluationLib.proton_fitting import ProtonFit
from DoseEvaluationLib.report.style import FAINT_LINE


def fit_figure(fit: ProtonFit) -> Figure:
    figure = Figure(figsize=(9, 8), layout="constrained")
    doses, errors, spots = figure.subplots(3, 1, height_ratios=(3, 1.5, 1.5))
    for curve in fit.curves:
        doses.plot(curve.depths_mm, curve.measured_percent, ".", color=FAINT_LINE, ms=3)
        (line,) = doses.plot(curve.depths_mm, curve.fitted_percent, lw=1)
        errors.plot(curve.depths_mm, curve.fitted_percent - curve.measured_percent, lw=1, color=line.get_color())
    doses.set(title="Integral depth doses: measured (dots) and fitted", ylabel="% of the peak")
    errors.set(xlabel="Depth in water (mm)", ylabel="Fitted − measured (%)", xlim=doses.get_xlim())
    sources = fit.machine.sources
    spots.plot([one.nominal_mev for one in sources], [one.sigmas_mm for one in sources], ".-", label=["x", "y"])
    spots.set(xlabel="Nominal energy (MeV)", ylabel="Spot sigma in air (mm)")
    spots.legend()
    return figure
