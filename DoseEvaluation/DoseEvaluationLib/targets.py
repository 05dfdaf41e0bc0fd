"""Which structure an evaluation judges the dose in."""

import re
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_measures import TARGET_KINDS
from DoseEvaluationLib.dvh import dose_volume_histograms
from DoseEvaluationLib.evaluation_results import Target
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, resample_mask, values_of
from DoseReadyLib.provenance import named
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure, StructureSet

OUTLINE_NAMES = re.compile(r"(body|external|outline|patient|couch|table).*|skin|mask", re.IGNORECASE)
UNTYPED = ("", "NONE", "UNDEFINED")
HIGH_DOSE_PERCENT = 90


def find_target(structures: StructureSet | None, name: str, name_in_plan: str = "") -> Target | None:
    """The target that the user means; None if there is none. Where several could be meant, the user is asked."""
    if structures is None:
        if name:
            raise InputError(f'Target "{name}" is named, but there are no structures. Give them with --structures.')
        return None
    if name:
        return Target(structures.named(name), "named in the settings")
    everything = structures.structures
    if name_in_plan and (planned := [s for s in everything if s.name.casefold() == name_in_plan.casefold()]):
        return Target(structures.named(name_in_plan if len(planned) > 1 else planned[0].name), "named by the plan")
    for kind in TARGET_KINDS:
        # Label maps have no kinds, and planning systems often leave a target typed as an organ.
        by_name = [s for s in everything if s.kind not in TARGET_KINDS and s.name.upper().startswith(kind)]
        if candidates := [s for s in everything if s.kind == kind] or by_name:
            return Target(_the_only(candidates, structures), f"the only {kind}")
    if candidates := [s for s in everything if s.kind in UNTYPED and not OUTLINE_NAMES.fullmatch(s.name)]:
        return Target(_the_only(candidates, structures), "the only structure that can be one")
    return None


def required_target(structures: StructureSet | None, name: str) -> Structure | None:
    """For a plan that is asked for by itself, and must be for one of the structures if there are any."""
    if target := find_target(structures, name):
        return target.structure
    return _the_only(list(structures.structures), structures) if structures else None


def high_dose_target(dose: sitk.Image, body: sitk.Image) -> Target:
    """For a plan or doses that come without a target: the region that the reference dose treats."""
    dose_gy = np.where(resample_mask(body, dose), values_of(dose), 0)
    if not dose_gy.max() > 0:
        raise InputError(
            f"The {named(dose, 'reference dose')} is zero throughout the body. Check that it belongs to these CTs."
        )
    mask = image_like(dose_gy >= HIGH_DOSE_PERCENT / 100 * dose_gy.max(), dose)
    found_as = f"chosen by DoseReady: where the reference dose reaches {HIGH_DOSE_PERCENT}% of its maximum"
    return Target(Structure("High-dose region", mask=mask, kind="PTV"), found_as, is_ours=True)


def with_target(structures: StructureSet | None, target: Target) -> tuple[StructureSet, Target]:
    """The structures with the target first. One that we chose is renamed where its name is taken."""
    structures = structures or StructureSet(())
    others = tuple(structure for structure in structures.structures if structure is not target.structure)
    while target.structure.name in {structure.name for structure in others}:
        target = replace(target, structure=replace(target.structure, name=f"{target.structure.name} (ours)"))
    return replace(structures, structures=(target.structure, *others)), target


def covered_share(target: Structure, grid: sitk.Image, unseen: BoolArray | None = None) -> float:
    """How much of the target lies where both CTs have data; an error if none does."""
    outside = InputError(
        f'Target "{target.name}" has no volume in the part that both CTs cover. '
        "Check that the structures belong to these CTs, or name another target with --target."
    )
    try:
        share = dose_volume_histograms(grid, StructureSet((target,)))[target.name].covered_fraction
    except InputError as error:
        raise outside from error
    if unseen is not None and unseen.any() and (inside := structure_mask(target, grid)).any():
        share *= 1 - float(unseen[inside].mean())
    if share == 0:
        raise outside
    return share


def _the_only(candidates: list[Structure], structures: StructureSet) -> Structure:
    if len(candidates) > 1:
        source = f' in "{structures.provenance.source}"' if structures.provenance.source else ""
        names = ", ".join(f'"{structure.name}"' for structure in candidates)
        raise InputError(f"Several structures{source} could be the target: {names}. Name one with --target.")
    return candidates[0]
