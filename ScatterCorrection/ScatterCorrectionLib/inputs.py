"""A job's scan and model, from their files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.plans import Plan
from DoseReadyLib.beam_geometry import is_one_isocentre
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import frames_differ
from DoseReadyLib.phases import read_phases
from ScatterCorrectionLib.prior_match import require_same_patient
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scanners.reading import is_scan, read_scan
from ScatterCorrectionLib.scanners.settings import ReadSettings
from ScatterCorrectionLib.set_up import ON_THE_PLANS_ISOCENTRE, knows_its_place


def open_scan(
    path: Path, settings: ReadSettings, plan: Plan | None = None, water_mu_per_mm: float | None = None
) -> Scan:
    """A plan gives the patient, position and frame of reference, and the isocentre if the scan lacks it."""
    if plan is None:
        return read_scan(path, settings, water_mu_per_mm)
    planned, position = plan.provenance, settings.patient_position or plan.beams[0].geometry.patient_position
    scan = read_scan(path, replace(settings, patient_position=position), water_mu_per_mm)
    own = scan.provenance
    require_same_patient(own, planned, "plan")
    is_placed = knows_its_place(scan) and not frames_differ(own, planned)
    if not (is_placed or settings.isocentre_mm):
        scan = replace(scan, isocentre_mm=_isocentre_mm(plan)).noted(ON_THE_PLANS_ISOCENTRE)
    frame_uid, identity = planned.frame_of_reference_uid, planned.identity or own.identity
    return replace(scan, provenance=replace(scan.provenance, frame_of_reference_uid=frame_uid, identity=identity))


def open_cone_beam(path: Path, settings: ReadSettings, plan: Plan | None = None) -> Scan | list[sitk.Image]:
    """Projections, or the phases of an image that the scanner has reconstructed."""
    if is_scan(path):
        return open_scan(path, settings, plan)
    if plan:
        raise InputError(
            f'"{path}" is already reconstructed, so a plan cannot give it an isocentre. Leave the plan out, and pass '
            "--couch-shift to get the plan's coordinates."
        )
    return read_phases(path)


def open_model(path: Path | None) -> Any:
    if path is None:
        return None
    from ScatterCorrectionLib.scatter.model import load_model

    return load_model(path)


def _isocentre_mm(plan: Plan) -> tuple[float, ...]:
    isocentres_mm = np.array([beam.geometry.isocentre_mm for beam in plan.beams])
    if not is_one_isocentre(isocentres_mm):
        raise InputError(
            f'Plan "{plan.provenance.source}" has several isocentres. Give the one of the scan with --isocentre.'
        )
    return tuple(isocentres_mm[0].tolist())
