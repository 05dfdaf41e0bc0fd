"""Aligning a CT to its MR, beside elastix, on generated patients whose true warp is known."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.phantoms import generate
from DoseReadyLib.registration.sequence import AIR_MARGIN_MM
from DoseReadyLib.registration.starts import body_points_mm
from SyntheticCTLib.alignment import _register
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import AlignmentSettings
from Testing.Benchmarks._peers import peer_python, run_peer, timed
from Testing.figures import markdown_table

SITES = ("pelvis", "head", "thorax")
RIGID = {"AutomaticTransformInitialization": "false", "WriteResultImage": "false"}
LEAN = {
    "Transform": "RecursiveBSplineTransform",
    "Metric": "AdvancedMattesMutualInformation",
    "Registration": "MultiResolutionRegistration",
    "FinalBSplineInterpolationOrder": 1,
    "FinalGridSpacingInPhysicalUnits": 48,
    "MaximumNumberOfIterations": 500,
}
SETUPS = {
    "default": {"rigid": RIGID, "bspline": {"FinalGridSpacingInPhysicalUnits": 24}},
    "tuned": {"rigid": RIGID, "bspline": LEAN},
}


def measure(work, sites=SITES):
    ours = {site: _ours(site, work / site) for site in sites}
    python, script = peer_python("elastix", ["itk-elastix==0.25.4"]), Path(__file__).with_name("_elastix_script.py")
    peer = run_peer(python, script, json.dumps(SETUPS), *(work / site for site in sites))
    rows = []
    for site, (errors_mm, transform, timing) in ours.items():
        runs = {"DoseReady": (transform, asdict(timing))}
        for name in SETUPS:
            field = sitk.ReadImage(work / site / f"{name}.mha", sitk.sitkVectorFloat64)
            runs[f"elastix, {name}"] = sitk.DisplacementFieldTransform(field), peer["runs"][site][name]
        for name, (found, run) in runs.items():
            errors = errors_mm(found)
            figures = errors.mean(), np.percentile(errors, 95), run["wall_s"], run["cpu_s"]
            rows.append([site, name, *(f"{one:.2f}" for one in figures), f"{run['wall_s'] / timing.wall_s:.1f}"])
    header = ["Site", "Tool", "Mean error (mm)", "95th percentile", "Wall (s)", "CPU (s)", "Wall over ours"]
    return (
        "Simulated: a generated patient's planning CT is aligned to the T1 MR (2 × 2 × 2.5 mm) by mutual information, "
        "rigidly and then with B-splines, and warped. Errors are distances from the true warp within the body. Both "
        "tools are handed the MR without shading, its outline and the CT without its couch. itk-elastix 0.25.4 runs "
        "three resolutions with its default parameter maps on a 24 mm grid, and as tuned on this pelvis and head "
        "(recursive B-spline, no bending penalty, 48 mm, 500 iterations). Imports and compilation are left out; "
        f"loading elastix takes another {peer['loading']['wall_s']:.0f} s.\n\n" + markdown_table(header, rows)
    )


def _ours(site, folder):
    """Also leaves the same inputs in `folder` for elastix."""
    patient, settings = generate(site, 100), AlignmentSettings()
    mr, body = prepare([patient.mr], settings.preparation), ct_body(patient.planning_ct)
    ct = without_couch(patient.planning_ct, body)
    folder.mkdir(exist_ok=True)
    sitk.WriteImage(ct, folder / "ct.mha")
    for name, array in {
        "mr": mr.anatomy,
        "region": morphology.dilated(mr.body, AIR_MARGIN_MM, mr.spacing_zyx_mm),
    }.items():
        sitk.WriteImage(images.image_like(array, mr.grid), folder / f"{name}.mha")

    def job():
        transform = _register(mr, ct, body, settings).transform
        images.resample(ct, mr.grid, images.AIR_HU, transform)
        return transform

    return partial(_errors_mm, body_points_mm(mr.body, mr.grid), patient.mr_to_planning_ct), *timed(job, repeats=2)


def _errors_mm(points_mm, truth, found):
    true_mm, found_mm = ([one.TransformPoint(point) for point in points_mm.tolist()] for one in (truth, found))
    return np.linalg.norm(np.subtract(true_mm, found_mm), axis=1)
