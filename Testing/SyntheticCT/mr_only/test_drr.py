import subprocess

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pytest import approx
from scipy import ndimage

from DoseEvaluationLib.plans import write_plan
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import write_image
from DoseReadyLib.images import image_like, resample, values_of
from DoseReadyLib.phantoms import generate
from DoseReadyLib.provenance import with_provenance
from SyntheticCTLib.mr_only.drr import make_drrs
from SyntheticCTLib.mr_only.projection import image_plane, project
from SyntheticCTLib.mr_only.settings import DrrSettings
from SyntheticCTLib.mr_only.views import View, read_plan_views
from Testing.Benchmarks._plastimatch_drr import plastimatch_drr
from Testing.DoseEvaluation._blocks import X_MM, Y_MM, Z_MM, on_grid, water_hu
from Testing.DoseEvaluation.test_evaluation_engines import photons
from Testing.SyntheticCT.mr_only._cases import points_mm

BEAD = np.exp(-((X_MM - 40) ** 2 + (Y_MM + 30) ** 2 + (Z_MM - 20) ** 2) / 50)
WITH_BEAD = on_grid(water_hu() + 2000 * BEAD)
SMALL = {"isocentre_mm": (0, 0, 0), "field_size_mm": 200, "pixel_mm": 1}


def right_and_up_mm(values):
    row, column = np.subtract(ndimage.center_of_mass(np.squeeze(values)), (values.shape[-1] - 1) / 2)
    return column, -row


@pytest.fixture(scope="module")
def pelvis():
    return generate("pelvis", 1, spacing_mm=(3, 3, 3)).ct


@pytest.mark.parametrize(
    ("position", "view", "gantry_deg", "right", "up", "towards_source_mm", "sides"),
    [
        ("HFS", "ap", 0, 40, 20, 30, "LF"),
        ("HFS", "left", 90, -30, 20, 40, "PF"),
        ("HFS", "right", 270, 30, 20, -40, "AF"),
        ("HFP", "ap", 180, 40, 20, 30, "LF"),
        ("HFP", "0", 0, -40, 20, -30, "RF"),
        ("FFS", "ap", 0, -40, -20, 30, "RH"),
        ("FFS", "left", 270, 30, -20, 40, "AH"),
        ("FFP", "pa", 0, 40, -20, -30, "LH"),
        ("HFDL", "right", 0, 30, 20, -40, "AF"),
        ("HFDR", "ap", 270, 40, 20, 30, "LF"),
        ("FFDL", "0", 0, -30, -20, -40, "PH"),
        ("FFDR", "left", 0, 30, -20, 40, "AH"),
    ],
)
def test_a_bead_is_seen_from_the_source_and_magnified(position, view, gantry_deg, right, up, towards_source_mm, sides):
    (drr,) = make_drrs(with_provenance(WITH_BEAD, patient_position=position), DrrSettings((view,), **SMALL)).drrs
    assert drr.view.geometry.gantry_deg == gantry_deg and "".join(drr.view.sides[:2]) == sides
    expected = np.multiply((right, up), 1000 / (1000 - towards_source_mm))
    assert right_and_up_mm(values_of(drr.bone)) == approx(expected, abs=0.1)


@pytest.mark.parametrize(("gantry_deg", "couch_deg"), [(0, 0), (45, 0), (200, 30), (90, 90), (55, 45)])
@pytest.mark.parametrize("storage", ["LPS", "SRA"])
def test_a_gaussian_projects_to_its_known_integral_from_any_side(gantry_deg, couch_deg, storage):
    blob = on_grid(np.exp(-((X_MM - 10) ** 2 + (Y_MM + 5) ** 2 + (Z_MM - 8) ** 2) / (2 * 14**2)))
    blob = sitk.DICOMOrient(blob, storage)
    view = View("", BeamGeometry((5, 0, -10), gantry_deg, couch_deg), 1000.0)
    plane, source_mm = image_plane(view, 200, 2), np.array([5, 0, -10]) - 1000 * view.axes[:, 2]
    rays = points_mm(plane)[0] - source_mm
    miss_mm = np.linalg.norm(np.cross(rays, (10, -5, 8) - source_mm), axis=-1) / np.linalg.norm(rays, axis=-1)
    expected_mm = 14 * np.sqrt(2 * np.pi) * np.exp(-(miss_mm**2) / (2 * 14**2))
    assert np.abs(project(values_of(blob), blob, view, plane) - expected_mm).max() < 0.025 * expected_mm.max()


@pytest.mark.parametrize("gantry_deg", [0, 90, 215])
def test_plastimatch_sees_the_bead_at_the_same_place(program, tmp_path, gantry_deg):
    program("plastimatch")
    sitk.WriteImage(on_grid(BEAD), tmp_path / "bead.mha")
    view = View("", BeamGeometry((5, 0, -10), gantry_deg), 1000.0)
    theirs = plastimatch_drr(tmp_path / "bead.mha", (5, 0, -10), gantry_deg, 200, 200, "none")
    ours = project(BEAD.astype(np.float32), WITH_BEAD, view, image_plane(view, 200, 1))
    assert right_and_up_mm(ours) == approx(right_and_up_mm(theirs), abs=0.1)


@pytest.mark.parametrize(("views", "is_cropped"), [(("ap", "left"), False), (("45", "315"), True)])
def test_a_known_shift_of_fainter_bones_is_the_set_up_error(pelvis, views, is_cropped):
    moved = resample(pelvis, pelvis, -1000.0, sitk.TranslationTransform(3, (-3.3, 2.1, -4.4)))
    moved = image_like(np.minimum(values_of(moved), 0.7 * values_of(moved)), pelvis)
    cts = [ct[:, :, 12:-12] if is_cropped else ct for ct in (moved, pelvis)]
    assert make_drrs(cts[0], DrrSettings(views, pixel_mm=2), reference=cts[1]).error.shift_mm == approx(
        (3.3, -2.1, 4.4), abs=0.3
    )


def test_opposed_views_or_a_ct_without_bone_give_no_set_up_error(pelvis):
    opposed = make_drrs(pelvis, DrrSettings(("ap", "pa"), pixel_mm=2), reference=pelvis)
    assert opposed.error.shift_mm is None and opposed.error.views[0].bone_dice == 1
    water = image_like(np.minimum(values_of(pelvis), 0), pelvis)
    boneless = make_drrs(water, DrrSettings(pixel_mm=2), reference=pelvis)
    assert boneless.summary()["setup_error_mm"] is None and boneless.error.views[0].bone_dice == 0


def test_a_plans_beams_become_valid_rt_images(doseready, program, tmp_path):
    write_image(WITH_BEAD, tmp_path / "ct.mha")
    plan = write_plan(photons(0, 90, couch_deg=90), tmp_path / "plan.dcm")
    run = doseready("drr", tmp_path / "ct.mha", "--plan", plan, "--pixel-mm", 1, "--out", tmp_path / "drrs", "--json")
    assert [view["view"] for view in run.json["views"]] == ["beam-1", "beam-2"]
    file = tmp_path / "drrs" / "beam-1.dcm"
    checked = subprocess.run([program("dciodvfy"), file], capture_output=True, text=True)
    assert "RTImage" in checked.stderr and "Error" not in checked.stderr
    dataset = pydicom.dcmread(file)
    assert dataset.ReferencedRTPlanSequence[0].ReferencedSOPInstanceUID == pydicom.dcmread(plan).SOPInstanceUID
    row, column = ndimage.center_of_mass(dataset.pixel_array > 3500)
    # The couch has turned anticlockwise from above, so the head is to the left and the patient's left to the gantry.
    expected_mm = np.multiply((-20, 40), 1000 / 970)
    assert np.add(dataset.RTImagePosition, (column, -row)) == approx(expected_mm, abs=0.6)
    assert "is a RTIMAGE" in doseready("drr", tmp_path / "drrs" / "beam-1.nrrd", "--out", tmp_path / "again").refusal


def test_set_up_beams_of_a_clinical_plan_get_a_view_too(real_data):
    (file,) = (f for f in (real_data("photon-brain-raystation") / "vmat").iterdir() if f.name.startswith("RP"))
    assert len(read_plan_views(file).views) == len(pydicom.dcmread(file, force=True).BeamSequence) > 8


def test_an_isocentre_outside_the_ct_is_refused():
    with pytest.raises(InputError, match="lies outside"):
        make_drrs(WITH_BEAD, DrrSettings(isocentre_mm=(0, 0, 300)))
