"""Named arrays as safetensors, with JSON in the header. Reading one runs no code."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from DoseReadyLib.outputs import new_output

FAULTS = (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError)
"""What a damaged or foreign file raises, here and where its header is used."""


def write_arrays(path: Path, arrays: dict[str, NDArray[Any]], key: str, header: Any, overwrite: bool) -> None:
    with new_output(path, overwrite) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, {key: json.dumps(header), "crc32": _checksum(arrays)}))


def read_header(path: Path, key: str) -> Any:
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()[key])


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """A copy that stopped half-way can have its full length, and end in zeros that are possible values."""
    with safetensors.safe_open(path, "numpy") as file:
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        if file.metadata().get("crc32") not in (None, _checksum(arrays)):
            raise ValueError("wrong checksum")
    return arrays


def _checksum(arrays: Mapping[str, NDArray[Any]]) -> str:
    total = 0
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].tobytes(), total)
    return f"{total:08x}"
