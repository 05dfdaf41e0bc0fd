import math

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib.contrasts import CONTRASTS
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import mask_of, resample, values_of, voxel_volume_cc
from DoseReadyLib.phantoms import generate, tissues
from DoseReadyLib.phantoms.breathing import breathe
from DoseReadyLib.phantoms.canvas import Canvas, Palette
from DoseReadyLib.phantoms.mr_signal import Echo
from DoseReadyLib.phantoms.pelvis import generate_pelvis
from DoseReadyLib.provenance import SIMULATED, provenance_of


@pytest.fixture(scope="module")
def head():
    return generate("head", 2, CONTRASTS, 2.0)


@pytest.fixture(scope="module")
def thorax():
    return generate("thorax", 2, CONTRASTS, 4.0)


def inside(patient, *names):
    return np.any([mask_of(patient.structures.named(name).mask) for name in names], axis=0)


def volume_cc(patient, *names):
    return inside(patient, *names).sum() * voxel_volume_cc(patient.ct)


def between(patient, low_hu, high_hu):
    hu = values_of(patient.ct)
    return inside(patient, "Body") & (hu > low_hu) & (hu < high_hu)


def median(patient, contrast, where):
    return np.median(values_of(patient.mrs[contrast])[where])


def test_a_gradient_echo_is_strongest_at_the_ernst_angle():
    angles = np.arange(1, 30, 0.05)
    signal = [Echo(6, 2, angle).signal(tissues.Relaxation(1000, 50, 25)) for angle in angles]
    assert angles[np.argmax(signal)] == pytest.approx(math.degrees(math.acos(math.exp(-6 / 1000))), abs=0.05)


@pytest.mark.parametrize("offset_mm", [0.0, 0.7, 2.0])
def test_a_bone_thinner_than_a_voxel_keeps_its_mass(offset_mm):
    points_mm = np.mgrid[0:1, 0:1, -10:11][::-1].astype(np.float32) * 4
    flat = np.zeros((2, 2, 2), np.float32)
    canvas = Canvas(points_mm, 4.0, Palette(flat, flat, lambda tissue: tissue))
    canvas.paint(points_mm[0] - offset_mm, tissues.CORTEX, (0.8, tissues.AIR))
    assert (canvas.hu + 1000).sum() * 4 == pytest.approx(0.8 * (tissues.CORTEX.hu + 1000), rel=1e-3)


def test_bone_and_air_are_both_dark_on_t1_and_only_the_ultrashort_echo_parts_them(head):
    # The tables are thinner than a voxel, so even the densest voxels hold some marrow or displaced fat.
    bone, air, brain = between(head, 1150, 1500), between(head, -1100, -950), inside(head, "Brain")
    assert air.sum() * voxel_volume_cc(head.ct) > 30
    assert max(median(head, "t1", bone), median(head, "t1", air)) < 0.5 * median(head, "t1", brain)
    assert median(head, "ute1", bone) > 5 * median(head, "ute1", air)
    assert median(head, "ute2", bone) < 0.5 * median(head, "ute1", bone)
    assert 0.9 < median(head, "ute2", brain) / median(head, "ute1", brain) < 1


def test_the_eye_is_darker_than_brain_on_t1_and_brighter_on_t2(head):
    eyes, brain = inside(head, "Eye_L", "Eye_R"), inside(head, "Brain")
    assert median(head, "t1", eyes) < 0.7 * median(head, "t1", brain)
    assert median(head, "t2", eyes) > 1.5 * median(head, "t2", brain)


def test_the_heads_target_lies_beside_air_and_bone(head):
    near = values_of(head.ct)[ndimage.distance_transform_edt(~inside(head, "PTV"), 2.0) < 20]
    assert near.min() < -900 and near.max() > 1000


def test_dixon_water_and_fat_add_up_to_the_in_phase_image_and_differ_by_the_opposed(thorax):
    in_phase, opposed, fat, water = (values_of(thorax.mrs[n]) for n in ("in-phase", "opposed-phase", "fat", "water"))
    adipose, heart = ndimage.binary_erosion(between(thorax, -130, -75)), inside(thorax, "Heart")
    for tissue in (adipose, heart):
        assert np.median((water + fat)[tissue] / in_phase[tissue]) == pytest.approx(1, abs=0.06)
        assert np.median(np.abs(water - fat)[tissue] / opposed[tissue]) == pytest.approx(1, abs=0.06)
    fraction = fat / (fat + water)
    assert np.median(fraction[adipose]) > 0.85 and np.median(fraction[heart]) < 0.1


def test_fat_is_displaced_along_the_readout_by_its_frequency_over_the_bandwidth():
    patient = generate("pelvis", 1, ("t2", "ute2"), (1.0, 8.0, 8.0))
    t2, radial = (np.gradient(values_of(mr), axis=2) for mr in patient.mrs.values())
    lags = np.arange(-3, 4)
    assert lags[np.argmax([(t2 * np.roll(radial, lag, axis=2)).sum() for lag in lags])] == round(434 / 360)


@pytest.mark.parametrize("contrast", CONTRASTS)
def test_the_background_of_every_contrast_is_rayleigh_distributed(thorax, contrast):
    air = values_of(thorax.mrs[contrast])[~ndimage.binary_dilation(inside(thorax, "Body"), iterations=2)]
    assert air.mean() / air.std() == pytest.approx(np.sqrt(np.pi / (4 - np.pi)), rel=0.02)


def test_organs_have_an_adult_size(head, thorax):
    assert 1000 < volume_cc(head, "Brain") < 1700
    assert 5 < volume_cc(head, "Eye_L") < 9
    assert 450 < volume_cc(thorax, "Heart") < 1000
    assert 1000 < volume_cc(thorax, "Lung_L") < volume_cc(thorax, "Lung_R") < 2800


def test_the_lung_is_denser_towards_the_back_and_the_heart_lies_to_the_left(thorax):
    hu, lungs = values_of(thorax.ct), ndimage.binary_erosion(inside(thorax, "Lung_L", "Lung_R"))
    front, back = np.array_split(hu[lungs][np.argsort(np.nonzero(lungs)[1])], 2)
    assert -900 < np.median(front) < np.median(back) - 20 < -650
    assert ndimage.center_of_mass(inside(thorax, "Heart"))[2] > ndimage.center_of_mass(inside(thorax, "Body"))[2] + 2


@pytest.mark.parametrize("site", ["head", "thorax"])
def test_the_true_transform_brings_the_planning_ct_back_to_the_mr(site, request):
    patient = request.getfixturevalue(site)

    def error_hu(transform):
        moved = resample(patient.planning_ct, patient.ct, -1000, transform)
        return np.abs(values_of(moved) - values_of(patient.ct))[inside(patient, "Body")].mean()

    assert error_hu(patient.mr_to_planning_ct) < error_hu(None) / 3
    assert all(SIMULATED in provenance_of(image).notes for image in (*patient.mrs.values(), patient.planning_ct))


@pytest.mark.parametrize(("site", "spacing_mm"), [("head", 5.0), ("thorax", 8.0)])
def test_seeds_give_different_patients_whose_cross_sections_are_in_view(site, spacing_mm):
    patients = [generate(site, seed, spacing_mm=spacing_mm) for seed in range(5)]
    for patient, other in zip(patients, patients[1:] + patients[:1], strict=True):
        assert np.abs(values_of(patient.ct) - values_of(other.ct))[inside(patient, "Body")].mean() > 80
        assert volume_cc(patient, "PTV") > 5
        for hu in map(values_of, (patient.ct, patient.planning_ct)):
            assert max(hu[:, 0].max(), hu[:, -1].max(), hu[:, :, 0].max(), hu[:, :, -1].max()) < -900


def test_an_image_does_not_depend_on_which_others_are_asked_for():
    several, alone, plain = (
        generate("pelvis", 3, CONTRASTS, 8),
        generate("pelvis", 3, ["fat"], 8),
        generate_pelvis(3, 8),
    )
    for first, second in [(several.mrs["fat"], alone.mr), (several.mr, plain.mr), (alone.ct, plain.ct)]:
        assert np.array_equal(values_of(first), values_of(second))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("knee", 1), "pelvis, head, thorax"),
        (("head", -1), "seed"),
        (("head", 1, ["flair"]), "flair"),
        (("head", 1, []), "one or more"),
        (("head", 1, ["t1"], (2, 2)), "one, or three"),
        (("thorax", 1, ["t1"], 0.5), "larger voxels"),
    ],
)
def test_what_cannot_be_generated_is_refused(arguments, cause):
    with pytest.raises(InputError, match=cause):
        generate(*arguments)


def test_a_breath_inflates_the_lungs_keeps_their_mass_and_comes_with_its_true_motion(thorax):
    exhale, inhale = breathe(2, [0, 30], 4.0)
    jacobian = sitk.DisplacementFieldJacobianDeterminant(inhale.to_exhale.GetDisplacementField())
    assert values_of(jacobian).min() > 0
    assert np.abs(values_of(exhale.ct) - values_of(thorax.ct)).max() < 100

    def mass(state):
        return (values_of(state.ct) + 1000)[inside(state, "Lung_L", "Lung_R")].sum()

    assert 300 < volume_cc(inhale, "Lung_L", "Lung_R") - volume_cc(exhale, "Lung_L", "Lung_R") < 1000
    assert mass(inhale) == pytest.approx(mass(exhale), rel=0.04)
    before, after = (np.array(ndimage.center_of_mass(inside(state, "PTV")))[::-1] for state in (exhale, inhale))
    before_mm, after_mm = (exhale.ct.TransformContinuousIndexToPhysicalPoint(index) for index in (before, after))
    assert after_mm[2] < before_mm[2] - 2
    assert inhale.to_exhale.TransformPoint(after_mm) == pytest.approx(before_mm, abs=1.0)
    assert volume_cc(inhale, "SpinalCord") == volume_cc(exhale, "SpinalCord")


def test_a_breath_beyond_the_model_is_refused():
    with pytest.raises(InputError, match="0 to 30 mm"):
        breathe(1, [10, 60])
