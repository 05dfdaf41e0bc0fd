"""MR to CT."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.no_data import NO_DATA_HU
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.structures import StructureSet
from SyntheticCTLib.acquisitions import contrast_names
from SyntheticCTLib.methods import TRAINED_METHODS, UNTRAINED_METHODS
from SyntheticCTLib.methods.protocol import Fitted, Prediction, method_named
from SyntheticCTLib.model import Model
from SyntheticCTLib.preparation import PreparedMr, prepare
from SyntheticCTLib.segments import with_segments
from SyntheticCTLib.settings import SynthesisSettings

CUT_FACE_MM2 = 400.0


@dataclass(frozen=True)
class Synthesis:
    ct: sitk.Image
    """Whole HU, on the first MR's grid."""
    body: sitk.Image
    method: str
    notes: tuple[str, ...]
    """What could not be known. The CT's provenance carries them too."""


def synthesize(
    mrs: Sequence[sitk.Image],
    settings: SynthesisSettings,
    model: Model | None = None,
    body: sitk.Image | None = None,
    structures: StructureSet | None = None,
) -> Synthesis:
    """A model prepares the MRs as it was trained to, whatever `settings` says. `body` replaces the MR's own outline."""
    method = _chosen_method(settings, model, len(mrs))
    if structures is None and settings.tissues:
        raise InputError("Tissues are assigned to segments, but there are none. Give them with --structures.")
    if structures is not None and method != "bulk":
        raise InputError(f"Only the bulk method takes segments, not {method}. Leave out the structures.")
    names = contrast_names(mrs, settings.contrasts, model and (model.contrast_names or ("",) * model.contrasts))
    with progress.stage("Preparing the MR", 0.0, 0.3):
        mr = prepare(mrs, model.preparation if model else settings.preparation, body, names)
        mr = mr.in_order(model.contrast_names) if model and model.contrast_names else mr
    with progress.stage(f"Synthesizing ({method})", 0.3, 1.0):
        prediction = method_named(method).predict(mr, model.fitted if model else Fitted())
    if structures is not None:
        filled, segment_notes = with_segments(prediction.hu, mr.grid, structures, settings.tissues)
        prediction = Prediction(filled, prediction.notes + segment_notes)
    hu = prediction.hu if body is None else np.where(mr.body, prediction.hu, images.AIR_HU)
    hu = np.where(mr.unscanned, NO_DATA_HU, hu)
    origin = provenance_of(mrs[0])
    notes = (*origin.notes, *_model_notes(model), *prediction.notes, *_coverage_notes(mr))
    ct, outline = (
        morphology.stored_like(images.image_like(array, mr.grid), mrs[0])
        for array in (np.rint(hu).astype(np.int16), mr.body)
    )
    return Synthesis(
        with_provenance(ct, origin.derived(modality="CT", synthetic_method=method, notes=notes)),
        with_provenance(outline, origin.derived()),
        method,
        notes,
    )


def _chosen_method(settings: SynthesisSettings, model: Model | None, mr_count: int) -> str:
    method = settings.method or (model.method if model else next(iter(UNTRAINED_METHODS)))
    if model is None and method in TRAINED_METHODS:
        raise InputError(
            f'The {method} method needs a model. Make one with "doseready train", and give it with --model.'
        )
    if model and method != model.method:
        raise InputError(f"The model is a {model.method} model, but the method asked for is {method}. Give only one.")
    if model and mr_count != model.contrasts:
        which = f" ({', '.join(name or 'unnamed' for name in model.contrast_names)})" if model.contrast_names else ""
        raise InputError(f"The model takes {model.contrasts} MR image(s){which}, not {mr_count}.")
    return method


def _model_notes(model: Model | None) -> list[str]:
    if model is None:
        return []
    note = f"The model was trained on {model.patients} {'simulated ' if model.simulated else ''}patient(s)."
    return [f"{note} It says nothing about a real patient." if model.simulated else note]


def _coverage_notes(mr: PreparedMr) -> list[str]:
    slice_mm, row_mm, column_mm = mr.spacing_zyx_mm
    faces = {
        "right": mr.body[:, :, 0].sum() * row_mm,
        "left": mr.body[:, :, -1].sum() * row_mm,
        "anterior": mr.body[:, 0].sum() * column_mm,
        "posterior": mr.body[:, -1].sum() * column_mm,
    }
    notes = []
    if cut := [side for side, length_mm in faces.items() if length_mm * slice_mm > CUT_FACE_MM2]:
        notes.append(f"The MR's edge cuts the body ({', '.join(cut)}). The tissue beyond it is unknown.")
    if mr.unscanned.any():
        notes.append(
            "The MR's signal ends before its edge does. What lies beyond is unknown, and is marked as no data."
        )
    return notes
