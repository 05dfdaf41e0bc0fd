import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import stats
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from sklearn import metrics

from DoseEvaluationLib.engines.calibration import Calibration, Curve
from DoseEvaluationLib.image_metrics import compare_images
from DoseEvaluationLib.image_settings import ImageSettings
from DoseEvaluationLib.report.image_plots import image_figures
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, mask_of, values_of
from DoseReadyLib.provenance import with_provenance
from Testing.analytic import PATIENT_POSITIONS, field
from Testing.DoseEvaluation.test_image_metrics import GRID, image_of, in_body, limb, textures

DENSITY = Calibration((Curve("stopping_power", (-1000, 0, 1000), (0, 1, 2), "1 + HU / 1000"),))
FINE = {"size": (90, 90, 9), "spacing_mm": 2.0}


def compare(reference, test, mask=None, filled=None, **settings):
    return compare_images(reference, test, ImageSettings(**settings), mask, filled=filled, calibration=DENSITY)


def water(x, y, z):
    return np.where((abs(x) < 60) & (abs(y) < 40), 0, -1000)


@pytest.fixture(scope="module")
def random_pair():
    """Whole CT numbers from air to dense bone, so that many lie exactly on a limit."""
    reference, test = (np.rint(np.clip(2.2 * hu - 500, -1000, None)) for hu in textures((20, 32, 40)))
    inside = np.zeros(reference.shape, bool)
    inside[2:18, 3:, :33] = True
    return reference, test, inside, compare(image_of(reference), image_of(test), image_of(inside))


def test_tissue_figures_agree_with_scikit_learn(random_pair):
    reference, test, inside, result = random_pair
    first, second = reference[inside], test[inside]
    true, found = (np.digitize(hu, (-900, -400, -10, 200)) for hu in (first, second))
    expected = {
        "dice": metrics.f1_score(true, found, average=None),
        "jaccard": metrics.jaccard_score(true, found, average=None),
        "correct_percent": 100 * metrics.recall_score(true, found, average=None),
        "mae_hu": [metrics.mean_absolute_error(first[true == n], second[true == n]) for n in range(5)],
        "me_hu": [second[true == n].mean() - first[true == n].mean() for n in range(5)],
        "volume_cc": np.bincount(true) * 0.008,
    }
    for key, values in expected.items():
        assert [getattr(tissue, key) for tissue in result.tissues.values()] == pytest.approx(values, rel=1e-4), key
    assert result.five_tissue_match_percent == pytest.approx(100 * metrics.accuracy_score(true, found))
    three = (np.digitize(hu, (-400, 200)) for hu in (first, second))
    assert result.correct_percent == pytest.approx(100 * metrics.accuracy_score(*three))
    assert result.fov_mae_hu == pytest.approx(metrics.mean_absolute_error(reference.ravel(), test.ravel()))
    assert result.fov_me_hu == pytest.approx(test.mean() - reference.mean(), rel=1e-4)


def test_bone_detection_agrees_with_scikit_learn_at_every_threshold(random_pair):
    reference, test, inside, result = random_pair
    first, second, curves = reference[inside], test[inside], result.by_threshold
    recalls = metrics.recall_score(first >= 200, second >= 200, average=None)
    assert (result.bone.specificity, result.bone.sensitivity) == pytest.approx(recalls)
    assert result.bone.roc_auc == pytest.approx(metrics.roc_auc_score(first >= 200, second))
    drawn = metrics.auc(result.bone_roc.false_positive_rate, result.bone_roc.sensitivity)
    assert drawn == pytest.approx(result.bone.roc_auc, abs=1e-3)
    assert (curves.threshold_hu[0], curves.threshold_hu[-1]) == (100, 1500)
    for index in (0, 10, 30):
        bone = first >= curves.threshold_hu[index], second >= curves.threshold_hu[index]
        assert curves.dice[index] == pytest.approx(metrics.f1_score(*bone))
        recalls = metrics.recall_score(*bone, average=None)
        assert (curves.specificity[index], curves.sensitivity[index]) == pytest.approx(recalls)


def test_the_bins_agree_with_scipy_and_numpy(random_pair):
    reference, test, inside, result = random_pair
    first, second, edges = reference[inside], test[inside], np.arange(-1000, 3021, 20)
    expected = stats.binned_statistic(first, [abs(second - first), second - first], bins=edges).statistic
    assert np.allclose([result.error_by_hu.mae_hu, result.error_by_hu.me_hu], expected, equal_nan=True)
    assert np.array_equal(result.joint_histogram, np.histogram2d(first, second, edges)[0])


def test_ssim_is_scikit_images_map_averaged_in_the_mask(random_pair):
    reference, test, inside, result = random_pair
    options = {"data_range": 4024, "gaussian_weights": True, "use_sample_covariance": False, "full": True}
    _, similarity = structural_similarity((reference + 1000) * inside, (test + 1000) * inside, **options)
    assert result.ssim == pytest.approx(similarity[inside].mean(), abs=1e-5)


def test_the_synthrad_preset_clips_for_psnr_and_ssim_but_not_for_the_mean_error(random_pair, monkeypatch):
    monkeypatch.setattr("DoseEvaluationLib.similarity.SLAB_SLICES", 4)
    reference, test, inside, _ = random_pair
    reference, test = 3.0 * reference, 2.5 * test
    assert reference.min() < -1024 < 3000 < reference[inside].max()
    result = compare(image_of(reference), image_of(test), image_of(inside), image_preset="synthrad")
    first, second = ((np.clip(hu, -1024, 3000) + 1024) * inside for hu in (reference, test))
    assert result.mae_hu == pytest.approx(metrics.mean_absolute_error(reference[inside], test[inside]))
    assert result.psnr_db == pytest.approx(peak_signal_noise_ratio(first[inside], second[inside], data_range=4024))
    _, similarity = structural_similarity(first, second, data_range=4024, win_size=7, full=True)
    assert result.ssim == pytest.approx(similarity[inside].mean(), abs=1e-5)
    assert "dilated body mask" in compare(field(limb, **GRID), field(limb, **GRID), image_preset="synthrad").notes[0]


def test_surface_distances_agree_with_simpleitk_on_unequal_spacing():
    def bone(x_mm, radius_mm):
        grid = {"size": (44, 30, 16), "spacing_mm": (1, 1.5, 2.5)}
        return field(lambda x, y, z: 900 * ((x - x_mm) ** 2 + y**2 + z**2 < radius_mm**2), **grid)

    images = bone(0, 15), bone(3, 11)
    result = compare(*images, images[0] >= 0).surfaces["bone"]
    surfaces = [sitk.BinaryContour(image > 200) for image in images]
    maps = [sitk.SignedMaurerDistanceMap(one, squaredDistance=False, useImageSpacing=True) for one in surfaces]
    there, back = (np.maximum(values_of(maps[1 - n])[mask_of(surfaces[n])], 0) for n in (0, 1))
    hausdorff = sitk.HausdorffDistanceImageFilter()
    hausdorff.Execute(*surfaces)
    assert result.hausdorff_mm == pytest.approx(hausdorff.GetHausdorffDistance())
    assert result.mean_mm == pytest.approx(np.concatenate([there, back]).mean(), rel=1e-5)
    assert result.hausdorff95_mm == pytest.approx(max(np.percentile(one, 95) for one in (there, back)), rel=1e-5)


def test_a_face_moved_by_6_mm_is_6_mm_away_and_the_images_edge_is_no_surface():
    reference, test = (field(lambda x, y, z, at=at: np.where(y > at, 0, -1000), **FINE) for at in (0, -6))
    assert vars(compare(reference, test, surface_distances="all").surfaces["body"]) == pytest.approx(
        {"mean_mm": 6, "hausdorff95_mm": 6, "hausdorff_mm": 6}
    )


@pytest.mark.parametrize("axes", [None, PATIENT_POSITIONS["on one side"]])
def test_a_slab_of_bone_in_front_lengthens_the_path_by_its_slant_thickness(axes):
    def with_slab(x, y, z):
        return water(x, y, z) + 500 * ((abs(x) < 60) & (abs(y + 20) < 10))

    reference, test = (field(formula, axes=axes, **FINE) for formula in (water, with_slab))
    result = compare(reference, test)
    by_angle = dict(zip(result.path_lengths.gantry_deg, result.path_lengths.difference_mm, strict=True))
    assert result.point_mm == pytest.approx((0, 0, 0))
    assert [by_angle[a] for a in (0, 45, 90, 180, 330)] == pytest.approx([10, 14.142, 0, 0, 11.547], abs=0.01)
    assert result.path_lengths.reference_mm[[0, 18]] == pytest.approx([40, 60], abs=0.01)
    prone = compare(with_provenance(reference, patient_position="HFP"), test)
    assert prone.path_lengths.difference_mm[[0, 36]] == pytest.approx([0, 10], abs=0.01)


def test_added_tissue_lengthens_the_path_and_a_couch_does_not():
    reference = field(lambda x, y, z: np.where((abs(y - 50) < 2) & (abs(x) < 70), 300, water(x, y, z)), **FINE)
    wider_on_the_left = field(lambda x, y, z: np.maximum(water(x, y, z), water(x - 8, y, z)), **FINE)
    paths = compare(reference, wider_on_the_left).path_lengths
    assert paths.difference_mm[::18] == pytest.approx([0, 8, 0, 0], abs=0.01)


def test_a_ray_on_which_the_body_is_cut_off_has_no_length():
    paths = compare(field(water, **FINE), field(water, size=(50, 90, 9), spacing_mm=2.0)).path_lengths
    assert np.isnan(paths.difference_mm[::18]).tolist() == [False, True, False, True]


def test_tissue_beyond_a_field_of_view_given_as_the_mask_is_no_difference_in_path_length():
    narrow = field(lambda x, y, z: np.where(abs(x) < 40, water(x, y, z), -1000), **FINE)
    paths = compare(field(water, **FINE), narrow, field(lambda x, y, z: abs(x) < 40, **FINE)).path_lengths
    assert np.isnan(paths.difference_mm[::18]).tolist() == [False, True, False, True]
    assert compare(field(water, **FINE), narrow).path_lengths.difference_mm[18] == pytest.approx(-20, abs=0.01)


def test_a_point_beyond_the_ct_gives_way_to_the_middle_with_a_note():
    result = compare(field(limb, **GRID), field(limb, **GRID), profile_point_mm=(0, 0, 900))
    assert result.point_mm == pytest.approx((0, 0, 0))
    assert "lies outside" in result.notes[0]


def test_profiles_run_along_the_patients_axes_through_the_given_point():
    def ramp(x, y, z):
        return 2 * x + y - 3 * z

    reference = field(ramp, axes=PATIENT_POSITIONS["feet first"])
    result = compare(reference, field(lambda *p: ramp(*p) + 7), field(lambda *_: 1), profile_point_mm=(3, -5, 8))
    for axis, profile in enumerate(result.profiles.values()):
        assert profile.position_mm == pytest.approx(np.arange(-20, 21, 2))
        expected = ramp(*(profile.position_mm if n == axis else at for n, at in enumerate((3, -5, 8))))
        assert np.allclose([profile.reference_hu, profile.test_hu - 7], expected)


def test_the_point_lies_in_a_leg_and_not_between_two():
    legs = field(lambda x, y, z: np.where((abs(x) - 50) ** 2 + y**2 < 35**2, 0, -1000), size=(48, 30, 24), spacing_mm=4)
    x, y, _ = compare(legs, legs).point_mm
    assert np.hypot(abs(x) - 50, y) < 22


def test_filled_voxels_count_in_no_figure_whatever_they_hold():
    reference, filled = field(limb, **GRID), field(lambda x, y, z: x > 24, **GRID)
    own_hu = values_of(field(lambda x, y, z: limb(x + 4, y, z) + 20 * in_body(x + 4, y, z), **GRID))
    first, second = (
        compare(reference, image_like(np.where(mask_of(filled), hu, own_hu), reference), filled=filled)
        for hu in (values_of(reference), values_of(reference).clip(max=-100))
    )
    assert first.summary() | first.details() == second.summary() | second.details()
    assert first.volume_cc == pytest.approx(0.064 * np.sum(mask_of(field(in_body, **GRID)) & ~mask_of(filled)))
    assert np.isnan(first.path_lengths.difference_mm[[18, 54]]).tolist() == [True, False]


def test_the_command_gives_the_tables_and_uses_the_given_calibration(tmp_path, doseready):
    sitk.WriteImage(field(water, **FINE), tmp_path / "a.mha")
    sitk.WriteImage(field(lambda *p: np.where(water(*p), -1000, 100), **FINE), tmp_path / "b.mha")
    (tmp_path / "curve.csv").write_text("HU,Stopping power\n-1000,0\n0,1\n1000,2\n")
    words = ("compare-images", tmp_path / "a.mha", tmp_path / "b.mha", "--calibration", tmp_path / "curve.csv")
    result = doseready(*words, "--profile-point-mm=-10,0,0", "--json").json
    assert result["tissues"]["soft_tissue"]["me_hu"] == 100
    assert result["path_lengths"]["difference_mm"][::18] == pytest.approx([4, 7, 4, 5], abs=0.01)
    assert "soft tissue" in doseready(*words).out


def test_images_with_no_bone_and_no_skin_still_give_json_and_figures():
    uniform = field(lambda *_: 0)
    result = compare(uniform, uniform, field(lambda *_: 1))
    details = json.loads(json.dumps(result.details(), allow_nan=False))
    assert details["bone"] == {"sensitivity": None, "specificity": 1, "roc_auc": None}
    assert (details["surfaces"], details["path_length_difference"]["angles"]) == ({}, 0)
    assert [name for name, _ in image_figures(result)] == ["ct_numbers", "ct_lines"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tissue_limits_hu": (-900, -400, 300)}, "three rising"),
        ({"profile_point_mm": (1, 2)}, "three coordinates"),
    ],
)
def test_limits_and_points_that_make_no_sense_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        compare(field(limb, **GRID), field(limb, **GRID), **settings)
