"""Density overrides, couch, fixation and bolus: which structure fills what, and which wins."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.densities import WORDS
from DoseEvaluationLib.engines.matter import SHARE, Box, Insert, Material, Samples, overlap, shape_of
from DoseEvaluationLib.engines.override_materials import material_of, users_overrides
from DoseEvaluationLib.engines.voxel_shares import sampled
from DoseReadyLib import morphology, progress
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.structures import Override, Structure, StructureSet

USER, STATED, ASSUMED = "set by the user", "from the structure set", "assumed"
EQUIPMENT_KINDS = ("SUPPORT", "FIXATION")
ROUGH_OUTLINE_SHARE = 0.02
"""So much of a structure may lie outside the body without being meant to."""
_CLIPPED = (
    'Most of "{}" lies outside the body, where its override does not count, since it is no couch, fixation or bolus. '
    "To count it there, give its density as an override of your own."
)
_COUCH_NAME = re.compile(r"couch|\btable|tisch", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Assignment:
    structure: Structure
    material: Material | None
    """None for equipment that keeps the CT's values."""
    origin: str
    taken_as: str = ""

    @property
    def is_equipment(self) -> bool:
        kind = self.structure.kind
        return kind in EQUIPMENT_KINDS or (kind not in ("BOLUS", "EXTERNAL") and bool(_COUCH_NAME.search(self.name)))

    @property
    def name(self) -> str:
        return self.structure.name

    @property
    def note(self) -> str:
        if self.material is None:
            return f'"{self.name}" counts with the CT\'s own values, since it has no override.'
        values = ", ".join(f"{word} {self.material.values[quantity]:.3f}" for quantity, word in WORDS.items())
        return f'"{self.name}" has {values} ({self.origin}{self.taken_as and ": "}{self.taken_as}).'


@dataclass(eq=False)
class Filling:
    scanned: BoolArray
    """Where the CT's values count."""
    inserts: list[Insert] = field(default_factory=list)
    boluses: dict[int, Insert] = field(default_factory=dict)
    applied: list[Assignment] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    has_matter_outside_body: bool = False
    fills_body: bool = False


def assignments_of(structures: StructureSet | None, overrides: str) -> list[Assignment]:
    """What the user's `overrides` and the structure set say."""
    lines = list(users_overrides(overrides))
    if structures is None:
        if lines:
            raise InputError(f'The override of "{lines[0][0]}" needs the structures that hold it. Give --structures.')
        return []
    users: dict[str, Override | None] = {}
    for name, override in lines:
        if users.setdefault(structures.named(name).name, override) != override:
            raise InputError(f'Structure "{name}" is given two different overrides. Keep one.')
    found = []
    for structure in structures.structures:
        name, origin = structure.name, USER if structure.name in users else STATED
        if override := users.get(name, structure.override):
            found.append(Assignment(structure, material_of(name, override), origin, override.material))
        elif structure.kind == "BOLUS" and name in users:
            raise InputError(f'Bolus "{name}" counts only for some beams, so it needs a density, not the CT\'s values.')
        elif structure.kind == "BOLUS":
            found.append(Assignment(structure, material_of(name, Override(material="water")), ASSUMED, "water"))
        elif structure.kind in EQUIPMENT_KINDS or (name in users and structure.kind != "EXTERNAL"):
            found.append(Assignment(structure, None, origin))
    return found


def filling(assignments: Sequence[Assignment], grid: sitk.Image, body: BoolArray, scanned: BoolArray) -> Filling:
    """Changes `scanned` in place.

    The user's overrides win over the structure set's, a smaller structure over a larger, those over assumed
    tissues in their given order, and all over the body's own. Outside it, only equipment, bolus and the
    user's overrides count.
    """
    result, whole = Filling(scanned), tuple(slice(0, size) for size in body.shape)
    found = []
    for one in progress.each(assignments):
        if region := sampled(one.structure, grid):
            found.append((one, *region))
        elif one.origin != ASSUMED or one.structure.kind == "BOLUS":
            result.notes.append(f'"{one.name}" is left out, since it fills no part of the image.')
    if not found:
        return result
    patient = body.view(np.uint8) * np.uint8(255)
    for one, box, samples in found:
        if one.structure.kind == "EXTERNAL":
            outline = _cut_out(samples, box, whole) * morphology.grown(body, (1, 1, 1))
            scanned &= body & (outline == 0)
            patient, result.fills_body = np.where(scanned, patient, outline), True
    for one, box, samples in sorted(found, key=_precedence):
        within = _cut_out(patient, whole, box) & samples
        outside_share, is_bolus = 1 - _volume(within) / _volume(samples), one.structure.kind == "BOLUS"
        if one.is_equipment or is_bolus:
            is_outside = outside_share > 0.5
            own = samples & ~within if is_outside else samples if is_bolus else within
        else:
            is_own = one.origin == USER and one.structure.kind != "EXTERNAL"
            is_outside = is_own and outside_share > ROUGH_OUTLINE_SHARE
            own = samples if is_outside else within
            if outside_share > 0.5 and one.origin == STATED and one.structure.kind != "EXTERNAL":
                result.notes.append(_CLIPPED.format(one.name))
        result.has_matter_outside_body |= is_outside and not is_bolus
        if one.material is None:
            if is_outside and (common := overlap(whole, box)):
                scanned[common[0]] |= morphology.grown(own[common[1]] > 0, (1, 1, 1))
        elif is_bolus:
            number = one.structure.number
            result.boluses[-1 - len(result.boluses) if number is None else number] = Insert(one.material, box, own)
        else:
            result.inserts.append(_within_image(Insert(one.material, box, own), whole, is_outside))
        result.applied.append(one)
    return result


def _precedence(found: tuple[Assignment, Box, Samples]) -> tuple[int, float]:
    one, _, samples = found
    if one.structure.kind == "EXTERNAL":
        return 3, 0.0
    # Equipment is nested whoever states its density: a user's value for a couch's shell must not fill its core.
    rank = 1 if one.is_equipment else (USER, STATED, ASSUMED).index(one.origin)
    return rank, 0.0 if one.origin == ASSUMED else _volume(samples)


def _volume(samples: Samples) -> float:
    return sum(float(np.bincount(plane.ravel(), minlength=256) @ SHARE) for plane in samples)


def _cut_out(samples: Samples, own: Box, wanted: Box) -> Samples:
    result = np.zeros(shape_of(wanted), np.uint8)
    if common := overlap(wanted, own):
        result[common[0]] = samples[common[1]]
    return result


def _within_image(insert: Insert, whole: Box, may_reach_beyond: bool) -> Insert:
    """Air beyond the image would hide that it cuts the body."""
    if may_reach_beyond or not (common := overlap(whole, insert.box)):
        return insert
    return dataclasses.replace(insert, box=common[0], samples=insert.samples[common[1]])
