"""A small simulated lung patient: a planning 4DCT with its ITV, and the scan of a day that differs from it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.files import write_image
from DoseReadyLib.images import image_like, mask_of, values_of
from DoseReadyLib.phantoms.breathing import breathe
from DoseReadyLib.phase_output import write_phases
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.structures import Structure, StructureSet
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.settings import LungCaseSettings
from ScatterCorrectionLib.simulation.breaths import TrueBreathing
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
    """The mean of what was in the beam in each phase. The patient lies `SET_UP_ERROR_MM` from the prior."""
    scan: Scan


def generate_lung_case(settings: LungCaseSettings) -> LungCase:
    depths = np.round((1 + np.cos(2 * np.pi * np.arange(settings.phases) / settings.phases)) / 2, 6)
    planned_mm, days_mm = (depths * PLANNED_BREATH_MM).tolist(), (depths * DAYS_BREATH_MM).tolist()
    with progress.stage("Generating a patient", 0.0, 0.4):
        distinct_mm = sorted({*planned_mm, *days_mm})
        states = dict(zip(distinct_mm, breathe(settings.seed, distinct_mm, settings.voxel_mm), strict=True))
    prior, day = [states[mm].ct for mm in planned_mm], [with_provenance(states[mm].ct) for mm in days_mm]
    for phase in day:
        phase.SetOrigin(np.add(prior[0].GetOrigin(), SET_UP_ERROR_MM).tolist())
    swept = np.any([mask_of(states[mm].structures.named("GTV").mask) for mm in planned_mm], axis=0)
    itv = Structure("ITV", mask=image_like(swept, prior[0]), kind="ITV", colour_rgb=(220, 40, 40))
    fine_mm = 0.75 * settings.voxel_mm
    detail: dict[str, object] = {"isocentre_mm": (0.0, 0.0, 0.0)}
    detail |= {"columns": round(DETECTOR_AT_ISOCENTRE_MM / fine_mm), "voxel_mm": fine_mm, "seed": settings.seed}
    with progress.stage("Simulating the scan", 0.4, 1.0):
        scanner = SimulationSettings.from_values(SMALL_SCAN | detail)
        simulated = simulate(day, scanner)
    truth = _in_the_beam(day, simulated.breathing) if simulated.breathing else day
    return LungCase(prior, StructureSet((itv,), states[planned_mm[0]].structures.provenance), truth, simulated.scan)


def write_lung_case(case: LungCase, folder: Path) -> None:
    write_scan(case.scan, folder / "scan")
    write_phases(case.prior, folder / "prior.seq.nrrd")
    write_phases(case.truth, folder / "truth.seq.nrrd")
    write_image(case.structures.named("ITV").mask, folder / "ITV.mha")


def _in_the_beam(day: list[sitk.Image], breathing: TrueBreathing) -> list[sitk.Image]:
    """A phase lasts a while, and some breaths are shallow, so no scan can show the extremes themselves."""
    nearest, hu = np.rint(breathing.phase * len(day)).astype(int) % len(day), np.array([values_of(ct) for ct in day])
    mixes = (breathing.shares[nearest == phase].mean(axis=0, dtype=np.float32) for phase in range(len(day)))
    return [with_provenance(image_like(np.tensordot(mix, hu, 1), day[0]), provenance_of(day[0])) for mix in mixes]
