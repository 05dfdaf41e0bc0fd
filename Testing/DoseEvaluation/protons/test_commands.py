import numpy as np
import pytest
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.external import external_body
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.plans import read_plan, write_plan
from DoseEvaluationLib.recalculation import recalculate
from DoseReadyLib import files
from DoseReadyLib.images import values_of
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import Structure, StructureSet
from Testing.DoseEvaluation.planning.cases import make_plan
from Testing.DoseEvaluation.protons.phantoms import ball, depth_dose, fall_off_mm, field, limb, tank


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(limb(), "ct.mha")
    sitk.WriteImage(limb(low_mm=(-70, -30, -50)), "cut.mha")
    sitk.WriteImage(ball(limb()).mask, "gtv.mha")
    write_plan(field(100, 8), "field.dcm")
    return tmp_path


def test_a_plan_written_and_read_gives_the_dose_that_it_gave_in_memory(doseready, case):
    made = doseready(
        "plan", "ct.mha", "--structures", "gtv.mha", "--prescription-gy", 50, "--out", "plan", "--json"
    ).json
    assert (made["target"], made["prescription_gy"]) == ("gtv", 50)
    assert doseready("recalculate", "plan", "ct.mha", "--out", "dose.dcm", "--json").json["max_gy"] == pytest.approx(
        50, rel=0.05
    )
    expected = recalculate(make_plan(limb(), ball(limb()), PlanSettings(prescription_gy=50)), limb(), DoseSettings())
    dose = files.read_dose("dose.dcm")
    assert np.abs(values_of(dose) - values_of(expected)).max() < 1e-3
    assert (provenance_of(dose).dose_type, provenance_of(dose).plan_uid) == (
        "EFFECTIVE",
        read_plan("plan").provenance.plan_uid,
    )


def test_a_plan_without_structures_says_that_it_chose_its_target(doseready, case):
    assert "the target is a sphere" in doseready("plan", "ct.mha", "--out", "plan.dcm").out
    assert read_plan("plan.dcm").target_name == "Test target"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("plan ct.mha --structures gtv.mha --modality photon --robust --out new.dcm", "are for protons"),
        ("plan ct.mha --structures gtv.mha --target PTV --out new.dcm", 'no structure "PTV"'),
        ("plan ct.mha --target PTV --out new.dcm", "--structures"),
        ("plan ct.mha --structures gtv.mha --out new.mha", "End its name in .dcm"),
        ("plan ct.mha --structures gtv.mha --out field.dcm", "already exists"),
        ("plan cut.mha --structures gtv.mha --gantry-angles 0 --out new.dcm", "cuts the body"),
        ("recalculate field.dcm cut.mha --out new.mha", "cuts the body"),
        ("recalculate ct.mha field.dcm --out new.mha", "is no plan"),
        ("recalculate field.dcm ct.mha --calibration none.csv --out new.mha", "none.csv"),
        ("recalculate field.dcm ct.mha --out field.dcm --overwrite", "would replace the input"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(doseready, case, words, cause):
    before = sorted(case.iterdir())
    assert cause in doseready(*words.split()).refusal
    assert sorted(case.iterdir()) == before


def test_what_lies_outside_an_external_structure_is_air():
    ct, _ = tank(120)
    squares = tuple(
        np.array([(-60, 10, z), (60, 10, z), (60, 118, z), (-60, 118, z)], float) for z in range(-58, 60, 4)
    )
    body = external_body(StructureSet((Structure("Skin", squares, 4.0, kind="EXTERNAL"),)), ct)
    assert fall_off_mm(*depth_dose(field(100), ct, body)) == pytest.approx(77.18 + 10, abs=0.5)
