"""Headers that ITK must not see: some crash it, some it misreads, and of some it complains on the terminal.

Each check raises ValueError.
"""

import gzip
import io
import re
from pathlib import Path

import numpy as np

from DoseReadyLib.errors import InputError

LARGEST_HEADER_BYTES = 2**22
_NIFTI_HEADER_BYTES = 348
_NIFTI_BITS = {2: 8, 4: 16, 8: 32, 16: 32, 32: 64, 64: 64, 128: 24, 256: 8, 512: 16, 768: 32, 1024: 64, 1280: 64}
_NIFTI_BITS |= {1792: 128, 2304: 32}
"""Of a voxel, by the code of its type."""
_LONGEST_FIELD, _LONGEST_FREE_METAIMAGE_FIELD = 500, 32_000
"""ITK copies fields into buffers of fixed sizes."""
_METAIMAGE_TEXTS = ("ObjectType", "ObjectSubType", "TransformType", "Name", "Comment", "AcquisitionDate", "Modality")
_METAIMAGE_POWERS = {
    **dict.fromkeys(("ElementNumberOfChannels", "HeaderSize", "CompressedDataSize"), 0),
    **dict.fromkeys(("DimSize", "ElementSpacing", "ElementSize", "CenterOfRotation"), 1),
    **dict.fromkeys(("Offset", "Position", "Origin"), 1),
    **dict.fromkeys(("TransformMatrix", "Rotation", "Orientation"), 2),
}
"""Each field holds the number of dimensions to this power of numbers."""
_METAIMAGE_FORMS = {
    "NDims": r"[1-5]",
    "DimSize": r"([1-9]\d{0,8}\s*\b)+",
    "ElementNumberOfChannels": r"[1-9]\d{0,3}",
    "ElementType": r"MET_(U?(CHAR|SHORT|INT|LONG|LONG_LONG)|FLOAT|DOUBLE)(_ARRAY)?",
    "ElementDataFile": r"[^%]{1,500}|[^%]{0,200}%\d{0,2}d[^%]{0,200}",
    **dict.fromkeys(("BinaryData", "CompressedData"), r"(?i:true|false)"),
    **dict.fromkeys(("BinaryDataByteOrderMSB", "ElementByteOrderMSB"), r"(?i:true|false)"),
}


def metaimage_header(path: Path) -> tuple[dict[str, str], int]:
    """The fields, and where they end."""
    fields: dict[str, str] = {}
    with path.open("rb") as file:
        while "ElementDataFile" not in fields:
            key, is_field, value = (part.strip() for part in _line(file).partition("="))
            longest = 250 if key in _METAIMAGE_TEXTS else _LONGEST_FREE_METAIMAGE_FIELD
            if (key and not is_field) or len(key) > 250 or len(value) > longest:
                raise ValueError
            if key in _METAIMAGE_FORMS and not re.fullmatch(_METAIMAGE_FORMS[key], value[: _LONGEST_FIELD + 1]):
                raise ValueError
            if key in _METAIMAGE_POWERS:
                numbers = np.array(value.split(), float)
                count = int(fields.get("NDims", 0)) ** _METAIMAGE_POWERS[key]
                if not (0 < count <= len(numbers) and (np.abs(numbers) < 1e15).all()):
                    raise ValueError
            fields[key] = value
        if not {"NDims", "DimSize", "ElementType"} <= fields.keys():
            raise ValueError
        return fields, file.tell()


def nrrd_header(path: Path) -> tuple[dict[str, str], int]:
    """The fields without the free ones, and where they end."""
    fields = {}
    with path.open("rb") as file:
        if not re.fullmatch(r"NRRD\d{4}", _line(file)):
            raise ValueError
        while file.peek(1) and (line := _line(file)):
            if re.match(r"#|content: |[^:]{1,250}:=", line):
                continue
            if len(line) > _LONGEST_FIELD:
                raise ValueError
            key, _, fields[key] = line.partition(": ")
            is_geometry = key in ("space directions", "space origin")
            if is_geometry and re.search(r"nan|inf|e\+?\d{3}", fields[key], re.IGNORECASE):
                raise ValueError
        return fields, file.tell()


def nifti_byte_order(path: Path) -> str:
    with open_nifti(path) as file:
        header = file.read(_NIFTI_HEADER_BYTES)
    if header[344:348] != b"n+1\0":
        raise ValueError
    order = "<" if int.from_bytes(header[:4], "little") == _NIFTI_HEADER_BYTES else ">"

    def field(kind: str, offset: int, count: int = 1) -> np.ndarray:
        return np.frombuffer(header, order + kind, count, offset).astype(float)

    (dimensions,), (kind, bits), (has_qform, has_sform) = field("i2", 40), field("i2", 70, 2), field("i2", 252, 2) > 0
    spacing, sform = field("f4", 80, 3), field("f4", 280, 12).reshape(3, 4)
    used = np.r_[spacing, field("f4", 256, 6 * has_qform), sform.ravel()[: 12 * has_sform]]
    is_sound = 1 <= dimensions <= 7 and field("i2", 42)[0] > 0 and _NIFTI_BITS.get(int(kind)) == bits
    if not (is_sound and 0 <= field("f4", 108)[0] < 1e8 and (np.abs(used) < 1e9).all()):
        raise ValueError
    # Faced with a sheared or rescaled voxel-to-world matrix, ITK falls back on another, which is then wrong.
    steps = sform[:, :3]
    if has_sform and np.any(np.abs(steps.T @ steps - np.diag(spacing**2)) > 2e-3 * np.abs(np.outer(spacing, spacing))):
        raise InputError(
            f'"{path}" has a sheared grid, as from gantry tilt, or voxel sizes that contradict its sform matrix. '
            "Give the DICOM series, or resample the file to a right-angled grid."
        )
    return order


def open_nifti(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _line(file: io.BufferedIOBase) -> str:
    if not (line := file.readline(LARGEST_HEADER_BYTES)) or file.tell() > LARGEST_HEADER_BYTES:
        raise ValueError
    return line.decode(errors="replace").rstrip("\r\n")
