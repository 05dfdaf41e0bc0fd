"""A patient made from contours alone, for a plan that comes without its CT."""

import dataclasses
import math

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines import contour_tissues
from DoseEvaluationLib.engines.calibration import GENERIC
from DoseEvaluationLib.engines.contour_tissues import (
    BRAIN,
    LUNG,
    SKULL,
    TISSUES_BY_PRECEDENCE,
    TUMOUR,
    WATER,
    ContourTissue,
)
from DoseEvaluationLib.engines.matter import Matter, placed
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.override_materials import material_of
from DoseEvaluationLib.engines.overrides import ASSUMED, Assignment, assignments_of, filling
from DoseEvaluationLib.engines.voxel_shares import extent_mm
from DoseEvaluationLib.external import external_structure
from DoseReadyLib.arrays import BoolArray
from DoseReadyLib.devices import choose_device
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import require_size_within_limit
from DoseReadyLib.images import bounding_box, empty_grid, image_like, spacing_zyx_mm
from DoseReadyLib.provenance import with_provenance
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Override, Structure, StructureSet

NO_VERDICT = "There is no CT: the densities are assumed from the contours, so this dose supports no verdict."
PIXEL_MM = 1.5
THICKEST_SLICE_MM = 2.5
AIR_MARGIN_MM = 9.0
TAPER_MM = 15.0
DENT_RADIUS_MM = 12.0
SKULL_MM, THINNEST_SCALP_MM = 6.5, 3.0
"""Usual in adults. A brain is contoured up to the skull's inner table."""


def medium_from_structures(structures: StructureSet, settings: DoseSettings) -> Medium:
    """Water within the body outline, the tissues that the structures' names tell, and every override."""
    if settings.calibration or settings.density_calibration or settings.ct_values != "auto":
        raise InputError("Without a CT, there are no CT numbers to calibrate. Give the CT, or leave out its settings.")
    outline = _outline(structures)
    members = tuple(outline if one.name == outline.name else one for one in structures.structures)
    stated = assignments_of(dataclasses.replace(structures, structures=members), settings.overrides)
    if bare := [one.name for one in stated if one.material is None]:
        raise InputError(
            f'Structure "{bare[0]}" states no density, and there is no CT to take it from. '
            f'Give its density in g/cm3: --override "{bare[0]}=1.0".'
        )
    grid, body = _grid_round(outline, structures)
    named = {one.name for one in stated}
    # An override of the whole body says that the planning system saw nothing else in it.
    assumed = [] if outline.name in named else [*_assumed(list(members), grid, body), _assigned(outline, WATER)]
    assumed = [one for one in assumed if one.name not in named]
    filled = filling([*stated, *assumed], grid, body, np.zeros(body.shape, bool))
    return Medium(
        f'structure set "{structures.provenance.source}"',
        Matter(grid, GENERIC, filled.scanned, tuple(filled.inserts)),
        body,
        np.zeros(body.shape, bool),
        choose_device(settings.dose_device),
        (NO_VERDICT, *(one.note for one in filled.applied), *filled.notes),
        None,
        filled.has_matter_outside_body,
        filled.boluses,
        has_assumed_densities=True,
        assignments=tuple(filled.applied),
    )


def _outline(structures: StructureSet) -> Structure:
    if external := external_structure(structures):
        return external
    named = [one for one in structures.structures if contour_tissues.is_named_as_body(one)]
    if len(named) != 1:
        raise InputError(
            f'Structure set "{structures.provenance.source}" has no body outline, which a dose without a CT needs: '
            'one structure of type EXTERNAL, or one named "Body". Give the CT, or export the outline too.'
        )
    return dataclasses.replace(named[0], kind="EXTERNAL")


def _grid_round(outline: Structure, structures: StructureSet) -> tuple[sitk.Image, BoolArray]:
    """An end of the outline that tapers, such as the top of the head, has air beyond it. At any other, it is cut."""
    points_mm, thickness_mm = extent_mm(outline), outline.slice_thickness_mm
    step_mm = thickness_mm / math.ceil(thickness_mm / THICKEST_SLICE_MM - 1e-3) if thickness_mm else PIXEL_MM
    spacing = np.array([PIXEL_MM, PIXEL_MM, step_mm])
    margins_mm = np.array([AIR_MARGIN_MM, AIR_MARGIN_MM, thickness_mm / 2])
    size = np.maximum(np.rint((np.ptp(points_mm, axis=0) + 2 * margins_mm) / spacing), 1).astype(int).tolist()
    require_size_within_limit(size, structures.provenance.source)
    grid = empty_grid(size, points_mm.min(axis=0) - margins_mm + spacing / 2, spacing)
    body = structure_mask(outline, grid)
    areas, inwards = body.sum(axis=(1, 2)), min(round(TAPER_MM / step_mm), len(body) - 1)
    below, above = (
        math.ceil(AIR_MARGIN_MM / step_mm) * bool(end[0] < 0.5 * end[inwards]) for end in (areas, areas[::-1])
    )
    body = np.pad(body, ((below, above), (0, 0), (0, 0)))
    grid = placed(np.zeros(body.shape, np.uint8), grid, (slice(-below, 0), slice(0, 0), slice(0, 0)))
    return with_provenance(grid, structures.provenance.derived(source=structures.provenance.source)), body


def _assumed(structures: list[Structure], grid: sitk.Image, body: BoolArray) -> list[Assignment]:
    found = [(tissue, one) for one in structures if (tissue := contour_tissues.tissue_of(one))]
    tissues = {tissue for tissue, _ in found}
    if LUNG not in tissues:
        found = [(tissue, one) for tissue, one in found if tissue is not TUMOUR]
    if BRAIN in tissues and SKULL not in tissues:
        brains = [one for tissue, one in found if tissue is BRAIN]
        brain = _whole_brain(brains, structures, grid) & body
        if brain.any():
            found = [(tissue, one) for tissue, one in found if tissue is not BRAIN]
            found += [
                (SKULL, _skull(brain, grid, body)),
                (BRAIN, Structure(brains[0].name, mask=image_like(brain, grid))),
            ]
    found.sort(key=lambda pair: TISSUES_BY_PRECEDENCE.index(pair[0]))
    return [_assigned(structure, tissue) for tissue, structure in found]


def _assigned(structure: Structure, tissue: ContourTissue) -> Assignment:
    return Assignment(structure, material_of(structure.name, Override(tissue.density_g_cm3)), ASSUMED, tissue.name)


def _whole_brain(parts: list[Structure], structures: list[Structure], grid: sitk.Image) -> BoolArray:
    """With the brain stem, and with the targets that a contour such as "Brain - PTV" leaves out."""
    parts = parts + [one for one in structures if "brainstem" in "".join(filter(str.isalpha, one.name.casefold()))][:1]
    brain = np.logical_or.reduce([structure_mask(one, grid) for one in parts])
    if brain.any():
        box, spacing = bounding_box(brain), spacing_zyx_mm(grid)
        room = math.ceil(DENT_RADIUS_MM / spacing.min()) + 1
        filled = np.pad([ndimage.binary_fill_holes(plane) for plane in brain[box]], room)
        near = ndimage.distance_transform_edt(~filled, spacing) <= DENT_RADIUS_MM
        brain[box] = (ndimage.distance_transform_edt(near, spacing) > DENT_RADIUS_MM)[(slice(room, -room),) * 3]
    return brain


def _skull(brain: BoolArray, grid: sitk.Image, body: BoolArray) -> Structure:
    """Every brain lies in a skull, contoured or not."""
    spacing = spacing_zyx_mm(grid)
    box = bounding_box(brain, np.ceil((SKULL_MM + 2 * THINNEST_SCALP_MM) / spacing))
    # Distances run between voxel centres, and the surface lies half-way between two.
    from_brain_mm, from_air_mm = (
        ndimage.distance_transform_edt(mask, spacing) - spacing.min() / 2 for mask in (~brain[box], body[box])
    )
    shell = ~brain[box] & (from_brain_mm <= SKULL_MM) & (from_air_mm >= THINNEST_SCALP_MM)
    return Structure(f"{SKULL_MM:g} mm round the brain", mask=placed(shell.view(np.uint8), grid, box))
