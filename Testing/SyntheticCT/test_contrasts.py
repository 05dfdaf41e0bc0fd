import dataclasses
import itertools
import json

import numpy as np
import pytest
import safetensors.numpy

from DoseReadyLib import images
from DoseReadyLib.contrasts import DIXON, DUAL_UTE
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image
from DoseReadyLib.no_data import no_data
from DoseReadyLib.phantoms import generate
from DoseReadyLib.provenance import with_provenance
from SyntheticCTLib.acquisitions import contrast_names, require_true_names
from SyntheticCTLib.alignment import align_prepared
from SyntheticCTLib.cohort import read_cohort
from SyntheticCTLib.model import load_model, save_model
from SyntheticCTLib.pairs import StoredPairs, TrainingPair
from SyntheticCTLib.preparation import prepare
from SyntheticCTLib.settings import AlignmentSettings, PreparationSettings, SynthesisSettings, TrainingSettings
from SyntheticCTLib.synthesis import synthesize
from SyntheticCTLib.training import fit_model
from Testing.SyntheticCT._truth import alignment_errors_mm
from Testing.SyntheticCT.test_cohort import touch

FAT_FIRST = ("fat", "water")


@pytest.fixture(scope="module")
def pelvis():
    return generate("pelvis", 0, DIXON + DUAL_UTE, 5.0)


@pytest.fixture(scope="module")
def dixon(pelvis):
    return prepare([pelvis.mrs[name] for name in FAT_FIRST], PreparationSettings(), names=FAT_FIRST)


@pytest.fixture(scope="module")
def model(pelvis, dixon):
    pair = TrainingPair(dixon, images.hu_of(pelvis.ct), dixon.body)
    return fit_model([pair], TrainingSettings.from_values({"method": "fuzzy", "clusters": 8}))


def body_of(patient):
    return images.mask_of(patient.structures.named("Body").mask)


def test_preparation_keeps_the_fat_fraction(pelvis, dixon):
    fat, water = (images.values_of(pelvis.mrs[name])[dixon.body] for name in FAT_FIRST)
    assert (dixon.contrast("fat") / sum(dixon.contrasts))[dixon.body] == pytest.approx(fat / (fat + water), abs=1e-4)


def test_outline_and_alignment_are_right_when_the_fat_image_comes_first(pelvis, dixon):
    assert (dixon.body ^ body_of(pelvis)).sum() < 0.06 * dixon.body.sum()
    aligned = align_prepared(dixon, pelvis.planning_ct, AlignmentSettings(), dixon.grid)
    assert alignment_errors_mm(pelvis, aligned).mean() < 2.5


@pytest.mark.parametrize("site", ["pelvis", "head", "thorax"])
def test_only_the_true_order_of_an_acquisitions_images_is_accepted(site):
    patient = generate(site, 1, DIXON + DUAL_UTE, 5.0)
    body, spacing = body_of(patient), images.spacing_zyx_mm(patient.ct)
    for names in (DIXON, DUAL_UTE, FAT_FIRST, DIXON[:2], ("in-phase", "water"), ("in-phase", "fat")):
        signals = [images.values_of(patient.mrs[name]) for name in names]
        true, *wrong = (dict(zip(order, signals, strict=True)) for order in itertools.permutations(names))
        require_true_names(true, body, spacing)
        for misnamed in wrong:
            with pytest.raises(InputError, match=f"look like {', '.join(names)}"):
                require_true_names(misnamed, body, spacing)


@pytest.mark.parametrize(
    ("given", "names", "cause"),
    [
        (["fat"], ["fat"], "shows no muscle"),
        (["ute1", "ute1"], DUAL_UTE, "are the same"),
        (DUAL_UTE, ["ute1", "ute1"], "both called"),
        (DUAL_UTE, ["ute1"], "Name each image once"),
        (["fat", "ute1", "ute2", "in-phase"], DIXON, "given as|do not fit"),
    ],
)
def test_contrasts_that_cannot_be_what_they_are_called_are_refused(pelvis, given, names, cause):
    with pytest.raises(InputError, match=cause):
        prepare([pelvis.mrs[name] for name in given], PreparationSettings(), names=names)


def test_a_model_takes_named_contrasts_in_any_order_and_refuses_swapped_unnamed_ones(pelvis, model, tmp_path):
    save_model(model, tmp_path / "model")
    loaded, (fat, water) = load_model(tmp_path / "model"), (pelvis.mrs[name] for name in FAT_FIRST)
    expected = images.values_of(synthesize([fat, water], SynthesisSettings(), loaded).ct)
    named = synthesize([water, fat], SynthesisSettings(contrasts=("water", "fat")), loaded)
    assert np.array_equal(images.values_of(named.ct), expected)
    with pytest.raises(InputError, match="look like water, fat"):
        synthesize([water, fat], SynthesisSettings(), loaded)
    with pytest.raises(InputError, match="trained on fat, water"):
        synthesize([water, fat], SynthesisSettings(contrasts=DUAL_UTE), loaded)


@pytest.mark.parametrize(
    ("files", "trained", "names"),
    [
        (["MR_Water.nii.gz", "a/mr-dixon-fat.mha"], None, ("water", "fat")),
        (["scan1.mha", "mr_fat.mha"], FAT_FIRST, ("water", "fat")),
        (["mr_fat.mha", "mr_water.mha"], ("", ""), ("", "")),
        (["mr_t2.mha", "mr_pd.mha"], ("", "t2"), ("t2", "")),
    ],
)
def test_file_names_tell_the_contrasts_that_a_model_knows(pelvis, files, trained, names):
    mrs = [with_provenance(pelvis.mr[:], source=file) for file in files]
    assert contrast_names(mrs, (), trained) == names


def test_a_model_from_before_contrasts_had_names_still_loads(model, tmp_path):
    header = {"format_version": 1} | dataclasses.replace(model, contrast_names=()).summary()
    del header["contrast_names"]
    safetensors.numpy.save_file(model.fitted.arrays, tmp_path / "old", {"doseready": json.dumps(header)})
    assert load_model(tmp_path / "old").contrast_names == ()


def test_a_stored_pair_keeps_its_names(dixon, tmp_path):
    TrainingPair(dixon, dixon.anatomy, dixon.body).save(tmp_path / "pair.npz")
    assert StoredPairs([tmp_path / "pair.npz"])[0].mr.names == FAT_FIRST


def test_a_cohorts_contrasts_are_named_by_its_files_or_columns(tmp_path):
    touch(tmp_path, "a/mr_water.mha", "a/MR_in_phase.mha", "a/ct.mha", "a/1.mha", "a/2.mha")
    assert read_cohort(tmp_path)[0].names == ("in-phase", "water")
    (tmp_path / "list.csv").write_text("id,mr_ute2,ct,MR UTE1\na,a/2.mha,a/ct.mha,a/1.mha\n")
    assert read_cohort(tmp_path / "list.csv")[0].names == ("ute2", "ute1")


def test_a_cohort_that_mixes_t1_and_t2_is_refused(tmp_path):
    touch(tmp_path, "a/mr_t1.mha", "a/ct.mha", "b/mr_t2.mha", "b/ct.mha")
    with pytest.raises(InputError, match="same contrasts"):
        read_cohort(tmp_path)


def test_the_command_line_reads_contrasts_from_file_names_and_tissues_from_options(doseready, tmp_path):
    options = ["--site", "head", "--contrasts", "ute1,ute2", "--patients", 1, "--spacing-mm", 4]
    assert doseready("generate", *options, "--out", tmp_path / "cohort").code == 0
    folder = next((tmp_path / "cohort").glob("simulated-*"))
    echoes = [folder / "mr_ute2.mha", folder / "mr_ute1.mha"]
    assert doseready("synthesize", *echoes, "--method", "threshold", "--out", tmp_path / "ute.mha").code == 0
    assert images.values_of(read_image(tmp_path / "ute.mha")).max() > 700
    segments = ["--structures", folder / "structures.dcm", "--tissue", "PTV=2500"]
    assert doseready("synthesize", *echoes, *segments, "--out", tmp_path / "bulk.mha").code == 0
    assert images.values_of(read_image(tmp_path / "bulk.mha")).max() == 2500


@pytest.mark.parametrize(
    ("files", "trained"),
    [(["t2.nii.gz", "t1.nii.gz"], ("t1", "t2")), (["sub-1_T2w.nii", "b.nii"], ("t1", "t2")), (["T2.mha"], ("t1",))],
)
def test_a_file_is_not_taken_for_another_contrast_than_its_name_says(pelvis, files, trained):
    mrs = [with_provenance(pelvis.mr[:], source=file) for file in files]
    with pytest.raises(InputError, match="name says t2"):
        contrast_names(mrs, (), trained)
    assert contrast_names(mrs, trained, trained) == trained


@pytest.mark.parametrize(("files", "trained"), [(["t1.mha", "in.mha"], ("t1", "t2")), (["visit_t2.mha"], ("t1",))])
def test_a_name_that_contradicts_nothing_leaves_the_models_order(pelvis, files, trained):
    assert contrast_names([with_provenance(pelvis.mr[:], source=file) for file in files], (), trained) == trained


@pytest.mark.parametrize("is_padded", [False, True])
@pytest.mark.parametrize("part", [np.s_[:, :, 8:], np.s_[25:, :, :]])
def test_where_a_second_contrast_ends_the_ct_has_no_data(pelvis, part, is_padded):
    first, second = pelvis.mrs["in-phase"], pelvis.mrs["ute2"][part]
    covered, body = images.coverage(second, first), body_of(pelvis)
    second = images.resample(second, first, 0.0) if is_padded else second
    settings = SynthesisSettings.from_values({"method": "water", "contrasts": ("t1", "t2"), "correct_bias": False})
    missing = no_data(synthesize([first, second], settings).ct)
    assert missing[body & ~covered].mean() > 0.97 and not missing[covered].any()


def test_a_single_slice_is_refused_whichever_way_it_comes_in(pelvis, model):
    with pytest.raises(InputError, match="single slice"):
        synthesize([pelvis.mrs[name][:, :, 10:11] for name in FAT_FIRST], SynthesisSettings(), model)
