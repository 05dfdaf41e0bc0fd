"""Which inputs a model of legs refuses, and how well the uncertainty follows the real error."""

import json

import numpy as np

from DoseReadyLib.files import read_image
from DoseReadyLib.phantoms import generate
from SyntheticCTLib.checks.resemblance import against_training, on_its_own, ranges_of
from SyntheticCTLib.checks.traits import is_cropped, traits_of
from SyntheticCTLib.checks.uncertainty import uncertainty_of
from SyntheticCTLib.cohort import read_cohort
from SyntheticCTLib.methods.protocol import Fitted, method_named
from SyntheticCTLib.pairs import StoredPairs
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import AlignmentSettings, PreparationSettings, TrainingSettings
from SyntheticCTLib.training import fit_model, store_pair
from Testing.figures import markdown_table, real_data
from Testing.SyntheticCT import _unfit

LEFT_OUT, SEEDS, SPACING_MM = (1, 3, 7, 12), (10, 11, 12), (2.5, 2.5, 3.5)
SMALL_FOREST = {"method": "forest", "trees": 12, "passes": 1, "samples": 50_000}
CHANGES = {
    "leg, simulated T2 (fat 6 times as bright as muscle)": lambda pair: _unfit.as_t2(pair.mr),
    "leg, simulated fat suppression": lambda pair: _unfit.fat_suppressed(pair.mr),
    "leg, inverted": lambda pair: _unfit.inverted(pair.mr),
    "leg's CT, shifted to pass for an MR": _unfit.ct_as_mr,
    "leg, simulated implant of 35 mm": lambda pair: _unfit.with_implant(pair.mr),
    "the same without piled-up signal": lambda pair: _unfit.with_implant(pair.mr, piled_up=False),
}


def measure(work):
    cases = read_cohort(real_data("sarcoma-leg"))
    paths = [_pair_path(work, case) for case in cases]
    legs = [_measured(work, case.name, lambda case=case: read_image(case.mrs[0], "MR")) for case in cases]
    inputs, pairs = {"real leg": legs}, StoredPairs(paths)
    for number, (title, change) in enumerate(CHANGES.items()):
        inputs[title] = [_measured(work, f"{number}-{n}", lambda n=n, f=change: f(pairs[n])) for n in range(len(legs))]
    for site in ("head", "thorax", "pelvis"):
        inputs[f"generated {site}"] = [_generated(work, site, seed, "t1") for seed in SEEDS]
    buttocks = [case.mrs[0] for case in read_cohort(real_data("sarcoma-pelvis"))]
    inputs["real crop of a buttock"] = [
        _measured(work, f"buttock-{n}", lambda path=path: read_image(path, "MR")) for n, path in enumerate(buttocks)
    ]
    rows = [
        [title, *(_refused(found, legs, count) for count in (12, 3, 1)), _refused_without_model(found)]
        for title, found in inputs.items()
    ]
    pelvises = ranges_of(traits for traits, _ in inputs["generated pelvis"])
    t2 = sum(_is_refused(_generated(work, "pelvis", seed + 3, "t2"), pelvises) for seed in SEEDS)
    return "\n\n".join(
        [
            "Inputs refused by a model of real T1 legs, from their voxels alone: no DICOM attributes or file names. "
            "No model has seen the leg that it judges. Small models are every run of consecutive legs. The margins "
            "were chosen with these legs, these buttocks and other generated patients in view, so the table shows "
            "what the check can tell apart, and is no independent test.",
            markdown_table(["input", "model of 12 legs", "of 3", "of 1", "`bulk`, no model"], rows),
            f"A model of generated T1 pelvises refuses {t2} of {len(SEEDS)} generated T2 pelvises in this way, by "
            "their bright bladder.",
            "The uncertainty beside the real error, voxel by voxel, as means over four legs that a small forest "
            "(trained on the other nine) did not see. `validate` gives the first three figures for every method.",
            markdown_table(
                [
                    "method",
                    "MAE (HU)",
                    "uncertainty (HU)",
                    "correlation",
                    "error in the most uncertain tenth, and the rest (HU)",
                ],
                [_uncertainty_row(method, paths) for method in ("water", "bulk", "forest")],
            ),
            "Data: Vallières et al. (2015), The Cancer Imaging Archive, CC BY 3.0.",
        ]
    )


def _pair_path(work, case):
    """The measurement of synthesis may have aligned it already."""
    path = work.parent / "synthesis" / f"{case.name}.npz"
    if not path.exists() and not (path := work / path.name).exists():
        store_pair(case, AlignmentSettings(), work / "draft.npz")
        (work / "draft.npz").replace(path)
    return path


def _measured(work, name, image):
    if not (path := work / f"{name}.json").exists():
        mr = prepare([image()], PreparationSettings())
        path.write_text(json.dumps([traits_of(mr), is_cropped(mr)]))
    return json.loads(path.read_text())


def _generated(work, site, seed, contrast):
    return _measured(work, f"{site}-{seed}-{contrast}", lambda: generate(site, seed, (contrast,), SPACING_MM).mr)


def _is_refused(measured, ranges):
    return any(finding.is_unfit for finding in against_training(measured[0], ranges, measured[1]))


def _refused(inputs, legs, count):
    refusals = [
        _is_refused(one, ranges_of(legs[n][0] for n in trained))
        for number, one in enumerate(inputs)
        for first in range(len(legs))
        if number not in (trained := [(first + n) % len(legs) for n in range(count)]) or len(inputs) != len(legs)
    ]
    return f"{sum(refusals)} of {len(refusals)}"


def _refused_without_model(inputs):
    refusals = [any(finding.is_unfit for finding in on_its_own(traits, ("",), True)) for traits, _ in inputs]
    return f"{sum(refusals)} of {len(refusals)}"


def _uncertainty_row(method, paths):
    fitted, figures = Fitted(), []
    if method == "forest":
        training = StoredPairs([path for n, path in enumerate(paths) if n not in LEFT_OUT])
        fitted = fit_model(training, TrainingSettings.from_values(SMALL_FOREST)).fitted
    for pair in StoredPairs([paths[n] for n in LEFT_OUT]):
        prediction = method_named(method).predict(pair.mr, fitted)
        error, expected = np.abs(prediction.hu - pair.hu)[pair.mask], uncertainty_of(prediction, pair.mr)[pair.mask]
        rest, tenth = np.split(error[np.argsort(expected)], [int(0.9 * len(error))])
        figures.append([error.mean(), expected.mean(), np.corrcoef(error, expected)[0, 1], tenth.mean(), rest.mean()])
    mae_hu, mean_hu, correlation, tenth_hu, rest_hu = np.mean(figures, axis=0)
    whose = "general" if prediction.uncertainty_hu is None else "own"
    return [
        f"`{method}` ({whose})",
        f"{mae_hu:.0f}",
        f"{mean_hu:.0f}",
        f"{correlation:.2f}",
        f"{tenth_hu:.0f}, {rest_hu:.0f}",
    ]
