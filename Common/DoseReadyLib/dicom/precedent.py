"""A slice's header read against the slice before it, from which it differs in a few of its many elements."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileDataset
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.filereader import data_element_generator
from pydicom.tag import BaseTag, Tag
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, ImplicitVRLittleEndian, MRImageStorage

from DoseReadyLib.dicom.datasets import PARSING_ERRORS
from DoseReadyLib.dicom.pixels import PlainPixels

Element = RawDataElement | DataElement

LAST_HEADER_TAG = 0x0028FFFF
_META_START, _LAST_META_TAG, _PIXEL_GROUP = 132, 0x0002FFFF, 0x7FE00000
_LONGEST_START_BYTES, _MOST_GROWTH_BYTES = 2**18, 2**12
_LAYOUT = ("SamplesPerPixel", "PhotometricInterpretation", "NumberOfFrames", "Rows", "Columns")
_BITS = ("BitsAllocated", "BitsStored", "PixelRepresentation")
_FIXED = frozenset(int(Tag(k)) for k in ("TransferSyntaxUID", "SpecificCharacterSet", "SOPClassUID", *_LAYOUT, *_BITS))
"""They say how the rest is read, so a file that differs in one is left to be parsed whole."""
_CONVERTED_ONCE = frozenset(int(Tag(k)) for k in ("SOPClassUID", "SeriesInstanceUID", "ImageType"))
"""Every slice is asked for them."""


@dataclass(frozen=True, eq=False)
class Precedent:
    """A classic CT or MR slice, uncompressed, whose pixels are one plane of 16-bit numbers."""

    dataset: FileDataset
    elements: list[tuple[bytes, Element]]
    """All before the pixels, each with its bytes in the file."""
    header: dict[BaseTag, Element]
    pixels_opening: bytes
    """Their tag, VR and length."""
    pixels: PlainPixels

    @classmethod
    def of(cls, path: Path, dataset: FileDataset) -> "Precedent | None":
        """`dataset` is the file's header as pydicom has read it. None for any other kind of file."""
        try:
            if not _is_plain_slice(dataset):
                return None
            with path.open("rb") as file:
                start = file.read(_LONGEST_START_BYTES)
            is_implicit = dataset.file_meta.TransferSyntaxUID == ImplicitVRLittleEndian
            elements = list(_elements_before_pixels(start, dataset))
            header = {
                one.tag: dataset[one.tag] if int(one.tag) in _CONVERTED_ONCE else one
                for _, one in elements
                if _LAST_META_TAG < int(one.tag) <= LAST_HEADER_TAG
            }
        except PARSING_ERRORS:
            return None
        end, shape = _META_START + sum(len(encoded) for encoded, _ in elements), (dataset.Rows, dataset.Columns)
        opening = b"\xe0\x7f\x10\0" + b"OW\0\0" * (not is_implicit) + (2 * shape[0] * shape[1]).to_bytes(4, "little")
        tags = [int(one.tag) for _, one in elements]
        is_regular = tags == sorted(set(tags)) and list(header) == list(dataset.keys())
        if not (is_regular and start.startswith(opening, end)) or int(Tag("PerFrameFunctionalGroupsSequence")) in tags:
            return None
        dtype = np.dtype("<i2" if dataset.PixelRepresentation else "<u2")
        pixels = PlainPixels(path, end + len(opening), shape, dtype, 16 - dataset.BitsStored)
        return cls(dataset, elements, header, opening, pixels)

    def read(self, path: Path) -> tuple[Dataset, PlainPixels] | None:
        """The header of a file that has the same elements and ends with its pixels; None for any other."""
        try:
            with path.open("rb", buffering=0) as file:
                start = file.read(self.pixels.start + _MOST_GROWTH_BYTES)
                size = file.seek(0, os.SEEK_END)
            header, end = self._header_in(start)
        except (*PARSING_ERRORS, StopIteration):
            return None
        pixels = self.pixels._replace(path=path, start=end + len(self.pixels_opening))
        if not (start.startswith(self.pixels_opening, end) and size == pixels.start + pixels.byte_count):
            return None
        dataset = Dataset(header)
        is_implicit, is_little_endian = self.dataset.original_encoding
        dataset.set_original_encoding(is_implicit, is_little_endian, self.dataset.original_character_set)
        return dataset, pixels

    def _header_in(self, start: bytes) -> tuple[dict[BaseTag, Element], int]:
        if not start.startswith(b"DICM", _META_START - 4):
            raise ValueError
        stream, header, place = io.BytesIO(start), self.header.copy(), _META_START
        meta, main = _parsers(stream, self.dataset)
        for encoded, known in self.elements:
            if start.startswith(encoded, place):
                place += len(encoded)
                continue
            stream.seek(place)
            own = next(meta if (tag := int(known.tag)) <= _LAST_META_TAG else main)
            if (int(own.tag), own.VR) != (tag, known.VR) or tag in _FIXED:
                raise ValueError
            if _LAST_META_TAG < tag <= LAST_HEADER_TAG:
                header[known.tag] = own
            place = stream.tell()
        return header, place


def _is_plain_slice(dataset: FileDataset) -> bool:
    return (
        dataset.preamble is not None
        and dataset.get("SOPClassUID") in (CTImageStorage, MRImageStorage)
        and dataset.file_meta.TransferSyntaxUID in (ImplicitVRLittleEndian, ExplicitVRLittleEndian)
        and dataset.PhotometricInterpretation in ("MONOCHROME1", "MONOCHROME2")
        and (dataset.SamplesPerPixel, dataset.get("NumberOfFrames", 1), dataset.BitsAllocated) == (1, 1, 16)
        and all(type(dataset.get(keyword)) is int for keyword in ("Rows", "Columns", *_BITS))
        and 1 <= dataset.BitsStored <= 16
        and dataset.PixelRepresentation in (0, 1)
        and 0 < dataset.Rows < 2**15
        and 0 < dataset.Columns < 2**15
    )


def _parsers(stream: io.BytesIO, dataset: FileDataset) -> tuple[Iterator[Element], Iterator[Element]]:
    """For the meta group and for the rest. Each reads one element from wherever the stream stands."""
    is_implicit, encoding = bool(dataset.original_encoding[0]), dataset.original_character_set
    return (
        data_element_generator(stream, is_implicit_VR=False, is_little_endian=True),
        data_element_generator(stream, is_implicit, is_little_endian=True, encoding=encoding),
    )


def _elements_before_pixels(start: bytes, dataset: FileDataset) -> Iterator[tuple[bytes, Element]]:
    stream, place = io.BytesIO(start), _META_START
    meta, main = _parsers(stream, dataset)
    stream.seek(place)
    while (tag := _tag_at(start, place)) <= _PIXEL_GROUP:
        if (element := next(meta if tag <= _LAST_META_TAG else main, None)) is None:
            return
        yield start[place : stream.tell()], element
        place = stream.tell()


def _tag_at(start: bytes, place: int) -> int:
    return int.from_bytes(start[place + 2 : place + 4] + start[place : place + 2], "little")
