"""One DICOM file, read whole or refused."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.uid import DeflatedExplicitVRLittleEndian

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError

PARSING_ERRORS = (
    ArithmeticError,
    AttributeError,
    BytesLengthException,
    EOFError,
    InvalidDicomError,
    LookupError,
    NotImplementedError,
    OSError,
    TypeError,
    ValueError,
    struct.error,
    zlib.error,
)
"""pydicom parses lazily, so damage shows as any of these, and wherever an attribute is first used."""

LARGEST_NUMBER = 1e15
"""A beam's count of protons is the largest that means anything."""
FURTHEST_MM = 10_000.0
_LENGTHS = (
    "ContourData",
    "ContourSlabThickness",
    "GridFrameOffsetVector",
    "ImagePositionPatient",
    "IsocenterPosition",
    "PixelSpacing",
)
_UNDEFINED_LENGTH = 0xFFFFFFFF
_SEQUENCE_DELIMITERS = (b"\xfe\xff\xdd\xe0", b"\xff\xfe\xe0\xdd")


def damaged(path: Path | str, cause: str = "") -> InputError:
    detail = f" ({cause})" if cause else ""
    return InputError(f'DICOM file "{path}" is truncated or damaged{detail}. Copy or export it again.')


@contextmanager
def quietly() -> Iterator[None]:
    """Without pydicom's warnings about vendors' departures from the standard, which users cannot act on."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")
        yield


@contextmanager
def parsing(path: Path | str) -> Iterator[None]:
    """Turn whatever goes wrong with a file's attributes into one message."""
    try:
        with quietly():
            yield
    except InputError:
        raise
    except PARSING_ERRORS as error:
        raise damaged(path, " ".join(str(error).split())[:120]) from error


def read_dataset(path: Path) -> pydicom.FileDataset:
    with parsing(path):
        dataset = pydicom.dcmread(path, force=True)
        if not _ends_with_its_last_element(dataset, path):
            raise damaged(path)
    return dataset


def numbers(dataset: pydicom.Dataset, keyword: str) -> FloatArray:
    """A decimal attribute, empty if absent. Parsing the bytes at once is many times quicker than value by value."""
    element = dataset.get_item(keyword)
    value = None if element is None else element.value
    if isinstance(value, bytes):
        text = value.strip(b" \0")
        value = text.split(b"\\") if text else None
    values = np.array([] if value is None else value, dtype=float, ndmin=1)
    if not (np.abs(values) < (FURTHEST_MM if keyword in _LENGTHS else LARGEST_NUMBER)).all():
        raise ValueError(f"{keyword} is not a number, or is far too large")
    return values


def _ends_with_its_last_element(dataset: pydicom.Dataset, path: Path) -> bool:
    """pydicom returns what there is of a file that was cut short."""
    if not len(dataset):
        return False
    if dataset.file_meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        return True
    last = dataset.get_item(max(dataset.keys()), keep_deferred=True)
    with path.open("rb") as file:
        size = file.seek(0, 2)
        if isinstance(last, RawDataElement) and last.length != _UNDEFINED_LENGTH:
            end = file.seek(last.value_tell + last.length)
            return end <= size and (size - end >= 8 or not file.read().strip(b"\0"))
        file.seek(max(size - 1024, 0))
        return file.read().rstrip(b"\0").endswith(_SEQUENCE_DELIMITERS)
