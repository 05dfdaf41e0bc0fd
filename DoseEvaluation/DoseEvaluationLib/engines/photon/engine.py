"""A photon plan's dose in a patient."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.photon.delivery import FINEST_STEP_DEG, sectors_of
from DoseEvaluationLib.engines.photon.generic import GENERIC, typical_leaves
from DoseEvaluationLib.engines.photon.head import Head
from DoseEvaluationLib.engines.photon.kernels import kernels_of
from DoseEvaluationLib.engines.photon.machine import BeamModel, PhotonMachine
from DoseEvaluationLib.engines.photon.machine_file import read_machine
from DoseEvaluationLib.engines.photon.patient import medium_over_water, patient_in
from DoseEvaluationLib.engines.photon.transport import Exposure, exposures_of
from DoseEvaluationLib.engines.photon.water import SOURCE_MM, gy_per_unit
from DoseEvaluationLib.engines.photon.wedges import ramp_of
from DoseEvaluationLib.photon_plan import PhotonBeam, PhotonPlan
from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import arrays_on, on_host
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import grid_with_spacing, regridded
from DoseReadyLib.threads import in_threads, one_blas_thread

WIDEST_CELL_MM = 2.5
"""Wider cells would blur the penumbra and the build-up, whatever the dose grid."""
_TYPICAL_RADIUS_MM = 57.3
"""One step of an arc need not move a point this far from the isocentre by less than a cell."""
_MOST_THREADS = 6


def machine_for(settings: DoseSettings) -> PhotonMachine:
    return read_machine(Path(settings.machine)) if settings.machine else GENERIC


def photon_notes(plan: PhotonPlan, machine: PhotonMachine) -> tuple[str, ...]:
    """What the dose rests on. Raises whatever the engine refuses in the plan."""
    notes = [note for beam in plan.beams for note in _head(beam, plan, machine)[1]]
    return tuple(dict.fromkeys(notes))


@one_blas_thread()
def photon_dose_gy(
    plan: PhotonPlan, medium: Medium, machine: PhotonMachine, grid: sitk.Image, settings: DoseSettings
) -> FloatArray:
    """For all fractions, as [z, y, x] on `grid`. Every beam sees `medium`, so bolus must be in it already."""
    spacing_mm = min(settings.dose_spacing_mm, WIDEST_CELL_MM)
    alike: dict[BeamModel, list[Head]] = {}
    for beam in plan.beams:
        head = _head(beam, plan, machine)[0]
        alike.setdefault(head.model, []).append(head)
    total, is_hit = np.zeros(grid.GetSize()[::-1], np.float32), False
    for model, heads in progress.each(alike.items()):
        dose, hits = _dose(heads, medium, grid, spacing_mm)
        is_hit |= hits
        dose *= np.float32(plan.fractions * gy_per_unit(model, spacing_mm))
        if settings.dose_to == "medium":
            dose *= medium_over_water(medium, kernels_of(model), grid)
        total += dose
    if not is_hit:
        raise InputError(f"No open field of the {plan.named} meets the {medium.name}. Check that they belong together.")
    return np.maximum(total, 0, out=total)


def _head(beam: PhotonBeam, plan: PhotonPlan, machine: PhotonMachine) -> tuple[Head, list[str]]:
    user = f'Beam "{beam.name}" of the {plan.named}'
    model = machine.model_for(beam.energy_mv, beam.is_unflattened, user)
    if abs(beam.source_axis_distance_mm - SOURCE_MM) > 1:
        raise InputError(
            f"{user} has its source {beam.source_axis_distance_mm:g} mm from the isocentre, and only accelerators "
            f"with {SOURCE_MM:g} mm are modelled. Give the planning system's doses instead."
        )
    if len({layer.axis for layer in beam.leaf_layers}) > 1:
        raise InputError(f"{user} has crossed layers of leaves, which are not modelled. Use another plan.")
    notes, leaves, ramp = [f"{model.label} gives {model.calibration.description}."], None, None
    if beam.leaf_layers and (leaves := model.leaves) is None:
        name, leaves = typical_leaves(beam.leaf_layers, model)
        notes.append(
            f"The leaves ({name}) are taken to pass {100 * leaves.transmission:.2g}% of {model.label}, with a "
            f"dosimetric gap of {2 * leaves.offset_mm:.2g} mm."
        )
    if beam.wedge and any(beam.wedge.inserted):
        ramp, note = ramp_of(beam, beam.wedge, model, user)
        notes.append(note)
    return Head(beam, model, leaves, ramp), notes


def _dose(heads: list[Head], medium: Medium, grid: sitk.Image, spacing_mm: float) -> tuple[FloatArray, bool]:
    """Of beams that share a model, before its calibration; and whether any of their fields meets the patient."""
    patient, device = patient_in(medium, kernels_of(heads[0].model), spacing_mm), medium.device
    step_deg = max(FINEST_STEP_DEG, math.degrees(spacing_mm / _TYPICAL_RADIUS_MM))
    sectors = [
        (head if wedged else replace(head, ramp=None), *sector)
        for head in heads
        for wedged in (False, True)
        for sector in sectors_of(head.beam, wedged, step_deg)
    ]

    def exposures() -> Iterator[Exposure]:
        for head, sector, steps in sectors:
            yield from exposures_of(head, sector, steps, patient, spacing_mm)

    scatter_grid = grid_with_spacing(grid, np.maximum(grid.GetSpacing(), 2 * spacing_mm))
    fine, coarse = (arrays_on(device).zeros(image.GetSize()[::-1], np.float32) for image in (grid, scatter_grid))
    count, hits = sum(len(steps) + 1 for _, _, steps in sectors), False
    threads = 1 if device == "cuda" else min(numba.config.NUMBA_NUM_THREADS, _MOST_THREADS)
    doses = in_threads(lambda exposure: (exposure, exposure.dose(patient, device)), exposures(), threads)
    for done, (exposure, dose) in enumerate(doses, 1):
        exposure.lattice.add_to(*((fine, grid) if exposure.is_fine else (coarse, scatter_grid)), dose, device)
        hits |= exposure.is_fine
        progress.report(done / count)
    fine = on_host(fine)
    fine += regridded(on_host(coarse), scatter_grid, grid)
    return fine, hits
