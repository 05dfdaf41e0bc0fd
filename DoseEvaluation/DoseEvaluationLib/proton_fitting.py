"""A proton machine fitted to integral depth doses and in-air spot profiles. The physics is not fitted."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import optimize

from DoseEvaluationLib.engines import proton_physics as physics
from DoseEvaluationLib.engines.bragg_curve import bragg_curve, distal_range_mm
from DoseEvaluationLib.engines.nuclear_halo import HALO_SIGMAS_MM
from DoseEvaluationLib.engines.pencil_beam import GY_PER_MEV_PER_MM3
from DoseEvaluationLib.engines.proton_machine import ProtonMachine
from DoseEvaluationLib.engines.proton_source import PhaseSpace, Source, SpotComponent
from DoseEvaluationLib.proton_measurements import DepthDose, SpotProfile, read_measurements
from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError

WORST_RMS_PERCENT = 5.0
"""Of a curve's peak. Beyond it, the curve is not one of a single energy or spot."""
SPOT_ENERGY_GAP_MEV = 5.0
"""How far beyond the profiles' energies their spot is still used."""
_ANY_SPOT = (SpotComponent(1.0, PhaseSpace(4.0), PhaseSpace(4.0)),)


@dataclass(frozen=True, eq=False)
class FittedCurve:
    """Doses are in percent of the measured peak."""

    depths_mm: FloatArray
    measured_percent: FloatArray
    fitted_percent: FloatArray
    rms_percent: float


@dataclass(frozen=True, eq=False)
class ProtonFit:
    machine: ProtonMachine
    curves: tuple[FittedCurve, ...]
    """One for each of the machine's energies."""
    notes: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        energies = [
            {
                "nominal_mev": source.nominal_mev,
                "mean_mev": source.mean_mev,
                "spread_mev": source.spread_mev,
                "r80_mm": source.range_mm,
                "sigmas_mm": list(source.sigmas_mm),
                "protons_per_mu": source.protons_per_mu,
                "rms_percent": curve.rms_percent,
            }
            for source, curve in zip(self.machine.sources, self.curves, strict=True)
        ]
        return {"radiation": "proton", "name": self.machine.name, "energies": energies}

    def lines(self) -> list[str]:
        return [
            f"{one.nominal_mev:g} MeV: R80 {one.range_mm:.1f} mm, spread {one.spread_mev:.2f} MeV, spot sigma "
            f"{one.sigmas_mm[0]:.2f} by {one.sigmas_mm[1]:.2f} mm; depth dose off by {curve.rms_percent:.1f}% (rms)"
            for one, curve in zip(self.machine.sources, self.curves, strict=True)
        ]


def fit_proton_files(paths: Sequence[Path], name: str) -> ProtonFit:
    return fit_proton_machine(*read_measurements(paths), name)


def fit_proton_machine(depth_doses: Sequence[DepthDose], profiles: Sequence[SpotProfile], name: str) -> ProtonFit:
    """The machine has the energies of the depth doses, and all between them."""
    curves = sorted(depth_doses, key=lambda curve: curve.nominal_mev)
    if not curves or {profile.axis for profile in profiles} != {"x", "y"}:
        raise InputError("A proton machine needs depth doses, and spot profiles along both x and y. Give them all.")
    if len({curve.nominal_mev for curve in curves}) < len(curves):
        raise InputError("The measurements hold two depth doses of one energy. Keep one of them.")
    try:
        along_x, along_y = (_spots([one for one in profiles if one.axis == axis], curves) for axis in "xy")
        sources, fitted = zip(*map(_fitted_source, progress.each(curves, "Fitting depth doses")), strict=True)
        spots = ((SpotComponent(1.0, x, y),) for x, y in zip(along_x, along_y, strict=True))
        machine = ProtonMachine(
            name, tuple(dataclasses.replace(one, components=spot) for one, spot in zip(sources, spots, strict=True))
        )
    except ValueError as error:
        raise InputError(f"The measurements fit no proton machine: {error}. Check their units and labels.") from error
    notes = ["Spots are single Gaussians. Range shifters are not fitted: list them in the machine file."]
    if not machine.counts_protons:
        notes.append("The depth doses are relative, so the machine does not know its protons per MU.")
    if len({profile.plane_mm for profile in profiles}) < 3:
        notes.append("Spots were measured in fewer than three planes, so their divergence is not fully known.")
    return ProtonFit(machine, fitted, tuple(notes))


def _fitted_source(curve: DepthDose) -> tuple[Source, FittedCurve]:
    peak = curve.dose.max()
    if not (peak > 0 and curve.dose[-1] < 0.5 * peak and curve.chamber_radius_mm >= 20):
        raise ValueError(f"the depth dose at {curve.nominal_mev:g} MeV needs its whole peak, and a wide chamber")
    start_mev = float(physics.energy_mev(distal_range_mm(curve.depths_mm, curve.dose)))
    caught = 1 - np.exp(-0.5 * (curve.chamber_radius_mm / np.array(HALO_SIGMAS_MM)) ** 2)

    def per_proton(values: FloatArray) -> FloatArray:
        model = bragg_curve(Source(curve.nominal_mev, float(values[0]), float(values[1]), _ANY_SPOT))
        dose = model.core_mev_per_mm + model.halo_mev_per_mm @ caught
        return GY_PER_MEV_PER_MM3 * np.interp(curve.depths_mm, model.depths_mm, dose, right=0)

    def protons(shape: FloatArray) -> float:
        return float(shape @ curve.dose / (shape @ shape))

    def errors(values: FloatArray) -> FloatArray:
        shape = per_proton(values)
        return (protons(shape) * shape - curve.dose) / peak

    bounds = ([start_mev - 3, 0], [start_mev + 3, 10])
    found = optimize.least_squares(errors, [start_mev, 1.0], bounds=bounds, diff_step=[1e-4, 1e-2], xtol=1e-5)
    per_mu = protons(per_proton(found.x)) if curve.is_absolute else None
    source = Source(curve.nominal_mev, float(found.x[0]), float(found.x[1]), _ANY_SPOT, per_mu)
    measured = 100 * curve.dose / peak
    rms_percent = _checked_rms_percent(found.fun, f"the depth dose at {curve.nominal_mev:g} MeV is no Bragg curve")
    return source, FittedCurve(curve.depths_mm, measured, measured + 100 * found.fun, rms_percent)


def _spots(profiles: list[SpotProfile], curves: list[DepthDose]) -> list[PhaseSpace]:
    """Along one axis, at each depth dose's energy."""
    energies_mev, wanted_mev = sorted({one.nominal_mev for one in profiles}), [one.nominal_mev for one in curves]
    if max(energies_mev[0] - wanted_mev[0], wanted_mev[-1] - energies_mev[-1]) > SPOT_ENERGY_GAP_MEV:
        raise ValueError(f"the spot profiles do not reach from {wanted_mev[0]:g} to {wanted_mev[-1]:g} MeV")
    moments = np.array([_phase_space([p for p in profiles if p.nominal_mev == mev]).moments() for mev in energies_mev])
    # Scattering in the nozzle makes a spot's variance nearly linear in 1/energy².
    known, wanted = -(np.array(energies_mev) ** -2.0), -(np.array(wanted_mev) ** -2.0)
    between = np.transpose([np.interp(wanted, known, moment) for moment in moments.T])
    return [PhaseSpace.from_moments(*row) for row in between.tolist()]


def _phase_space(profiles: list[SpotProfile]) -> PhaseSpace:
    planes_mm, sigmas_mm = np.array([(one.plane_mm, _sigma_mm(one)) for one in profiles]).T
    count = len(set(planes_mm))
    if count == 1:
        return PhaseSpace(float(sigmas_mm.mean()))
    slope, at_isocentre_mm = np.polyfit(planes_mm, sigmas_mm, 1).tolist()
    if count == 2:
        return PhaseSpace(at_isocentre_mm, abs(slope), float(np.sign(slope)))

    def errors(values: Any) -> FloatArray:
        return np.sqrt(np.abs(PhaseSpace(*values.tolist()).moments(planes_mm)[0])) - sigmas_mm

    start = [sigmas_mm.mean(), 1.5 * abs(slope) + 1e-3, 0.5 * np.sign(slope)]
    found = optimize.least_squares(errors, start, bounds=([0.1, 0, -1], [200, 0.2, 1]), x_scale=[1, 1e-3, 0.1])
    return PhaseSpace(*found.x.tolist())


def _sigma_mm(profile: SpotProfile) -> float:
    what = f"the profile along {profile.axis} at {profile.nominal_mev:g} MeV and {profile.plane_mm:g} mm"
    at_mm, peak = profile.positions_mm, profile.dose.max()
    if not (peak > 0 and max(profile.dose[[0, -1]]) < 0.5 * peak):
        raise ValueError(f"{what} does not fall on both sides")

    def errors(values: FloatArray) -> FloatArray:
        return values[0] * np.exp(-0.5 * ((at_mm - values[1]) / values[2]) ** 2) - profile.dose / peak

    width_mm = np.trapezoid(profile.dose / peak, at_mm)
    found = optimize.least_squares(errors, [1.0, at_mm[np.argmax(profile.dose)], width_mm / np.sqrt(2 * np.pi)])
    _checked_rms_percent(found.fun, f"{what} is not that of one spot")
    return abs(float(found.x[2]))


def _checked_rms_percent(errors: FloatArray, fault: str) -> float:
    if (percent := 100 * float(np.sqrt(np.mean(errors**2)))) > WORST_RMS_PERCENT:
        raise ValueError(f"{fault} (off by {percent:.0f}% of its peak)")
    return percent
