"""The patient as the radiation sees it."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.calibration import STOPPING_POWER_SCALE
from DoseEvaluationLib.engines.densities import Quantity
from DoseEvaluationLib.engines.fan import Fan
from DoseEvaluationLib.engines.matter import Box, Insert, Matter, placed, shape_of
from DoseEvaluationLib.engines.overrides import Assignment, assignments_of, filling
from DoseEvaluationLib.engines.voxel_shares import lengthwise_axis
from DoseEvaluationLib.stopping_power_images import CONVERTED, calibration_of
from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.body import SKIN_HU, ct_body
from DoseReadyLib.devices import choose_device
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import AIR_HU, bounding_box, corners_mm, image_like, mask_of, resample_mask, same_grid
from DoseReadyLib.no_data import cut_surface
from DoseReadyLib.provenance import named, provenance_of
from DoseReadyLib.stopping_power import holds_ratios
from DoseReadyLib.structures import StructureSet

BONE_HU = 200.0
METAL_HU = 3000.0
CONTINUATION_MM = 25.0
SURELY_IN_BODY_MM = 2.0
_ALL_IS_AIR = "Everything outside the body outline, the couch included, is taken as air."
_OTHERS_ARE_AIR = "Outside the body outline, only the structures that these notes name count. The rest is taken as air."
_BODY_OVERRIDDEN = "The whole body is overridden, so this dose says nothing about the CT and supports no verdict."
_METAL = f"The body holds values of {METAL_HU:.0f} HU or more. If that is metal, dose behind it is wrong: override it."


@dataclass(frozen=True, eq=False)
class Medium:
    """Volumes are zero where there is no matter, and are made when first asked for.

    Masks and plain volumes lie on `grid`. Engines transport through the `continued` volumes, which share another grid
    with the same axes and spacing: it is cropped to the matter, holds a couch that lies beyond the CT's box, and
    repeats the end slices, since the body goes on beyond them and scatters radiation back in.
    """

    name: str
    """How an error message calls the CT."""
    matter: Matter
    body: BoolArray
    """The patient alone."""
    bone: BoolArray
    device: str
    notes: tuple[str, ...]
    cut_surface: sitk.Image | None
    """Where the body borders on voxels without data, if it does."""
    has_matter_outside_body: bool = False
    """A couch, fixation or bolus."""
    boluses: dict[int, Insert] = field(default_factory=dict)
    """By ROI number. They count only in `with_bolus`."""
    has_assumed_densities: bool = False
    """The whole body's densities come from structures, so that a dose says nothing about the CT."""
    assignments: tuple[Assignment, ...] = ()
    """The structures that count, the winners first."""

    @property
    def grid(self) -> sitk.Image:
        """The CT, for its geometry and provenance."""
        return self.matter.ct

    @cached_property
    def stopping_power(self) -> sitk.Image:
        return self._on_grid("stopping_power")

    @cached_property
    def mass_density(self) -> sitk.Image:
        return self._on_grid("mass_density")

    @cached_property
    def electron_density(self) -> sitk.Image:
        return self._on_grid("electron_density")

    @cached_property
    def tissue(self) -> NDArray[np.uint8]:
        """Indices into `TISSUES`."""
        return self.matter.tissue(self.matter.ct_box)

    @cached_property
    def overridden(self) -> BoolArray:
        """The voxels whose values come from a structure, not from the CT."""
        return self.matter.replaced()

    @cached_property
    def continued(self) -> sitk.Image:
        """The stopping power. It alone sets the protons' range, in every engine."""
        return self._continued("stopping_power")

    @cached_property
    def continued_mass_density(self) -> sitk.Image:
        return self._continued("mass_density")

    @cached_property
    def continued_electron_density(self) -> sitk.Image:
        return self._continued("electron_density")

    @cached_property
    def continued_tissue(self) -> NDArray[np.uint8]:
        return np.pad(self.matter.tissue(self._box), self._repeats, "edge")

    @cached_property
    def corners_mm(self) -> FloatArray:
        """Of the box that holds all the matter."""
        return corners_mm(placed(np.zeros(shape_of(self._continued_box), np.uint8), self.grid, self._continued_box))

    def scaled(self, factor: float) -> "Medium":
        """With every density and stopping power multiplied, as an error of the calibration would."""
        return dataclasses.replace(self, matter=dataclasses.replace(self.matter, scale=self.matter.scale * factor))

    def with_bolus(self, numbers: Iterable[int]) -> "Medium":
        """As a beam sees it that refers to the boluses with these ROI numbers."""
        if not (added := tuple(self.boluses[number] for number in numbers)):
            return self
        matter = dataclasses.replace(self.matter, inserts=self.matter.inserts + added)
        return dataclasses.replace(self, matter=matter, has_matter_outside_body=True)

    def bolus_notes(self, numbers_by_beam: Mapping[str, Sequence[int]], plan_name: str) -> tuple[str, ...]:
        """Refuses a beam whose bolus is not known."""
        for beam, numbers in numbers_by_beam.items():
            if missing := sorted(set(numbers) - set(self.boluses)):
                raise InputError(
                    f'Beam "{beam}" of the {plan_name} has a bolus, structure number {missing[0]}, whose contours are '
                    "not given. Give the plan's own structure set (--structures)."
                )
        notes = []
        for number, bolus in self.boluses.items():
            users = ", ".join(f'"{beam}"' for beam, numbers in numbers_by_beam.items() if number in numbers)
            use = f"is used by {users}" if users else "is left out, since no beam refers to it"
            notes.append(f'Bolus "{bolus.material.name}" {use}.')
        return tuple(notes)

    def enters_through_cut(self, fan: Fan) -> BoolArray:
        """The rays that first meet the body at the image's edge or next to voxels without data, not at its skin."""
        body = image_like(self.body, self.grid)
        cut = fan.at_entry(body, 0.0) > 0
        if self.cut_surface is None:
            return cut
        in_body = fan.integrals(body, self.device) > SURELY_IN_BODY_MM
        before_mm = np.where(in_body, 0, fan.integrals(self.cut_surface, self.device)).max(axis=0)
        return cut | (in_body[-1] & (before_mm > min(body.GetSpacing()) / 2))

    def _on_grid(self, quantity: Quantity) -> sitk.Image:
        return image_like(self.matter.values(quantity, self.matter.ct_box), self.grid)

    def _continued(self, quantity: Quantity) -> sitk.Image:
        values = np.pad(self.matter.values(quantity, self._box), self._repeats, "edge")
        return placed(values, self.grid, self._continued_box)

    @cached_property
    def _box(self) -> Box:
        """Round all matter, with a voxel of air where the CT has one, so that interpolation fades out."""
        boxes = [insert.box for insert in self.matter.inserts]
        boxes += [bounding_box(self.matter.scanned, 1)] if self.matter.scanned.any() else []
        return tuple(
            slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in zip(*boxes, strict=True)
        )

    @cached_property
    def _repeats(self) -> list[tuple[int, int]]:
        axis, repeats = lengthwise_axis(self.grid), [(0, 0)] * 3
        slices = math.ceil(CONTINUATION_MM / self.grid.GetSpacing()[2 - axis])
        repeats[axis] = (
            slices * (self._box[axis].start == 0),
            slices * (self._box[axis].stop == self.body.shape[axis]),
        )
        return repeats

    @property
    def _continued_box(self) -> Box:
        return tuple(
            slice(s.start - low, s.stop + high) for s, (low, high) in zip(self._box, self._repeats, strict=True)
        )


def medium_of(
    ct: sitk.Image,
    body: sitk.Image | None,
    settings: DoseSettings,
    role: str = "CT",
    structures: StructureSet | None = None,
) -> Medium:
    """`structures` bring overrides, couch and bolus. The body is `body`, or else found in the CT."""
    calibration, assignments = calibration_of(ct, settings), assignments_of(structures, settings.overrides)
    if structures and assignments:
        require_same_frame(structures.provenance, "structure set", provenance_of(ct), role)
    hu = sitk.GetArrayViewFromImage(ct)
    if not np.isfinite([hu.min(), hu.max()]).all():
        raise InputError(f"The {named(ct, role)} has voxels that are not numbers. Export it again.")
    if holds_ratios(ct) and (hu % 1).any():
        raise InputError(
            f"The {named(ct, role)} runs from {hu.min():.2f} to {hu.max():.2f}, which is not HU. If it holds stopping "
            "power relative to water, convert it with --modality stopping-power."
        )
    outline = ct_body(ct) if body is None else body
    inside = mask_of(outline) if same_grid(outline, ct) else resample_mask(outline, ct)
    if not inside.any():
        raise InputError(f"The body outline holds no voxel of the {named(ct, role)}. Check that they belong together.")
    # Air round the patient counts as nothing, so that the range does not depend on how much of it an image shows.
    # The skin's partial volume holds part of the patient.
    box, scanned = bounding_box(inside, 1), np.zeros(inside.shape, bool)
    scanned[box] = inside[box] | (morphology.grown(inside[box], (1, 1, 1)) & (hu[box] > AIR_HU) & (hu[box] <= SKIN_HU))
    filled = filling(assignments, ct, inside, scanned)
    matter = Matter(sitk.Image(ct), calibration, filled.scanned, tuple(filled.inserts))
    own = inside & ~matter.replaced() if filled.inserts else inside
    if not (filled.fills_body or (inside[box] & (hu[box] > AIR_HU)).any()):
        raise InputError(f"The {named(ct, role)} holds only air inside the body outline. Check that it is in HU.")
    notes = [_OTHERS_ARE_AIR if filled.has_matter_outside_body else _ALL_IS_AIR]
    notes += [*(one.note for one in filled.applied), *filled.notes]
    notes += [_BODY_OVERRIDDEN] * filled.fills_body + [_METAL] * bool((own[box] & (hu[box] >= METAL_HU)).any())
    if calibration is STOPPING_POWER_SCALE and CONVERTED not in provenance_of(ct).notes:
        notes.append(f"The {role} is read as 1000 × (stopping power − 1). No HU curve or table is applied to it.")
    cut = cut_surface(ct, inside)
    return Medium(
        named(ct, role),
        matter,
        inside,
        own & (hu > BONE_HU),
        choose_device(settings.dose_device),
        tuple(notes),
        image_like(cut.astype(np.float32), ct) if cut.any() else None,
        filled.has_matter_outside_body,
        filled.boluses,
        filled.fills_body,
        tuple(filled.applied),
    )
