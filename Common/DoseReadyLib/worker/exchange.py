"""Arguments and results as JSON beside plain arrays.

Unlike a pickle, this holds no code, and reads the same under another version of Python, NumPy or SimpleITK.
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from DoseReadyLib.provenance import Provenance, labelled, provenance_of
from DoseReadyLib.structures import Override, Structure, StructureSet

_RECORDS: dict[str, type] = {record.__name__: record for record in (Provenance, Override, Structure, StructureSet)}


def write_value(value: Any, stem: Path) -> None:
    arrays: list[NDArray[Any]] = []
    stem.with_suffix(".json").write_text(json.dumps(_encoded(value, arrays)), encoding="utf-8")
    for number, array in enumerate(arrays):
        np.save(stem.with_suffix(f".{number}.npy"), array, allow_pickle=False)


def read_value(stem: Path) -> Any:
    return _decoded(json.loads(stem.with_suffix(".json").read_text(encoding="utf-8")), stem)


def _encoded(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """A JSON scalar, or a pair of a kind and its content."""
    match value:
        case np.generic():
            return value.item()
        case None | bool() | int() | float() | str():
            return value
        case Path():
            return ["path", str(value)]
        case list() | tuple():
            return ["list" if isinstance(value, list) else "tuple", [_encoded(item, arrays) for item in value]]
        case dict():
            return ["dict", {key: _encoded(item, arrays) for key, item in value.items()}]
        case np.ndarray():
            arrays.append(value)
            return ["array", len(arrays) - 1]
        case sitk.Image():
            geometry = (value.GetOrigin(), value.GetSpacing(), value.GetDirection())
            return ["image", _encoded((sitk.GetArrayViewFromImage(value), *geometry, provenance_of(value)), arrays)]
        case Provenance() | Override() | Structure() | StructureSet():
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            return [type(value).__name__, _encoded(fields, arrays)]
    raise TypeError(f"A {type(value).__name__} cannot be sent between processes.")


def _decoded(value: Any, stem: Path) -> Any:
    match value:
        case ["path", text]:
            return Path(text)
        case ["list", items]:
            return [_decoded(item, stem) for item in items]
        case ["tuple", items]:
            return tuple(_decoded(item, stem) for item in items)
        case ["dict", items]:
            return {key: _decoded(item, stem) for key, item in items.items()}
        case ["array", number]:
            return np.load(stem.with_suffix(f".{number}.npy"), allow_pickle=False)
        case ["image", parts]:
            voxels, origin, spacing, direction, provenance = _decoded(parts, stem)
            image = sitk.GetImageFromArray(voxels)
            image.SetOrigin(origin)
            image.SetSpacing(spacing)
            image.SetDirection(direction)
            return labelled(image, provenance)
        case [record, fields]:
            return _RECORDS[record](**_decoded(fields, stem))
    return value
