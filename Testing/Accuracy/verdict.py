"""Does the verdict fail CTs with known faults, and pass the CT itself?"""

import json

from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.placement import Placement
from DoseEvaluationLib.shared_anatomy import outlined, share_placed
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, read_structures
from DoseReadyLib.images import mask_of
from DoseReadyLib.phantoms.pelvis import generate_pelvis
from Testing.Accuracy._faulty_cts import FAULTS
from Testing.figures import markdown_table, real_data
from Testing.real_data import DATA_FOLDER

TESTS = {"the CT itself": lambda ct: ct, **FAULTS}
AS_WITH_OUR_PLAN = EvaluationSettings.from_values({"bone_probe": "on"})
PELVIS_SEEDS = (1, 2, 3)

METHOD = """
Each CT is judged against itself and against four faulty copies, at the default settings, with a plan made on its
target and with one on a target that `evaluate` chose. Bone (over 200 HU) becomes muscle, and a larger outline is filled
with fat. The CT itself must pass, or be inconclusive with every check passed where the target is ours; the others must
fail. The ranges span the patients; the R80 shift is the larger of the beam's and the bone probe's. The legs are
from Vallières, Freeman, Skamene and El Naqa (2015), The Cancer Imaging Archive,
doi:10.7937/K9/TCIA.2015.7GO2GSKS, CC BY 3.0.
"""


def measure(work):
    legs = sorted(folder for folder in real_data("sarcoma-leg").iterdir() if folder.is_dir())
    cohorts = {
        "simulated pelvis": {f"seed {seed}": _judged(work, _pelvis, seed, f"pelvis_{seed}") for seed in PELVIS_SEEDS},
        "real leg": {folder.name: _judged(work, _leg, folder, folder.name) for folder in legs},
    }
    rows, misses = [], []
    for cohort, cases in cohorts.items():
        for target in ("given", "ours"):
            for test in TESTS:
                results = {case: results[target][test] for case, results in cases.items()}
                wrong = [case for case, result in results.items() if not _is_right(result, target, test)]
                right = f"{len(results) - len(wrong)} of {len(results)}"
                rows.append([cohort, target, test, right, *_spans(results.values())])
                misses += [f"- {case}, target {target}, {test}: {_described(results[case])}" for case in wrong]
    header = ["patients", "target", "test CT", "right verdict", "largest DVH change (%)", "gamma (%)", "R80 shift (mm)"]
    missed = "\n\nNot as required:\n\n" + "\n".join(misses) if misses else ""
    return f"{METHOD}\n{markdown_table(header, rows)}{missed}"


def _pelvis(seed):
    patient = generate_pelvis(seed)
    return patient.ct, patient.structures


def _leg(folder):
    return read_image(folder / "ct.mha", "CT"), read_structures(folder / "gtv.mha")


def _judged(work, load, source, name):
    """Results by target and test CT. Each finished patient is kept."""
    kept = work / f"{name}.json"
    if not kept.exists():
        ct, structures = load(source)
        tests = {test: fault(ct) for test, fault in TESTS.items()}
        results = {"given": _judged_with(ct, tests, structures), "ours": _judged_with(ct, tests, None)}
        kept.write_text(json.dumps(results), encoding="utf-8")
        print(f"{name} is done", flush=True)
    return json.loads(kept.read_text(encoding="utf-8"))


def _judged_with(ct, tests, structures):
    """A plan depends on the test CT only through the faces at which its body is cut, so it is made again only then."""
    results, first, cut_faces = {}, None, _cut_faces(ct, ct)
    for name, test in tests.items():
        try:
            if first and _cut_faces(ct, test) == cut_faces:
                evaluation = evaluate(ct, test, AS_WITH_OUR_PLAN, plan=first.plan, structures=first.structures)
            else:
                evaluation = evaluate(ct, test, EvaluationSettings(), structures=structures)
        except InputError as error:
            results[name] = {"verdict": "refused", "checks": [], "reasons": [str(error).replace(str(DATA_FOLDER), "")]}
        else:
            results[name], first = evaluation.summary(), first or evaluation
    return results


def _cut_faces(reference, test):
    """A count that grows with every voxel at which the test alone is cut."""
    anatomy = share_placed(outlined(reference, "reference CT"), Placement(outlined(test, "test CT")), fill=False)
    return int(mask_of(anatomy.body_for_planning()).sum())


def _is_right(result, target, test):
    if test in FAULTS:
        return result["verdict"] == "fail"
    all_passed = all(check["outcome"] == "pass" for check in result["checks"])
    return all_passed and result["verdict"] == ("pass" if target == "given" else "inconclusive")


def _spans(results):
    for key, worst in [("target", max), ("gamma", min), ("range", max)]:
        values = [
            [
                abs(check["value"])
                for check in result["checks"]
                if check["key"].startswith(key) and check["value"] is not None
            ]
            for result in results
        ]
        found = [worst(of_case) for of_case in values if of_case]
        yield f"{min(found):.1f} to {max(found):.1f}" if found else "–"


def _described(result):
    checks = "; ".join(f"{check['name']} {check['measured']}" for check in result["checks"])
    return f"{result['verdict']}. {' '.join(result['reasons'])} {checks}".strip()
