"""What must hold of any geometry and any dose, beside the known answers in each module's own tests."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from DoseEvaluationLib.agreement import agreement_of
from DoseEvaluationLib.dvh import dose_volume_histograms
from DoseEvaluationLib.gamma import gamma
from DoseEvaluationLib.metric_settings import GammaSettings
from DoseEvaluationLib.surface_distances import surface_distances
from DoseReadyLib.beam_geometry import PATIENT_POSITIONS
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.image_files import WRITTEN_SUFFIXES
from DoseReadyLib.images import corners_mm, image_like, resample, values_of
from DoseReadyLib.structures import Structure, StructureSet
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.scan import square_means
from ScatterCorrectionLib.scanners.reading import read_recording
from Testing.analytic import field
from Testing.ScatterCorrection.scanners import exports

SEEDS = st.integers(0, 10**6)
PLACES_MM = st.tuples(*[st.floats(-500, 500)] * 3)
SPACINGS_MM = st.tuples(*[st.floats(1, 4)] * 3)
TURNS = st.tuples(*[st.floats(-2, 2)] * 3).map(lambda turn: Rotation.from_rotvec(turn).as_matrix())


def noisy(seed, gy=1.0, **grid):
    values = gy * np.random.default_rng(seed).uniform(45, 55, (5, 6, 7))
    return field(lambda *_: values, size=(7, 6, 5), **grid)


def ramp(x, y, z):
    return 100 + 2 * x - y + 3 * z


@given(TURNS, st.sampled_from([1, -1]), PLACES_MM, SPACINGS_MM, st.sampled_from(WRITTEN_SUFFIXES))
def test_a_file_keeps_every_voxel_in_its_place(tmp_path_factory, axes, hand, centre_mm, spacing_mm, suffix):
    image = noisy(0, axes=hand * axes, centre_mm=centre_mm, spacing_mm=spacing_mm)
    write_image(image, path := tmp_path_factory.mktemp("image") / f"image{suffix}")
    np.testing.assert_allclose(corners_mm(read_image(path)), corners_mm(image), atol=1e-3)
    np.testing.assert_equal(values_of(read_image(path)), values_of(image))


@given(TURNS, TURNS, SPACINGS_MM)
def test_resampling_keeps_a_linear_field_between_any_two_grids(axes, other_axes, spacing_mm):
    expected = field(ramp, size=(4, 3, 3), spacing_mm=spacing_mm, axes=other_axes)
    found = resample(field(ramp, size=(12, 12, 12), axes=axes), expected, 0)
    np.testing.assert_allclose(values_of(found), values_of(expected), atol=1e-3)


@given(st.sampled_from(PATIENT_POSITIONS), PLACES_MM, SPACINGS_MM)
def test_a_patient_is_never_mirrored_in_the_scanner_and_comes_back_unchanged(position, isocentre_mm, spacing_mm):
    image, placement = noisy(0, spacing_mm=spacing_mm), Placement(isocentre_mm, position)
    grid = placement.grid_round(image)
    found = placement.to_patient(grid, placement.to_scanner(image, grid))
    assert np.linalg.det(placement.scanner_to_patient()) == pytest.approx(1)
    np.testing.assert_allclose(corners_mm(found), corners_mm(image), atol=1e-6)
    np.testing.assert_allclose(values_of(found), values_of(image), atol=1e-3)


@given(st.integers(5, 20), st.integers(5, 20), st.integers(1, 5), st.floats(-150, 150))
def test_a_binned_pixel_lies_at_the_mean_of_its_parts(rows, columns, factor, shift_mm):
    def places_mm(geometry):
        return np.array(np.meshgrid(geometry.columns_mm()[0], geometry.rows_mm()[0]))

    fine = Geometry.circular([0], (rows, columns), 0.8, centres_mm=(shift_mm, 2))
    np.testing.assert_allclose(places_mm(fine.binned(factor)), square_means(places_mm(fine), factor), atol=1e-9)


@pytest.mark.parametrize("write", [exports.write_elekta, exports.write_truebeam, exports.write_obi])
@given(gantry_deg=st.floats(-180, 180), bead_mm=st.tuples(*[st.floats(-80, 80)] * 3))
def test_a_bead_is_seen_where_cbctrecon_puts_it_in_the_patient(tmp_path_factory, write, gantry_deg, bead_mm):
    """Park et al.'s CbctRecon gives RTK either vendor's rows as they are, with the angle of the treatment head.

    It then takes RTK's x, y and z as the patient's posterior, inferior and left.
    """
    (left, posterior, superior), offsets_mm = bead_mm, np.array([-20.0, 9.0])
    x, y, z = Rotation.from_euler("y", -gantry_deg, degrees=True).apply([posterior, -superior, left])
    column, row = np.rint((np.array([x, y]) * 1536 / (1000 - z) - offsets_mm) / 6.4 + 31.5).astype(int)
    frame = np.full((64, 64), 50_000)
    frame[row, column] = 100
    # From this the writers make files in which RTK finds those offsets.
    stated = Geometry.circular([gantry_deg + 90], (64, 64), 6.4, centres_mm=offsets_mm * (1, -1))
    recording = read_recording(write(tmp_path_factory.mktemp("export") / "scan", stated, [frame]))
    geometry, (row, column) = recording.geometry, divmod(recording.frames.read(0).argmin(), 64)
    source_mm, angle = geometry.sources_mm()[0], geometry.angles_rad[0]
    along_u = geometry.columns_mm()[0, column] * np.array([np.cos(angle), np.sin(angle), 0])
    ray = along_u + np.array([0, 0, geometry.rows_mm()[0, row]]) - 1.536 * source_mm
    assert np.linalg.norm(np.cross(bead_mm - source_mm, ray / np.linalg.norm(ray))) < 3.4


@given(SEEDS, TURNS, PLACES_MM, st.floats(0.03, 3))
def test_gamma_stays_when_both_doses_move_and_scale_together_and_grows_as_criteria_tighten(seed, axes, centre_mm, gy):
    def maps(**changes):
        doses = (noisy(seed + n, **changes) for n in range(2))
        return [values_of(result.map) for result in gamma(*doses, GammaSettings(criteria=("3/3", "2/2")))]

    loose, tight = maps()
    np.testing.assert_allclose(maps(gy=gy, axes=axes, centre_mm=centre_mm)[0], loose, atol=0.02)
    np.testing.assert_allclose(np.minimum(1.5 * loose, 2), tight, atol=0.02)


@given(SEEDS, TURNS, st.floats(1, 99))
def test_a_dvh_is_the_sum_of_its_parts_and_its_figures_keep_their_order(seed, axes, percent):
    dose, labels = noisy(seed, axes=axes), np.pad(np.random.default_rng(seed + 1).integers(3, size=(3, 4, 5)), 1)
    masks = {"one": labels == 1, "other": labels == 2, "both": labels > 0}
    structures = StructureSet(tuple(Structure(name, mask=image_like(mask, dose)) for name, mask in masks.items()))
    *parts, both = dose_volume_histograms(dose, structures).values()
    assert both.volume_cc == pytest.approx(0.008 * np.count_nonzero(labels))
    assert sum(part.cc_at_dose(50) for part in parts) == pytest.approx(both.cc_at_dose(50), abs=0.005 * both.volume_cc)
    assert both.percent_at_dose(both.dose_at_percent(percent)) == pytest.approx(percent, abs=0.05)
    rising = [both.min_gy, both.geud_gy(-10), both.geud_gy(0), both.mean_gy, both.geud_gy(10), both.max_gy]
    assert rising == sorted(rising) and both.geud_gy(1) == pytest.approx(both.mean_gy)


@given(SEEDS, SPACINGS_MM)
def test_surface_distances_are_those_of_scipys_distance_transform_either_way_round(seed, spacing_mm):
    masks = [np.pad(one, 1) for one in np.random.default_rng(seed).random((2, 4, 5, 6)) < 0.3]
    first, second = (mask & ~ndimage.binary_erosion(mask) for mask in masks)
    there, back = (ndimage.distance_transform_edt(~b, spacing_mm)[a] for a, b in ((first, second), (second, first)))
    everywhere = np.ones_like(first)
    for pair in (masks, masks[::-1]):
        found = surface_distances(*pair, everywhere, everywhere, np.array(spacing_mm))
        assert (found.mean_mm, found.hausdorff_mm) == pytest.approx((np.r_[there, back].mean(), max(*there, *back)))


@given(SEEDS, st.integers(3, 12), st.floats(0.1, 100))
def test_agreement_depends_on_neither_unit_sign_nor_the_patients_order(seed, patients, unit):
    differences = np.random.default_rng(seed).normal(0.5, 1, patients)
    plain, other = agreement_of(differences, 2), agreement_of(-unit * differences[::-1], 2 * unit)
    assert (other.lower_limit, other.within_margin) == pytest.approx((-unit * plain.upper_limit, plain.within_margin))
    p_values = [(one.t_p, one.wilcoxon_p, one.equivalence_p) for one in (plain, other)]
    assert p_values[0] == pytest.approx(p_values[1], abs=1e-6)
