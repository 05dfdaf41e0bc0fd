"""A small valid input for each parser. Each function writes one, and returns the call that reads it."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.plans import read_plan, write_plan
from DoseReadyLib.files import read_dose, read_image, read_structures, write_image
from DoseReadyLib.phases import find_phases
from DoseReadyLib.provenance import with_provenance
from DoseReadyLib.registration.stored import read_registration
from DoseReadyLib.volume_sequences import write_sequence
from ScatterCorrectionLib.scanners.reading import read_scan
from ScatterCorrectionLib.scanners.rtk import write_scan
from SyntheticCTLib.model import load_model
from Testing.Common import dicom_builders as dicom
from Testing.Common import test_stored_registrations as registrations
from Testing.DoseEvaluation.photon_plans import builders
from Testing.DoseEvaluation.protons.test_plan_files import PLAN
from Testing.Inputs import mutations
from Testing.Inputs.texts import TEXTS
from Testing.ScatterCorrection.scanners import exports

STORED_MODEL = Path(__file__).with_name("format_3.model")
"""`fuzzy` on two generated heads, as it was saved before models had a checksum."""
_FOR_TEXT = (mutations.of_text, mutations.of_text, mutations.of_bytes)
_BY_SUFFIX = {
    **dict.fromkeys((".his", ".xim", ".hnd", ".nii", ".gz"), (mutations.of_bytes,)),
    ".json": (mutations.of_json, mutations.of_json, *_FOR_TEXT),
    ".dcm": (mutations.of_attribute,),
    ".model": (mutations.of_model_header, mutations.of_model_header, mutations.of_bytes),
}


def mutations_for(file):
    return _BY_SUFFIX.get(file.suffix, _FOR_TEXT)


def text(name, folder):
    return partial(TEXTS[name].read, TEXTS[name].write(folder))


def export(vendor, folder):
    made = exports.examples(folder.with_name("exports"), count=4, side=16)[vendor][0]
    return partial(read_scan, made.rename(folder / vendor))


def rtk_scan(folder):
    made = exports.examples(folder.with_name("exports"), count=4, side=16)["TrueBeam"][0]
    write_scan(read_scan(made), folder / "scan")
    return partial(read_scan, folder / "scan")


def _ct():
    hu = np.pad(np.full((2, 4, 4), 30, np.int16), 1, constant_values=-1000)
    return with_provenance(sitk.GetImageFromArray(hu), modality="CT", patient_position="HFS", notes=("A note.",))


def image(suffix, folder):
    write_image(_ct(), folder / f"ct{suffix}")
    return partial(read_image, folder / f"ct{suffix}", "CT")


def segmentation(folder):
    labels = sitk.Cast(_ct() > 0, sitk.sitkUInt8)
    for name, value in {"Name": "Body", "LabelValue": "1", "Layer": "0", "Color": "1 0.5 0"}.items():
        labels.SetMetaData(f"Segment0_{name}", value)
    sitk.WriteImage(labels, folder / "body.seg.nrrd", True)
    return partial(read_structures, folder / "body.seg.nrrd")


def sequence(folder):
    write_sequence([_ct()] * 3, folder / "ct.seq.nrrd")
    return lambda: [phase.read() for phase in find_phases(folder / "ct.seq.nrrd")]


def model(folder):
    return partial(load_model, shutil.copy(STORED_MODEL, folder))


def ion_plan(folder):
    return partial(read_plan, write_plan(PLAN, folder / "plan.dcm"))


def photon_plan(folder):
    return partial(read_plan, builders.dataset_of(folder, builders.beam((0, 0.4, 1))).filename)


def structure_set(folder):
    rois = [(name, [dicom.square(z, half) for z in (0, 2, 4)]) for name, half in (("Body", 20), ("PTV", 5))]
    return partial(read_structures, dicom.save(dicom.structure_set(*rois), folder / "structures.dcm"))


def dose(folder):
    return partial(read_dose, dicom.save(dicom.rt_dose(), folder / "dose.dcm"))


def beam_doses(folder):
    dicom.save(dicom.rt_plan((5, {1: 1.0, 2: 1.0})), folder / "plan.dcm")
    for beam in (1, 2):
        dicom.save(dicom.partial_dose("BEAM", 0.5, beam), folder / f"dose{beam}.dcm")
    return partial(read_dose, folder)


def ct_series(folder):
    for z in (0, 2, 4):
        dicom.save(dicom.slice_at((0, 0, z)), folder / f"{z}.dcm")
    return partial(read_image, folder, "CT")


def registration(is_rigid, folder):
    path, a, b, shift = folder / "registration.dcm", registrations.A, registrations.B, registrations.shift(1, 2, 3)
    if is_rigid:
        frames = ((np.eye(4), a.frame_of_reference_uid), (shift, b.frame_of_reference_uid))
        registrations.rigid(path, *(registrations.matrix_item(m, FrameOfReferenceUID=uid) for m, uid in frames))
    else:
        registrations.deformable(path, np.ones((8, 3)), shift, shift)
    return partial(read_registration, path, a, b)


SAMPLES = {
    **{name: partial(text, name) for name in TEXTS},
    **{vendor: partial(export, vendor) for vendor in ("Elekta", "TrueBeam", "OBI")},
    **{suffix: partial(image, suffix) for suffix in (".mha", ".nrrd", ".nii", ".nii.gz")},
    **{one.__name__: one for one in (rtk_scan, segmentation, sequence, ion_plan, photon_plan, structure_set)},
    **{one.__name__: one for one in (dose, beam_doses, ct_series, model)},
    "rigid registration": partial(registration, True),
    "deformable registration": partial(registration, False),
}
