"""One small patient as DICOM, lying in any position. All but the plans are put together with pydicom alone."""

import numpy as np
from pydicom import uid

from DoseEvaluationLib.ion_plan import IonBeam, IonPlan, Layer
from DoseEvaluationLib.photon_plan import ControlPoints, PhotonBeam, PhotonPlan
from DoseEvaluationLib.plans import write_plan
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.provenance import Provenance
from Testing.Common import dicom_builders as build
from Testing.Common.dicom_builders import decimals, item, save

COSINES = {
    "HFS": (1, 0, 0, 0, 1, 0),
    "HFP": (-1, 0, 0, 0, -1, 0),
    "HFDL": (0, -1, 0, 1, 0, 0),
    "HFDR": (0, 1, 0, -1, 0, 0),
    "FFS": (-1, 0, 0, 0, 1, 0),
    "FFP": (1, 0, 0, 0, -1, 0),
    "FFDL": (0, 1, 0, 1, 0, 0),
    "FFDR": (0, -1, 0, -1, 0, 0),
}
"""Of an axial slice with the couch at its bottom, as Eclipse exports them."""
VOXEL_MM, PIXELS, SLICES = 4.0, 32, 20
SERIES_UID = "1.2.3.2"
TARGET_X_MM = 8.0
ANOTHER = {"PatientID": "X-77", "FrameOfReferenceUID": "1.2.77", "SeriesInstanceUID": "1.2.78"}


def centres_mm(position="HFS"):
    """[slice, row, column, xyz], about the origin."""
    row, column = np.reshape(COSINES[position], (2, 3))
    indices = np.moveaxis(np.indices((SLICES, PIXELS, PIXELS)), 0, -1) - (np.array([SLICES, PIXELS, PIXELS]) - 1) / 2
    return VOXEL_MM * indices @ np.array([np.cross(row, column), column, row])


def hu(position="HFS"):
    """Tissue 96 mm across, with bone at its upper left front, so that no turn or mirror leaves it the same."""
    x, y, z = np.moveaxis(centres_mm(position), -1, 0)
    is_bone = (x > 0) & (x < 32) & (y > -36) & (y < -20) & (z > 0)
    tissue = np.where(is_bone, 900, np.rint(y / 8 + z / 8))
    return np.where(np.maximum(np.abs(x), np.abs(y)) < 48, tissue, -1000)


def signal():
    return np.where(hu() > -500, 900 + 20 * hu() * (hu() < 500) - 850 * (hu() > 500), 0)


def slices(values, modality="CT", position="HFS", intercept=-1024, **attributes):
    sop_class = {"CT": uid.CTImageStorage, "MR": uid.MRImageStorage, "PT": uid.PositronEmissionTomographyImageStorage}
    datasets = []
    for number, (plane, centres) in enumerate(zip(values, centres_mm(position), strict=True), 1):
        dataset = build.instance(
            sop_class[modality],
            modality,
            ImagePositionPatient=decimals(centres[0, 0]),
            ImageOrientationPatient=list(COSINES[position]),
            PixelSpacing=[VOXEL_MM] * 2,
            SliceThickness=VOXEL_MM,
            PatientPosition=position,
            InstanceNumber=number,
            **({"RescaleSlope": 1, "RescaleIntercept": intercept} if modality == "CT" else {}),
            **attributes,
        )
        build.set_pixels(dataset, (plane + 1024 * (modality == "CT")).astype("<u2"))
        datasets.append(dataset)
    return datasets


def saved(datasets, folder, prefix="IM"):
    for number, dataset in enumerate(datasets):
        save(dataset, folder / f"{prefix}{number:03d}")
    return folder


def dose(position="HFS", scale=1.0, **attributes):
    """`dicom_builders.dose_at`, which is linear, so a structure's mean is the dose at its centre."""
    centres = centres_mm(position)
    dataset = build.rt_dose(VOXEL_MM * np.arange(SLICES), COSINES[position], centres[0, 0, 0], **attributes)
    dataset.PixelSpacing = [VOXEL_MM] * 2
    build.set_pixels(dataset, np.rint(scale * build.dose_at(centres) * 1e6).astype("<u4"))
    return dataset


def structures(listing=(), **attributes):
    """A target of 24 × 24 × 16 mm, and the body. `listing` are the slices that it says its series has."""
    target = [build.square(z, 12, TARGET_X_MM) for z in (-2, 2, 6, 10)]
    dataset = build.structure_set(("PTV", target), ("Body", [build.square(z, 48) for z in centres_mm()[:, 0, 0, 2]]))
    dataset.update(attributes)
    for roi in dataset.StructureSetROISequence:
        roi.ReferencedFrameOfReferenceUID = dataset.FrameOfReferenceUID
    if listing:
        images = [item(ReferencedSOPInstanceUID=one.SOPInstanceUID) for one in listing]
        study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=SERIES_UID, ContourImageSequence=images)])
        frame = item(FrameOfReferenceUID=dataset.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        dataset.ReferencedFrameOfReferenceSequence = [frame]
    return dataset


def plan(path, radiation="proton", geometry=None, field_mm=(-8, 24, -12, 20), patient="W-0042", frame=build.FRAME_UID):
    """One field from x1 to x2 and y1 to y2. The protons stop 64 mm deep in water."""
    geometry = geometry or BeamGeometry((0, 0, 0), 0.0)
    provenance = Provenance(frame_of_reference_uid=frame, identity={"PatientID": patient})
    x1, x2, y1, y2 = field_mm
    if radiation == "photon":
        jaws_mm = (np.array([pair] * 2, float) for pair in ((x1, x2), (y1, y2)))
        beam = PhotonBeam(
            "Beam 1",
            6.0,
            100.0,
            ControlPoints.static(geometry, [0, 1]),
            *jaws_mm,
            patient_position=geometry.patient_position,
        )
        return write_plan(PhotonPlan((beam,), provenance=provenance), path)
    spots_mm = np.mgrid[x1 : x2 + 1 : 4, y1 : y2 + 1 : 4].reshape(2, -1).T.astype(float)
    beam = IonBeam("Beam 1", geometry, (2000.0, 2000.0), (Layer(90.0, spots_mm, np.full(len(spots_mm), 1e8)),))
    return write_plan(IonPlan((beam,), provenance=provenance), path)
