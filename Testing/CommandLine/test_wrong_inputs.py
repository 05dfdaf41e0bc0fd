"""Every command's every slot, given the wrong thing."""

import re
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.provenance import with_provenance
from SyntheticCTLib.cohort import read_cohort
from SyntheticCTLib.settings import AlignmentSettings
from SyntheticCTLib.training import aligned_pair
from Testing.CommandLine import clinic
from Testing.Common.dicom_builders import dose_at, save
from Testing.SyntheticCT.mr_only._cases import marker_rows, write_markers

FIELD = "--field field.csv --field-frame patient --field-axes LPS"
LINES = [
    "align MR CT --out out.mha",
    "attenuation-map CT --out out.mha",
    "compare-corrections scan --prior CT --model model --out out",
    "compare-images CT CT --mask MASK",
    "cone-beam-check CT CT --plan PLAN --structures STRUCTURES --field-of-view MASK --out out",
    "convert CT out.mha --modality ct",
    "convert MR out.mha --modality mr",
    "convert DOSE out.mha --modality dose",
    "correct scan --prior CT --out out",
    f"distortion-dose CT {FIELD} --plan PLAN --structures STRUCTURES --out out",
    "drr CT --plan PLAN --reference CT --out out",
    "dvh DOSE STRUCTURES --compare DOSE --plan PLAN",
    "evaluate --reference CT --test CT --plan PLAN --structures STRUCTURES --mask MASK --planned-dose DOSE --out out",
    "evaluate --reference CT --test CT --doses DOSE DOSE --align rigid --out out",
    "evaluate-4d --reference PHASES --test PHASES --planning-phase 0 --plan PLAN --structures STRUCTURES --out out",
    "gamma DOSE DOSE --criteria 3/3 --mask MASK --structures STRUCTURES --plan PLAN",
    "plan CT --structures STRUCTURES --target PTV --modality proton --out out",
    "range PLAN CT CT --structures STRUCTURES",
    "recalculate PLAN CT --structures STRUCTURES --out out.mha",
    "recalculate PLAN --structures STRUCTURES --out out.mha",
    "reconstruct scan --prior CT --out out.mha",
    "robustness PLAN CT --structures STRUCTURES",
    "simulate CT --out out",
    "synthesize MR --mask MASK --structures STRUCTURES --accept-unfit --no-correct-bias --out out.mha",
    "virtual-ct CT --prior CT --out out.mha",
]
"""Words in capitals are slots. A scan is opened after its prior, so none is needed, and no network."""
RIGHT = {
    "CT": "ct",
    "PHASES": "phases",
    "MR": "mr",
    "DOSE": "dose.dcm",
    "PLAN": "plan.dcm",
    "STRUCTURES": "rs.dcm",
    "MASK": "body.mha",
}
WRONG = {
    "CT": {
        "mr": "only: MR Image",
        "mr.mha": "looks like",
        "pet": "only: Positron",
        "pet.mha": "looks like",
        "dose.dcm": "only: RT Dose",
        "dose.mha": "looks like an MR, a dose",
        "raw": "without its rescale intercept",
        "raw.mha": "without its rescale intercept",
        "twice": "applied twice",
        "z-effective": "effective atomic number",
        "nan.mha": "NaN or infinity",
        "inf.mha": "NaN or infinity",
    },
    "MR": {"ct": "only: CT Image", "ct.mha": "as air has in a CT", "pet": "only: Positron", "nan.mha": "NaN"},
    "DOSE": {
        "ct": "only: CT Image",
        "ct.mha": "as air has",
        "mr.mha": "too high",
        "body.mha": "mask",
        "inf.mha": "NaN",
    },
    "PLAN": {"rs.dcm": "only: RT Structure Set", "dose.dcm": "only: RT Dose"},
    "STRUCTURES": {"plan.dcm": "only: RT Ion Plan", "ct.mha": "looks like a CT", "dose.mha": "not a mask"},
    "MASK": {"ct.mha": "looks like a CT", "dose.mha": "not a mask", "nan.mha": "NaN"},
}
WRONG["PHASES"] = {"raw-phases": WRONG["CT"]["raw"], "mr-phases": WRONG["CT"]["mr"]}
FEWER = WRONG | {"CT": ["mr", "pet.mha", "dose.dcm", "raw", "nan.mha"]}
"""`convert` gets them all."""
OF_ANOTHER_PATIENT = {
    "PHASES": ["other-phases"],
    "CT": ["other-ct"],
    "MR": ["other-mr"],
    "DOSE": ["other-dose.dcm"],
    "PLAN": ["other-plan.dcm", "frameless/other-plan.dcm"],
    "STRUCTURES": ["other-rs.dcm"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, hu, signal = tmp_path_factory.mktemp("slots"), clinic.hu(), clinic.signal()
    uptake = np.random.default_rng(0).gamma(4, 500, hu.shape) * (hu > -500)
    for name, datasets in {
        "ct": clinic.slices(hu),
        "other-ct": clinic.slices(hu, **clinic.ANOTHER),
        "raw": clinic.slices(hu, intercept=0),
        "twice": clinic.slices(np.where((hu < 0) & (hu > -500), -100, hu), intercept=-2048),
        "z-effective": clinic.slices(7 * (hu > -500), ImageType=["ORIGINAL", "PRIMARY", "AXIAL", "EFF_ATOMIC_NUM"]),
        "mr": clinic.slices(signal, "MR"),
        "other-mr": clinic.slices(signal, "MR", **clinic.ANOTHER),
        "pet": clinic.slices(uptake, "PT"),
    }.items():
        clinic.saved(datasets, folder / name)
    for phase in (0, 1):
        for name, options in {"": {}, "raw-": {"intercept": 0}, "other-": clinic.ANOTHER}.items():
            clinic.saved(clinic.slices(hu, **options), folder / f"{name}phases" / str(phase))
        clinic.saved(clinic.slices(signal, "MR"), folder / "mr-phases" / str(phase))
    grid, is_centre = read_image(folder / "ct"), np.abs(clinic.centres_mm() - 2).max(axis=-1) < 1
    for name, values in {
        "ct": hu,
        "raw": hu + 1024,
        "nan": np.where(is_centre, np.nan, signal),
        "inf": np.where(is_centre, np.inf, hu),
        "mr": signal,
        "pet": uptake,
        "dose": dose_at(clinic.centres_mm()),
        "body": (hu > -500).astype(np.uint8),
    }.items():
        image = sitk.GetImageFromArray(values)
        image.CopyInformation(grid)
        sitk.WriteImage(image, folder / f"{name}.mha")
    plan_uid = pydicom.dcmread(clinic.plan(folder / "plan.dcm")).SOPInstanceUID
    for prefix, whose in (("", {}), ("other-", clinic.ANOTHER)):
        dose = clinic.dose(**whose)
        dose.ReferencedRTPlanSequence[0].ReferencedSOPInstanceUID = "1.2.79" if whose else plan_uid
        save(dose, folder / f"{prefix}dose.dcm")
        save(clinic.structures(**whose), folder / f"{prefix}rs.dcm")
    frameless = pydicom.dcmread(clinic.plan(folder / "other-plan.dcm", patient="X-77", frame="1.2.77"))
    del frameless.FrameOfReferenceUID
    save(frameless, folder / "frameless" / "other-plan.dcm")
    write_markers(folder / "field.csv", marker_rows(lambda true: 0 * true + (0, 3, 0), (100,) * 3))
    write_image(with_provenance(grid, notes=("Not fit for dose.",)), folder / "unfit.mha")
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr("ScatterCorrectionLib.inputs.open_model", lambda path: None)


def each_slot(line, wrong):
    """The line with one slot filled wrongly, and that filling."""
    words = line.split()
    right = [RIGHT.get(word, word) for word in words]
    return [
        ([*right[:n], name, *right[n + 1 :]], word, name)
        for n, word in enumerate(words)
        for name in wrong.get(word, ())
    ]


@pytest.mark.parametrize("line", LINES)
def test_the_wrong_kind_of_thing_is_refused_with_the_cause(doseready, folder, line):
    for words, slot, name in each_slot(line, WRONG if line.startswith("convert") else FEWER):
        refusal = doseready(*words).refusal
        assert name in refusal and WRONG[slot][name] in refusal, words
    assert not list(folder.glob("out*"))


@pytest.mark.parametrize(
    "line", [line for line in LINES if sum(word in OF_ANOTHER_PATIENT for word in line.split()) > 1]
)
def test_another_patients_file_is_refused_as_such(doseready, line):
    for words, _, _ in each_slot(line, OF_ANOTHER_PATIENT):
        assert re.search("different patient IDs|belongs to another plan", doseready(*words).refusal), words


@pytest.mark.parametrize(("slot", "name"), [("CT", "raw.mha"), ("MR", "ct.mha")])
def test_the_wrong_kind_of_image_in_a_cohort_is_refused_with_the_cause(tmp_path, slot, name):
    (tmp_path / "a").mkdir()
    for role in ("mr", "ct"):
        shutil.copy(name if role == slot.lower() else f"{role}.mha", tmp_path / "a" / f"{role}.mha")
    with pytest.raises(InputError, match=WRONG[slot][name]):
        aligned_pair(read_cohort(tmp_path)[0], AlignmentSettings.from_values({"correct_bias": False}))


@pytest.mark.parametrize(
    "line",
    [
        "attenuation-map unfit.mha --out OUT.mha",
        "compare-images ct unfit.mha",
        "drr unfit.mha --out OUT",
        "plan unfit.mha --structures rs.dcm --target PTV --modality proton --out OUT",
        "range plan.dcm ct unfit.mha",
        "recalculate plan.dcm unfit.mha --out OUT.mha",
    ],
)
def test_what_a_ct_says_of_itself_is_repeated_with_whatever_is_made_from_it(doseready, tmp_path, line):
    words = [word.replace("OUT", str(tmp_path / "out")) for word in line.split()]
    if words[0] in ("plan", "recalculate"):
        words += ["--dose-spacing-mm", "4", "--proton-engine", "pencil-beam"]
    assert any("Not fit for dose." in note for note in doseready(*words, "--json").json["notes"])


@pytest.mark.parametrize("name", ["ct", "dose.dcm"])
def test_a_ct_or_a_dose_is_no_b0_map(doseready, name):
    readout = ("--bandwidth-hz", 400, "--readout-pixel-mm", 1, "--readout-towards", "L")
    assert "not MR" in doseready("undistort", "mr", "--b0", name, *readout, "--out", "out.mha").refusal
