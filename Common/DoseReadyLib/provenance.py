"""What is known about an image besides its voxels. It travels in the image's metadata, which filters drop."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import SimpleITK as sitk

METADATA_KEY = "DoseReady"
SIMULATED = "This patient is simulated."
"""The note on every generated image."""
UNFIT_INPUT = "UNFIT INPUT: this CT was made although the input failed its check."
"""Starts the note on such a synthetic CT."""


@dataclass(frozen=True)
class Provenance:
    """Where an image, structure set or plan came from. Empty means unknown."""

    source: str = ""
    """The file, folder or node, for error messages. It can hold a patient's name, so reports leave it out."""
    modality: str = ""
    frame_of_reference_uid: str = ""
    patient_position: str = ""
    identity: dict[str, str] = field(default_factory=dict)
    """Patient and study attributes by DICOM keyword. They are written to DICOM and nowhere else."""
    series_uid: str = ""
    sop_class_uid: str = ""
    instance_uids: tuple[str, ...] = ()
    technique: dict[str, float] = field(default_factory=dict)
    """How it was scanned, under the names of `dicom.technique`. A synthetic CT has its training CTs' voltage."""
    synthetic_method: str = ""
    is_stopping_power: bool = False
    """The CT's values are 1000 × (proton stopping power relative to water − 1), which no HU curve may touch."""
    dose_type: str = ""
    """PHYSICAL or EFFECTIVE (RBE-weighted)."""
    is_partial_dose: bool = False
    """The dose is known to lack beams of its plan."""
    has_assumed_densities: bool = False
    """The dose was calculated with densities from contours, not from a CT, so it supports no verdict."""
    plan_uid: str = ""
    plan_sop_class_uid: str = ""
    referenced_uids: tuple[str, ...] = ()
    """What it was made from: a dose's plan and structure set, a plan's structure set, a structure set's series."""
    listed_images: dict[str, list[str]] = field(default_factory=dict)
    """The images that a structure set says its series has, by series UID."""
    notes: tuple[str, ...] = ()
    """Sentences that a reader of any result made from this must see. They never identify the patient."""

    def named(self, role: str) -> str:
        """How an error message calls the thing: `reference CT "ct.mha"`."""
        return f'{role} "{self.source}"' if self.source else role

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Provenance":
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(text).items()}
        return cls(**values)

    def derived(self, **changes: Any) -> "Provenance":
        """For a new object made from this one: the same patient, study and frame of reference, and nothing else."""
        kept = Provenance(
            frame_of_reference_uid=self.frame_of_reference_uid,
            patient_position=self.patient_position,
            identity=self.identity,
        )
        return dataclasses.replace(kept, **changes)


def provenance_of(image: sitk.Image) -> Provenance:
    return Provenance.from_json(image.GetMetaData(METADATA_KEY)) if image.HasMetaDataKey(METADATA_KEY) else Provenance()


def with_provenance(image: sitk.Image, provenance: Provenance | None = None, **changes: Any) -> sitk.Image:
    """A copy of the image that carries `provenance` (by default its own), with `changes` made to it."""
    return labelled(sitk.Image(image), dataclasses.replace(provenance or provenance_of(image), **changes))


def labelled(new_image: sitk.Image, provenance: Provenance) -> sitk.Image:
    """The image itself, changed. For one that nobody else holds, this spares a copy of its voxels."""
    new_image.SetMetaData(METADATA_KEY, provenance.to_json())
    return new_image


def notes_by_role(provenances: Mapping[str, Provenance]) -> list[str]:
    """Each note once, after the inputs that carry it: `Reference CT, test CT: ...`."""
    carriers: dict[str, list[str]] = {}
    for role, provenance in provenances.items():
        for note in provenance.notes:
            roles = carriers.setdefault(note, [])
            roles.append(role[0].lower() + role[1:] if roles else role)
    return [f"{', '.join(roles)}: {note}" for note, roles in carriers.items()]


def named(image: sitk.Image, role: str) -> str:
    return provenance_of(image).named(role)
