"""DICOM as clinics export it, through the commands. The true CT and dose are those that `clinic` paints."""

import copy
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate, generate_frames
from pydicom.fileset import FileSet
from pytest import approx

from DoseEvaluationLib.plans import read_plan
from DoseReadyLib.dicom.datasets import read_dataset
from DoseReadyLib.dicom.pixels import stored_values
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, read_structures
from DoseReadyLib.phases import find_phases
from DoseReadyLib.provenance import provenance_of
from Testing.CommandLine import clinic
from Testing.Common import dicom_builders as build
from Testing.Common.dicom_builders import item, save

ON_DISC = {"StudyDate": "20200101", "StudyTime": "12", "StudyID": "1", "SeriesNumber": 1}
MEAN_GY = build.dose_at(np.array([clinic.TARGET_X_MM, 0, 4]))


@pytest.fixture
def converted(doseready, tmp_path):
    def voxels(source, *options):
        found = doseready("convert", source, tmp_path / "out.mha", "--overwrite", "--json", *options).json
        return sitk.GetArrayFromImage(sitk.ReadImage(found["output"]))

    return voxels


def on_disc(folder, datasets):
    disc = FileSet()
    for dataset in datasets:
        dataset.update({word: value for word, value in ON_DISC.items() if word not in dataset})
        disc.add(save(dataset, folder.with_name("source")))
    disc.write(folder)
    return folder / "DICOMDIR"


def multi_frame(datasets, sop_class, **shared):
    first = datasets[0]
    dataset = build.instance(sop_class, first.Modality, NumberOfFrames=len(datasets))
    shared["PlaneOrientationSequence"] = [item(ImageOrientationPatient=first.ImageOrientationPatient)]
    shared["PixelMeasuresSequence"] = [item(PixelSpacing=first.PixelSpacing)]
    if first.Modality == "CT":
        shared["PixelValueTransformationSequence"] = [item(RescaleSlope=1, RescaleIntercept=first.RescaleIntercept)]
    dataset.SharedFunctionalGroupsSequence = [item(**shared)]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=one.ImagePositionPatient)]) for one in datasets
    ]
    build.set_pixels(dataset, np.array([one.pixel_array for one in datasets]))
    return dataset


def compress(dataset, compressor, scratch):
    frames = []
    for frame in dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns):
        sitk.WriteImage(sitk.GetImageFromArray(frame), str(scratch), True, compressor=compressor)
        encoded = pydicom.dcmread(scratch)
        frames += generate_frames(encoded.PixelData, number_of_frames=1)
    assert encoded.file_meta.TransferSyntaxUID.is_compressed
    dataset.file_meta.TransferSyntaxUID = encoded.file_meta.TransferSyntaxUID
    dataset.PixelData = encapsulate(frames)
    return dataset


def test_a_whole_study_in_one_untidy_folder_serves_every_slot(doseready, converted, tmp_path):
    study, ct = tmp_path / "Müller, Jörg (患者 1)", clinic.slices(clinic.hu())
    series = clinic.saved(ct, study / "série 1" / "a b")
    resent = copy.deepcopy(ct[3])
    resent.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    save(resent, series / "IM003 (2)")
    shutil.copy(series / "IM004", series / "Kopie von IM004")
    scout = build.slice_at((0, 0, 0), (1, 0, 0, 0, 0, -1), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save(scout, series / "scout")
    clinic.saved(clinic.slices(clinic.signal(), "MR", SeriesInstanceUID="1.2.3.7"), series, "MR")
    clinic.saved(clinic.slices(clinic.signal(), "PT", SeriesInstanceUID="1.2.3.8"), series, "PT")
    save(build.instance(uid.EncapsulatedPDFStorage, "DOC", EncapsulatedDocument=b"%PDF"), study / "report")
    strays = {
        "Thumbs.db": b"\xd0\xcf\x11\xe0" * 99,
        "._IM000": b"\0\5\x16\7",
        "plan.pdf": b"%PDF-1.4",
        "desktop.ini": b"",
    }
    for name, content in strays.items():
        (series / name).write_bytes(content)
    save(clinic.dose(), study / "RD")
    save(clinic.structures(ct), study / "RS")
    clinic.plan(study / "plan" / "RP.dcm")

    for source, options in ((study, ("--modality", "CT")), (series / "IM007", ())):
        assert np.array_equal(converted(source, *options), clinic.hu())
    assert np.array_equal(converted(study, "--modality", "MR"), clinic.signal())
    assert "more than one CT or MR series" in doseready("convert", study, tmp_path / "any.mha").refusal
    assert doseready("dvh", study, study, "--json").json["structures"]["PTV"]["mean_gy"] == approx(MEAN_GY, abs=1e-3)
    out = tmp_path / "Dosis für Jörg"
    options = ("--structures", study, "--out", out, "--dose-spacing-mm", 4, "--proton-engine", "pencil-beam")
    assert doseready("recalculate", study, study, *options).code == 0
    assert pydicom.dcmread(out / "RD.dcm").PatientID == "W-0042"


@pytest.mark.parametrize(
    ("character_set", "name"),
    [("ISO_IR 100", "Rückenmark"), ("ISO_IR 192", "Œsophage 食道"), ("ISO_IR 144", "Почка"), ("GB18030", "脊髓")],
)
def test_names_keep_their_letters_in_any_character_set(doseready, tmp_path, character_set, name):
    structures = clinic.structures(SpecificCharacterSet=character_set, PatientName=name)
    structures.StructureSetROISequence[0].ROIName = name
    doseready("convert", save(structures, tmp_path / "rs"), tmp_path / "ours.dcm")
    assert pydicom.dcmread(tmp_path / "ours.dcm").PatientName == name
    found = doseready("dvh", save(clinic.dose(), tmp_path / "dose"), tmp_path / "ours.dcm", "--json").json
    assert list(found["structures"]) == [name, "Body"]


def test_a_backslash_in_a_name_is_no_separator(tmp_path):
    file = save(build.structure_set(("L\\R", [build.square(z) for z in (0, 2, 4, 6)])), tmp_path / "rs")
    assert read_structures(file).structures[0].name == "L\\R"


def test_a_dicomdir_serves_every_slot_as_its_folder_does(doseready, converted, tmp_path):
    ct, other = clinic.slices(clinic.hu()), clinic.slices(clinic.hu("HFP"), SeriesInstanceUID="1.2.3.6")
    structures = clinic.structures(ct, InstanceNumber=1, StructureSetLabel="1")
    plan = pydicom.dcmread(clinic.plan(tmp_path / "plan.dcm"))
    plan.InstanceNumber, plan.StudyInstanceUID = 1, structures.StudyInstanceUID
    plan.ReferencedStructureSetSequence = [item(ReferencedSOPInstanceUID=structures.SOPInstanceUID)]
    dose = clinic.dose(InstanceNumber=1, SeriesInstanceUID="1.2.3.11")
    dose.ReferencedRTPlanSequence[0].ReferencedSOPInstanceUID = plan.SOPInstanceUID
    disc = on_disc(tmp_path / "disc", [*ct, *other, structures, plan, dose])
    found = doseready("dvh", disc, disc, "--json").json
    assert found["structures"]["PTV"]["mean_gy"] == approx(MEAN_GY, abs=1e-3)
    assert any("isocentre is the plan's" in note for note in doseready("gamma", disc, disc, "--json").json["notes"])
    named = doseready("convert", disc, tmp_path / "any.mha").refusal.split('"')[3]
    assert np.array_equal(converted(disc.parent / named), clinic.hu())
    planned = read_image(disc, "CT", belonging_to=read_plan(disc).provenance)
    assert np.array_equal(sitk.GetArrayFromImage(planned), clinic.hu())


def test_the_phases_on_a_disc_are_found_from_its_dicomdir(tmp_path):
    phases = [clinic.slices(clinic.hu(), SeriesInstanceUID=f"1.2.{n}", SeriesDescription=f"{n}0%")[:3] for n in (1, 5)]
    assert [phase.name for phase in find_phases(on_disc(tmp_path / "disc", phases[0] + phases[1]))] == ["10", "50"]


def test_two_series_that_a_disc_numbers_are_not_taken_for_phases(doseready, tmp_path):
    series = [clinic.slices(clinic.hu(), SeriesInstanceUID=f"1.2.{n}")[:3] for n in (1, 5)]
    disc = on_disc(tmp_path / "disc", series[0] + series[1]).parent
    assert "do not say which breathing phase" in doseready("simulate", disc, "--out", tmp_path / "scan").refusal


def test_one_slice_stands_for_a_series_that_is_spread_over_several_folders(converted, tmp_path):
    ct = clinic.slices(clinic.hu())
    for folder, part in (("9", ct[:7]), ("10", ct[7:14]), ("11", ct[14:]), ("12", clinic.slices(clinic.hu("HFP")))):
        clinic.saved(part, tmp_path / "export" / folder)
    assert np.array_equal(converted(tmp_path / "export" / "10" / "IM000"), clinic.hu())


@pytest.mark.parametrize("end", [0, -1])
def test_an_absent_end_slice_is_noticed_by_whatever_lists_the_series(doseready, converted, tmp_path, end):
    ct = clinic.slices(clinic.hu())
    disc = on_disc(tmp_path / "disc", ct)
    sorted(disc.parent.rglob("IM*"))[end].unlink()
    assert "lacks 1 of the 20 slices" in doseready("convert", disc, tmp_path / "ct.mha").refusal
    structures = save(clinic.structures(ct), tmp_path / "rs")
    del ct[end]
    folder = clinic.saved(ct, tmp_path / "ct")
    assert len(converted(folder)) == 19
    words = ("recalculate", clinic.plan(tmp_path / "plan.dcm"), folder, "--out", tmp_path / "dose.mha")
    assert "lacks 1 of the 20 slices" in doseready(*words, "--structures", structures).refusal
    shutil.move(structures, folder)
    assert "lacks 1 of the 20 slices" in doseready(*words).refusal


def test_an_image_in_several_multi_frame_files_needs_them_all(doseready, converted, tmp_path):
    ct = clinic.slices(clinic.hu())
    for number, part in enumerate((ct[:10], ct[10:])):
        dataset = multi_frame(part, uid.EnhancedCTImageStorage)
        dataset.ConcatenationUID, dataset.InConcatenationTotalNumber = "1.2.3.20", 2
        last = save(dataset, tmp_path / "ct" / str(number))
    assert np.array_equal(converted(tmp_path / "ct"), clinic.hu())
    last.unlink()
    assert "1 of the 2 files" in doseready("convert", tmp_path / "ct", tmp_path / "ct.mha").refusal


def test_an_accessory_in_a_proton_beam_is_not_passed_over(tmp_path):
    plan = pydicom.dcmread(clinic.plan(tmp_path / "plan.dcm"))
    plan.IonBeamSequence[0].GeneralAccessorySequence = [item(GeneralAccessoryType="GRATICULE")]
    with pytest.raises(InputError, match="an accessory"):
        read_plan(save(plan, tmp_path / "plan.dcm"))


def test_a_structure_set_that_lists_other_uids_says_nothing_of_the_slices(converted, tmp_path):
    save(clinic.structures(clinic.slices(clinic.hu())), tmp_path / "ct" / "rs")
    assert len(converted(clinic.saved(clinic.slices(clinic.hu())[1:], tmp_path / "ct"))) == 19


@pytest.mark.parametrize("compressor", ["", "JPEG", "JPEG2000"])
@pytest.mark.parametrize(
    ("sop_class", "macro"),
    [
        (uid.EnhancedCTImageStorage, "CTXRayDetailsSequence"),
        (uid.EnhancedMRImageStorage, "MRTimingAndRelatedParametersSequence"),
        (uid.LegacyConvertedEnhancedCTImageStorage, "UnassignedSharedConvertedAttributesSequence"),
        (uid.LegacyConvertedEnhancedMRImageStorage, "UnassignedSharedConvertedAttributesSequence"),
    ],
)
def test_a_multi_frame_image_gives_its_voxels_and_its_technique(doseready, tmp_path, sop_class, macro, compressor):
    is_ct = "CT" in sop_class.name
    values, stated = (clinic.hu(), item(KVP=80)) if is_ct else (clinic.signal(), item(RepetitionTime=4000))
    dataset = multi_frame(clinic.slices(values, "CT" if is_ct else "MR")[11:7:-1], sop_class, **{macro: [stated]})
    save(compress(dataset, compressor, tmp_path / "scratch.dcm") if compressor else dataset, tmp_path / "in" / "1")
    assert doseready("convert", tmp_path / "in", tmp_path / "out").code == 0
    image = read_image(tmp_path / "out")
    assert np.array_equal(sitk.GetArrayFromImage(image), values[8:12])
    assert provenance_of(image).technique == ({"tube_voltage_kv": 80} if is_ct else {"repetition_time_ms": 4000})


@pytest.mark.parametrize("encoding", ["jpeg_ls_lossless", "jp2klossless", "RLE", "implicit", "bigendian"])
def test_a_real_slice_has_the_same_values_in_every_encoding(encoding):
    plain, encoded = (get_testdata_file(f"MR_small{end}.dcm", download=False) for end in ("", f"_{encoding}"))
    values = stored_values(read_dataset(Path(encoded)), Path(encoded))
    assert np.array_equal(values[0], pydicom.dcmread(plain).pixel_array)


@pytest.mark.parametrize(
    ("attributes", "note"),
    [
        ({"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "VMI"]}, "monoenergetic"),
        ({"LossyImageCompression": "01"}, "loss"),
    ],
)
def test_ct_numbers_that_are_not_a_plain_scans_are_noted(doseready, tmp_path, attributes, note):
    ct = clinic.saved(clinic.slices(clinic.hu(), **attributes)[:2], tmp_path / "ct")
    assert note in doseready("convert", ct, tmp_path / "ct.mha", "--json").json["notes"][0]


def test_a_plan_without_a_frame_is_in_that_of_its_structures_and_not_of_a_later_ct(doseready, tmp_path):
    structures, plan = clinic.structures(), pydicom.dcmread(clinic.plan(tmp_path / "first" / "plan.dcm"))
    del plan.FrameOfReferenceUID
    plan.ReferencedStructureSetSequence = [item(ReferencedSOPInstanceUID=structures.SOPInstanceUID)]
    plan.save_as(plan.filename)
    save(structures, tmp_path / "first" / "rs")
    later = clinic.saved(clinic.slices(clinic.hu(), FrameOfReferenceUID="1.2.99"), tmp_path / "later")
    assert "different frames" in doseready("recalculate", plan.filename, later, "--out", tmp_path / "dose.mha").refusal


def test_a_deflated_file_that_swells_past_the_limit_is_refused(doseready, tmp_path, monkeypatch):
    monkeypatch.setattr("DoseReadyLib.dicom.search.MOST_INFLATED_BYTES", 50_000)
    dose = clinic.dose(scale=0)
    dose.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert "swells" in doseready("convert", save(dose, tmp_path / "dose"), tmp_path / "dose.mha").refusal


def test_a_contour_that_is_stored_twice_is_no_hole(doseready, tmp_path):
    structures = save(build.structure_set(("PTV", [build.square(z) for z in (0, 2, 2, 4, 6)])), tmp_path / "rs")
    found = doseready("dvh", save(clinic.dose(), tmp_path / "dose"), structures, "--json").json
    assert found["structures"]["PTV"]["volume_cc"] == approx(2 * 2 * 0.8)
