import numpy as np
import pytest
import SimpleITK as sitk
from pytest import approx
from scipy import ndimage

from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.images import image_like, mask_of, values_of
from DoseReadyLib.provenance import with_provenance
from DoseReadyLib.structures import StructureSet
from SyntheticCTLib.mr_only.distortion_dose import distortion_dose
from SyntheticCTLib.mr_only.markers import read_markers
from SyntheticCTLib.mr_only.measured_fields import MeasuredField, inverted, read_field
from SyntheticCTLib.mr_only.settings import DistortionDoseSettings, UndistortionSettings
from SyntheticCTLib.mr_only.undistortion import undistort
from Testing.DoseEvaluation._blocks import X_MM, Y_MM, Z_MM, cube, on_grid
from Testing.DoseEvaluation.test_evaluation_engines import PROTONS, WATER
from Testing.SyntheticCT.mr_only._cases import HEADINGS, gradient_error_mm, marker_rows, points_mm, write_markers

PLACES_MM = np.stack([X_MM, Y_MM, Z_MM], axis=-1)
IN_PATIENT = {"field_frame": "patient", "field_axes": "LPS"}
SMALL = {"half_mm": (80, 80, 60), "step_mm": 40}


def ball(places_mm, radius_mm=36):
    return 100 / (1 + np.exp((np.linalg.norm(places_mm, axis=-1) - radius_mm) / 3))


def centre_mm(image):
    return image.TransformContinuousIndexToPhysicalPoint(ndimage.center_of_mass(values_of(image))[::-1])


def corrected(mr, path, **values):
    settings = UndistortionSettings(**values)
    return undistort(mr, settings, read_field(path, settings))


def test_noisy_markers_give_the_coils_field_between_them(tmp_path):
    field = read_field(write_markers(tmp_path / "m.csv", marker_rows(noise_mm=0.3)), UndistortionSettings(**IN_PATIENT))
    misses_mm = np.linalg.norm(field.vectors_mm - gradient_error_mm(points_mm(field.measured)), axis=-1)
    assert misses_mm[mask_of(field.measured)].mean() < 0.15
    assert field.figures["fit_error_mm"] == approx(0.3 * 3**0.5, rel=0.1)


@pytest.mark.parametrize("storage", ["LPS", "ASR"])
def test_a_squeezed_mr_gets_back_its_size_and_its_brightness(tmp_path, storage):
    squeeze = np.array([0.9, 1.0, 0.95])
    mr = sitk.DICOMOrient(on_grid(ball((PLACES_MM - (3, 0, 0)) / squeeze) / squeeze.prod()), storage)
    table = write_markers(tmp_path / "m.csv", marker_rows(lambda true: true * (squeeze - 1) + (3, 0, 0), **SMALL))
    restored = sitk.DICOMOrient(corrected(mr, table, **IN_PATIENT).image, "LPS")
    assert np.abs(values_of(restored) - ball(PLACES_MM)).max() < 1


@pytest.mark.parametrize(
    ("position", "axes", "shown_mm"),
    [("HFS", "LPS", (2, 3, 4)), ("FFS", "LPS", (-2, 3, -4)), ("HFP", "LPS", (-2, -3, 4)), ("HFS", "LAI", (2, -3, -4))],
)
def test_a_scanners_field_stays_with_the_magnet_however_the_patient_lies(tmp_path, position, axes, shown_mm):
    """It also stretches z by 5% from the isocentre, which is 20 mm from the ball: 1 mm away from it."""
    table = write_markers(tmp_path / "m.csv", marker_rows(lambda true: true * (0, 0, 0.05) + (2, 3, 4), (100,) * 3))
    mr = with_provenance(on_grid(ball(PLACES_MM - shown_mm + (0, 0, 1), 24)), patient_position=position)
    result = corrected(mr, table, field_frame="scanner", field_axes=axes, magnet_isocentre_mm=(0, 0, 20))
    assert centre_mm(result.image) == approx((0, 0, 0), abs=0.05)


@pytest.mark.parametrize(
    ("name", "axes", "direction"),
    [("f.mha", "LPS", "true-to-mr"), ("f.nrrd", "RAS", "mr-to-true"), ("f.nii.gz", "LPS", "mr-to-true")],
)
def test_a_field_image_is_followed_in_its_stated_direction(tmp_path, name, axes, direction):
    shown_mm = 1.1 * PLACES_MM + (4, -2, 0)
    true_mm = (PLACES_MM - (4, -2, 0)) / 1.1
    vectors_mm = (shown_mm if direction == "true-to-mr" else true_mm) - PLACES_MM
    sitk.WriteImage(image_like(vectors_mm * ((-1, -1, 1) if axes == "RAS" else 1), WATER), tmp_path / name)
    values = {"field_frame": "patient", "field_axes": axes, "field_direction": direction, "correct_intensity": False}
    restored = corrected(on_grid(ball(true_mm, 30)), tmp_path / name, **values).image
    assert np.abs(values_of(restored) - ball(PLACES_MM, 30)).max() < 1


def test_nifti_displacements_are_ras(tmp_path):
    sitk.WriteImage(image_like(np.zeros_like(PLACES_MM) + np.array([-4, 2, 1]), WATER), tmp_path / "f.nii")
    stored = np.fromfile(tmp_path / "f.nii", "<i2")
    stored[34] = 1006  # intent_code
    stored.tofile(tmp_path / "f.nii")
    stated = {"field_frame": "patient", "field_direction": "true-to-mr"}
    found = read_field(tmp_path / "f.nii", UndistortionSettings(field_axes="RAS", **stated))
    assert found.vectors_mm[0, 0, 0] == approx((4, -2, 1))
    with pytest.raises(InputError, match="RAS"):
        read_field(tmp_path / "f.nii", UndistortionSettings(field_axes="LPS", **stated))


def test_an_offset_of_two_bandwidths_moves_the_image_by_two_acquired_pixels():
    settings = UndistortionSettings(bandwidth_hz=200, readout_pixel_mm=1.5, readout_towards="A")
    mr, b0_hz = on_grid(ball(PLACES_MM - (0, -3, 0))), on_grid(400.0 * (ball(PLACES_MM) > 1))
    assert centre_mm(undistort(mr, settings, b0_hz=b0_hz).image) == approx((0, 0, 0), abs=0.05)


def test_a_body_beyond_the_markers_is_refused_unless_the_field_is_held(tmp_path):
    table = write_markers(tmp_path / "m.csv", marker_rows(lambda true: 0 * true + (2, 0, 0), (40, 40, 20), 20))
    mr = on_grid(ball(PLACES_MM - (2, 0, 0)))
    with pytest.raises(InputError, match="beyond where the distortion was measured"):
        corrected(mr, table, **IN_PATIENT)
    held = corrected(mr, table, beyond_field="hold", **IN_PATIENT)
    assert centre_mm(held.image) == approx((0, 0, 0), abs=0.05) and "lies beyond" in " ".join(held.notes)


def test_a_mistyped_marker_is_named_by_its_line(tmp_path):
    rows = marker_rows(noise_mm=0.2)
    rows[100, 4] += 10
    with pytest.raises(InputError, match="line 102 "):
        read_field(write_markers(tmp_path / "m.csv", rows), UndistortionSettings(**IN_PATIENT))


def test_a_spreadsheets_table_in_another_order_and_unit_is_the_same_table(tmp_path):
    rows = marker_rows(**SMALL)
    lines = ["Grid phantom", "", "No;MR X (cm);MR Y (cm);MR Z (cm);Nominal X (cm);Nominal Y (cm);Nominal Z (cm)"]
    lines += [
        ";".join([str(n), *(f"{mm / 10:.5f}".replace(".", ",") for mm in np.roll(r, 3))]) for n, r in enumerate(rows)
    ]
    (tmp_path / "m.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    markers = read_markers(tmp_path / "m.csv")
    assert np.c_[markers.true_mm, markers.measured_mm] == approx(rows, abs=1e-3)


def test_nothing_about_a_field_is_guessed_and_none_is_applied_twice(doseready, tmp_path):
    table = write_markers(tmp_path / "m.csv", marker_rows(**SMALL))
    write_image(on_grid(ball(PLACES_MM)), tmp_path / "mr.mha")

    def run(*words, mr="mr.mha", out="new.mha"):
        return doseready("undistort", tmp_path / mr, "--field", table, "--out", tmp_path / out, *words)

    assert "--field-frame" in run().refusal
    in_scanner = ("--field-frame", "scanner", "--field-axes", "LPS")
    assert "--patient-position" in run(*in_scanner).refusal
    in_scanner += ("--patient-position", "HFS")
    assert "--magnet-isocentre-mm" in run(*in_scanner).refusal
    in_scanner += ("--magnet-isocentre-mm", "0,0,0")
    assert run(*in_scanner, "--json").json["markers"] == 100 and read_image(tmp_path / "new.mha", "MR")
    assert "already" in run(*in_scanner, mr="new.mha", out="twice.mha").refusal
    table.write_text(table.read_text().replace(HEADINGS, "x1,y1,z1,x2,y2,z2"))
    assert "true_x" in run(*in_scanner, out="other.mha").refusal


def test_skin_drawn_4_mm_too_far_out_stops_protons_4_mm_short():
    vectors_mm = PLACES_MM * (0, 4 / 60, 0)
    field = MeasuredField(vectors_mm, image_like(np.ones(X_MM.shape, bool), WATER))
    settings = DistortionDoseSettings.from_values({"dose_spacing_mm": 4.0} | IN_PATIENT)
    found = distortion_dose(WATER, settings, field, plan=PROTONS, structures=StructureSet((cube("PTV"),)))
    (shift,) = (check for check in found.checks if check.key == "range")
    assert abs(shift.value) == approx(4, abs=0.4) and found.verdict == "fail"
    figures = found.summary()["distortion"]
    assert figures["largest_body_displacement_mm"] == approx(4, abs=0.2)
    assert figures["largest_target_displacement_mm"] == approx(4 * 10 / 60, abs=0.01)


def test_the_inverse_of_a_coils_field_leads_back_also_where_it_leaves_the_grid():
    back_mm, within = inverted(gradient_error_mm(2 * PLACES_MM), WATER, "")
    assert not within.all()
    deep = ndimage.binary_erosion(within)
    assert np.abs(back_mm + gradient_error_mm(2 * (PLACES_MM + back_mm)))[deep].max() < 0.05


def test_a_spreadsheets_error_is_not_taken_for_a_comment(tmp_path):
    table = write_markers(tmp_path / "m.csv", marker_rows(**SMALL))
    table.write_text(table.read_text().replace("\n-80.000,", "\n#N/A,", 1))
    with pytest.raises(InputError, match=r"[Ll]ine 2\b"):
        read_markers(table)
