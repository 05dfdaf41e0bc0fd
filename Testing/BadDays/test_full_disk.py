"""A limit on the size of files stands in for a full disk: both make a write stop short."""

import contextlib
import errno
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from doseready.commands import convert
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import write_image
from DoseReadyLib.itk_files import write_transform
from DoseReadyLib.outputs import new_output
from DoseReadyLib.phase_output import write_phases
from DoseReadyLib.provenance import with_provenance

resource = pytest.importorskip("resource")


@contextlib.contextmanager
def room_for(size_bytes):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def noise(seed, dtype="f4"):
    values = np.random.default_rng(seed).integers(0, 200, (4, 48, 48)).astype(dtype)
    return with_provenance(sitk.GetImageFromArray(values), modality="CT")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def require_refusal(write, folder, share):
    """`write(seed)` replaces its earlier output, on a disk with that share of the room that its largest file needs."""
    write(1)
    needed = max(len(content or "") for content in contents(folder).values())
    write(0)
    before = contents(folder)
    with room_for(int(share * needed)), pytest.raises(InputError, match="cannot be written"):
        write(1)
    assert contents(folder) == before


@pytest.mark.parametrize("share", [0.5, 0.995])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
@pytest.mark.parametrize("name", ["ct.mha", "ct.nrrd", "ct.nii", "ct.nii.gz", "dicom"])
def test_an_image_that_does_not_fit_is_refused_and_the_earlier_one_stays(tmp_path, name, dtype, share):
    require_refusal(lambda seed: write_image(noise(seed, dtype), tmp_path / name, True), tmp_path, share)


@pytest.mark.parametrize("name", ["ct.nii", "ct.seq.nrrd", "dicom"])
def test_phases_that_do_not_fit_are_refused_and_the_earlier_ones_stay(tmp_path, name):
    require_refusal(lambda seed: write_phases([noise(seed), noise(seed + 2)], tmp_path / name, True), tmp_path, 0.99)


def test_a_folder_that_a_panel_copies_is_refused_with_one_cause(tmp_path):
    write_image(noise(0), tmp_path / "made")
    refusal = pytest.raises(InputError, match=r"written: \[Errno \d+\] File too large[^(]*Make room")
    with room_for(100), refusal, new_output(tmp_path / "kept") as draft:
        shutil.copytree(tmp_path / "made", draft)


def test_a_transform_that_does_not_fit_is_refused_before_hdf5_can_crash(tmp_path):
    def write(seed):
        field = sitk.GetImageFromArray(np.random.default_rng(seed).random((20, 20, 20, 3)), True)
        both = sitk.CompositeTransform([sitk.DisplacementFieldTransform(field), sitk.Euler3DTransform()])
        with new_output(tmp_path / "transform.h5", True) as draft:
            write_transform(both, draft)

    require_refusal(write, tmp_path, 0.9)


@pytest.mark.parametrize(
    ("error", "cause"), [(OSError(errno.ENOSPC, "No space left"), "temporary files"), (MemoryError(), "out of memory")]
)
def test_a_shortage_in_the_middle_of_a_job_gets_one_message(doseready, monkeypatch, error, cause):
    def run(arguments):
        raise error

    monkeypatch.setattr(convert, "run", run)
    assert cause in doseready("convert", "in.mha", "out.mha").refusal
