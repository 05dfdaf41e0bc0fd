"""Describes an evaluation's inputs by their shape and a checksum, never by name or path."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from DoseEvaluationLib.evaluation_results import InputRecord
from DoseEvaluationLib.photon_plan import PhotonBeam, PhotonPlan
from DoseEvaluationLib.plans import Plan
from DoseReadyLib.images import index_to_patient, moved_points, transform_points
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.registration.stored import Registration
from DoseReadyLib.structures import StructureSet


def image_record(role: str, image: sitk.Image) -> InputRecord:
    provenance = provenance_of(image)
    facts = [
        " × ".join(map(str, image.GetSize()))
        + " voxels of "
        + " × ".join(f"{s:.3g}" for s in image.GetSpacing())
        + " mm",
        "first voxel at (" + ", ".join(f"{x:z.1f}" for x in image.GetOrigin()) + ") mm",
        provenance.synthetic_method and f"synthetic, by the method {provenance.synthetic_method}",
        "stopping power" if provenance.is_stopping_power else "",
        {"PHYSICAL": "physical dose", "EFFECTIVE": "RBE-weighted dose"}.get(provenance.dose_type, ""),
    ]
    return InputRecord(role, "; ".join(filter(None, facts)), _checksum(_arrays_of(image)))


def structures_record(structures: StructureSet) -> InputRecord:
    arrays = (
        array
        for structure in structures.structures
        for array in (structure.contours_mm if structure.mask is None else _arrays_of(structure.mask))
    )
    return InputRecord("Structures", _counted(len(structures.structures), "structure"), _checksum(arrays))


def plan_record(plan: Plan) -> InputRecord:
    arrays: list[ArrayLike] = [plan.fractions]
    for beam in plan.beams:
        arrays.append(beam.geometry.beam_to_patient().round(3))
        if isinstance(beam, PhotonBeam):
            points, jaws = beam.control_points, (beam.jaws_x_mm, beam.jaws_y_mm)
            arrays += [beam.energy_mv, beam.monitor_units, *vars(points).values(), *(j for j in jaws if j is not None)]
            arrays += [layer.positions_mm for layer in beam.leaf_layers]
        else:
            arrays += [array for layer in beam.layers for array in (layer.energy_mev, layer.spots_mm, layer.weights)]
    radiation = "Photons" if isinstance(plan, PhotonPlan) else "Scanned protons"
    description = f"{radiation}: {_counted(len(plan.beams), 'beam')}, {_counted(plan.fractions, 'fraction')}"
    return InputRecord("Plan", description, _checksum(arrays))


def file_record(role: str, path: Path) -> InputRecord:
    return InputRecord(role, "The user's file, byte for byte", hashlib.sha256(path.read_bytes()).hexdigest())


def registration_record(registration: Registration, reference: sitk.Image) -> InputRecord:
    """The checksum is of where it takes a lattice of the reference's points, whatever form it was stored in."""
    transform = registration.transform
    indices = np.indices((8, 8, 8)).reshape(3, -1).T / 7 * (np.array(reference.GetSize()) - 1)
    points_mm = transform_points(index_to_patient(reference), indices)
    moved_mm = np.round(moved_points(transform, points_mm), 2) + 0.0
    return InputRecord("Registration", "A matrix" if transform.IsLinear() else "A deformation", _checksum([moved_mm]))


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _arrays_of(image: sitk.Image) -> list[ArrayLike]:
    geometry = [*image.GetSize(), *image.GetOrigin(), *image.GetSpacing(), *image.GetDirection()]
    # Rounded, and without negative zeros, so that the checksum does not depend on the file's format.
    return [np.round(geometry, 2) + 0.0, sitk.GetArrayViewFromImage(image)]


def _checksum(arrays: Iterable[ArrayLike]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array, "<f4").data)
    return digest.hexdigest()
