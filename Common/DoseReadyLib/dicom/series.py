"""CT and MR series as volumes."""

import dataclasses
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.datasets import numbers, parsing, read_dataset
from DoseReadyLib.dicom.identity import provenance_from
from DoseReadyLib.dicom.pixels import PlainPixels, shape_of, stored_values
from DoseReadyLib.dicom.rescaling import StoredPlane, rescaled
from DoseReadyLib.dicom.search import Header
from DoseReadyLib.dicom.series_search import MODALITIES, find_series
from DoseReadyLib.dicom.stacking import PlaneGeometry, is_even, position_mm, stacked
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import require_size_within_limit


@dataclass(frozen=True, eq=False)
class _Slice(StoredPlane):
    position_mm: FloatArray
    geometry: PlaneGeometry
    thickness_mm: float
    instance_uid: str


def read_series(path: Path, scanned: list[Header], kind: str, series: str) -> sitk.Image:
    """Slices in ascending order along their normal, rescaled: int16 where that loses nothing, else float32."""
    headers = find_series(path, scanned, kind, series)
    modality = MODALITIES[headers[0].sop_class_uid]
    with parsing(headers[0].path):
        frames, rows, columns = shape_of(headers[0].dataset)
        description = " ".join(str(headers[0].dataset.get("SeriesDescription") or "").split())
    require_size_within_limit((columns, rows, frames * len(headers)), str(path))
    name = f'{modality} series "{description}" in "{path}"' if description else f'{modality} series "{path}"'

    slices = []
    for header in headers:
        progress.report(0.0)
        # The provenance comes from the last file, whole: an enhanced image states its technique after the header.
        if header.pixels and header is not headers[-1]:
            slices += _slices_of(header.dataset, [header.pixels], header.path, modality)
            continue
        dataset = read_dataset(header.path)
        with parsing(header.path):
            slices += _slices_of(dataset, stored_values(dataset, header.path), header.path, modality)
    geometry = slices[0].geometry
    slices.sort(key=lambda one: one.position_mm @ geometry.normal)
    slices = slices[:1] + [one for before, one in itertools.pairwise(slices) if not _is_copy(one, before)]
    _require_one_stack(slices, name)
    _require_no_gap(slices, name)
    dataset.Modality = modality
    provenance = dataclasses.replace(
        provenance_from(dataset, path),
        instance_uids=tuple(dict.fromkeys(one.instance_uid for one in slices)),
    )
    positions = np.array([one.position_mm for one in slices])
    volume = rescaled(slices, is_ct=provenance.modality == "CT")
    return stacked(volume, positions, geometry, slices[0].thickness_mm, provenance)


def _slices_of(dataset: Dataset, frames: Iterable[np.ndarray | PlainPixels], path: Path, modality: str) -> list[_Slice]:
    slices = []
    with parsing(path):
        for index, pixels in enumerate(frames):
            rescale = _group(dataset, index, "PixelValueTransformationSequence")
            measures = _group(dataset, index, "PixelMeasuresSequence")
            slope, intercept = numbers(rescale, "RescaleSlope"), numbers(rescale, "RescaleIntercept")
            if modality == "CT" and not (slope.any() and len(intercept)):
                raise InputError(
                    f'CT slice "{path}" lacks its rescale slope or intercept, so its values cannot be '
                    "turned into Hounsfield units. Export the series again."
                )
            slices.append(
                _Slice(
                    pixels=pixels,
                    slope=float(slope.sum()) or 1.0,
                    intercept=float(intercept.sum()),
                    padding=_padding(dataset, pixels.dtype),
                    position_mm=position_mm(_group(dataset, index, "PlanePositionSequence")),
                    geometry=PlaneGeometry.of(_group(dataset, index, "PlaneOrientationSequence"), measures),
                    thickness_mm=float(numbers(measures, "SliceThickness").sum()),
                    instance_uid=str(dataset.get("SOPInstanceUID", "")),
                )
            )
    return slices


def _is_copy(one: _Slice, other: _Slice) -> bool:
    """An archive that sends a slice twice can change its header and its encoding."""
    return (
        (one.instance_uid, one.slope, one.intercept) == (other.instance_uid, other.slope, other.intercept)
        and np.array_equal(one.position_mm, other.position_mm)
        and np.array_equal(one.values(), other.values())
    )


def _group(dataset: Dataset, frame: int, keyword: str) -> Dataset:
    """Where an enhanced image keeps a frame's attributes; a classic slice keeps them at its top level."""
    if "PerFrameFunctionalGroupsSequence" not in dataset:
        return dataset
    holders = [dataset.PerFrameFunctionalGroupsSequence[frame], *dataset.get("SharedFunctionalGroupsSequence", [])]
    return next((holder[keyword][0] for holder in holders if holder.get(keyword)), dataset)


def _padding(dataset: Dataset, dtype: np.dtype) -> int | None:
    """Writers disagree on whether the attribute is signed, so its 16 bits are read as the pixels are."""
    value = dataset.get("PixelPaddingValue")
    return int(np.array(value).astype(dtype)) if isinstance(value, int) else None


def _require_one_stack(slices: list[_Slice], name: str) -> None:
    first = slices[0]
    if (
        any(one.pixels.shape != first.pixels.shape for one in slices)
        or np.ptp([one.geometry.axes for one in slices], axis=0).max() > 1e-3
        or np.ptp([one.geometry.pixel_mm for one in slices], axis=0).max() > 1e-3
    ):
        raise InputError(f"{name} has slices of different size, spacing or orientation. Export one volume alone.")
    places = np.array([one.position_mm for one in slices]) @ first.geometry.axes
    if np.any(np.diff(places[:, 2]) < 0.01):
        raise InputError(
            f"{name} has several slices at the same position, such as echoes or phases. Export one volume alone."
        )
    straight = np.stack([np.interp(places[:, 2], places[[0, -1], 2], places[[0, -1], axis]) for axis in (0, 1)], 1)
    if np.abs(places[:, :2] - straight).max() > 0.15:
        raise InputError(f"{name} has slices that are shifted sideways by varying amounts. Export one volume alone.")


def _require_no_gap(slices: list[_Slice], name: str) -> None:
    """Uneven spacing is meant only where the slices' thickness changes with it."""
    normal = slices[0].geometry.normal
    heights = np.array([one.position_mm @ normal for one in slices])
    if is_even(heights):
        return
    gaps, thicknesses = np.diff(heights), np.array([one.thickness_mm for one in slices])
    usual = np.quantile(gaps, 0.25, method="lower")
    excess = gaps / usual
    if np.ptp(thicknesses) > 0.01 and thicknesses.min() > 0:
        excess = gaps / np.maximum(thicknesses[1:], thicknesses[:-1])
        if excess.max() < 1.05:
            return
    worst, axis = excess.argmax(), np.abs(normal).argmax()
    low, high = sorted(one.position_mm[axis] for one in slices[worst : worst + 2])
    where = f"between {'xyz'[axis]} = {low:.1f} and {high:.1f} mm"
    if excess[worst] > 1.5:
        raise InputError(f"{name} lacks a slice {where} (the others are {usual:.1f} mm apart). Export it again.")
    raise InputError(
        f"{name} has unevenly spaced slices, from {gaps.min():.2f} to {gaps.max():.2f} mm apart (most {where}), "
        "which their thickness does not explain. Export it again."
    )
