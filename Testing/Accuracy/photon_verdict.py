"""What do known faults of a CT do to a photon plan, and to its verdict?"""

from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseReadyLib.phantoms.pelvis import generate_pelvis
from Testing.Accuracy._faulty_cts import FAULTS
from Testing.figures import markdown_table

SEEDS = (1, 2, 3)
METHOD = """
The same faults under a seven-field 6 MV plan, on three simulated pelvises with 3 mm voxels and a 4 mm dose grid.
Missing bone changes photon dose by less than the tolerance, so that CT is meant to pass. The ranges span the patients.
"""


def measure(work):
    settings = EvaluationSettings.from_values({"modality": "photon", "dose_spacing_mm": 4.0})
    found = {name: [] for name in ("the CT itself", *FAULTS)}
    for seed in SEEDS:
        patient = generate_pelvis(seed, 3.0)
        first = evaluate(patient.ct, patient.ct, settings, structures=patient.structures)
        found["the CT itself"].append(_figures(first))
        for name, fault in FAULTS.items():
            faulty = evaluate(patient.ct, fault(patient.ct), settings, plan=first.plan, structures=patient.structures)
            found[name].append(_figures(faulty))
    rows = []
    for name, patients in found.items():
        verdicts, *columns = zip(*patients, strict=True)
        counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts)))
        rows.append([name, counts, *(f"{min(column):z.1f} to {max(column):z.1f}" for column in columns)])
    header = ["test CT", "verdicts", "change of water depth (mm)", "change of target Dmean (%)", "gamma (%)"]
    return f"{METHOD}\n{markdown_table(header, rows)}"


def _figures(evaluation):
    values = {check.key: check.value for check in evaluation.checks}
    depth_mm = evaluation.photon_paths.whole.water_depth_change_mm
    return str(evaluation.verdict), depth_mm, values["target_mean"], values["gamma"]
