import os

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_dose, read_image, write_image
from DoseReadyLib.images import image_like, same_grid
from DoseReadyLib.provenance import Provenance, provenance_of, with_provenance
from Testing.Common.dicom_builders import hu_at, hu_error, voxel_centres_mm

SUFFIXES = [".mha", ".nrrd", ".nii", ".nii.gz"]


def scan(inside, outside, noise=10.0):
    values = np.full((12, 20, 24), outside, np.float32)
    values[:, 4:16, 4:20] = np.random.default_rng(0).normal(inside, noise, (12, 12, 16))
    return values


def saved(values, path, compress=False, **options):
    sitk.WriteImage(sitk.GetImageFromArray(values, **options), path, compress)
    return path


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".NII.GZ"])
def test_a_file_keeps_voxels_geometry_and_method_but_never_the_patient(tmp_path, suffix):
    ct = sitk.GetImageFromArray(scan(30, -1000))
    ct.SetDirection((Rotation.from_euler("xz", (0.3, 2.0)).as_matrix() * (1, -1, 1)).ravel().tolist())
    ct.SetSpacing((0.9, 1.1, 3))
    ct.SetOrigin((-200.25, 30.5, 900))
    for key in ("0010|0010", "ITK_FileNotes", "descrip"):
        ct.SetMetaData(key, "Secret")
    notes = tuple(f"Note {number}: 3 × 3 = 9,\nand so on. " * 20 for number in range(9))
    provenance = Provenance(
        "Secret", "CT", "1.2", identity={"PatientID": "Secret"}, synthetic_method="bulk", notes=notes
    )
    path = tmp_path / "Jörg ü" / f"ct{suffix}"
    write_image(with_provenance(ct, provenance), path)
    image = read_image(path, "CT")
    assert same_grid(image, ct)
    assert np.array_equal(sitk.GetArrayFromImage(image), scan(30, -1000))
    assert provenance_of(image).synthetic_method == "bulk"
    lost = "The CT is synthetic (bulk). NIfTI has not kept its notes."
    assert provenance_of(image).notes == ((lost,) if "nii" in suffix.lower() else notes)
    assert not any("Secret" in image.GetMetaData(key) for key in image.GetMetaDataKeys())
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".mhd", ".nhdr"])
def test_a_file_cut_off_anywhere_gets_one_message_and_no_noise(tmp_path, capfd, suffix, compress):
    path = saved(scan(30, -1000).astype(np.int16), tmp_path / f"ct{suffix}", compress)
    assert read_image(path, "CT").GetSize() == (24, 20, 12)
    voxels = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    size = voxels.stat().st_size
    for kept in (size - 20, size // 2, 400, 200, 60, 3):
        os.truncate(voxels, kept)
        with pytest.raises(InputError, match="truncated"):
            read_image(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", [".mha", ".nrrd", ".nii.gz"])
def test_a_compressed_file_with_changed_bytes_is_refused(tmp_path, capfd, suffix):
    path = saved(scan(30, -1000), tmp_path / f"ct{suffix}", compress=True)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_image(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_nan_and_images_of_other_shapes_are_refused(tmp_path, suffix):
    values = scan(30, -1000)
    with pytest.raises(InputError, match="2D image"):
        read_image(saved(values[0], tmp_path / f"2d{suffix}"))
    with pytest.raises(InputError, match="4D image"):
        read_image(saved(np.stack([values] * 2), tmp_path / f"4d{suffix}", isVector=False))
    with pytest.raises(InputError, match="3 values in each voxel"):
        read_image(saved(np.stack([values] * 3, axis=-1), tmp_path / f"field{suffix}"))
    values[3, 4, 5] = np.nan
    with pytest.raises(InputError, match="NaN"):
        read_image(saved(values, tmp_path / f"nan{suffix}"))


@pytest.mark.parametrize(
    ("values", "kind", "message"),
    [
        (scan(400, 0, 100), "CT", "looks like an MR"),
        (scan(400, -4, 100), "CT", "looks like an MR"),
        (scan(400, 0, 0), "CT", "looks like an MR"),
        (scan(1.5, -0.7, 0.4), "CT", "looks like an MR"),
        (scan(1, 0, 0), "CT", "mask"),
        (scan(1040, 24), "CT", "intercept"),
        (scan(1040, -2000), "CT", "intercept"),
        (scan(30, -1000), "MR", "air has in a CT"),
        (scan(30, -3024), "MR", "air has in a CT"),
        (scan(30, -1000), "dose", "air has in a CT"),
        (scan(6000, 0), "dose", "cGy"),
        (scan(0, 0, 1), "dose", "negative"),
    ],
)
def test_the_wrong_kind_of_image_is_told_by_its_values(tmp_path, values, kind, message):
    path = saved(values, tmp_path / "image.mha")
    with pytest.raises(InputError, match=message):
        read_dose(path) if kind == "dose" else read_image(path, kind)


@pytest.mark.parametrize("values", [scan(40, -100), scan(0, 0, 0), scan(130, -900), scan(30, -3024), scan(0, 0)])
def test_a_ct_needs_no_air_to_be_taken_as_one(tmp_path, values):
    assert provenance_of(read_image(saved(values, tmp_path / "ct.mha"), "CT")).modality == "CT"


def test_a_nifti_files_own_scaling_gives_hu(tmp_path):
    path = saved((scan(30, -1000, 0) + 1024).astype(np.uint16) * 2, tmp_path / "ct.nii")
    content = bytearray(path.read_bytes())
    content[112:120] = np.array([0.5, -1024], "<f4").tobytes()
    path.write_bytes(content)
    assert np.array_equal(sitk.GetArrayFromImage(read_image(path, "CT")), scan(30, -1000, 0))


def test_a_sheared_grid_is_straightened_or_refused_but_never_ignored(tmp_path, capfd):
    tilted = sitk.Image(8, 12, 6, sitk.sitkFloat32)
    tilted.SetDirection((1, 0, 0, 0, 1, 0.28, 0, 0, 0.96))
    sitk.WriteImage(image_like(hu_at(voxel_centres_mm(tilted)), tilted), tmp_path / "ct.nrrd")
    assert hu_error(read_image(tmp_path / "ct.nrrd", "CT"))[:, 2:-3].max() < 1e-3
    path = saved(scan(30, -1000), tmp_path / "ct.nii")
    content = bytearray(path.read_bytes())
    content[304:308] = np.array(0.3, "<f4").tobytes()
    path.write_bytes(content)
    with pytest.raises(InputError, match="sheared"):
        read_image(path)
    assert capfd.readouterr().err == ""


def test_a_nifti_file_without_an_orientation_says_so(tmp_path):
    path = saved(scan(30, -1000), tmp_path / "ct.nii")
    content = path.read_bytes()
    path.write_bytes(content[:252] + bytes(4) + content[256:])
    assert "no orientation" in provenance_of(read_image(path)).notes[0]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_that_is_only_named_like_an_image_gets_one_message_and_no_noise(tmp_path, capfd, suffix):
    (tmp_path / f"ct{suffix}").write_bytes(np.random.default_rng(0).bytes(5000))
    with pytest.raises(InputError, match=f"not a {suffix} image"):
        read_image(tmp_path / f"ct{suffix}")
    assert capfd.readouterr().err == ""


def test_an_image_past_the_size_limit_is_refused_from_its_header(tmp_path):
    path = saved(scan(30, -1000), tmp_path / "ct.mha")
    path.write_bytes(path.read_bytes().replace(b"DimSize = 24 20 12", b"DimSize = 9000 9000 9000"))
    with pytest.raises(InputError, match="9000 × 9000 × 9000 voxels, and the limit"):
        read_image(path)


def test_real_scans_are_taken_as_what_they_are_and_as_nothing_else(real_data):
    for patient in sorted(real_data("sarcoma-leg").glob("*/"))[:3]:
        for name, kind, other in [("ct.mha", "CT", "MR"), ("mr.mha", "MR", "CT")]:
            assert provenance_of(read_image(patient / name, kind)).modality == kind
            with pytest.raises(InputError, match="is needed"):
                read_image(patient / name, other)


@pytest.mark.parametrize("name", ["ct.mha", "ct.nrrd", "ct.nii.gz", "dicom"])
def test_writing_an_image_leaves_its_provenance_as_it_was(tmp_path, name):
    provenance = Provenance(
        modality="CT", frame_of_reference_uid="1.2.3", identity={"PatientID": "7"}, notes=("Note.",)
    )
    ct = with_provenance(sitk.GetImageFromArray(scan(0, -1000)), provenance)
    write_image(ct, tmp_path / name)
    assert provenance_of(ct) == provenance
