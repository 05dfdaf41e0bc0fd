"""One beam's range shifter, energy layers and spots for a target."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from DoseEvaluationLib.engines.fan import Fan, fan_through, projected_mm
from DoseEvaluationLib.engines.pencil_beam import SKIN_WATER_MM
from DoseEvaluationLib.engines.proton_machine import ProtonMachine, ShifterModel, machine_for
from DoseEvaluationLib.ion_plan import IonBeam, Layer, RangeShifter
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.scenarios import NOMINAL, Scenario
from DoseEvaluationLib.treated_volume import TreatedVolume
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.errors import InputError

RAY_SPACING_MM = 3.5
RAYS_PER_SPOT = 2
FIELD_MARGIN_MM = 25.0
LAYER_SPACING_SIGMAS = 1.9
"""In units of the spread of ranges: close enough for the peaks to merge without ripple."""
AIR_GAP_MM = 50.0
PLANE_STEPS_MM = (2.0, 1.2)
SHALLOW_SLACK_MM = 3.0
"""So far before the shortest peak, a beam still gives nearly the full dose."""


@dataclass(frozen=True)
class Reach:
    """The water depths that a machine covers. `shifter_use` is auto, on or off."""

    machine: ProtonMachine
    shifter_use: str = "auto"

    def __post_init__(self) -> None:
        if self.shifter_use == "on" and not self.machine.range_shifters:
            raise InputError(f'Machine "{self.machine.name}" has no range shifter. Add one, or choose auto.')

    @property
    def ranges_mm(self) -> tuple[float, float]:
        return self.machine.sources[0].range_mm, self.machine.sources[-1].range_mm

    def shifter_for(self, shallowest_mm: float) -> ShifterModel | None:
        """The thinnest that is enough."""
        lacking_mm = self.ranges_mm[0] - shallowest_mm
        shifters = sorted(self.machine.range_shifters, key=lambda shifter: shifter.water_thickness_mm)
        if self.shifter_use == "off" or not shifters or (self.shifter_use == "auto" and lacking_mm <= 0):
            return None
        return next((shifter for shifter in shifters if shifter.water_thickness_mm >= lacking_mm), shifters[-1])

    def fault(self, shallowest_mm: float, deepest_mm: float) -> str:
        """Why these depths, with the fall-off beyond them, are not covered; empty if they are."""
        shifter = self.shifter_for(shallowest_mm)
        shortest_mm, longest_mm = (mm - (shifter.water_thickness_mm if shifter else 0.0) for mm in self.ranges_mm)
        if deepest_mm + self.machine.sources[-1].range_spread_mm > longest_mm:
            return f"beyond the reach of {self.machine.highest_mev:g} MeV. Choose another angle"
        if max(shallowest_mm, 0) < shortest_mm - SHALLOW_SLACK_MM:
            return f"and no peak is shallower than {shortest_mm:.0f} mm. Choose another angle, or allow a range shifter"
        return ""


def reach_for(settings: PlanSettings) -> Reach | None:
    """None for photons, which reach any depth."""
    return Reach(machine_for(settings.dose), settings.range_shifter) if settings.modality == "proton" else None


@dataclass(frozen=True, eq=False)
class SpotLayout:
    beam: IonBeam
    """Its spots have unit weight, and its layers falling energy."""
    fan: Fan
    inside: BoolArray
    """The treated volume, on the fan."""
    water_mm: FloatArray
    overridden_water_mm: FloatArray

    def water_mm_in(self, scenario: Scenario) -> FloatArray:
        water_mm = self.overridden_water_mm if scenario.is_overridden else self.water_mm
        return water_mm * np.float32(1 + scenario.density_percent / 100)

    def weighted(self, protons: FloatArray) -> IonBeam:
        # DICOM stores single precision, and the plan must give the same dose once it has been written.
        ends = np.cumsum([len(layer.weights) for layer in self.beam.layers])[:-1]
        parts = zip(self.beam.layers, np.split(protons.astype(np.float32).astype(float), ends), strict=True)
        layers = (Layer(layer.energy_mev, layer.spots_mm[w > 0], w[w > 0]) for layer, w in parts if w.any())
        return dataclasses.replace(self.beam, layers=tuple(layers))


def lay_out_spots(
    name: str, geometry: BeamGeometry, volume: TreatedVolume, reach: Reach, errors: Sequence[Scenario] = ()
) -> SpotLayout:
    """Spots whose peaks fill the treated volume and one spot beyond it, under each of the errors too."""
    medium, distances_mm = volume.medium, reach.machine.source_distances_mm
    field_mm, scenarios = projected_mm(geometry, distances_mm, volume.points_mm), (NOMINAL, *errors)
    shift_mm = max(float(np.linalg.norm(scenario.shift_mm)) for scenario in scenarios)
    # Ripple would hide between planes that are further apart than the layers, which are closest at the lowest energy.
    for step_mm in PLANE_STEPS_MM:
        margin_mm = FIELD_MARGIN_MM + shift_mm
        fan = fan_through(geometry, distances_mm, field_mm, margin_mm, medium.corners_mm, RAY_SPACING_MM, step_mm)
        water_mm = fan.integrals(medium.continued, medium.device)
        filled = np.gradient(fan.integrals(volume.image, medium.device), axis=0)
        if not filled.any():
            raise InputError("The target is too small to plan for. Give it a larger margin.")
        is_overridden = any(scenario.is_overridden for scenario in errors)
        overridden_mm = fan.integrals(volume.overridden_medium.continued, medium.device) if is_overridden else water_mm
        empty = IonBeam(name, geometry, distances_mm, (), machine=reach.machine)
        layout = SpotLayout(empty, fan, filled >= 0.4 * filled.max(), water_mm, overridden_mm)
        beam = _placed(layout, reach, scenarios, shift_mm)
        if step_mm < LAYER_SPACING_SIGMAS * reach.machine.source(beam.layers[-1].energy_mev).range_spread_mm:
            break
    return dataclasses.replace(layout, beam=beam)


def _placed(layout: SpotLayout, reach: Reach, scenarios: Sequence[Scenario], shift_mm: float) -> IonBeam:
    fan, inside, machine = layout.fan, layout.inside, reach.machine
    unshifted = {dataclasses.replace(scenario, shift_mm=NOMINAL.shift_mm) for scenario in scenarios}
    depths_mm = np.array([layout.water_mm_in(scenario)[inside] for scenario in unshifted])
    shallowest_mm, deepest_mm = float(depths_mm.min()), float(depths_mm.max())
    if fault := reach.fault(shallowest_mm, deepest_mm):
        raise InputError(
            f"From gantry {fan.geometry.gantry_deg:g}° the target lies {shallowest_mm:.0f} to {deepest_mm:.0f} mm deep "
            f"in water, {fault}."
        )
    model = reach.shifter_for(shallowest_mm)
    shifter_mm = model.water_thickness_mm if model else 0.0
    energies_mev = _energies_mev(reach, shallowest_mm + shifter_mm, deepest_mm + shifter_mm)
    peaks_mm = np.array([s.range_mm - s.range_spread_mm for s in map(machine.source, energies_mev)]) - shifter_mm
    nearest_layers = np.rint(np.interp(-depths_mm, -peaks_mm, np.arange(len(peaks_mm)))).astype(int)
    wanted = np.zeros((len(peaks_mm), *fan.shape[1:]), bool)
    wanted[nearest_layers, *np.nonzero(inside)[1:]] = True
    width = 2 * (RAYS_PER_SPOT + math.ceil(shift_mm / RAY_SPACING_MM)) + 1
    wanted = ndimage.maximum_filter(wanted, (3, width, width))
    on_lattice = [np.rint(along / fan.spacing_mm) % RAYS_PER_SPOT == 0 for along in (fan.y_mm, fan.x_mm)]
    # A spot that passes the skin by less than the set-up error may still be needed.
    meets_body = ndimage.maximum_filter(layout.water_mm[-1] > SKIN_WATER_MM, width - 2 * RAYS_PER_SPOT)
    layers = []
    for energy_mev, chosen in zip(energies_mev, wanted & np.outer(*on_lattice) & meets_body, strict=True):
        rows, columns = np.nonzero(chosen)
        serpentine = np.lexsort((columns * (-1) ** (rows // RAYS_PER_SPOT), rows))
        rows, columns = rows[serpentine], columns[serpentine]
        if rows.size:
            layers.append(Layer(energy_mev, np.column_stack([fan.x_mm[columns], fan.y_mm[rows]]), np.ones(rows.size)))
    nearest_skin_mm = fan.depths_mm[np.argmax(layout.water_mm.any(axis=(1, 2)))]
    distance_mm = float(round(max(-nearest_skin_mm, 0) + AIR_GAP_MM))
    shifter = RangeShifter(shifter_mm, distance_mm, model.identifier, model.material) if model else None
    return dataclasses.replace(layout.beam, layers=tuple(layers), range_shifter=shifter)


def _energies_mev(reach: Reach, shortest_mm: float, longest_mm: float) -> list[float]:
    machine, (least_mm, most_mm) = reach.machine, reach.ranges_mm
    range_mm = longest_mm + 2.5 * machine.source(machine.nominal_mev(longest_mm)).range_spread_mm
    range_mm, energies_mev = min(max(range_mm, least_mm), most_mm), []
    while range_mm >= max(shortest_mm - 1, least_mm):
        energies_mev.append(round(machine.nominal_mev(range_mm), 2))
        range_mm -= LAYER_SPACING_SIGMAS * machine.source(energies_mev[-1]).range_spread_mm
    return energies_mev
