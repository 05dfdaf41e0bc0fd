"""Set-up by DRR, the fit and the effect of a distortion, and the first day's cone-beam check."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib.files import read_image, read_structures, write_image
from DoseReadyLib.images import hu_of, image_like, mask_of, resample
from DoseReadyLib.phantoms import generate
from SyntheticCTLib.alignment import align
from SyntheticCTLib.cohort import read_cohort
from SyntheticCTLib.mr_only.cone_beam import check_against_cone_beam
from SyntheticCTLib.mr_only.distortion_dose import distortion_dose
from SyntheticCTLib.mr_only.drr import make_drrs
from SyntheticCTLib.mr_only.measured_fields import read_field
from SyntheticCTLib.mr_only.settings import ConeBeamSettings, DistortionDoseSettings, DrrSettings
from SyntheticCTLib.settings import AlignmentSettings, SynthesisSettings
from SyntheticCTLib.synthesis import synthesize
from Testing.Benchmarks._peers import remembered
from Testing.figures import markdown_table, real_data
from Testing.SyntheticCT.mr_only import _cases as cases

SEED, SPACING_MM = 21, (3, 3, 3)
SHIFT_MM = (2.3, -1.6, 3.1)
PROTONS = {"gantry_angles_deg": (90,), "dose_spacing_mm": 4, "proton_engine": "pencil-beam"}


def measure(work):
    parts = {"legs": _legs, "distortion": _distortion, "simulated_scans": _simulated_scans, "real_scan": _real_scan}
    return "\n\n".join(remembered(work / f"{name}.json", lambda part=part: part(work)) for name, part in parts.items())


def _legs(work):
    found = {"`bulk`": [], "the real CT, shifted (simulated)": []}
    for number, case in enumerate(read_cohort(real_data("sarcoma-leg"))):
        mr, path = read_image(case.mrs[0], "MR"), work / f"aligned_{number}.mha"
        if not path.exists():
            write_image(align(mr, read_image(case.ct, "CT"), AlignmentSettings()).ct, path)
        reference = read_image(path, "CT")
        moved = sitk.Image(reference)
        moved.SetOrigin(np.add(reference.GetOrigin(), SHIFT_MM).tolist())
        tests = [(synthesize([mr], SynthesisSettings()).ct, (0, 0, 0)), (moved, SHIFT_MM)]
        for results, (test, true_mm) in zip(found.values(), tests, strict=True):
            error = make_drrs(
                test, DrrSettings(field_size_mm=300, pixel_mm=2, keep_couch=True), reference=reference
            ).error
            miss_mm = np.abs(np.subtract(error.shift_mm or [np.nan] * 3, true_mm))
            results.append([np.mean([view.bone_dice or 0 for view in error.views]), np.hypot(*miss_mm[:2]), miss_mm[2]])
    rows = []
    for name, results in found.items():
        dice, across_mm, along_mm = np.transpose(results)
        misses = (f"{np.nanmedian(mm):.2f} ({np.nanmax(mm):.2f})" for mm in (across_mm, along_mm))
        rows.append([name, f"{np.median(dice):.2f} ({dice.min():.2f})", np.isfinite(along_mm).sum(), *misses])
    return (
        "**DRRs.** The 13 real legs (Vallières et al., CC BY 3.0) in AP and lateral views, against the aligned CT: "
        f"median (worst). The shifted CT's error is what the match misses of a known {np.linalg.norm(SHIFT_MM):.1f} mm."
        "\n\n"
    ) + markdown_table(["DRRs of", "bone Dice", "legs matched", "error across the leg, mm", "along it, mm"], rows)


def _distortion(work):
    patient = generate("pelvis", SEED, spacing_mm=SPACING_MM)
    stated = {"field_frame": "scanner", "field_axes": "LPS", "patient_position": "HFS"}
    middle_mm = cases.points_mm(patient.ct).mean(axis=(0, 1, 2))
    settings = DistortionDoseSettings.from_values(PROTONS | stated | {"magnet_isocentre_mm": middle_mm.tolist()})
    markers = cases.marker_rows(half_mm=(225, 150, 125), noise_mm=0.3)
    field = read_field(cases.write_markers(work / "markers.csv", markers), settings.distortion)
    true_mm, inside = cases.gradient_error_mm(cases.points_mm(field.measured)), mask_of(field.measured)
    misses_mm = np.linalg.norm(field.vectors_mm - true_mm, axis=-1)[inside]
    found = distortion_dose(patient.ct, settings, field, structures=patient.structures)
    figures, largest_mm = found.further["distortion"], np.linalg.norm(true_mm[inside], axis=1).max()
    return (
        f"**Distortion** (simulated). A field of third-order harmonics, up to {largest_mm:.0f} mm, "
        f"is measured at {len(markers)} markers 50 mm apart with 0.3 mm of noise on each axis. The fit misses it by "
        f"{misses_mm.mean():.2f} mm on average and {misses_mm.max():.2f} mm at most. Left uncorrected, it moves a "
        f"generated pelvis by up to {figures['largest_body_displacement_mm']:.1f} mm and its target by up to "
        f"{figures['largest_target_displacement_mm']:.1f} mm. A lateral proton beam's R80 shifts by "
        f"{_measured(found, 'range')}, and the verdict is: {found.verdict}."
    )


def _simulated_scans(work):
    patient = generate("pelvis", SEED, spacing_mm=SPACING_MM)
    hu, scan = hu_of(patient.ct), cases.cone_beam_of(patient.ct)
    body = ndimage.binary_fill_holes(hu > -500, np.ones((1, 3, 3)))
    layer = ndimage.binary_dilation(body, np.ones((1, 1, 5))) & ~body
    faults = {
        "none": hu,
        "6 mm of fat too much on either side": np.where(layer, -100, hu),
        "no bone": np.minimum(hu, 60),
        "soft tissue 30 HU too high": np.where(np.abs(hu) < 150, hu + 30, hu),
    }
    rows, settings = [], ConeBeamSettings.from_values(PROTONS)
    for name, values in faults.items():
        synthetic = image_like(values.astype(np.float32), patient.ct)
        found = check_against_cone_beam(synthetic, scan, settings, structures=patient.structures)
        lateral = next(row for row in found.further["depths"] if row["gantry_deg"] == 90)
        depths = (f"{lateral[f'{key}_difference_mm']:+z.1f}" for key in ("outline", "water_depth"))
        rows.append([name, *depths, _measured(found, "range"), _measured(found, "gamma"), found.verdict])
    return (
        "**The cone-beam check** (simulated). A generated pelvis is moved, shaded by up to 25%, robbed of a quarter of "
        "its bone's contrast and given noise, and stands for the scan. The synthetic CT is the true CT with one fault. "
        "The beam is of protons, from the side. The last fault is of the kind that levelling hides.\n\n"
    ) + markdown_table(["fault", "skin, mm", "water depth, mm", "R80 shift", "gamma 2%/2 mm", "verdict"], rows)


def _real_scan(work):
    folder = real_data("pancreas-cbct")
    ct, scan = (sitk.BinShrink(read_image(folder / name), [2, 2, 1]) for name in ("ct.mha", "cbct_cb02.mha"))
    settings = ConeBeamSettings.from_values(PROTONS | {"gantry_angles_deg": (0,), "target": "ROI", "match_gas": True})
    found = check_against_cone_beam(ct, scan, settings, structures=read_structures(folder / "rtstruct_ct.dcm"))
    raw = resample(scan, found.reference, -1000.0, found.like_for_like.transform)
    judged = (hu_of(found.reference) > -500) & ~mask_of(found.like_for_like.filled)
    before_hu, after_hu = (np.abs(hu_of(one) - hu_of(found.reference))[judged].mean() for one in (raw, found.test))
    return (
        "On a real, strongly shaded scan of a pancreas (Hong et al., CC BY 4.0), with the contrast-enhanced planning "
        f"CT in place of a synthetic one, levelling and gas matching take the mean error from {before_hu:.0f} to "
        f"{after_hu:.0f} HU. Another {found.further['cone_beam']['lost_percent']:.0f}% of its soft tissue is too "
        f"shaded to use, and it shows both skin and target from {found.further['cone_beam']['angles_seen']} "
        f"of 36 angles. An anterior proton beam has {_measured(found, 'gamma')} gamma and an R80 shift of "
        f"{_measured(found, 'range')}; the verdict is: {found.verdict}. "
        "The limits of usable shading were chosen while looking at this scan."
    )


def _measured(evaluation, key):
    return next(check.measured for check in evaluation.checks if check.key == key)
