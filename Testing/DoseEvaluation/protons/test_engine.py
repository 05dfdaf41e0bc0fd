import dataclasses

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines import proton_physics
from DoseEvaluationLib.engines.bragg_curve import bragg_curve
from DoseEvaluationLib.engines.fan import fan_through
from DoseEvaluationLib.engines.pencil_beam import PencilBeam, SpotFluence
from DoseEvaluationLib.engines.proton_machine import GENERIC
from DoseEvaluationLib.ion_plan import Layer, RangeShifter
from DoseEvaluationLib.recalculation import dose_grid, recalculate
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import corners_mm, resample, values_of
from DoseReadyLib.provenance import Provenance, provenance_of, with_provenance
from Testing.DoseEvaluation.protons import phantoms
from Testing.DoseEvaluation.protons.phantoms import depth_dose, fall_off_mm, field, tank

PSTAR_RANGE_MM = {70: 40.80, 100: 77.18, 150: 157.75, 200: 259.59, 225: 317.42}
PSTAR_150_MEV_CM2_PER_G = 5.445
SETTINGS = DoseSettings(proton_engine="pencil-beam")


def profile(plan, ct, body, y_mm):
    line = phantoms.grid((-70, y_mm - 0.5, -0.5), (70, y_mm + 0.5, 0.5), (0.5, 1, 1))
    return phantoms.axes_mm(line)[0].ravel(), values_of(recalculate(plan, ct, SETTINGS, body, line)).ravel()


def sigma_mm(x_mm, dose):
    return (fall_off_mm(x_mm, dose, 0.5) + fall_off_mm(-x_mm[::-1], dose[::-1], 0.5)) / 2.355


@pytest.mark.parametrize("mev", PSTAR_RANGE_MM)
def test_r80_of_the_3d_dose_in_water_is_the_nist_range(mev):
    found_mm = fall_off_mm(*depth_dose(field(mev, 12, sources_mm=(2000, 2000)), *tank(340, 30)))
    assert found_mm == pytest.approx(PSTAR_RANGE_MM[mev], abs=0.5)


@pytest.mark.parametrize("mev", [70, 100])
@pytest.mark.parametrize("surface_mm", [0, 0.5, 1, 1.5])
def test_the_default_grid_shows_the_nist_range_of_a_sharp_peak_wherever_its_voxels_lie(mev, surface_mm):
    ct, body = tank(90, 30, surface_mm=surface_mm, spacing_mm=(4, 0.5, 4))
    dose = recalculate(field(mev, 0), ct, DoseSettings(), body)
    found_mm = fall_off_mm(phantoms.axes_mm(dose)[1].ravel(), values_of(dose).sum(axis=(0, 2))) - surface_mm
    assert found_mm == pytest.approx(PSTAR_RANGE_MM[mev], abs=0.5)
    assert any("finer than the 2 mm" in note for note in provenance_of(dose).notes)


def test_only_a_sharp_distal_edge_costs_a_finer_grid():
    small, whole_body = tank()[0], phantoms.grid((0, 0, 0), (600, 600, 1000), 20)
    beam = field(70).beams[0]
    layers = tuple(dataclasses.replace(beam.layers[0], energy_mev=mev) for mev in range(70, 100, 2))
    sloping = dataclasses.replace(field(70), beams=(dataclasses.replace(beam, layers=layers),))
    assert dose_grid(small, SETTINGS, field(70)).GetSpacing()[0] < 2
    for ct, plan in [(small, field(150)), (small, sloping), (whole_body, field(70))]:
        assert dose_grid(ct, SETTINGS, plan).GetSpacing() == (2, 2, 2)
    assert dose_grid(small, DoseSettings(dose_spacing_mm=3), field(70)).GetSpacing() == (3, 3, 3)


@pytest.mark.parametrize(("mev", "width_mm", "spot_mm"), [(70, 1.7, 7.0), (230, 8.5, 2.7)])
def test_peak_width_and_spot_size_are_those_of_the_published_machine(mev, width_mm, spot_mm):
    curve = bragg_curve(GENERIC.source(mev))
    assert phantoms.peak_width_mm(curve.depths_mm, curve.total_mev_per_mm) == pytest.approx(width_mm, abs=0.05)
    assert sigma_mm(*profile(field(mev, 0), *tank(20), 1)) == pytest.approx(spot_mm, abs=0.15)


def test_oxygen_has_the_cross_sections_of_icru_63():
    mev, nuclei_per_barn_mm = np.array([20.0, 50, 70, 100, 200]), 0.003343
    inelastic_barn = proton_physics.nonelastic_per_mm(mev) / nuclei_per_barn_mm
    elastic_barn = proton_physics.oxygen_elastic_per_mm(mev[2:]) / nuclei_per_barn_mm
    assert inelastic_barn == pytest.approx([0.535, 0.401, 0.333, 0.297, 0.295], rel=0.025)
    assert elastic_barn == pytest.approx([0.453, 0.241, 0.0755], rel=0.06)


def test_entrance_dose_is_fluence_times_stopping_power_times_rbe_for_every_fraction():
    plan = dataclasses.replace(field(150, 48), fractions=3)
    electronic_gy = 1e8 / 0.4**2 * PSTAR_150_MEV_CM2_PER_G * 1.602e-10
    # Nuclear fragments add a few percent.
    assert 1.0 < depth_dose(plan, *tank(20))[1][2] / (3 * 1.1 * electronic_gy) < 1.05


def test_a_diverging_field_falls_with_the_inverse_square():
    _, parallel = depth_dose(field(200, 60), *tank(120, 90))
    y_mm, diverging = depth_dose(field(200, 60, sources_mm=(1500, 2500)), *tank(120, 90))
    assert diverging[200] / parallel[200] == pytest.approx(1500 / (1500 + y_mm[200]) * 2500 / (2500 + y_mm[200]), 0.003)


def test_scattering_widens_a_spot_by_2_2_percent_of_its_range():
    """Preston and Koehler's rule for the end of the range in water."""
    at_skin, at_peak = (sigma_mm(*profile(field(200, 0), *tank(280), y_mm)) for y_mm in (1, 257))
    assert np.sqrt(at_peak**2 - at_skin**2) == pytest.approx(0.022 * PSTAR_RANGE_MM[200], rel=0.1)


def test_a_tenth_of_a_deep_spots_dose_lies_in_a_halo_far_beyond_its_core():
    """Monte Carlo double-Gaussian fits (matRad) put 11% in a 23 mm halo here, so about 8% lies beyond 18 mm."""
    x_mm, dose = profile(field(200, 0), *tank(280), 130)
    rings = dose * abs(x_mm)
    assert 0.05 < rings[abs(x_mm) > 18].sum() / rings.sum() < 0.13


def test_a_range_shifter_takes_its_thickness_off_the_range_and_widens_the_spot_over_the_air_gap():
    near, far = (field(150, 0, shifter=RangeShifter(75, gap_mm)) for gap_mm in (100, 300))
    assert fall_off_mm(*depth_dose(far, *tank(100))) == pytest.approx(PSTAR_RANGE_MM[150] - 75, abs=0.5)
    near_mm, far_mm = (sigma_mm(*profile(plan, *tank(100), 1)) for plan in (near, far))
    # Highland's formula gives 25 mrad, from about 35 mm inside the shifter.
    assert np.sqrt((far_mm**2 - near_mm**2) / (335**2 - 135**2)) == pytest.approx(0.025, rel=0.1)


def test_two_centimetres_of_bone_shorten_the_range_by_their_extra_water_thickness():
    ct, body = tank(inside=lambda x, y, z: np.where(abs(y - 30) < 10, phantoms.BONE_HU, 0))
    expected_mm = PSTAR_RANGE_MM[150] - 20 * (phantoms.BONE_STOPPING_POWER - 1)
    assert fall_off_mm(*depth_dose(field(150), ct, body)) == pytest.approx(expected_mm, abs=0.3)


def test_a_bone_that_shadows_half_a_spot_splits_its_peak_in_two():
    ct, body = tank(
        inside=lambda x, y, z: np.where((abs(y - 30) < 20) & (x > 1), phantoms.BONE_HU, 0), spacing_mm=(1, 2, 4)
    )
    dose = recalculate(field(150, 0), ct, SETTINGS, body)
    y_mm, summed = phantoms.axes_mm(dose)[1].ravel(), values_of(dose).sum(axis=(0, 2))
    behind_bone, between, beside_bone = (summed[abs(y_mm - at_mm) < 3].max() for at_mm in (127, 138, 155))
    assert min(behind_bone, beside_bone) > 1.4 * between


def test_the_dose_in_the_last_slices_is_that_of_a_body_that_goes_on():
    short, plan = phantoms.limb(high_mm=(70, 70, 5)), field(100, 20)
    expected, found = (values_of(recalculate(plan, ct, SETTINGS, grid=short)) for ct in (phantoms.limb(), short))
    assert np.abs(found - expected).max() < 0.01 * expected.max()


def test_padding_is_air_and_the_couch_is_left_out():
    ct, body = tank(100)
    with_couch = phantoms.painted(ct, lambda x, y, z: np.where(y > 0, 0, np.where(y < -12, 300, -3024)))
    dose = recalculate(field(100), with_couch, SETTINGS, body)
    assert values_of(dose) == pytest.approx(values_of(recalculate(field(100), ct, SETTINGS, body)))
    assert any("couch" in note for note in provenance_of(dose).notes)


@pytest.mark.parametrize("storage", ["RAI", "PSL", "oblique"])
def test_the_dose_does_not_depend_on_how_the_ct_is_stored(storage):
    ct, plan = phantoms.limb(), field(100, 12, geometry=BeamGeometry((0, 0, 0), 70.0, 10.0), sources_mm=(2000, 2500))
    if storage == "oblique":
        box = phantoms.grid((-90, -90, -45), (90, 90, 45), 1.5)
        turn = Rotation.from_rotvec((0.1, 0.05, 0.5)).as_matrix()
        box.SetDirection(turn.ravel().tolist())
        box.SetOrigin((turn @ box.GetOrigin()).tolist())
        stored = resample(ct, box, -1000)
    else:
        stored = sitk.DICOMOrient(ct, storage)
    middle = phantoms.grid((-36, -36, -20), (36, 36, 20), 3)
    expected, found = (values_of(recalculate(plan, image, SETTINGS, grid=middle)) for image in (ct, stored))
    assert np.abs(found - expected).mean() < (0.004 if storage == "oblique" else 1e-5) * expected.max()


def test_a_prone_patient_gets_from_below_what_a_supine_one_gets_from_above():
    supine, prone = (
        values_of(recalculate(field(90, 12, geometry=BeamGeometry((5, 0, 0), *view)), phantoms.limb(), SETTINGS))
        for view in ((30.0, 0.0, "HFS"), (210.0, 0.0, "HFP"))
    )
    assert np.abs(prone - supine).max() < 1e-3 * supine.max()


def test_the_optimisers_gradient_is_the_transpose_of_the_dose():
    random = np.random.default_rng(0)
    powers = phantoms.painted(phantoms.grid((-40, 0, -40), (40, 120, 40), 4), lambda x, y, z: 0.3 + (x * z > 0))
    layers = tuple(Layer(mev, random.uniform(-15, 15, (9, 2)), np.ones(9)) for mev in (120.0, 150.0, 135.0))
    beam = dataclasses.replace(field(100, shifter=RangeShifter(40, 90)).beams[0], layers=layers)
    fan = fan_through(beam.geometry, (2000, 2500), beam.spots_mm, 20, corners_mm(powers), 3, 2)
    spots = SpotFluence(beam, fan, 0)
    engine = PencilBeam(spots, fan, fan.integrals(powers, "cpu"), slice(3, 60), "cpu")
    weights, probe = random.uniform(0, 1e8, 27), random.uniform(0, 1, engine.fan.shape)
    assert (engine.dose_gy(spots.of(weights)) * probe).sum() == pytest.approx(
        weights @ spots.transposed(engine.transposed(probe)), rel=1e-4
    )


def test_a_beam_may_leave_but_not_enter_where_the_image_cuts_the_body():
    ct = phantoms.limb(low_mm=(-30, -70, -50))
    leaving, entering = (field(150, 12, geometry=BeamGeometry((0, 0, 0), angle)) for angle in (90.0, 270.0))
    assert values_of(recalculate(leaving, ct, SETTINGS))[:, :, 0].max() > 0
    with pytest.raises(InputError, match=r"cuts the body where 100% of Beam 1 \(gantry 270°\) enters"):
        recalculate(entering, ct, SETTINGS)


@pytest.mark.parametrize(("isocentre_mm", "cause"), [((200, 0, 0), "misses the body"), ((0, 3000, 0), "far from")])
def test_a_plan_for_another_place_is_refused(isocentre_mm, cause):
    with pytest.raises(InputError, match=cause):
        recalculate(field(100, geometry=BeamGeometry(isocentre_mm, 0.0)), phantoms.limb(), SETTINGS)


def test_a_plan_in_another_frame_of_reference_is_refused():
    plan = dataclasses.replace(field(100), provenance=Provenance(frame_of_reference_uid="1.2.3"))
    with pytest.raises(InputError, match="different frames"):
        recalculate(plan, with_provenance(phantoms.limb(), frame_of_reference_uid="1.2.4"), SETTINGS)
