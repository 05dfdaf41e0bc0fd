"""What the settings ask of a plan, with every name found among the structures."""

from dataclasses import dataclass, replace

from DoseEvaluationLib.goal_text import Goal
from DoseEvaluationLib.goals import goals_of, name_among
from DoseEvaluationLib.metric_settings import DvhSettings
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseReadyLib.errors import InputError
from DoseReadyLib.structures import Structure, StructureSet


@dataclass(frozen=True, eq=False)
class Aims:
    goals: tuple[Goal, ...]
    """Each names its structure exactly."""
    spared: tuple[str, ...]
    organs: tuple[Structure, ...]
    """Every structure but the target that is spared or has a goal."""


def aims_of(settings: PlanSettings, target: Structure, structures: StructureSet | None) -> Aims:
    if settings.organs and structures is None:
        raise InputError(f'Organ "{settings.organs[0]}" is named, but there are no structures. Give --structures.')
    spared = tuple(structures.named(name).name for name in settings.organs) if structures else ()
    if target.name in spared:
        raise InputError(f'"{target.name}" is the target, so it cannot be spared. Leave it out of the organs.')
    known = {structure.name: structure for structure in (*(structures.structures if structures else ()), target)}
    typed = goals_of(DvhSettings(goals=settings.objectives, goals_file=settings.objectives_file))
    goals = tuple(replace(goal, structure=name_among(known, goal, target.name)) for goal in typed)
    names = dict.fromkeys((*spared, *(goal.structure for goal in goals)))
    return Aims(goals, spared, tuple(known[name] for name in names if name != target.name))
