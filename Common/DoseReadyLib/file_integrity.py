"""Faults that ITK reads past: it fills out a short NIfTI or MetaImage file, and turns NaN in NIfTI into zero.

Each check is given a reader that has read the header, and raises before the voxels take any memory.
"""

import math
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import require_finite
from DoseReadyLib.image_headers import metaimage_header, nifti_byte_order, nrrd_header, open_nifti

_CHUNK_BYTES = 2**22
_NIFTI_FLOATS = {"16": "f4", "64": "f8"}
_BEST_DEFLATION = 1032
"""No zlib stream swells by more."""


def require_whole_metaimage(path: Path, reader: sitk.ImageFileReader) -> None:
    fields, start = metaimage_header(path)
    name = fields["ElementDataFile"]
    if name.startswith("LIST") or "%" in name:
        return
    if name.upper() != "LOCAL":
        path, start = _data_file(path, name), max(int(fields.get("HeaderSize", 0)), 0)
    needed, found = _voxel_bytes(reader), path.stat().st_size - start
    if fields.get("CompressedData", "").lower() == "true":
        size, is_whole = _inflated(path, start, needed + _CHUNK_BYTES, zlib.MAX_WBITS | 32)
        found = size if is_whole and 0 <= float(fields.get("CompressedDataSize", 0)) <= found else 0
    elif name.upper() == "LOCAL" and "HeaderSize" not in fields and fields.get("BinaryData", "").lower() != "false":
        _require_end_at(path, start + needed)
    if found < needed:
        raise EOFError


def require_whole_nrrd(path: Path, reader: sitk.ImageFileReader) -> None:
    """ITK notices a short one, but only once it has made room for all that the header promises."""
    fields, start = nrrd_header(path)
    if name := fields.get("data file", fields.get("datafile")):
        if name.startswith("LIST") or "%" in name:
            return
        path, start = _data_file(path, name), 0
    elif fields.get("encoding") == "raw" and not any("skip" in key for key in fields):
        _require_end_at(path, start + _voxel_bytes(reader))
    swelling = 1 if fields.get("encoding") == "raw" else _BEST_DEFLATION
    if (path.stat().st_size - start) * swelling < _voxel_bytes(reader):
        raise EOFError


def require_whole_nifti(path: Path, reader: sitk.ImageFileReader) -> None:
    remaining = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    order, float_type = nifti_byte_order(path), _NIFTI_FLOATS.get(reader.GetMetaData("datatype"))
    with open_nifti(path) as file:
        file.seek(int(float(reader.GetMetaData("vox_offset"))))
        while chunk := file.read(min(remaining, _CHUNK_BYTES)):
            remaining -= len(chunk)
            if float_type:
                require_finite(np.frombuffer(chunk, order + float_type), str(path))
        file.read(1)  # Reaching the end makes gzip compare its checksum.
    if remaining:
        raise EOFError


def swells_past(path: Path, start: int, most_bytes: int) -> bool:
    """Of a bare deflate stream, as DICOM has."""
    return _inflated(path, start, most_bytes, -zlib.MAX_WBITS)[0] > most_bytes


def _require_end_at(path: Path, end: int) -> None:
    """With bytes to spare, the sizes or the type are wrong, or a copy as text has shifted the voxels."""
    with path.open("rb") as file:
        file.seek(end)
        if file.read(3) not in (b"", b"\n", b"\r\n"):
            raise ValueError


def _data_file(header: Path, name: str) -> Path:
    if not (header.parent / name).is_file():
        raise InputError(f'"{header}" keeps its voxels in "{name}", which is missing. Copy both files.')
    return header.parent / name


def _voxel_bytes(reader: sitk.ImageFileReader) -> int:
    voxel = sitk.Image([1, 1, 1], reader.GetPixelID(), reader.GetNumberOfComponents())
    return int(math.prod(reader.GetSize()) * sitk.GetArrayViewFromImage(voxel).nbytes)


def _inflated(path: Path, start: int, most_bytes: int, window_bits: int) -> tuple[int, bool]:
    """The size, counted until it passes `most_bytes`, and whether the stream ended with the right checksum."""
    stream, size = zlib.decompressobj(window_bits), 0
    with path.open("rb") as file, suppress(zlib.error):
        file.seek(start)
        while not stream.eof and size <= most_bytes and (chunk := file.read(2**14)):
            size += len(stream.decompress(chunk))
    return size, stream.eof
