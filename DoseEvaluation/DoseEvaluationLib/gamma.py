"""The gamma index of Low et al. (1998): each reference voxel against the interpolated evaluated dose."""

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_checks import comparable_gy
from DoseEvaluationLib.gamma_results import GammaResult
from DoseEvaluationLib.gamma_search import Vector, search_on_cpu
from DoseEvaluationLib.metric_settings import GammaSettings
from DoseReadyLib import devices, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import image_like, index_to_patient, resample_mask
from DoseReadyLib.provenance import named, provenance_of, with_provenance

EDGE_TOLERANCE_MM = 0.01
PLANE_THICKNESS_MM = 1e-6
POINTS_PER_BATCH = {"cpu": 2**16, "cuda": 2**20}
DECIMALS = 4
"""Gamma is rounded, so that a difference of exactly the criterion passes whatever single precision makes of it."""


def gamma(
    reference: sitk.Image, evaluated: sitk.Image, settings: GammaSettings, mask: sitk.Image | None = None
) -> list[GammaResult]:
    """One result a criterion, all on the same points. A mask limits the points and the maximum, but not the search."""
    settings = settings.normalised(None)
    require_same_frame(provenance_of(reference), "reference dose", provenance_of(evaluated), "evaluated dose")
    reference_gy, evaluated_gy, notes = comparable_gy(reference, evaluated, settings.physical_dose_rbe)
    chosen, normalisation_gy = _choose_voxels(reference, reference_gy, settings, mask)
    inside, indices = _place_in(evaluated, reference, chosen)
    chosen[chosen] = inside
    outside = int(np.count_nonzero(~inside))
    if outside:
        notes += (
            f"{outside} of {len(inside)} reference points ({100 * outside / len(inside):.3g}%) lie outside the "
            "evaluated dose's grid. Gamma says nothing about them, and the pass rate leaves them out.",
        )
    cells_gy, cell_mm = _as_cells(evaluated, evaluated_gy)
    points = np.empty((len(indices), 5))
    points[:, :3], points[:, 3] = indices, reference_gy[chosen]

    results = []
    for dose_percent, distance_mm in progress.each(settings.parsed_criteria(), "Gamma"):
        points[:, 4] = dose_percent / 100 * (points[:, 3] if settings.local else normalisation_gy)
        gammas = _search(cells_gy, tuple(cell_mm / distance_mm), points, settings).round(DECIMALS)
        gamma_map = np.full(chosen.shape, np.nan, np.float32)
        gamma_map[chosen] = gammas
        results.append(
            GammaResult(
                dose_percent,
                distance_mm,
                pass_percent=100 * float(np.mean(gammas <= 1)),
                mean_gamma=float(gammas.mean()),
                points=len(gammas),
                points_outside=outside,
                capped_points=int(np.count_nonzero(gammas >= np.round(settings.gamma_cap, DECIMALS))),
                normalisation_gy=normalisation_gy,
                map=with_provenance(image_like(gamma_map, reference), provenance_of(reference).derived()),
                cap=settings.gamma_cap,
                notes=notes,
            )
        )
    return results


def _choose_voxels(
    reference: sitk.Image, reference_gy: FloatArray, settings: GammaSettings, mask: sitk.Image | None
) -> tuple[BoolArray, float]:
    """The reference voxels to evaluate, and the dose that counts as 100%."""
    chosen = np.ones(reference_gy.shape, bool)
    if mask is not None:
        require_same_frame(provenance_of(reference), "reference dose", provenance_of(mask), "mask")
        chosen = resample_mask(mask, reference)
        if not chosen.any():
            raise InputError(
                f"The {named(mask, 'mask')} holds no voxel of the {named(reference, 'reference dose')}. "
                "Give a mask of the same patient, in the same coordinates."
            )
    maximum_gy = float(reference_gy.max(where=chosen, initial=0))
    normalisation_gy = settings.normalisation_gy or maximum_gy
    cutoff_gy = settings.cutoff_percent / 100 * normalisation_gy
    if maximum_gy > 0:
        # No dose has no local criterion.
        chosen &= reference_gy > 0 if settings.local and cutoff_gy == 0 else reference_gy >= cutoff_gy
    if maximum_gy == 0 or not chosen.any():
        raise InputError(
            f"The {named(reference, 'reference dose')} reaches only {maximum_gy:.4g} Gy"
            f"{'' if mask is None else ' in the mask'}, so no point lies above the cutoff. "
            "Check the dose, the cutoff and the normalisation."
        )
    return chosen, normalisation_gy


def _place_in(evaluated: sitk.Image, reference: sitk.Image, chosen: BoolArray) -> tuple[BoolArray, FloatArray]:
    """Which chosen voxels lie where the evaluated dose can be interpolated, and their (x, y, z) indices in it."""
    matrix = np.linalg.solve(index_to_patient(evaluated), index_to_patient(reference))
    k, j, i = np.nonzero(chosen)
    inside, indices = np.ones(len(i), bool), np.empty((3, len(i)))
    for axis, (size, spacing_mm) in enumerate(zip(evaluated.GetSize(), evaluated.GetSpacing(), strict=True)):
        index = matrix[axis, 0] * i + matrix[axis, 1] * j + matrix[axis, 2] * k + matrix[axis, 3]
        margin = 0.5 if size == 1 else EDGE_TOLERANCE_MM / spacing_mm
        inside &= (index >= -margin) & (index <= size - 1 + margin)
        indices[axis] = index * spacing_mm / PLANE_THICKNESS_MM if size == 1 else index
    if not inside.any():
        raise InputError(
            f"The {named(reference, 'reference dose')} and the {named(evaluated, 'evaluated dose')} do not overlap "
            "above the cutoff. Check that they are in the same coordinates; make a single plane the reference."
        )
    return inside, indices[:, inside].T


def _as_cells(evaluated: sitk.Image, evaluated_gy: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The dose with two or more voxels along every axis, and its spacing: a single plane becomes a very thin slab."""
    axes = np.reshape(evaluated.GetDirection(), (3, 3))
    if not np.allclose(axes.T @ axes, np.eye(3), atol=1e-3):
        raise InputError(
            f"The axes of the {named(evaluated, 'evaluated dose')} are not at right angles. "
            "Resample it onto a rectangular grid."
        )
    slab_gy = np.require(np.broadcast_to(evaluated_gy, np.maximum(evaluated_gy.shape, 2)), requirements=["C", "W"])
    return slab_gy, np.where(np.equal(evaluated.GetSize(), 1), PLANE_THICKNESS_MM, evaluated.GetSpacing())


def _search(dose_gy: FloatArray, cell: Vector, points: FloatArray, settings: GammaSettings) -> FloatArray:
    gammas = np.empty(len(points))
    device = devices.choose_device(settings.gamma_device)
    dose_gy, size = devices.placed_on(device, dose_gy), POINTS_PER_BATCH[device]
    for start in progress.each(range(0, len(points), size)):
        batch, found = points[start : start + size], gammas[start : start + size]
        arguments = dose_gy, cell, batch, settings.gamma_cap, found
        if device == "cuda":
            from DoseEvaluationLib.gamma_cuda import search_on_cuda

            devices.run_on_cuda(search_on_cuda, len(batch), *arguments, outputs=[found])
        else:
            devices.run_on_cpu(search_on_cpu, len(batch), *arguments)
    return gammas
