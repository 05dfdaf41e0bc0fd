"""A scanning proton machine, and the generic one."""

import bisect
import itertools
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines import proton_physics as physics
from DoseEvaluationLib.engines.proton_source import PhaseSpace, Source, SpotComponent
from DoseEvaluationLib.engines.shifter_materials import WATER, Material
from DoseEvaluationLib.machine_files import require_within

GENERIC_MEV = (70.0, 230.0)
GENERIC_SIGMAS_MM = (7.0, 2.7)
GENERIC_SPREADS_MEV = (0.573, 0.30)
"""Chosen so that the peak's width at 80% is 1.7 mm at the lowest energy and 8.5 mm at the highest."""
MONITOR_REFERENCE_MEV = 100.0
ENERGY_ROUNDING_MEV = 0.05
"""How far a plan's energy may lie outside the machine's."""


@dataclass(frozen=True)
class ShifterModel:
    identifier: str
    """The Range Shifter ID of the plans that use it."""
    water_thickness_mm: float
    material: Material = WATER
    behind_snout_mm: float = 0.0
    """From the snout's position upstream to the face nearest the patient."""

    def __post_init__(self) -> None:
        require_within(f'the water thickness of "{self.identifier:.40}"', self.water_thickness_mm, 0.1, 300)
        require_within(f'"behind_snout_mm" of "{self.identifier:.40}"', self.behind_snout_mm, -300, 300)


@dataclass(frozen=True)
class DeliveryTiming:
    """The defaults are round figures for a cyclotron."""

    layer_switch_s: float = 1.0
    spot_switch_s: float = 0.002
    """The pause between two spots, on top of the travel."""
    scan_speed_x_mm_per_s: float = 6000.0
    scan_speed_y_mm_per_s: float = 20000.0
    protons_per_s: float = 1e10

    def __post_init__(self) -> None:
        require_within('"layer_switch_s"', self.layer_switch_s, 0, 30)
        require_within('"spot_switch_s"', self.spot_switch_s, 0, 1)
        require_within('"scan_speed_x_mm_per_s"', self.scan_speed_x_mm_per_s, 100, 1e6)
        require_within('"scan_speed_y_mm_per_s"', self.scan_speed_y_mm_per_s, 100, 1e6)
        require_within('"protons_per_s"', self.protons_per_s, 1e7, 1e14)


@dataclass(frozen=True)
class ProtonMachine:
    name: str
    sources: tuple[Source, ...] = field(repr=False)
    """In order of rising nominal energy."""
    range_shifters: tuple[ShifterModel, ...] = ()
    source_distances_mm: tuple[float, float] = (2000.0, 2000.0)
    """For new plans. A plan that is read brings its own."""
    timing: DeliveryTiming = DeliveryTiming()
    is_generic: bool = False

    def __post_init__(self) -> None:
        if not self.sources:
            raise ValueError("it lists no energy")
        for low, high in itertools.pairwise(self.sources):
            if not (low.nominal_mev < high.nominal_mev and low.mean_mev < high.mean_mev):
                raise ValueError(f"the energies do not rise from {low.nominal_mev:g} to {high.nominal_mev:g} MeV")
        if len({(len(one.components), one.protons_per_mu is None) for one in self.sources}) > 1:
            raise ValueError("some energies have a second Gaussian or protons per MU, and others do not")
        if len({one.identifier.casefold() for one in self.range_shifters}) < len(self.range_shifters):
            raise ValueError("two range shifters have the same ID")
        along_x_mm, along_y_mm = self.source_distances_mm
        for distance_mm in (along_x_mm, along_y_mm):
            require_within("a source distance in mm", distance_mm, 1000, 1e6)

    @property
    def lowest_mev(self) -> float:
        return self.sources[0].nominal_mev

    @property
    def highest_mev(self) -> float:
        return self.sources[-1].nominal_mev

    @property
    def counts_protons(self) -> bool:
        """Whether it knows how many protons its monitor unit holds."""
        return self.sources[0].protons_per_mu is not None

    def has_energy(self, nominal_mev: float) -> bool:
        return self.lowest_mev - ENERGY_ROUNDING_MEV <= nominal_mev <= self.highest_mev + ENERGY_ROUNDING_MEV

    def source(self, nominal_mev: float) -> Source:
        """Beyond the machine's energies, the nearest one's."""
        above = bisect.bisect_left(self.sources, nominal_mev, key=lambda one: one.nominal_mev)
        if 0 < above < len(self.sources):
            return self.sources[above - 1].towards(self.sources[above], float(nominal_mev))
        return self.sources[min(above, len(self.sources) - 1)]

    def nominal_mev(self, range_mm: float) -> float:
        """The energy to ask for, for an R80 in water."""
        mean_mev, nominal_mev = np.array([(one.mean_mev, one.nominal_mev) for one in self.sources]).T
        return float(np.interp(physics.energy_mev(range_mm), mean_mev, nominal_mev))

    def relative_protons_per_mu(self, nominal_mev: float) -> float:
        """Against 100 MeV. A chamber counts ionisation, so by default a unit holds more protons that ionise less."""
        own, reference = (self.source(mev).protons_per_mu for mev in (nominal_mev, MONITOR_REFERENCE_MEV))
        if own and reference:
            return own / reference
        return float(np.divide(*physics.stopping_power_mev_per_mm([MONITOR_REFERENCE_MEV, nominal_mev])))

    def range_shifter(self, identifier: str) -> ShifterModel | None:
        wanted = identifier.strip().casefold()
        return next((one for one in self.range_shifters if one.identifier.casefold() == wanted), None)


def _generic_source(energy_mev: float) -> Source:
    """Scattering in the nozzle makes the spot's size linear in 1/energy."""
    spot = PhaseSpace(float(np.interp(-1 / energy_mev, -1 / np.array(GENERIC_MEV), GENERIC_SIGMAS_MM)))
    spread_mev = float(np.interp(energy_mev, GENERIC_MEV, GENERIC_SPREADS_MEV))
    return Source(energy_mev, energy_mev, spread_mev, (SpotComponent(1.0, spot, spot),))


GENERIC = ProtonMachine(
    "Generic",
    tuple(_generic_source(mev) for mev in np.linspace(*GENERIC_MEV, 81).tolist()),
    (ShifterModel("75 mm water", 75.0),),
    is_generic=True,
)
"""The energies, spot sizes, peak widths and range shifter given by Schmitz et al."""


def read_machine(path: Path | str) -> ProtonMachine:
    """From our JSON file, a clinic's beam-model table, or MCsquare's beam data library."""
    from DoseEvaluationLib.engines.proton_machine_file import read_machine as read  # It imports this module.

    return read(Path(path))


def machine_for(settings: DoseSettings) -> ProtonMachine:
    return read_machine(settings.machine) if settings.machine else GENERIC
