"""Every synthesis method by cross-validation, on the real legs and on generated heads and thoraxes."""

import json
import subprocess
import sys

from SyntheticCTLib.methods import NETWORK_METHODS, TRAINED_METHODS, UNTRAINED_METHODS
from Testing.figures import markdown_table, real_data

CLASSICAL = [method for method in (*UNTRAINED_METHODS, *TRAINED_METHODS) if method not in NETWORK_METHODS]
LEG_STEPS = {"unet": 7000, "tissue-unet": 300, "cyclegan": 800}
GENERATED_STEPS = {"unet": 400, "tissue-unet": 60, "cyclegan": 150}
WITH_DOSE = ("water", "unet")
SITES = {"head": ("fat,water,ute1,ute2", "3,3,6"), "thorax": ("fat,water,ute1,ute2", "5,5,10")}
PATIENTS, FOLDS, FOREST_SAMPLES = 4, 2, 50_000


def measure(work):
    legs, generated = on_legs(work), {site: on_generated(work, site) for site in SITES}
    mae, dice = (legs["methods"]["unet"]["spread"][key] for key in ("mae_hu", "bone_dice"))
    flagged = [name for name, one in legs["patients"].items() if one["flags"]]
    boneless = sum(one.get("proton_bone_percent") == 0 for one in legs["methods"]["unet"]["cases"].values())
    voxels = ", ".join(f"{mm.replace(',', ' × ')} mm in the {site}" for site, (_, mm) in SITES.items())
    return f"""
Real patients: 13 legs with T1 MR and CT from Vallières, Freeman, Skamene and El Naqa (2015), The Cancer Imaging
Archive, doi:10.7937/K9/TCIA.2015.7GO2GSKS, as prepared by the Image Biomarker Standardisation Initiative (CC BY 3.0).
The figures are from [`validate`](synthetic-ct.md#compare-methods): means over the patients, each left out of training,
against one aligned CT. Networks use four folds, so they learn from 9 or 10 patients where the others have 12. They
train for less than the default time ({_steps(LEG_STEPS)}),
and are still improving when they stop. "Before" is against the CT as published. Flagged
pairs ({", ".join(flagged) or "none"}) stay in the means. Settings were chosen with these patients in view,
so new patients may score a little worse. These MRs are already free of shading, and no whole pelvis or head
was available, so the figures cannot be set beside SynthRAD's. `threshold` needs Dixon or UTE.

{_leg_table(legs["methods"])}

Over the patients, `unet` has an MAE from {mae["min"]:.0f} to {mae["max"]:.0f} HU, and a bone Dice from
{dice["min"]:.2f} to {dice["max"]:.2f} (median {dice["median"]:.2f}). It is lowest where a scan reaches the knee or hip,
whose spongy bone lies near the threshold of 200 HU.

Dose from one beam through bone to a sphere behind it, on the generic machines: the median over the patients, and the
worst in brackets. The limits are 1% for protons, 0.5% for photons and 1 mm for R80. A beam that enters where the
image cuts the body is refused, and counts as a miss. In {boneless} of the patients the proton beam crosses no bone.

{_dose_table(legs["methods"])}

{_target_table(legs["methods"]["unet"])}

**Simulated** patients: {PATIENTS} [generated](synthetic-ct.md#generated-patients) heads and {PATIENTS} thoraxes with
Dixon fat and water and dual UTE, in {FOLDS} folds, against the true CT. To keep the run short, the voxels are coarse
({voxels}), which blurs thin bone, the forest learns
from {FOREST_SAMPLES:,} voxels, and networks train briefly
({_steps(GENERATED_STEPS)}). Generated MR has no
distortion and no fat-water swaps, so these figures say nothing about real patients. `threshold`'s search for the level
of soft tissue was set with these patients in view.

{_generated_table(generated)}
"""


def on_legs(work, methods=(*CLASSICAL, *NETWORK_METHODS)):
    classical = [method for method in methods if method in CLASSICAL and method != "threshold"]
    runs = [(classical, ["--dose", "none"])] if classical else []
    for method in filter(LEG_STEPS.get, methods):
        runs.append(
            ([method], ["--steps", LEG_STEPS[method], "--dose", "proton,photon" if method in WITH_DOSE else "none"])
        )
    return _validated(real_data("sarcoma-leg"), work / "legs", runs)


def on_generated(work, site):
    contrasts, spacing_mm = SITES[site]
    cohort = work / f"{site}-cohort"
    if not cohort.exists():
        options = ["--contrasts", contrasts, "--spacing-mm", spacing_mm, "--patients", PATIENTS, "--aligned"]
        options += ["--seed", 100]  # The methods were tuned on the first few seeds.
        _doseready("generate", "--site", site, *options, "--out", cohort)
    shared = [
        "--folds",
        FOLDS,
        "--dose",
        "none",
        "--no-deformable",
        "--start",
        "coordinates",
        "--samples",
        FOREST_SAMPLES,
    ]
    runs = [(CLASSICAL, shared), *(([m], [*shared, "--steps", steps]) for m, steps in GENERATED_STEPS.items())]
    return _validated(cohort, work / site, runs)


def _validated(cohort, work, runs):
    """One work folder, so that every run scores against the same aligned CTs."""
    merged = {"methods": {}}
    for methods, options in runs:
        words = ["--method", ",".join(methods), "--work", work, "--out", work.with_name(f"{work.name}-{methods[0]}")]
        found = _doseready("validate", cohort, *words, *options, "--name-patients", "--workers", 2, "--overwrite")
        for method, figures in found["methods"].items():
            merged["methods"][method] = merged["methods"].get(method, {}) | figures
        merged["patients"] = found["patients"]
    return merged


def _doseready(*words):
    command = [sys.executable, "-m", "doseready", *map(str, words), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _steps(steps):
    return ", ".join(f"{count} steps for `{method}`" for method, count in steps.items())


def _ranked(methods):
    return sorted(methods.items(), key=lambda item: item[1]["mae_hu"])


def _leg_table(methods):
    best = methods["unet"]["cases"]
    rows = [
        [
            f"`{method}`",
            f"{found['mae_hu']:.1f} ± {found['spread']['mae_hu']['sd']:.1f}",
            f"{found['unaligned_mae_hu']:.1f}",
            f"{found['bone_dice']:.2f}",
            sum(best[name]["mae_hu"] < one["mae_hu"] for name, one in found["cases"].items())
            if method != "unet"
            else "",
        ]
        for method, found in _ranked(methods)
    ]
    header = ["method", "MAE ± SD (HU)", "before", "bone Dice", "patients in whom `unet` is better"]
    return markdown_table(header, rows)


def _dose_table(methods):
    rows = [
        [
            f"`{method}`",
            radiation,
            *(_extremes(methods[method], f"{radiation}_{key}", "max") for key in ("d98_percent", "dmean_percent")),
            _extremes(methods[method], "proton_r80_mm", "max") if radiation == "proton" else "",
            _extremes(methods[method], f"{radiation}_gamma_percent", "min", 1),
            f"{methods[method][f'{radiation}_patients_within_limits']} of {methods[method]['patients']}",
        ]
        for radiation in ("proton", "photon")
        for method in reversed(WITH_DOSE)
    ]
    return markdown_table(
        [
            "method",
            "beam",
            "D98 error (%)",
            "Dmean error (%)",
            "R80 difference (mm)",
            "2%/2 mm gamma (%)",
            "within the limits",
        ],
        rows,
    )


def _target_table(unet):
    within = {radiation: unet[f"{radiation}_patients_within_limits"] for radiation in ("proton", "photon")}
    targets = [
        ("MAE of 30 HU or less", f"{unet['mae_hu']:.1f}", unet["mae_hu"] <= 30),
        ("bone Dice of 0.88", f"{unet['bone_dice']:.3f}", unet["bone_dice"] >= 0.88),
        *((f"{name} dose within the limits in 12 patients", count, count >= 12) for name, count in within.items()),
    ]
    rows = [[target, found, "met" if is_met else "**missed**"] for target, found, is_met in targets]
    return markdown_table(["target for `unet`", "found", ""], rows)


def _generated_table(sites):
    def cells(found):
        return [f"{found['mae_hu']:.1f}", f"{found['bone_dice']:.2f}"] if found else ["refused", ""]

    rows = [
        [f"`{method}`", *(cell for site in sites.values() for cell in cells(site["methods"].get(method)))]
        for method, _ in _ranked(sites["head"]["methods"])
    ]
    return markdown_table(
        ["method", *(f"{site}: {what}" for site in sites for what in ("MAE (HU)", "bone Dice"))], rows
    )


def _extremes(found, key, worst, decimals=2):
    spread = found["spread"][key]
    missing = found["patients"] - spread["n"]
    return f"{spread['median']:.{decimals}f} ({spread[worst]:.{decimals}f})" + f", {missing} refused" * bool(missing)
