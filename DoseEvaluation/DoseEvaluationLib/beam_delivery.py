"""What a proton beam meets before the patient, and the plan leaves to other files: machine, range shifter and bolus."""

import dataclasses
import math

from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.proton_machine import ProtonMachine
from DoseEvaluationLib.ion_plan import IonBeam, RangeShifter
from DoseReadyLib.errors import InputError

SAME_THICKNESS_MM = 0.5


def on_machine(beam: IonBeam, machine: ProtonMachine, plan_name: str) -> IonBeam:
    """Refuses a beam that the machine cannot deliver."""
    subject, energies_mev = f"{beam.name} of the {plan_name}", [layer.energy_mev for layer in beam.layers]
    if outside := [mev for mev in energies_mev if not machine.has_energy(mev)]:
        raise InputError(
            f"{subject} uses {outside[0]:g} MeV, and the {'generic machine' if machine.is_generic else 'machine file'} "
            f"has {machine.lowest_mev:g} to {machine.highest_mev:g} MeV. Give a beam model that has it (--machine)."
        )
    shifter = _resolved(beam.range_shifter, machine, subject) if beam.range_shifter else None
    if shifter and shifter.water_thickness_mm >= machine.source(max(energies_mev)).range_mm:
        raise InputError(f"{subject} has a range shifter that stops all its protons. Check the export.")
    return dataclasses.replace(beam, machine=machine, range_shifter=shifter)


def shifter_notes(beams: tuple[IonBeam, ...]) -> tuple[str, ...]:
    notes = []
    for shifter, machine in ((beam.range_shifter, beam.machine) for beam in beams if beam.range_shifter):
        thickness = f"{shifter.water_thickness_mm:.1f} mm of water"
        model = machine.range_shifter(shifter.identifier)
        if model and abs(model.water_thickness_mm - shifter.water_thickness_mm) > SAME_THICKNESS_MM:
            thickness += f" as the plan states, not the machine's {model.water_thickness_mm:.1f} mm"
        notes.append(f"The range shifter is taken as {thickness}, and scatters as {shifter.material.name} does.")
    return tuple(dict.fromkeys(notes))


def with_bolus(
    beams: tuple[IonBeam, ...], medium: Medium, plan_name: str
) -> tuple[tuple[IonBeam, ...], Medium, tuple[str, ...]]:
    """Moves the bolus from the beams into the medium, and says so."""
    notes = medium.bolus_notes({beam.name: beam.bolus_roi_numbers for beam in beams}, plan_name)
    if len({frozenset(beam.bolus_roi_numbers) for beam in beams}) > 1:
        raise InputError(
            f"The beams of the {plan_name} have different boluses, which the proton engines do not model. Export the "
            "beams of each bolus as a plan of their own."
        )
    bare = tuple(dataclasses.replace(beam, bolus_roi_numbers=()) for beam in beams)
    return bare, medium.with_bolus(beams[0].bolus_roi_numbers), notes


def _resolved(shifter: RangeShifter, machine: ProtonMachine, subject: str) -> RangeShifter:
    """The plan's own thickness comes first: the planning system calculated with it."""
    is_stated = not math.isnan(shifter.water_thickness_mm)
    if (model := machine.range_shifter(shifter.identifier)) is None:
        if is_stated:
            return shifter
        raise InputError(
            f'{subject} has the range shifter "{shifter.identifier}", whose water-equivalent thickness it does not '
            'give. List it under "range_shifters" in a machine file (--machine), or export the plan with Range '
            "Shifter Water Equivalent Thickness (300A,0366)."
        )
    return RangeShifter(
        shifter.water_thickness_mm if is_stated else model.water_thickness_mm,
        shifter.distance_mm + (model.behind_snout_mm if shifter.distance_is_snout else 0.0),
        shifter.identifier,
        model.material,
    )
