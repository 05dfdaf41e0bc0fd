"""The virtual CT against known deformations, simulated scans and a real cone-beam CT."""

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import files, images
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.errors import InputError
from DoseReadyLib.phantoms import generate
from DoseReadyLib.phantoms.repositioning import voxel_centres_mm
from DoseReadyLib.registration.starts import body_points_mm
from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.signal import find_breathing
from ScatterCorrectionLib.reconstruction.coverage import field_of_view
from ScatterCorrectionLib.scanners.reading import read_scan
from ScatterCorrectionLib.virtual.matching import findings_of
from ScatterCorrectionLib.virtual.prior import prepared
from ScatterCorrectionLib.virtual.virtual_ct import DEFAULTS, virtual_ct
from ScatterCorrectionLib.virtual.volumes import PATIENT_AXES
from Testing.Accuracy import _scatter_cases as cases
from Testing.Benchmarks._peers import remembered
from Testing.figures import markdown_table, real_data
from Testing.ScatterCorrection.virtual.pancreas import likeness

SITES = ("thorax", "pelvis", "head")
SCANS = {
    "Generated thorax, 3D": "small_3d",
    "The same with a lesion, an effusion and weight loss": "small_changed",
    "Generated thorax, 4D": "small_4d",
}
LOOK_ALIKES = ((2, 15), (3, 16), (5, 18), (6, 19), (7, 20))
"""Training thoraxes that were widened alike. None served to set the limits for refusing a prior."""


def measure(work):
    warps = [remembered(work / f"{site}.json", lambda site=site: _known_warp(site)) for site in SITES]
    scans = [[label, *remembered(work / f"{name}.json", lambda n=name: _scanned(n))] for label, name in SCANS.items()]
    return "\n\n".join(
        [
            "Simulated: a generated patient's planning CT is registered to the same patient in another pose, cupped "
            "by 30% and with 30 HU of noise. Errors are distances from the true deformation within the body, in mm, "
            "as mean and 95th percentile. SimpleITK's diffeomorphic demons start from our rigid match, with matched "
            "histograms, and were not tuned.",
            markdown_table(["Site", "Rigid", "DoseReady", "Diffeomorphic demons"], warps),
            "Simulated raw scans, with scatter, and priors that differ. MAE is in the body within the field of view, "
            "over the phases. The motion's error is that of the tumour's displacement from its mean place, in the "
            "worst phase. The settings were chosen on the generated cases.",
            markdown_table(["Scan", "Shifted prior, MAE (HU)", "Virtual CT", "Motion (mm)", "Least Jacobian"], scans),
            "The real, strongly shaded cone-beam CT of a pancreas (Hong et al., CC BY 4.0) has no truth. Gas and spine "
            "are what differs from its surroundings by −400 and +130 HU, within 90 mm of the axis. The levelling, the "
            "untrusted rim and the limits for refusing a prior were chosen while looking at this scan.",
            remembered(work / "pancreas.json", _pancreas),
            remembered(work / "look_alikes.json", _look_alikes),
        ]
    )


def _known_warp(site):
    patient = generate(site, 200, spacing_mm=2.5)
    hu, (x, y, _) = images.hu_of(patient.ct), np.moveaxis(voxel_centres_mm(patient.ct), -1, 0)
    cupping = 0.7 + 0.3 * (x**2 + y**2) / x.max() ** 2
    noise = np.random.default_rng(0).normal(0, 30, hu.shape)
    day = images.image_like(np.float32((hu + 1000) * cupping - 1000 + noise), patient.ct)
    match = findings_of([day], prepared([patient.planning_ct], DEFAULTS), DEFAULTS, None).match
    rigid = sitk.AffineTransform(match.rigid[2::-1, 2::-1].ravel().tolist(), match.rigid[2::-1, 3].tolist())
    ours = PATIENT_AXES.image_on(match.field.grid, match.field.values[..., ::-1].astype(float))
    moved = images.resample(without_couch(patient.planning_ct, ct_body(patient.planning_ct)), day, -1000, rigid)
    points_mm = body_points_mm(images.mask_of(ct_body(patient.ct)), day).tolist()

    def errors(*fields):
        found = sitk.CompositeTransform([rigid, *map(sitk.DisplacementFieldTransform, fields)])
        true = patient.mr_to_planning_ct
        mm = np.linalg.norm([np.subtract(found.TransformPoint(p), true.TransformPoint(p)) for p in points_mm], axis=1)
        return f"{mm.mean():.2f}, {np.percentile(mm, 95):.2f}"

    return [site, errors(), errors(ours), errors(_demons(day, moved))]


def _demons(fixed, moving):
    fixed, field = sitk.HistogramMatching(fixed, moving, thresholdAtMeanIntensity=False), None
    demons = sitk.DiffeomorphicDemonsRegistrationFilter()
    demons.SetNumberOfIterations(30)
    demons.SetStandardDeviations(2.0)
    for factor in (4, 2):
        pair = [sitk.BinShrink(image, [factor] * 3) for image in (fixed, moving)]
        start = [sitk.Resample(field, pair[0], useNearestNeighborExtrapolator=True)] if field else []
        field = demons.Execute(*pair, *start)
    return field


def _scanned(name):
    case = getattr(cases, name)()
    scan, prior = case.scan(), case.prior()
    weights = bin_weights(find_breathing(scan)) if len(prior) > 1 else None
    found, truths = virtual_ct(scan, prior, weights=weights), case.truth(weights)
    grid = scan.placement.grid_round(truths[0])
    seen = scan.placement.to_patient(grid, field_of_view(scan.geometry, grid).view(np.uint8))
    inside = images.mask_of(seen) & images.mask_of(case.mask("body")) & images.coverage(found.phases[0], truths[0])

    def mae_hu(cts, transform=None):
        moved = (images.resample(ct, truths[0], images.AIR_HU, transform) for ct in cts)
        errors = [np.abs(images.hu_of(a) - images.hu_of(b))[inside].mean() for a, b in zip(moved, truths, strict=True)]
        return f"{np.mean(errors):.0f}"

    motion = "–"
    if weights is not None:
        centres_mm = case.tumour_centres_mm(weights)
        middle_mm = centres_mm.mean(axis=0)
        moves_mm = [field.EvaluateAtPhysicalPoint(middle_mm.tolist()) for field in found.motion.from_mid]
        motion = f"{np.linalg.norm(middle_mm + moves_mm - centres_mm, axis=1).max():.1f}"
    shift = sitk.TranslationTransform(3, np.negative(found.shift_mm).tolist())
    return [mae_hu(prior, shift), mae_hu(found.phases), motion, f"{found.min_jacobian:.2f}"]


def _pancreas():
    cbct, ct = (files.read_image(real_data("pancreas-cbct") / name, "CT") for name in ("cbct_cb02.mha", "ct.mha"))
    found, shifted = virtual_ct([cbct], [ct]), sitk.Image(ct)
    shifted.SetOrigin(np.add(ct.GetOrigin(), found.shift_mm).tolist())
    cts = {"Planning CT, shifted": shifted, "Virtual CT": found.phases[0]}
    rows = [[name, *(f"{figure:.2f}" for figure in likeness(one, cbct))] for name, one in cts.items()]
    wrong = [files.read_image(real_data("lung-4dct") / "50", "CT")]
    wrong += [generate(site, 200, spacing_mm=4).planning_ct for site in SITES]
    return (
        markdown_table(["Against the cone-beam CT", "Gas, Dice", "Spine, Dice", "Front skin (mm)"], rows)
        + f"\n\nOf {len(wrong)} wrong priors for it (another patient's real thorax, and a generated thorax, pelvis and "
        f"head), {sum(_is_refused([cbct], prior) for prior in wrong)} are refused."
    )


def _look_alikes():
    own = others = 0
    for pair in LOOK_ALIKES:
        folders = [cases.training_cohort() / f"thorax_{number:02}" for number in pair]
        scan = read_scan(folders[0] / "scan")
        is_own_refused, is_other_refused = (_is_refused(scan, files.read_image(f / "ct.mha", "CT")) for f in folders)
        own, others = own + is_own_refused, others + is_other_refused
    return (
        f"Of {len(LOOK_ALIKES)} simulated scans of generated thoraxes, {others} are refused with the planning CT of "
        f"another of the same build, and {own} with their own. The limits were set on other patients."
    )


def _is_refused(day, prior):
    try:
        virtual_ct(day, [prior])
    except InputError:
        return True
    return False
