"""A patient's name, number and birth date are planted wherever clinics put them, and looked for in all we write."""

import gzip
import re
import shutil

import pydicom
import pytest
import SimpleITK as sitk
from matplotlib.text import Text

from doseready.main import main
from DoseReadyLib.files import read_image, read_structures, write_image
from DoseReadyLib.mask_names import mask_name
from DoseReadyLib.phase_output import write_phases
from ScatterCorrectionLib.lung_case import generate_lung_case
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.settings import LungCaseSettings
from Testing.ScatterCorrection.scanners.exports import examples

WHO = "Zwolinski_8834127_19570314"
IDENTIFIERS = re.compile(rb"zwolinski|8834127|19570314", re.IGNORECASE)
FORMULA = "=1+1<i>$^$"
QUICK = ("--dose-spacing-mm", 5, "--gantry-angles", 90)
FREE_TEXT = {"LO", "SH", "ST", "LT", "PN"}
MEANINGFUL = {"ROIName", "RescaleType", "Manufacturer", "DoseReferenceDescription"}


def run(*words):
    assert main([str(word) for word in words]) == 0


def plant(file):
    dataset = pydicom.dcmread(file)
    for keyword in ("SeriesDescription", "StudyDescription", "ProtocolName", "ImageComments", "InstitutionName"):
        setattr(dataset, keyword, "")
    for element in dataset.iterall():
        if element.VR in FREE_TEXT and element.keyword not in MEANINGFUL:
            element.value = "Zwolinski" if element.VR == "SH" else WHO
    dataset.PatientBirthDate, dataset.Manufacturer = "19570314", "Other"
    for roi in dataset.get("StructureSetROISequence", ()):
        roi.ROIName = FORMULA if roi.ROIName == "Bladder" else roi.ROIName
    dataset.save_as(file)


@pytest.fixture(scope="module")
def patient(tmp_path_factory):
    cohort = tmp_path_factory.mktemp("cohort") / WHO
    run("generate", "--out", cohort.parent / "made", "--patients", 1, "--spacing-mm", 8, "--aligned")
    made, folder = next((cohort.parent / "made").iterdir()), cohort / WHO
    run("convert", made / "ct.mha", folder / "ct")
    run("convert", made / "structures.dcm", folder / "structures.dcm", "--patient-from", folder / "ct")
    run("plan", folder / "ct", "--structures", folder / "structures.dcm", "--out", folder / "plan.dcm", *QUICK)
    run("recalculate", folder / "plan.dcm", folder / "ct", "--out", folder / f"{WHO}.dcm", *QUICK[:2])
    for file in folder.rglob("*.dcm"):
        plant(file)
    for name, new in (("mr_t1.mha", f"mr_{WHO}.mha"), ("PTV.mha", f"{WHO}_PTV.mha"), ("ct.mha", f"{WHO}_sct.nrrd")):
        image = sitk.ReadImage(made / name)
        image.EraseMetaData("DoseReady")
        image.SetMetaData("PatientName", WHO)
        sitk.WriteImage(image, folder / new)
    (folder / f"{WHO}.csv").write_text("HU,stopping power\n-1000,0.001\n0,1\n1500,1.8\n3000,2.5\n")
    (folder / f"{WHO}.txt").write_text("PTV: D95 > 1 Gy\n")
    shutil.rmtree(made.parent)
    return folder


def leaks(folder):
    """DICOM output carries its patient, as it must."""
    files = [file for file in folder.rglob("*") if file.is_file() and file.suffix != ".dcm"]
    assert files
    contents = {f.name: gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files}
    return {
        name: content[max(found.start() - 60, 0) : found.end() + 20]
        for name, content in contents.items()
        if (found := IDENTIFIERS.search(content) or IDENTIFIERS.search(name.encode()))
    }


def leaks_with(folder, results, drawn=()):
    """Also in what the commands printed and drew."""
    assert not [result.err for result in results if result.code]
    printed = [result.out + result.err for result in results]
    (folder / "printed").write_text(" ".join([*printed, *drawn]), encoding="utf-8")
    return leaks(folder)


@pytest.fixture
def drawn(monkeypatch):
    """Every text that a plot shows, and whether it would be typeset as a formula."""
    texts, draw = {}, Text.draw

    def noting(self, renderer):
        texts[self.get_text()] = self.get_parse_math()
        draw(self, renderer)

    monkeypatch.setattr(Text, "draw", noting)
    return texts


@pytest.mark.parametrize(
    "command",
    [
        "evaluate --reference ct --test WHO_sct.nrrd --plan plan.dcm --structures WHO_PTV.mha --planned-dose WHO.dcm "
        "--calibration WHO.csv --goals-file WHO.txt --dose-spacing-mm 5 --out OUT",
        "range plan.dcm ct --calibration WHO.csv --out OUT",
        "dvh WHO.dcm WHO_PTV.mha --out OUT/dvh.csv",
        "gamma WHO.dcm WHO.dcm --out OUT/gamma.nii.gz",
        "convert ct OUT/ct.nrrd",
        "drr ct --plan plan.dcm --pixel-mm 4 --out OUT",
        "train .. --method fuzzy --no-deformable --ct-calibration WHO.csv --out OUT/model",
        "synthesize mr_WHO.mha --method water --out OUT/ct.mha",
    ],
    ids=lambda command: command.split()[0],
)
def test_nothing_that_a_command_writes_or_prints_names_the_patient(doseready, patient, tmp_path, drawn, command):
    words = [word.replace("WHO", WHO).replace("OUT", str(tmp_path)) for word in command.split()]
    result = doseready(*(patient / word if (patient / word).exists() else word for word in words), "--json")
    assert leaks_with(tmp_path, [result], drawn) == {}
    assert not [text for text in drawn if "mathdefault" in text]


def test_a_network_and_its_validation_name_no_patient(doseready, patient, tmp_path, drawn):
    cohort, out = tmp_path / WHO, tmp_path / "out"
    shutil.copytree(patient, cohort / WHO)
    run("generate", "--out", tmp_path / "made", "--patients", 1, "--seed", 5, "--spacing-mm", 8, "--aligned")
    next((tmp_path / "made").iterdir()).rename(cohort / f"{WHO}_2")
    (cohort / f"{WHO}_2" / "mr_t1.mha").rename(cohort / f"{WHO}_2" / f"mr_{WHO}.mha")
    quick = (cohort, "--steps", 2, "--no-deformable")
    results = [
        doseready("train", *quick, "--out", out / "model", "--json"),
        doseready("validate", *quick, "--method", "water", "--dose", "none", "--out", out / "report", "--json"),
    ]
    assert leaks_with(out, results, drawn) == {}


def test_nothing_that_is_made_from_a_cone_beam_scan_names_the_patient(doseready, tmp_path, drawn):
    case, own, out = generate_lung_case(LungCaseSettings(phases=1, voxel_mm=8)), tmp_path / WHO / WHO, tmp_path / "out"
    write_scan(case.scan, own / "scan")
    write_image(case.structures.named("ITV").mask, tmp_path / f"{WHO}_ITV.mha")
    write_image(case.prior[0], own / "ct")
    for file in own.rglob("*.dcm"):
        plant(file)
    shutil.copytree(own, own.with_name(f"{WHO}_2"))
    coarse = ("--virtual-spacing-mm", 8, "--registration-spacing-mm", 8)
    scan = (own / "scan", "--prior", own / "ct", *coarse)
    plan = ("--structures", tmp_path / f"{WHO}_ITV.mha", "--proton-engine", "pencil-beam", "--dose-spacing-mm", 5)
    study = (*scan, "--model", out / "net", *plan, "--no-robust", "--no-itv-override")
    commands = [
        ("train-scatter", own.parent, "--steps", 2, "--frames-per-scan", 8, *coarse, "--out", out / "net"),
        ("correct", *scan, "--out", out / "scan"),
        ("virtual-ct", *scan, "--out", out / "virtual.nrrd"),
        ("compare-corrections", *study, "--out", out / "study"),
        ("evaluate-4d", "--reference", own / "ct", "--test", tmp_path / f"{WHO}_4d", *plan, "--out", out / "4d"),
    ]
    write_phases([read_image(own / "ct")] * 2, tmp_path / f"{WHO}_4d")
    assert leaks_with(out, [doseready(*words, "--json") for words in commands], drawn) == {}


@pytest.mark.parametrize("vendor", ["Elekta", "TrueBeam", "OBI"])
def test_a_scanners_export_does_not_pass_on_its_patient(doseready, tmp_path, vendor):
    folder, out = examples(tmp_path / WHO)[vendor][0], tmp_path / "out"
    for file in folder.glob("*.xml"):
        person = f"<Patient><LastName>{WHO}</LastName><ID>{WHO}</ID></Patient>"
        file.write_text(
            re.sub(r"(<Patient>.*</Patient>)?(?=<Image>|<SAD>|<CalibratedSAD>)", person, file.read_text(), count=1)
        )
        assert WHO in file.read_text()
    results = [
        doseready("correct", folder, "--out", out / "scan", "--json"),
        doseready("reconstruct", folder, "--spacing", 8, "--out", out / "ct.nrrd", "--json"),
    ]
    assert leaks_with(out, results) == {}


def test_an_earlier_patients_files_do_not_stay_beside_a_new_result(doseready, patient, tmp_path):
    for name in ("beam_7/range.png", "mine/notes.txt"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text("earlier")
    assert doseready("range", patient / "plan.dcm", patient / "ct", "--out", tmp_path, "--overwrite").code == 0
    assert {entry.name for entry in tmp_path.iterdir()} == {"beam_1", "mine", "range.json", "spots.csv"}


def test_a_mask_still_answers_to_its_files_name(patient):
    structures = read_structures(patient / f"{WHO}_PTV.mha")
    assert structures.named(f"{WHO}_PTV").name == "PTV"


def test_a_name_that_is_a_formula_stays_text_in_plots_and_tables(doseready, patient, tmp_path, drawn):
    inputs = (patient / "plan.dcm", patient / "ct", "--structures", patient / "structures.dcm", *QUICK[:2])
    assert doseready("robustness", *inputs, "--out", tmp_path).code == 0
    assert drawn[FORMULA] is False and leaks(tmp_path) == {}
    assert f'"\'{FORMULA}"' in (tmp_path / "bands.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("gtv", "gtv"),
        ("PTV_70Gy", "PTV_70Gy"),
        ("PTV_5040", "PTV_5040"),
        ("SpinalCord", "SpinalCord"),
        ("Doe^Jane_0412_Femur_Head_L", "Femur_Head_L"),
        ("left lung Doe", "left lung"),
        ("CTV_1957-03-14", "CTV"),
        ("CTV_14-03-1957", "CTV"),
        ("GTVp_8834127", "GTVp"),
        ("Prostate_Doe_Rectum", "Prostate_Rectum"),
        ("Lung1-001_GTV", "Lung_GTV"),
        ("NormalTissue-PTV", "NormalTissue-PTV"),
        ("Lung_contra", "Lung_contra"),
        ("Doe_Jane", "Structure"),
        ("0412", "Structure"),
    ],
)
def test_a_mask_keeps_only_the_anatomy_in_its_files_name(stem, name):
    assert mask_name(stem) == name
