"""Stored pixel values, in any transfer syntax."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels import pixel_array
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, RLELossless, SecondaryCaptureImageStorage

from DoseReadyLib.dicom.datasets import damaged
from DoseReadyLib.errors import InputError
from DoseReadyLib.scratch import scratch_folder

_LAYOUT = [
    "SOPInstanceUID",
    "SamplesPerPixel",
    "NumberOfFrames",
    "Rows",
    "Columns",
    "BitsAllocated",
    "BitsStored",
    "HighBit",
    "PixelRepresentation",
]


class PlainPixels(NamedTuple):
    """One uncompressed plane that still lies in its file, `start` bytes in."""

    path: Path
    start: int
    shape: tuple[int, int]
    dtype: np.dtype
    unused_bits: int

    @property
    def byte_count(self) -> int:
        return self.shape[0] * self.shape[1] * self.dtype.itemsize

    def read(self) -> np.ndarray:
        values = np.empty(self.shape, self.dtype)
        try:
            with self.path.open("rb") as file:
                file.seek(self.start)
                if file.readinto(values.data) != self.byte_count:
                    raise damaged(self.path)
        except OSError as error:
            raise InputError(f'"{self.path}" cannot be read: {error.strerror}.') from error
        if self.unused_bits:  # They may hold anything, such as an overlay (PS3.5 8.1.1).
            values <<= self.unused_bits
            values >>= self.unused_bits
        return values


def shape_of(dataset: Dataset) -> tuple[int, int, int]:
    """Frames, rows and columns."""
    return int(dataset.get("NumberOfFrames") or 1), int(dataset.Rows), int(dataset.Columns)


def stored_values(dataset: Dataset, path: Path) -> np.ndarray:
    """[frame, row, column], before any rescaling."""
    if not dataset.get("PixelData"):
        raise InputError(f'"{path}" has no pixels: it is truncated, or only its header was kept. Export it again.')
    if dataset.get("SamplesPerPixel", 1) != 1:
        raise InputError(f'"{path}" is a colour picture, not a CT, MR or dose. Export the original series.')
    if "TransferSyntaxUID" not in dataset.file_meta:
        is_implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        values = _decoded_by_itk(dataset) if syntax.is_compressed and syntax != RLELossless else pixel_array(dataset)
    except RuntimeError as error:
        raise InputError(
            f'The pixels of "{path}" ({syntax.name}) cannot be decoded. Export it uncompressed.'
        ) from error
    return values.reshape(shape_of(dataset))


def _decoded_by_itk(dataset: Dataset) -> np.ndarray:
    """ITK has the JPEG codecs that pydicom lacks. It gets the pixels alone, or it would rescale them its own way."""
    bare = Dataset()
    for keyword in (*_LAYOUT, "PixelData"):
        if keyword in dataset:
            bare.add(dataset[keyword])
    bare.SOPClassUID = SecondaryCaptureImageStorage
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.file_meta = FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with scratch_folder() as folder:
        path = Path(folder, "pixels.dcm")
        bare.save_as(path, enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
