"""The cone-beam commands on a small simulated lung patient, whose true CT and set-up error are known."""

import csv
import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pytest import approx

from DoseEvaluationLib.plans import write_plan
from DoseReadyLib.body import ct_body
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.images import AIR_HU, hu_of, mask_of, resample, resample_mask
from DoseReadyLib.no_data import no_data
from DoseReadyLib.phase_output import write_phases
from DoseReadyLib.phases import read_phases
from DoseReadyLib.provenance import Provenance, provenance_of, with_provenance
from ScatterCorrectionLib.correction import Correction
from ScatterCorrectionLib.day import study_day
from ScatterCorrectionLib.lung_case import SET_UP_ERROR_MM, generate_lung_case
from ScatterCorrectionLib.result_files import write_correction
from ScatterCorrectionLib.scanners.reading import read_scan
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.settings import DaySettings, LungCaseSettings
from Testing.ScatterCorrection.test_pipeline import BONE_MM, SCAN, hu_at, plan_at

COARSE = ("--virtual-spacing-mm", 6, "--registration-spacing-mm", 6)


def written(folder, **values):
    case = generate_lung_case(LungCaseSettings(**values))
    write_scan(case.scan, folder / "scan")
    write_phases(case.prior, folder / "prior.mha")
    write_phases(case.truth, folder / "truth.mha")
    write_image(case.structures.named("ITV").mask, folder / "ITV.mha")
    return folder


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    return written(tmp_path_factory.mktemp("still"), phases=1, voxel_mm=7)


@pytest.fixture(scope="module")
def breathing(tmp_path_factory):
    return written(tmp_path_factory.mktemp("breathing"), phases=4, voxel_mm=7)


def mae_hu(ct, truth, seen=None):
    region = resample_mask(ct_body(truth), ct) & ~no_data(ct) & (True if seen is None else mask_of(read_image(seen)))
    return np.abs(hu_of(ct) - hu_of(resample(truth, ct, AIR_HU)))[region].mean()


def test_raw_counts_are_corrected_by_default_and_correcting_first_gives_the_same_ct(doseready, still, tmp_path):
    truth, scan = read_image(still / "truth.mha"), still / "scan"
    made = doseready("reconstruct", scan, "--out", tmp_path / "ct.mha", "--json").json
    assert (made["method"], made["correction"], made["phases"], made["breathing_plot"]) == ("fdk", "kernels", 1, None)
    assert provenance_of(read_image(made["ct"])).frame_of_reference_uid and "--plan" not in str(made["notes"])
    doseready("reconstruct", scan, "--out", tmp_path / "raw.mha", "--correction", "none")
    ct = read_image(made["ct"])
    assert mae_hu(ct, truth) < 0.6 * mae_hu(read_image(tmp_path / "raw.mha"), truth)

    assert doseready("correct", scan, "--out", tmp_path / "clean", "--json").json["correction"] == "kernels"
    again = doseready("reconstruct", tmp_path / "clean", "--out", tmp_path / "again.nrrd", "--json").json
    assert again["correction"] == "none" and hu_of(read_image(again["ct"])) == approx(hu_of(ct), abs=0.5)
    assert "corrected already" in doseready("correct", tmp_path / "clean", "--out", tmp_path / "twice").refusal


def test_a_prior_completes_the_body_and_names_the_patient_of_the_dicom_series(doseready, still, tmp_path):
    write_image(with_provenance(read_image(still / "prior.mha"), identity={"PatientID": "L7"}), tmp_path / "prior")
    words = ("reconstruct", still / "scan", "--prior", tmp_path / "prior", *COARSE, "--json")
    made = doseready(*words, "--out", tmp_path / "ct").json
    ct, truth = read_image(tmp_path / "ct"), read_image(still / "truth.mha")
    assert made["correction"] == "prior" and mae_hu(ct, truth, made["field_of_view"]) < 50
    tissue = hu_of(resample(truth, ct, AIR_HU)) > -500
    unseen = tissue & ~mask_of(read_image(made["field_of_view"]))
    assert unseen.sum() > 0.05 * tissue.sum() and np.mean(hu_of(ct)[unseen] > -500) > 0.85
    assert pydicom.dcmread(tmp_path / "ct" / "CT0001.dcm").PatientID == "L7"
    assert doseready(*words, "--out", tmp_path / "box.mha", "--size", "20,24,28").json["size"] == [20, 24, 28]


def test_a_couch_shift_brings_the_virtual_ct_of_an_image_back_to_the_planning_ct(doseready, still, tmp_path):
    prior, far_mm = read_image(still / "prior.mha"), (40.0, -25.0, 300.0)
    day = with_provenance(prior, frame_of_reference_uid="1.2.3")
    day.SetOrigin(np.add(prior.GetOrigin(), far_mm).tolist())
    write_image(day, tmp_path / "cbct.mha")
    words = ("virtual-ct", tmp_path / "cbct.mha", "--prior", still / "prior.mha", *COARSE, "--overwrite", "--json")
    for options, expected in (((), day), (("--couch-shift",), prior)):
        made = doseready(*words, "--out", tmp_path / "ct.mha", *options).json
        ct = read_image(made["ct"])
        assert made["shift_mm"] == approx(far_mm, abs=1.5) and mae_hu(ct, expected) < 35
        assert provenance_of(ct).frame_of_reference_uid == provenance_of(expected).frame_of_reference_uid
    assert "already reconstructed" in doseready(*words, "--out", tmp_path / "ct.mha", "--phases", 4).refusal


def test_a_3d_image_gets_the_average_of_a_4d_prior_if_one_phase_is_asked_for(doseready, breathing, tmp_path):
    words = ("virtual-ct", breathing / "truth_phase01.mha", "--prior", breathing / "prior.mha", *COARSE, "--json")
    made = doseready(*words, "--phases", 1, "--out", tmp_path / "ct.mha").json
    assert made["phases"] == 1 and made["shift_mm"][:2] == approx(SET_UP_ERROR_MM[:2], abs=1.5)


def test_a_scan_taken_far_from_the_plans_isocentre_is_not_put_there(doseready, still, tmp_path):
    known = provenance_of(read_image(still / "prior.mha"))
    write_plan(plan_at((60.0, 0.0, 0.0), frame_of_reference_uid=known.frame_of_reference_uid), tmp_path / "RN.dcm")
    write_scan(replace(read_scan(still / "scan"), provenance=Provenance()), tmp_path / "scan")
    inputs = (tmp_path / "scan", "--prior", still / "prior.mha", "--plan", tmp_path / "RN.dcm", *COARSE)
    assert "--couch-shift" in doseready("virtual-ct", *inputs, "--out", tmp_path / "ct.mha").refusal
    assert "--couch-shift" in doseready("reconstruct", *inputs, "--out", tmp_path / "ct.mha").refusal


def test_rtks_own_phantoms_reconstruct_at_an_isocentre_that_starts_with_a_minus(doseready, tmp_path):
    write_scan(replace(SCAN, line_integrals=50 * SCAN.line_integrals), tmp_path / "scan")  # Water is 1 per mm.
    words = ("reconstruct", tmp_path / "scan", "--out", tmp_path / "ct.mha", "--isocentre", "-10,4.5,-20")
    assert "--water-mu" in doseready(*words).refusal
    ct = read_image(doseready(*words, "--water-mu", 1, "--json").json["ct"])
    assert hu_at(ct, np.add(BONE_MM, (-10, 4.5, -20))) == approx(1000, abs=30)


def test_a_mistyped_option_gets_one_line(doseready, capfd):
    with pytest.raises(SystemExit, match="2"):
        doseready("reconstruct", "scan", "--out", "ct.mha", "--size", "1.5,2,3")
    (line,) = capfd.readouterr().err.splitlines()
    assert "--size" in line and "whole numbers" in line


def test_a_scan_corrected_phase_by_phase_holds_the_plot_of_its_breathing(breathing, tmp_path):
    scan = read_scan(breathing / "scan")
    for phases, is_plotted in ((4, True), (1, False)):
        write_correction(Correction(scan, "none", study_day(scan, DaySettings(), phases)), tmp_path, overwrite=True)
        assert (tmp_path / "breathing.png").exists() == is_plotted and len(read_scan(tmp_path).geometry) == 240


def test_each_phase_of_a_4d_ct_is_nearest_the_true_phase_of_its_number(doseready, breathing, tmp_path):
    few = ("--motion-iterations", 3, "--rooster-iterations", 1, "--spacing", 7, "--method", "ma-rooster")
    made = doseready(
        "reconstruct", breathing / "scan", "--out", tmp_path / "ct.mha", "--phases", 4, *few, "--json"
    ).json
    names = ["ct_breathing.png", "ct_field_of_view.mha", *(f"ct_phase0{n}.mha" for n in range(4))]
    assert made["method"] == "rooster" and sorted(file.name for file in tmp_path.iterdir()) == names
    assert "this is ROOSTER" in made["notes"][-1]
    phases, truth = read_phases(made["ct"]), read_phases(breathing / "truth.mha")
    for number, other in ((0, 2), (2, 0)):
        assert mae_hu(phases[number], truth[number]) < mae_hu(phases[number], truth[other]) - 3
    doseready("reconstruct", breathing / "scan", "--out", tmp_path / "ct.mha", "--overwrite")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["ct.mha", "ct_field_of_view.mha"]


def test_a_trained_scatternet_is_compared_with_the_other_two_in_image_and_dose(doseready, still, tmp_path):
    for name in ("a", "b"):
        shutil.copytree(still / "scan", tmp_path / "cohort" / name / "scan")
        shutil.copy(still / "prior.mha", tmp_path / "cohort" / name / "ct.mha")
    model = tmp_path / "lung.scatternet"
    quick = ("--steps", 2, "--frames-per-scan", 8, *COARSE)
    assert doseready("train-scatter", tmp_path / "cohort", "--out", model, *quick, "--json").json["simulated"]
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["cohort", model.name]

    plan = ("--no-robust", "--no-itv-override", "--proton-engine", "pencil-beam", "--dose-spacing-mm", 5)
    inputs = (still / "scan", "--prior", still / "prior.mha", "--model", model, "--structures", still / "ITV.mha")
    made = doseready("compare-corrections", *inputs, "--out", tmp_path / "study", *COARSE, *plan, "--json").json
    pairs = {(pair["test"], pair["reference"]): pair for pair in made["pairs"]}
    assert list(pairs) == [("model", "virtual"), ("model", "prior"), ("prior", "virtual")]
    me_hu = [pair["me_hu"]["mean"] for pair in pairs.values()]
    assert me_hu[0] == approx(me_hu[1] + me_hu[2], abs=0.01)
    assert made["shift_mm"][:2] == approx(SET_UP_ERROR_MM[:2], abs=1.5)
    assert made["series"]["virtual"]["d98_gy"]["median"] == approx(made["target"]["planned_d98_gy"], rel=0.15)
    with (tmp_path / "study" / "phases.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert float(rows[2]["Gamma 3%/3 mm (%)"]) == approx(
        pairs["prior", "virtual"]["gamma_percent"]["3%/3 mm"]["min"], 1e-4
    )
    page = (tmp_path / "study" / "report.html").read_text(encoding="utf-8")
    assert "ScatterNet − Prior-based" in page and "simulated" in page and str(still) not in page
    assert (tmp_path / "study" / "plan.dcm").is_file() and (tmp_path / "study" / "images" / "model.mha").is_file()


def test_a_simulated_varian_scan_reconstructs_where_its_ct_lay(doseready, still, tmp_path):
    small = ("--frames", 90, "--columns", 48, "--voxel-mm", 6, "--photons", 5000, "--scatter-step-deg", 45)
    made = doseready(
        "simulate", still / "truth.mha", "--out", tmp_path / "scan", "--scanner", "varian", *small, "--json"
    )
    assert (made.json["frames"], made.json["columns"], made.json["kvp"]) == (90, 48, 125)
    ct = read_image(doseready("reconstruct", tmp_path / "scan", "--out", tmp_path / "ct.mha", "--json").json["ct"])
    assert mae_hu(ct, read_image(still / "truth.mha")) < 90 and "simulated" in " ".join(provenance_of(ct).notes)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("reconstruct ITV.mha --out NEW.mha", "not a cone-beam scan"),
        ("reconstruct scan --out NEW.png", "cannot be written as"),
        ("reconstruct scan --out truth.mha", "already exists"),
        ("reconstruct scan --prior prior.mha --out prior.mha --overwrite", "would replace the input"),
        ("reconstruct scan --prior prior.mha --out prior_phase01.mha --overwrite", "would replace the input"),
        ("reconstruct scan --model ITV.mha --out NEW.mha", "not a ScatterNet"),
        ("reconstruct scan --prior ITV.mha --out NEW.mha", "A CT is needed"),
        ("reconstruct scan --method fdk --phases 20 --correction none --out NEW.mha", "fewer --phases"),
        ("correct scan --out scan --overwrite", "would replace the input"),
        ("simulate truth.mha --out ITV.mha --overwrite", "needs a folder"),
        ("compare-corrections scan --prior prior.mha --reference truth.mha --out NEW", "--phases 4"),
        ("compare-corrections scan --prior prior.mha --target CTV --structures ITV.mha --out NEW", "no structure"),
        ("train-scatter scan --out NEW", "scan"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(doseready, breathing, monkeypatch, words, cause):
    monkeypatch.chdir(breathing)
    before = sorted(breathing.rglob("*"))
    assert cause in doseready(*words.split()).refusal
    assert sorted(breathing.rglob("*")) == before
