"""A note says which input or patient it is about, and a cohort says why a patient did not pass."""

import json

import pytest

from DoseEvaluationLib.cohort_patients import patient_from
from DoseEvaluationLib.cohort_results import Cohort
from DoseReadyLib.files import write_image
from DoseReadyLib.provenance import UNFIT_INPUT, with_provenance
from Testing.DoseEvaluation._blocks import cube, plateau
from Testing.DoseEvaluation.test_cohort_evaluation import differing_by, results  # noqa: F401


@pytest.mark.parametrize(
    ("command", "roles"), [("dvh", ("First dose", "Second dose")), ("gamma", ("Reference dose", "Evaluated dose"))]
)
def test_the_notes_of_two_doses_say_whose_they_are(doseready, tmp_path, command, roles):
    first, second, target = (tmp_path / f"{name}.mha" for name in ("first", "second", "PTV"))
    write_image(with_provenance(plateau(60), notes=("Generic machine.",)), first)
    write_image(with_provenance(plateau(61), notes=("Generic machine.", "No CT.")), second)
    write_image(cube("PTV").mask, target)
    inputs = (target, "--compare", second) if command == "dvh" else (second,)
    notes = doseready(command, first, *inputs, "--json").json["notes"]
    assert notes[:2] == [f"{roles[0]}, {roles[1].lower()}: Generic machine.", f"{roles[1]}: No CT."]


def test_one_patients_unfit_input_is_among_the_cohorts_notes(results):  # noqa: F811
    each = [results, results | {"notes": [f"Test CT: {UNFIT_INPUT} Metal."]}, results]
    cohort = Cohort(tuple(patient_from(one, n, f"Patient {n}") for n, one in enumerate(each, 1)), (), 2.0)
    assert f"Patient 2: {UNFIT_INPUT}" in cohort.notes


def test_a_cohort_prints_why_a_patient_failed(doseready, results, tmp_path):  # noqa: F811
    failed = differing_by(results, 0.3) | {"verdict": "fail", "reasons": ["The range is out of tolerance."]}
    for name, one in {"a": differing_by(results, 0.1), "b": failed}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "results.json").write_text(json.dumps(one))
    run = doseready("evaluate-cohort", tmp_path, "--out", tmp_path / "out")
    assert "Patient 2: fail. The range is out of tolerance." in run.out
    assert "Patient 1:" not in run.out
