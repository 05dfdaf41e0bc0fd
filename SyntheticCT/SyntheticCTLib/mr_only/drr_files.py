"""A folder of DRRs: image files, pictures, and DICOM RT Images for the treatment machine."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, uid
from pydicom.valuerep import DSfloat

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.datasets import quietly
from DoseReadyLib.dicom.identity import SYNTHETIC_PREFIX, add_notes, new_dataset
from DoseReadyLib.frames import placeholder_frame_uid
from DoseReadyLib.image_files import write_image_file
from DoseReadyLib.images import values_of
from DoseReadyLib.outputs import new_output
from DoseReadyLib.provenance import Provenance, provenance_of
from SyntheticCTLib.mr_only.drr import MODALITY, Drr, Drrs
from SyntheticCTLib.mr_only.earlier_drrs import of_earlier_drrs

BONE_BOOST = 3.0
"""Bone stands out at a set-up image's energy far more than its CT number says."""
WHITE = 4095
MARKS = (255, 210, 0)


def write_drrs(drrs: Drrs, folder: Path, overwrite: bool = False) -> None:
    known = provenance_of(drrs.drrs[0].image)
    frame_uid = known.frame_of_reference_uid or (drrs.plan and drrs.plan.frame_of_reference_uid)
    owner = known.derived(
        frame_of_reference_uid=frame_uid or placeholder_frame_uid(),
        identity=known.identity or (drrs.plan.identity if drrs.plan else {}),
        synthetic_method=known.synthetic_method,
        notes=known.notes,
    )
    series_uid = uid.generate_uid(None)
    with new_output(folder, overwrite, of_earlier_drrs(folder)) as draft:
        draft.mkdir()
        for number, drr in enumerate(drrs.drrs, 1):
            name, shown = drr.view.name, _scaled(values_of(drr.image)[0] + BONE_BOOST * values_of(drr.bone)[0])
            write_image_file(drr.image, draft / f"{name}.nrrd", ".nrrd")
            write_image_file(drr.bone, draft / f"{name}_bone.nrrd", ".nrrd")
            _picture(drr, shown, shown, shown).save(draft / f"{name}.png", compress_level=1)
            if drr.reference_bone is not None:
                ours, theirs = (np.sqrt(_scaled(values_of(one)[0])) for one in (drr.bone, drr.reference_bone))
                _picture(drr, ours, theirs, ours).save(draft / f"{name}_overlay.png", compress_level=1)
            dataset = _rt_image(drr, shown, owner, drrs.plan)
            dataset.SeriesInstanceUID, dataset.InstanceNumber = series_uid, number
            with quietly():
                dataset.save_as(draft / f"{name}.dcm", enforce_file_format=True)
        results = json.dumps(drrs.summary() | {"notes": drrs.notes}, indent=2, allow_nan=False)
        (draft / "results.json").write_text(results, encoding="utf-8")


def _scaled(values: FloatArray) -> FloatArray:
    """From 0 to 1. A marker or an implant does not darken the rest."""
    return np.clip(values / np.percentile(values[values > 0], 99.8), 0, 1) if values.max() > 0 else values


def _picture(drr: Drr, *channels: FloatArray) -> Image.Image:
    """With the patient's sides, and a cross on the isocentre whose ticks are 10 mm apart."""
    picture = Image.fromarray(np.rint(255 * np.dstack(channels)).astype(np.uint8))
    draw, size = ImageDraw.Draw(picture), picture.width
    middle, font = (size - 1) / 2, ImageFont.load_default(max(size // 30, 10))
    places = [(0.96 * size, middle), (middle, 0.96 * size), (0.04 * size, middle), (middle, 0.04 * size)]
    for letters, place in zip(drr.view.sides, places, strict=True):
        draw.text(place, letters, MARKS, font, anchor="mm")
    geometry = drr.view.geometry
    title = f"{drr.view.name}, {geometry.patient_position}\ngantry {geometry.gantry_deg:g}°\n"
    draw.text((4, 4), f"{title}couch {geometry.couch_deg:g}°", MARKS, font)
    for tick in middle + np.arange(-50, 51, 10) / drr.image.GetSpacing()[0]:
        draw.line([(tick, middle - 2), (tick, middle + 2)], MARKS)
        draw.line([(middle - 2, tick), (middle + 2, tick)], MARKS)
    return picture


def _rt_image(drr: Drr, shown: FloatArray, owner: Provenance, plan: Provenance | None) -> Dataset:
    """The receptor is put in the isocentre's plane, so a pixel's size needs no scaling."""
    view, geometry = drr.view, drr.view.geometry
    dataset = new_dataset(uid.RTImageStorage, MODALITY, owner)
    dataset.SeriesDescription = "DoseReady DRR, for research"
    dataset.ContentDate, dataset.ContentTime = dataset.SeriesDate, dataset.SeriesTime
    dataset.ImageType, dataset.ConversionType = ["DERIVED", "SECONDARY", "DRR"], "WSD"
    if owner.synthetic_method:
        dataset.DerivationDescription = SYNTHETIC_PREFIX + owner.synthetic_method
    add_notes(dataset, owner.notes)
    dataset.RTImageLabel, dataset.RTImagePlane = view.name[:16], "NORMAL"
    dataset.RadiationMachineName = dataset.PrimaryDosimeterUnit = ""
    dataset.PatientPosition, dataset.PatientOrientation = geometry.patient_position, list(view.sides[:2])
    for keyword, value in _geometry(drr).items():
        setattr(dataset, keyword, [DSfloat(round(float(one), 6), auto_format=True) for one in np.ravel(value)])
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.Rows, dataset.Columns = shown.shape
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 16, 12, 11, 0
    dataset.WindowCenter, dataset.WindowWidth = str(WHITE // 2 + 1), str(WHITE + 1)
    dataset.add_new("PixelData", "OW", np.rint(WHITE * shown).astype("<u2").tobytes())
    if plan:
        reference = Dataset()
        with quietly():
            reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = plan.sop_class_uid, plan.plan_uid
        dataset.ReferencedRTPlanSequence = [reference]
        if view.beam_number is not None:
            dataset.ReferencedBeamNumber = view.beam_number
    return dataset


def _geometry(drr: Drr) -> dict[str, Any]:
    geometry, pixel_mm = drr.view.geometry, drr.image.GetSpacing()[0]
    half_mm = (drr.image.GetWidth() - 1) * pixel_mm / 2
    return {
        "RadiationMachineSAD": drr.view.source_distance_mm,
        "RTImageSID": drr.view.source_distance_mm,
        "XRayImageReceptorTranslation": (0, 0, 0),
        "XRayImageReceptorAngle": 0,
        "RTImageOrientation": (1, 0, 0, 0, -1, 0),
        "ImagePlanePixelSpacing": (pixel_mm, pixel_mm),
        "RTImagePosition": (-half_mm, half_mm),
        "GantryAngle": geometry.gantry_deg,
        "BeamLimitingDeviceAngle": geometry.collimator_deg,
        "PatientSupportAngle": geometry.couch_deg,
        "IsocenterPosition": geometry.isocentre_mm,
    }
