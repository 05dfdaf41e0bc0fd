"""Stored pixel values, in any transfer syntax."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.pixels import pixel_array
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian, RLELossless, SecondaryCaptureImageStorage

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
