"""MR or cone-beam CT to CT."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import require_kind, shows_air_in_hu
from DoseReadyLib.no_data import NO_DATA_HU
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from DoseReadyLib.structures import StructureSet
from SyntheticCTLib.acquisitions import contrast_names
from SyntheticCTLib.checks.traits import technique_of
from SyntheticCTLib.checks.uncertainty import uncertainty_of
from SyntheticCTLib.checks.verdict import UNFIT_MARK, InputCheck, check_input, coverage_notes
from SyntheticCTLib.cone_beam import prepare_cone_beam
from SyntheticCTLib.methods import TRAINED_METHODS, UNTRAINED_METHODS
from SyntheticCTLib.methods.protocol import Fitted, method_named
from SyntheticCTLib.model import Model, load_model
from SyntheticCTLib.preparation import CONE_BEAM, PreparedMr, prepare
from SyntheticCTLib.published.model import PublishedModel, load_published
from SyntheticCTLib.published.sources import is_published
from SyntheticCTLib.segments import with_segments
from SyntheticCTLib.settings import SynthesisSettings
from SyntheticCTLib.training_cts import TrainingCts

AnyModel = Model | PublishedModel


@dataclass(frozen=True)
class Synthesis:
    ct: sitk.Image
    """Whole HU, or 1000 × (stopping power − 1) where its provenance says so, on the first input's grid."""
    body: sitk.Image
    method: str
    notes: tuple[str, ...]
    """What could not be known. The CT's provenance carries them too."""
    uncertainty: sitk.Image
    """The size of error to expect in each voxel, in the CT's unit."""
    mean_uncertainty_hu: float
    check: InputCheck
    training_cts: TrainingCts | None

    def summary(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "mean_uncertainty_hu": self.mean_uncertainty_hu,
            "check": self.check.summary(),
            "training_cts": self.training_cts and vars(self.training_cts),
        }


def open_model(source: Path | str | None, description: Path | None = None, trust: bool = False) -> AnyModel | None:
    """One of ours from its file, or a published one from its folder or hub."""
    if source and is_published(source):
        return load_published(source, description, trust)
    if description:
        raise InputError("A description belongs to a published model. Give that model's folder with --model.")
    return load_model(source) if source else None


def modality_for(model: AnyModel | None) -> str:
    return "CT" if model and model.contrast_names == (CONE_BEAM,) else "MR"


def synthesize(
    mrs: Sequence[sitk.Image],
    settings: SynthesisSettings,
    model: AnyModel | None = None,
    body: sitk.Image | None = None,
    structures: StructureSet | None = None,
) -> Synthesis:
    """A model prepares the MRs as it was trained to, whatever `settings` says. `body` replaces the MR's own outline."""
    method = _chosen_method(settings, model, len(mrs))
    if structures is None and settings.tissues:
        raise InputError("Tissues are assigned to segments, but there are none. Give them with --structures.")
    if structures is not None and method != "bulk":
        raise InputError(f"Only the bulk method takes segments, not {method}. Leave out the structures.")
    with progress.stage("Preparing the MR" if modality_for(model) == "MR" else "Preparing the cone-beam CT", 0.0, 0.3):
        mr, scans = _prepared(mrs, settings, model, body)
        check = check_input(mr, technique_of(scans), method, model.input_ranges if isinstance(model, Model) else {})
    if check.is_unfit and not settings.accept_unfit:
        raise InputError(
            f"The {'model' if model else f'{method} method'} is unfit for the {named(mrs[0], 'input')}. {check.causes} "
            "Use a model trained on such images. For a CT that is marked as made from an unfit input, pass "
            "--accept-unfit."
        )
    with progress.stage(f"Synthesizing ({method})", 0.3, 1.0):
        if isinstance(model, PublishedModel):
            prediction = model.predict(scans, mr)
        else:
            prediction = method_named(method).predict(mr, model.fitted if model else Fitted())
    if structures is not None:
        filled, segment_notes = with_segments(prediction.hu, mr.grid, structures, settings.tissues)
        prediction = replace(prediction, hu=filled, notes=prediction.notes + segment_notes)
    hu = prediction.hu if body is None else np.where(mr.body, prediction.hu, images.AIR_HU)
    hu, expected_hu = np.where(mr.unscanned, NO_DATA_HU, hu), uncertainty_of(prediction, mr)
    mean_hu = round(float(expected_hu[mr.body & ~mr.unscanned].mean()), 1)
    origin, cts = provenance_of(mrs[0]), model.training_cts if model else None
    unit = f"{mean_hu / 10:.1f}% of water's stopping power" if cts and cts.is_stopping_power else f"{mean_hu:.0f} HU"
    whose = "a general estimate from the input and the result" if prediction.uncertainty_hu is None else "its own"
    notes = (
        *origin.notes,
        *check.notes(),
        *([*model.notes(), model.training_cts.note()] if model else []),
        *prediction.notes,
        f"The method's uncertainty ({whose}) is {unit} on average in the body.",
        *coverage_notes(mr),
    )
    ct, outline, uncertainty = (
        morphology.stored_like(images.image_like(array, mr.grid), mrs[0])
        for array in (np.rint(hu).astype(np.int16), mr.body, expected_hu)
    )
    made = origin.derived(modality="CT", synthetic_method=method + UNFIT_MARK * check.is_unfit, notes=notes)
    made = replace(made, is_stopping_power=cts.is_stopping_power, technique=cts.technique) if cts else made
    outline, uncertainty = (with_provenance(image, origin.derived()) for image in (outline, uncertainty))
    return Synthesis(with_provenance(ct, made), outline, method, notes, uncertainty, mean_hu, check, cts)


def _prepared(
    mrs: Sequence[sitk.Image], settings: SynthesisSettings, model: AnyModel | None, body: sitk.Image | None
) -> tuple[PreparedMr, Sequence[sitk.Image]]:
    """With the images themselves in the model's order."""
    preparation, modality = (model if isinstance(model, Model) else settings).preparation, modality_for(model)
    for scan in mrs:
        found = provenance_of(scan).modality or ("CT" if shows_air_in_hu(scan) else "MR")
        if found != modality:
            wanted = "a cone-beam CT" if modality == "CT" else "an MR"
            raise InputError(
                f"{'The model' if model else 'A method without a model'} takes {wanted}, and the "
                f"{named(scan, 'input')} is none. Use a model trained on its kind."
            )
        if model:  # Slicer cannot check the kind until it knows what the model takes.
            require_kind(scan, modality)
    if modality == "CT":
        return prepare_cone_beam(mrs[0], preparation, body), mrs
    trained = (model.contrast_names or ("",) * model.contrasts) if model else None
    names = contrast_names(mrs, settings.contrasts, trained)
    mr = prepare(mrs, preparation, body, names)
    if not (trained and any(trained)):
        return mr, mrs
    left = list(zip(names, mrs, strict=True))
    return mr.in_order(trained), [left.pop([its for its, _ in left].index(name))[1] for name in trained]


def _chosen_method(settings: SynthesisSettings, model: AnyModel | None, mr_count: int) -> str:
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
