"""One file a command. Each has `add_arguments(parser)` and `run(arguments) -> Outcome`.

A command imports its calculation inside `run`, so that help and usage errors need no numerical library.
"""

from dataclasses import dataclass
from typing import Any

COMMANDS = {
    "demo": "run the whole job on a generated patient, ending in a report",
    "generate": "write a cohort of simulated patients: pelvis, head or thorax, in MR and CT",
    "generate-lung-case": "write a simulated lung patient: a planning 4DCT, and a later day's cone-beam scan",
    "convert": "convert an image or dose to .mha, .nrrd, .nii.gz or a DICOM folder",
    "train": "fit a synthesis model to a cohort of MR and CT pairs",
    "synthesize": "make a CT from an MR",
    "validate": "compare synthesis methods on a cohort by cross-validation, with a ranked report",
    "align": "align a CT to its MR, as the reference for a synthetic CT",
    "drr": "make set-up DRRs, and give their set-up error against a real CT",
    "attenuation-map": "make a PET attenuation map at 511 keV from a CT",
    "undistort": "correct an MR for a measured distortion",
    "distortion-dose": "show what a measured MR distortion does to dose",
    "cone-beam-check": "check a synthetic CT against the first day's cone-beam CT",
    "reconstruct": "make a 3D or 4D CT from cone-beam projections, with their scatter corrected",
    "correct": "remove the scatter from cone-beam projections",
    "virtual-ct": "deform the planning CT or 4DCT to a cone-beam CT or to its projections",
    "train-scatter": "fit ScatterNet to a cohort of cone-beam scans and their CTs",
    "compare-corrections": "compare the three corrections of a cone-beam scan in image and dose, with a report",
    "simulate": "simulate a cone-beam scan of a CT or 4DCT",
    "plan": "make a proton or photon plan for a case that has none",
    "robustness": "recalculate a plan under set-up and range errors, and give its DVH bands",
    "recalculate": "calculate a DICOM plan's dose on a CT, or on its contours",
    "fit-machine": "fit a treatment machine to measured depth doses and profiles",
    "range": "measure a proton plan's range and water thickness on one CT, or compare two",
    "compare-images": "measure how far one CT is from another",
    "dvh": "calculate dose-volume histograms",
    "gamma": "compare two doses by the gamma index",
    "evaluate": "judge a CT against a reference by image, DVH, gamma and range, and write a report",
    "evaluate-4d": "judge a 4D CT phase by phase, check the plan's goals and accumulate its dose",
    "evaluate-cohort": "evaluate many patients, with statistics and an acceptance rule",
}


@dataclass(frozen=True)
class Outcome:
    """What a command prints: `values` with --json, otherwise `text` and then the notes."""

    values: dict[str, Any]
    text: str
    notes: tuple[str, ...] = ()
