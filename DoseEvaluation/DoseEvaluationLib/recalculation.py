"""A plan's dose on a CT, by the engine for its radiation."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from pydicom.uid import RTIonPlanStorage, RTPlanStorage

from DoseEvaluationLib.beam_delivery import with_bolus
from DoseEvaluationLib.dose_record import DoseRecord
from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.calibration import GENERIC
from DoseEvaluationLib.engines.choice import proton_engine_for
from DoseEvaluationLib.engines.densities import Quantity
from DoseEvaluationLib.engines.medium import Medium, medium_of
from DoseEvaluationLib.engines.pencil_dose import pencil_dose_gy
from DoseEvaluationLib.engines.photon.machine import PhotonMachine
from DoseEvaluationLib.engines.proton_machine import ProtonMachine
from DoseEvaluationLib.engines.traced_beam import BEYOND_SKIN_MM
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.meterset import in_protons
from DoseEvaluationLib.peak_resolution import resolving_spacing_mm
from DoseEvaluationLib.photon_plan import PhotonPlan
from DoseEvaluationLib.photon_rays import cut_notes
from DoseEvaluationLib.plans import Plan
from DoseReadyLib import morphology, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import grid_with_spacing, image_like, mask_of, spacing_zyx_mm
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from DoseReadyLib.structures import StructureSet
from DoseReadyLib.threads import one_blas_thread

MOST_DOSE_VOXELS = 250_000_000
MOST_REFINED_VOXELS = 40_000_000


@dataclass(frozen=True, eq=False)
class CalculatedDose:
    dose: sitk.Image
    """In Gy over all fractions, RBE-weighted for protons. Its provenance holds the notes."""
    record: DoseRecord
    halves: tuple[sitk.Image, ...] | None = None
    """From Monte Carlo: two doses of independent seeds, whose mean is `dose`."""


@dataclass(frozen=True, eq=False)
class _EngineResult:
    dose_gy: FloatArray
    record: DoseRecord
    notes: tuple[str, ...]
    halves_gy: tuple[FloatArray, ...] = ()


def dose_grid(ct: sitk.Image, settings: DoseSettings, plan: Plan | None = None) -> sitk.Image:
    """An empty grid that covers the CT, along its axes. It is finer where the plan's Bragg peaks need that."""
    volume_mm3 = math.prod(ct.GetSize()) * math.prod(ct.GetSpacing())
    voxels = volume_mm3 / settings.dose_spacing_mm**3
    if voxels > MOST_DOSE_VOXELS:
        raise InputError(
            f"A {settings.dose_spacing_mm:g} mm dose grid over the {named(ct, 'CT')} has {voxels / 1e6:.0f} million "
            f"voxels; the limit is {MOST_DOSE_VOXELS / 1e6:.0f} million. Choose a larger dose spacing, or crop the CT."
        )
    if isinstance(plan, IonPlan):
        finest_mm = (volume_mm3 / MOST_REFINED_VOXELS) ** (1 / 3)
        return grid_with_spacing(ct, resolving_spacing_mm(plan, settings, finest_mm))
    return grid_with_spacing(ct, settings.dose_spacing_mm)


def recalculate(
    plan: Plan,
    ct: sitk.Image,
    settings: DoseSettings,
    body: sitk.Image | None = None,
    grid: sitk.Image | None = None,
    structures: StructureSet | None = None,
) -> sitk.Image:
    """The dose of `calculate`, on `grid` (by default `dose_grid`)."""
    require_same_frame(plan.provenance, "plan", provenance_of(ct), "CT")
    grid = dose_grid(ct, settings, plan) if grid is None else grid
    with progress.stage("Preparing the CT", 0.0, 0.2):
        medium = medium_of(ct, body, settings, structures=structures)
    with progress.stage("", 0.2, 1.0):
        return with_entry_checked(calculate(plan, medium, settings, grid).dose, plan, medium)


def with_entry_checked(dose: sitk.Image, plan: Plan, medium: Medium) -> sitk.Image:
    """For a dose that stands alone: an evaluation has a check of its own, and the proton engines refuse such a beam."""
    if isinstance(plan, IonPlan):
        return dose
    return with_provenance(dose, notes=provenance_of(dose).notes + cut_notes(plan, medium, dose))


@one_blas_thread()
def calculate(
    plan: Plan, medium: Medium, settings: DoseSettings, grid: sitk.Image, like: DoseRecord | None = None
) -> CalculatedDose:
    """`like` is the record of the plan on another CT: with its engine and histories, the two doses compare."""
    known, is_proton = provenance_of(medium.grid), isinstance(plan, IonPlan)
    require_same_frame(plan.provenance, "plan", known, "CT")
    with progress.stage(f"Calculating {'proton' if is_proton else 'photon'} dose", 0.0, 1.0):
        if isinstance(plan, IonPlan):
            result = _proton_dose(plan, medium, settings, grid, like)
        else:
            result = _photon_dose(plan, medium, settings, grid)
    provenance = known.derived(
        modality="RTDOSE",
        dose_type="EFFECTIVE" if is_proton else "PHYSICAL",
        has_assumed_densities=not result.record.supports_verdict,
        plan_uid=plan.provenance.plan_uid,
        plan_sop_class_uid=str(RTIonPlanStorage if is_proton else RTPlanStorage),
        frame_of_reference_uid=known.frame_of_reference_uid or plan.provenance.frame_of_reference_uid,
        identity=known.identity or plan.provenance.identity,
        notes=tuple(dict.fromkeys((*result.record.notes, *medium.notes, *result.notes, *plan.provenance.notes))),
    )
    reported = near_body(medium, grid)
    dose, *halves = (
        with_provenance(image_like(np.multiply(values, reported, dtype=np.float32), grid), provenance)
        for values in (result.dose_gy, *result.halves_gy)
    )
    return CalculatedDose(dose, result.record, tuple(halves) or None)


def _proton_dose(
    plan: IonPlan, medium: Medium, settings: DoseSettings, grid: sitk.Image, like: DoseRecord | None
) -> _EngineResult:
    beams, scale_notes = in_protons(plan, settings)
    beams, medium, bolus_notes = with_bolus(beams, medium, plan.named)
    notes = (*scale_notes, *bolus_notes)
    if (voxel_mm := max(grid.GetSpacing())) < settings.dose_spacing_mm:
        notes += (f"The dose grid is {voxel_mm:g} mm, finer than the {settings.dose_spacing_mm:g} mm of the settings.",)
    engine = like.engine if like else proton_engine_for(plan, medium, settings)
    machine = beams[0].machine
    record = _record("proton", engine, settings, machine, medium)
    if engine == "monte-carlo":
        from DoseEvaluationLib.engines.monte_carlo.engine import proton_dose

        run = proton_dose(beams, medium, machine, grid, settings, like.protons if like else None)
        record = dataclasses.replace(record, uncertainty_percent=run.uncertainty_percent, protons=run.protons)
        halves_gy = tuple(half * plan.fractions for half in run.halves_gy)
        return _EngineResult(run.dose_gy * plan.fractions, record, notes, halves_gy)
    return _EngineResult(pencil_dose_gy(beams, medium, grid, settings) * plan.fractions, record, notes)


def _photon_dose(plan: PhotonPlan, medium: Medium, settings: DoseSettings, grid: sitk.Image) -> _EngineResult:
    from DoseEvaluationLib.engines.photon.engine import machine_for, photon_dose_gy, photon_notes

    machine = machine_for(settings)
    notes = tuple(photon_notes(plan, machine))
    notes += medium.bolus_notes({beam.name: beam.bolus_roi_numbers for beam in plan.beams}, plan.named)
    dose_gy = np.zeros(grid.GetSize()[::-1], np.float32)
    for numbers in progress.each(sorted({beam.bolus_roi_numbers for beam in plan.beams})):
        part = dataclasses.replace(plan, beams=tuple(beam for beam in plan.beams if beam.bolus_roi_numbers == numbers))
        dose_gy += photon_dose_gy(part, medium.with_bolus(numbers), machine, grid, settings)
    return _EngineResult(dose_gy, _record("photon", "collapsed-cone", settings, machine, medium), notes)


def _record(
    radiation: str, engine: str, settings: DoseSettings, machine: PhotonMachine | ProtonMachine, medium: Medium
) -> DoseRecord:
    quantity: Quantity = "stopping_power" if radiation == "proton" else "electron_density"
    calibration, is_scanned = medium.matter.calibration, not medium.has_assumed_densities
    curve = calibration.source_of(quantity) if is_scanned else "the structures, not from a CT"
    is_generic_curve = is_scanned and calibration is GENERIC
    return DoseRecord(
        radiation, engine, settings.dose_to, machine.name, machine.is_generic, curve, is_generic_curve, is_scanned
    )


def near_body(medium: Medium, grid: sitk.Image) -> BoolArray:
    """Dose is kept a little beyond the skin, so that a target under it does not lose dose to a voxel of outline."""
    body = image_like(medium.body, medium.grid)
    inside = mask_of(sitk.Resample(body, grid, sitk.Transform(), sitk.sitkNearestNeighbor))
    return morphology.grown(inside, [math.ceil(BEYOND_SKIN_MM / mm) for mm in spacing_zyx_mm(grid)])
