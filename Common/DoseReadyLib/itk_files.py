"""Files through ITK, which is particular about their names, and on a full disk leaves them short without a word."""

import locale
import sys
from pathlib import Path

import SimpleITK as sitk

from DoseReadyLib.errors import InputError

_NIFTI_HEADER_BYTES = 352
_HDF5_OVERHEAD_BYTES = 2**16
_FULL = "the disk may be full"

if sys.platform == "win32":
    # ITK hands UTF-8 file names to the C library, which otherwise reads them in the system's code page.
    locale.setlocale(locale.LC_CTYPE, ".UTF-8")


def name_for_itk(path: Path) -> str:
    """SimpleITK aborts the process on a name that is not UTF-8, as one from an old archive can be on Linux."""
    try:
        return str(path).encode().decode()
    except UnicodeError:
        raise InputError(f'The path "{path}" has characters in an old encoding. Rename it.') from None


def write_whole_image(image: sitk.Image, path: Path, compress: bool = False) -> None:
    """As .mha, .nrrd, .nii or .nii.gz, in lower case. Raises OSError unless all of it arrived."""
    try:
        sitk.WriteImage(image, name_for_itk(path), compress, 1)
    except RuntimeError as error:
        raise OSError(_FULL) from error
    if path.suffix != ".mha" and not _is_whole(path, sitk.GetArrayViewFromImage(image).nbytes, compress):
        raise OSError(_FULL)


def write_transform(transform: sitk.Transform, path: Path) -> None:
    """As .h5. HDF5 crashes the process after a failed write, so the room is tried first."""
    parts = sitk.CompositeTransform([transform])
    parts.FlattenTransform()
    numbers = sum(parts.GetNthTransform(n).GetNumberOfParameters() for n in range(parts.GetNumberOfTransforms()))
    path.write_bytes(bytes(8 * numbers + _HDF5_OVERHEAD_BYTES))
    path.unlink()
    try:
        sitk.WriteTransform(transform, name_for_itk(path))
    except RuntimeError as error:
        raise OSError(_FULL) from error


def _is_whole(path: Path, voxel_bytes: int, compress: bool) -> bool:
    """A gzip stream ends with the size of its content, modulo 2³²."""
    size, is_nrrd = path.stat().st_size, path.suffix == ".nrrd"
    with path.open("rb") as file:
        while is_nrrd and file.readline().strip():
            pass
        start = file.tell() if is_nrrd else _NIFTI_HEADER_BYTES
        if not (path.suffix == ".gz" or (is_nrrd and compress)):
            return size == start + voxel_bytes
        file.seek(max(size - 4, 0))
        return int.from_bytes(file.read(), "little") == (voxel_bytes + (0 if is_nrrd else start)) % 2**32
