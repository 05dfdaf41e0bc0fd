"""Gamma with its breakdowns: by structure, and in 2D in the three planes through the isocentre."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_points import point_doses_gy
from DoseEvaluationLib.gamma import gamma
from DoseEvaluationLib.gamma_results import GammaPart, GammaResult
from DoseEvaluationLib.metric_settings import GammaSettings
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import corners_mm, coverage, empty_grid, image_like, resample_mask, values_of
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import StructureSet

NORMAL_AXES = {"axial": 2, "coronal": 1, "sagittal": 0}


def analyse_gamma(
    reference: sitk.Image,
    evaluated: sitk.Image,
    settings: GammaSettings,
    mask: sitk.Image | None = None,
    structures: StructureSet | None = None,
    prescription_gy: float | None = None,
) -> list[GammaResult]:
    """One result a criterion. Structures and planes keep the whole dose's normalisation, cutoff and mask.

    Without a mask, the structures' external contour is the mask: planning systems differ on the dose outside it.
    """
    settings = settings.normalised(prescription_gy)
    if structures:
        require_same_frame(provenance_of(reference), "reference dose", structures.provenance, "structure set")
    notes: tuple[str, ...] = ()
    bodies = [one for one in structures.structures if one.kind == "EXTERNAL"] if structures else []
    if mask is None and len(bodies) == 1:
        mask = image_like(structure_mask(bodies[0], reference), reference)
        notes = (f'Gamma is taken within the external contour, "{bodies[0].name}". Give a mask to choose otherwise.',)
    if settings.isocentre_mm:
        _require_planes(reference, "reference dose", settings.isocentre_mm)
        _require_planes(evaluated, "evaluated dose", settings.isocentre_mm)
    with progress.stage("Gamma", 0.0, 0.8):
        results = gamma(reference, evaluated, settings, mask)
    maps = [values_of(result.map) for result in results]
    by_structure = {}
    with progress.stage("Gamma by structure", 0.8, 0.9):
        for structure in progress.each(structures.structures if structures else ()):
            inside = structure_mask(structure, reference)
            by_structure[structure.name] = [GammaPart.of(gammas[inside]) for gammas in maps]
    by_plane = {}
    in_planes = replace(settings, normalisation_gy=results[0].normalisation_gy)
    with progress.stage("Gamma in the planes", 0.9, 1.0):
        for name, axis in progress.each(list(NORMAL_AXES.items()) if settings.isocentre_mm else []):
            by_plane[name] = _gamma_in_plane(reference, evaluated, in_planes, mask, axis)
    return [
        replace(
            result,
            notes=result.notes + notes,
            structures={name: parts[index] for name, parts in by_structure.items()},
            planes={name: parts[index] for name, parts in by_plane.items()},
        )
        for index, result in enumerate(results)
    ]


def _require_planes(dose: sitk.Image, role: str, isocentre_mm: Sequence[float]) -> None:
    if min(dose.GetSize()) < 2:
        raise InputError(f"The {named(dose, role)} is a single plane, so it has no three planes. Give no isocentre.")
    if point_doses_gy(dose, isocentre_mm) == [None]:
        raise InputError(
            f"The isocentre at {', '.join(f'{mm:g}' for mm in isocentre_mm)} mm lies outside the {named(dose, role)}. "
            "Give it in DICOM patient coordinates (LPS), in mm."
        )


def _gamma_in_plane(
    reference: sitk.Image, evaluated: sitk.Image, settings: GammaSettings, mask: sitk.Image | None, axis: int
) -> list[GammaPart]:
    planes = [_plane_of(dose, axis, settings.isocentre_mm[axis]) for dose in (reference, evaluated)]
    judged = coverage(reference, planes[0]) & coverage(evaluated, planes[0])
    if mask is not None:
        judged &= resample_mask(mask, planes[0])
    try:
        results = gamma(planes[0], planes[1], settings, image_like(judged, planes[0]))
    except InputError:
        # The volumes have passed every other check, so the plane has no point above the cutoff.
        return [GammaPart.of(np.empty(0))] * len(settings.criteria)
    return [replace(GammaPart.of(values_of(result.map)), map=result.map) for result in results]


def _plane_of(dose: sitk.Image, axis: int, position_mm: float) -> sitk.Image:
    """The dose in a plane across a patient axis: on its own rows and columns, or more finely if they are oblique."""
    cosines = abs(np.reshape(dose.GetDirection(), (3, 3)))
    is_aligned = np.allclose(cosines.max(axis=1), 1, atol=1e-6, rtol=0)
    spacing_mm = cosines.round() @ dose.GetSpacing() if is_aligned else np.full(3, min(dose.GetSpacing()) / 2)
    corners = corners_mm(dose)
    origin_mm, size = corners.min(axis=0) + spacing_mm / 2, np.rint(np.ptp(corners, axis=0) / spacing_mm)
    origin_mm[axis], size[axis] = position_mm, 1
    grid = empty_grid(size, origin_mm, spacing_mm)
    plane = sitk.Resample(dose, grid, outputPixelType=sitk.sitkFloat32, useNearestNeighborExtrapolator=True)
    return with_provenance(plane, provenance_of(dose))
