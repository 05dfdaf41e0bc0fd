"""Named arrays as safetensors, with JSON and a checksum in the header. Reading one runs no code."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from DoseReadyLib.outputs import new_output

Arrays = dict[str, NDArray[Any]]
FAULTS = (
    *(safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError),
    *(ArithmeticError, AttributeError, RecursionError),
)
"""What a damaged or foreign file raises, here and where its header is used."""


def write_arrays(path: Path, arrays: Arrays, key: str, header: Mapping[str, Any], overwrite: bool) -> None:
    arrays = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    # Under one key, since safetensors writes several in any order.
    text = json.dumps({**header, "checksum": _checksum(header, arrays)})
    with new_output(path, overwrite) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, {key: text}))


def read_header(path: Path, key: str) -> dict[str, Any]:
    """Unchecked."""
    with safetensors.safe_open(path, "numpy") as file:
        return dict(json.loads(file.metadata()[key]))


def read_arrays(path: Path, key: str) -> tuple[dict[str, Any], Arrays]:
    """And the header. A copy that stopped half-way can have its full length, and end in zeros that are possible values.

    Earlier files have a checksum of the values alone, or none.
    """
    header = read_header(path, key)
    with safetensors.safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        stated, earlier = header.pop("checksum", None), file.metadata().get("crc32")
    if (stated and stated != _checksum(header, arrays)) or (earlier and earlier != _crc(b"", arrays)):
        raise ValueError("wrong checksum")
    return header, arrays


def _checksum(header: Mapping[str, Any], arrays: Arrays) -> str:
    layout = [(name, arrays[name].dtype.name, arrays[name].shape) for name in sorted(arrays)]
    return _crc(json.dumps([header, layout]).encode(), arrays)


def _crc(start: bytes, arrays: Arrays) -> str:
    total = zlib.crc32(start)
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).data, total)
    return f"{total:08x}"
