"""A small simulated lung patient: a planning 4DCT with its ITV, and the scan of a day that differs from it."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.images import image_like, mask_of
from DoseReadyLib.phantoms.breathing import breathe
from DoseReadyLib.structures import Structure, StructureSet
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.settings import LungCaseSettings
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.simulation.simulate import simulate

PLANNED_BREATH_MM, DAYS_BREATH_MM = 10.0, 16.0
SET_UP_ERROR_MM = (4.0, -3.0, 5.0)
DETECTOR_AT_ISOCENTRE_MM = 267.0
SMALL_SCAN = {"frames": 240, "duration_s": 72.0, "photons": 20_000, "scatter_step_deg": 30.0}


@dataclass(frozen=True, eq=False)
class LungCase:
    prior: list[sitk.Image]
    structures: StructureSet
    """The ITV, on the prior."""
    truth: list[sitk.Image]
    """The day's phases, which were scanned. The patient lies `SET_UP_ERROR_MM` from the prior, and breathes deeper."""
    scan: Scan


def generate_lung_case(settings: LungCaseSettings) -> LungCase:
    depths = np.round((1 + np.cos(2 * np.pi * np.arange(settings.phases) / settings.phases)) / 2, 6)
    planned_mm, days_mm = (depths * PLANNED_BREATH_MM).tolist(), (depths * DAYS_BREATH_MM).tolist()
    with progress.stage("Generating a patient", 0.0, 0.4):
        distinct_mm = sorted({*planned_mm, *days_mm})
        states = dict(zip(distinct_mm, breathe(settings.seed, distinct_mm, settings.voxel_mm), strict=True))
    prior, truth = [states[mm].ct for mm in planned_mm], [sitk.Image(states[mm].ct) for mm in days_mm]
    for phase in truth:
        phase.SetOrigin(np.add(prior[0].GetOrigin(), SET_UP_ERROR_MM).tolist())
    swept = np.any([mask_of(states[mm].structures.named("GTV").mask) for mm in planned_mm], axis=0)
    itv = Structure("ITV", mask=image_like(swept, prior[0]), kind="ITV", colour_rgb=(220, 40, 40))
    # The isocentre is on the midline at the tumour's height, so that the shifted detector sees the whole chest.
    height_mm = prior[0].TransformContinuousIndexToPhysicalPoint(np.argwhere(swept).mean(axis=0)[::-1].tolist())[2]
    fine_mm = 0.75 * settings.voxel_mm
    detail = {"columns": round(DETECTOR_AT_ISOCENTRE_MM / fine_mm), "voxel_mm": fine_mm, "seed": settings.seed}
    with progress.stage("Simulating the scan", 0.4, 1.0):
        scanner = SimulationSettings.from_values(SMALL_SCAN | detail | {"isocentre_mm": (0.0, 0.0, height_mm)})
        scan = simulate(truth, scanner).scan
    return LungCase(prior, StructureSet((itv,), states[planned_mm[0]].structures.provenance), truth, scan)
