"""Errors of set-up and range: those that a plan is optimised for, and those that it is checked under."""

import itertools
from dataclasses import dataclass

import numpy as np

from DoseEvaluationLib.plan_settings import ErrorSettings, PlanSettings
from DoseReadyLib.beam_geometry import BeamGeometry

DIRECTIONS = {
    "left": (1, 0, 0),
    "right": (-1, 0, 0),
    "posterior": (0, 1, 0),
    "anterior": (0, -1, 0),
    "superior": (0, 0, 1),
    "inferior": (0, 0, -1),
}


@dataclass(frozen=True)
class Scenario:
    shift_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    """Of the isocentre, in patient coordinates. The patient lies the opposite way."""
    density_percent: float = 0.0
    """By how much all matter stops more than the CT says, which shortens the range."""
    is_overridden: bool = False
    """In planning only: the target is filled with muscle."""

    @property
    def name(self) -> str:
        ways = [f"{mm:.3g} mm {way}" for way, to in DIRECTIONS.items() if (mm := np.dot(self.shift_mm, to)) > 0]
        parts = [f"isocentre {' and '.join(ways)}"] if ways else []
        parts += [f"density {self.density_percent:+.3g}%"] if self.density_percent else []
        return ", ".join(parts) or "nominal"


NOMINAL = Scenario()


def checked_scenarios(errors: ErrorSettings, has_range: bool) -> tuple[Scenario, ...]:
    """A shift along each of the patient's axes, and none; for protons, each with either error of range."""
    shifts_mm = [NOMINAL.shift_mm, *(tuple(errors.setup_error_mm * x for x in to) for to in DIRECTIONS.values())]
    percents = (errors.range_error_percent, -errors.range_error_percent) if has_range else (0.0,)
    return _errors([Scenario(shift_mm, percent) for shift_mm in shifts_mm for percent in percents])


def planned_scenarios(geometry: BeamGeometry, settings: PlanSettings) -> tuple[Scenario, ...]:
    """Besides the nominal one. Beams that are optimised together get the same. The override alone comes first."""
    overridden = [Scenario(is_overridden=True)] * settings.itv_override
    if not settings.robust:
        return tuple(overridden)
    # A shift along a beam changes nothing, so a beam that stands alone needs only those across it.
    axes = geometry.beam_to_patient()[:3, :2].T if settings.optimise_beams == "alone" else np.eye(3)
    cases = [(way * axis, sign) for axis in axes for way in (1, -1) for sign in (1, -1)]
    corners = np.array(list(itertools.product((1, -1), repeat=len(axes))))
    cases += [(corner @ axes / np.sqrt(len(axes)), int(corner.prod())) for corner in corners]
    shift_mm, percent = settings.errors.setup_error_mm, settings.errors.range_error_percent
    # The override only ever shortens the range, so the longest range is that of the CT as it is.
    errors = [Scenario(tuple(shift_mm * to), sign * percent, settings.itv_override and sign > 0) for to, sign in cases]
    return _errors(overridden + errors)


def _errors(scenarios: list[Scenario]) -> tuple[Scenario, ...]:
    return tuple(scenario for scenario in dict.fromkeys(scenarios) if scenario != NOMINAL)
