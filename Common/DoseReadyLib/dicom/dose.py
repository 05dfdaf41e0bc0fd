"""One RT Dose object as an image in Gy."""

import dataclasses
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.dicom.datasets import numbers, parsing
from DoseReadyLib.dicom.identity import provenance_from
from DoseReadyLib.dicom.pixels import shape_of, stored_values
from DoseReadyLib.dicom.stacking import PlaneGeometry, position_mm, stacked
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_checks import require_patients_scale, require_size_within_limit

HIGHEST_GY = 1e7
"""Above the dose even inside a brachytherapy source."""
_GY_PER_UNIT = {"GY": 1.0, "CGY": 0.01}


def dose_image(dataset: Dataset, path: Path) -> sitk.Image:
    with parsing(path):
        units, dose_type = (str(dataset.get(keyword) or "").upper() for keyword in ("DoseUnits", "DoseType"))
        if "Rows" not in dataset:
            raise InputError(f'RT Dose "{path}" holds no dose grid. Export the dose with its grid, not only its DVHs.')
        require_size_within_limit(shape_of(dataset)[::-1], str(path))
        stored = stored_values(dataset, path)
        if units not in _GY_PER_UNIT:
            raise InputError(
                f'RT Dose "{path}" is in {units.lower() or "unstated"} units, not in Gy. Export it as absolute dose.'
            )
        if dose_type == "ERROR":
            raise InputError(f'RT Dose "{path}" holds a difference or an uncertainty. Give the dose itself.')
        scaling = numbers(dataset, "DoseGridScaling")
        if len(scaling) != 1 or scaling[0] < 0:
            raise ValueError("it lacks its dose grid scaling")
        if scaling[0] * stored.max() > HIGHEST_GY:
            raise ValueError("its dose grid scaling is far too large")
        geometry = PlaneGeometry.of(dataset, dataset)
        positions = _plane_positions_mm(dataset, geometry, len(stored))
        order = np.argsort(positions @ geometry.normal)
        if np.any(np.diff(positions[order] @ geometry.normal) < 1e-3):
            raise ValueError("two of its planes lie at the same place")
        dose_gy = np.multiply(stored[order], scaling[0] * _GY_PER_UNIT[units], out=np.empty(stored.shape, np.float32))
        plan = (dataset.get("ReferencedRTPlanSequence") or [Dataset()])[0]
        provenance = dataclasses.replace(
            provenance_from(dataset, path),
            modality="RTDOSE",
            dose_type=dose_type,
            plan_uid=str(plan.get("ReferencedSOPInstanceUID") or ""),
            plan_sop_class_uid=str(plan.get("ReferencedSOPClassUID") or ""),
        )
        thickness_mm = float(numbers(dataset, "SliceThickness").sum())
    dose = stacked(dose_gy, positions[order], geometry, thickness_mm, provenance)
    require_patients_scale(dose)
    return dose


def _plane_positions_mm(dataset: Dataset, geometry: PlaneGeometry, count: int) -> FloatArray:
    """Offsets that start at zero run along the normal. Otherwise they are the z coordinates of axial planes."""
    first = position_mm(dataset)
    if count == 1:
        return first[None]
    offsets = numbers(dataset, "GridFrameOffsetVector")
    if len(offsets) != count:
        raise ValueError(f"it has {count} planes but {len(offsets)} plane positions")
    if abs(offsets[0]) < 1e-3:
        return first + np.outer(offsets, geometry.normal)
    if abs(offsets[0] - first[2]) < 0.1 and abs(geometry.normal[2]) > 0.9999:
        return first + np.outer(offsets - offsets[0], [0.0, 0.0, 1.0])
    raise ValueError("its plane offsets start neither at zero nor at its first plane")
