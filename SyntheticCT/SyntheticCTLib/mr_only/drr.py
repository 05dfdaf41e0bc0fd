"""Digitally reconstructed radiographs for setting up a patient, and how they compare with a real CT's."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.body import SKIN_HU, ct_body, without_couch
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.provenance import Provenance, named, provenance_of, with_provenance
from DoseReadyLib.threads import in_threads
from SyntheticCTLib.mr_only.hounsfield import in_hu
from SyntheticCTLib.mr_only.projection import image_plane, laid_out_for_views, project
from SyntheticCTLib.mr_only.settings import DrrSettings
from SyntheticCTLib.mr_only.setup_error import SetupError, ViewMatch, bone_of, setup_error
from SyntheticCTLib.mr_only.views import PlanViews, View, chosen_views

MODALITY = "RTIMAGE"
CONVERTED = "A stopping-power image was turned into HU by the generic curve."


@dataclass(frozen=True, eq=False)
class Drr:
    """Each image is one slice through the isocentre, in patient coordinates, and holds mm of water."""

    view: View
    image: sitk.Image
    bone: sitk.Image
    reference_bone: sitk.Image | None
    match: ViewMatch | None

    def summary(self) -> dict[str, Any]:
        geometry = self.view.geometry
        figures = {"view": self.view.name, "gantry_deg": geometry.gantry_deg, "couch_deg": geometry.couch_deg}
        if self.match:
            right_mm, up_mm = self.match.shift_mm or (None, None)
            figures |= {"bone_dice": self.match.bone_dice, "shift_right_mm": right_mm, "shift_up_mm": up_mm}
            figures |= {"correlation": self.match.correlation}
        return figures | {"isocentre_mm": list(geometry.isocentre_mm), "patient_position": geometry.patient_position}


@dataclass(frozen=True, eq=False)
class Drrs:
    drrs: tuple[Drr, ...]
    error: SetupError | None
    plan: Provenance | None
    notes: tuple[str, ...]

    @property
    def headline(self) -> str:
        made = f"DRRs in {len(self.drrs)} view{'s' * (len(self.drrs) > 1)}."
        if not (self.error and self.error.shift_mm):
            return made
        x, y, z = self.error.shift_mm
        return (
            f"{made} Set-up error {np.linalg.norm([x, y, z]):.1f} mm: the bones lie {x:+z.1f} mm to the left, "
            f"{y:+z.1f} mm to the back and {z:+z.1f} mm to the head of the reference's."
        )

    def summary(self) -> dict[str, Any]:
        figures: dict[str, Any] = {"views": [drr.summary() for drr in self.drrs]}
        if self.error:
            shift_mm = self.error.shift_mm
            figures["setup_shift_mm"] = shift_mm and list(shift_mm)
            figures["setup_error_mm"] = shift_mm and float(np.linalg.norm(shift_mm))
        return figures


def make_drrs(
    ct: sitk.Image, settings: DrrSettings, plan: PlanViews | None = None, reference: sitk.Image | None = None
) -> Drrs:
    """`reference` is a real CT that was aligned to the same MR. It is compared where it lies."""
    known = provenance_of(ct)
    given = [known, *([] if reference is None else [provenance_of(reference)])]
    require_same_frame(known, "CT", given[-1], "reference CT")
    if plan:
        require_same_frame(known, "CT", plan.provenance, "plan")
    with progress.stage("Outlining", 0.0, 0.3):
        # Matching the bones asks where the scans end; projecting needs only the body's box.
        patient = _patient(ct, "CT", settings, is_cropped=reference is None)
        reference = None if reference is None else _patient(reference, "reference CT", settings)
    matter = _matter(patient)
    hu = images.hu_of(matter)
    views, assumed = chosen_views(settings, plan, known.patient_position, _middle_mm(hu, matter))
    _require_isocentres_inside(views, ct)
    notes = [*known.notes, *(plan.provenance.notes if plan else ()), *assumed]
    notes += [CONVERTED] * any(one.is_stopping_power for one in given)
    labels = known.derived(
        modality=MODALITY,
        synthetic_method=known.synthetic_method,
        patient_position=views[0].geometry.patient_position,
        notes=tuple(notes),
    )

    def projected(values: FloatArray, grid: sitk.Image) -> list[sitk.Image]:
        values = laid_out_for_views(values)

        def one(view: View) -> sitk.Image:
            plane = image_plane(view, settings.field_size_mm, settings.pixel_mm)
            return with_provenance(images.image_like(project(values, grid, view, plane)[None], plane), labels)

        return [image for _, image in zip(progress.each(views), in_threads(one, views), strict=True)]

    with progress.stage("Projecting", 0.3, 0.5):
        whole = projected(1 + hu / 1000, matter)
    with progress.stage("Projecting bone", 0.5, 0.6):
        bones = projected(bone_of(hu), matter)
    nothing, error = [None] * len(views), None
    with progress.stage("Projecting the reference", 0.6, 0.7):
        true_bones = nothing if reference is None else projected(bone_of(images.hu_of(reference)), reference)
    if reference is not None:
        with progress.stage("Matching the bones", 0.7, 1.0):
            error = setup_error(patient, reference, views, settings.field_size_mm)
        notes += _match_notes(views, error)
    drrs = tuple(map(Drr, views, whole, bones, true_bones, error.views if error else nothing))
    return Drrs(drrs, error, plan.provenance if plan else None, tuple(notes))


def _patient(ct: sitk.Image, role: str, settings: DrrSettings, is_cropped: bool = False) -> sitk.Image:
    if images.highest_hu(ct, role) <= SKIN_HU:
        raise InputError(f"The {named(ct, role)} shows no body: nothing is denser than {SKIN_HU:.0f} HU.")
    ct = in_hu(ct)
    if settings.keep_couch:
        return ct
    body = ct_body(ct)
    if not is_cropped:
        return without_couch(ct, body)
    box = images.bounding_box(images.mask_of(body), margin_voxels=1)[::-1]
    return without_couch(ct[box], body[box])


def _matter(ct: sitk.Image) -> sitk.Image:
    """Most of a CT's box is air, which adds nothing."""
    return ct[images.bounding_box(images.above(sitk.GetArrayViewFromImage(ct), images.AIR_HU))[::-1]]


def _middle_mm(hu: FloatArray, ct: sitk.Image) -> tuple[float, ...]:
    middle = [(side.start + side.stop - 1) / 2 for side in images.bounding_box(hu > SKIN_HU)[::-1]]
    return tuple(images.transform_points(images.index_to_patient(ct), middle).tolist())


def _require_isocentres_inside(views: list[View], ct: sitk.Image) -> None:
    for view in views:
        index = np.array(ct.TransformPhysicalPointToContinuousIndex(view.geometry.isocentre_mm))
        if (index < -0.5).any() or (index > np.subtract(ct.GetSize(), 0.5)).any():
            place = ", ".join(f"{mm:.1f}" for mm in view.geometry.isocentre_mm)
            raise InputError(
                f"The isocentre at {place} mm lies outside the {named(ct, 'CT')}. "
                "Check that it is in this CT's DICOM coordinates (LPS, mm)."
            )


def _match_notes(views: list[View], error: SetupError) -> list[str]:
    notes = []
    pairs = list(zip(views, error.views, strict=True))
    if unmatched := [view.name for view, match in pairs if not match.shift_mm]:
        notes.append(f"The bones are too few, too unlike or too far apart to be matched in: {', '.join(unmatched)}.")
    if weak := [view.name for view, match in pairs if match.is_weak]:
        notes.append(f"The bones run one way, so the shift along them is uncertain, in: {', '.join(weak)}.")
    if not error.shift_mm:
        notes.append("The set-up error in 3D needs two matched views that are neither parallel nor opposed.")
    return notes
