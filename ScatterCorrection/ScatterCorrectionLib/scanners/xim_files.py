"""One Varian .xim file: a header, the pixels, a histogram and named properties."""

import os
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.scanners.recording import LONGEST_SIDE, damaged

_HEADER = struct.Struct("<8s4x2i4x2i")
_MAGIC = b"VMS.XI"
_NUMBERS = {0: struct.Struct("<i"), 1: struct.Struct("<d")}
_TEXT_AND_ARRAYS = (2, 4, 5)
_UNDEFINED_FROM = 1e38
_KIND = "a Varian .xim frame"


@dataclass(frozen=True)
class Xim:
    path: Path
    shape: tuple[int, int]
    bytes_per_pixel: int
    is_compressed: bool
    numbers: dict[str, float]

    def optional(self, name: str) -> float | None:
        return self.numbers.get(name)

    def number(self, name: str) -> float:
        if name not in self.numbers:
            raise InputError(f'"{self.path}" lacks {name}, so it is damaged or is no kV frame. Export the scan again.')
        return self.numbers[name]

    def pixels(self) -> NDArray[Any]:
        from ScatterCorrectionLib.scanners.varian_compression import decompressed

        try:
            with self.path.open("rb") as file:
                file.seek(_HEADER.size)
                first = file.read(_length(file))
                if self.is_compressed:
                    return decompressed(first, file.read(_length(file)), self.shape)
                return np.frombuffer(first, f"<u{self.bytes_per_pixel}").reshape(self.shape)
        except (ValueError, struct.error) as error:
            raise damaged(self.path, _KIND) from error


def read_xim(path: Path) -> Xim:
    """Everything but the pixels."""
    try:
        with path.open("rb") as file:
            magic, columns, rows, bytes_per_pixel, compression = _HEADER.unpack(file.read(_HEADER.size))
            if _MAGIC not in magic or not (0 <= rows <= LONGEST_SIDE and 0 <= columns <= LONGEST_SIDE):
                raise ValueError
            if not rows * columns:
                return Xim(path, (0, 0), bytes_per_pixel, False, {})
            if compression not in (0, 1) or bytes_per_pixel not in (1, 2, 4):
                raise ValueError
            file.seek(_length(file), os.SEEK_CUR)
            if compression:
                # The stream, and then its size when decoded.
                file.seek(_length(file) + 4, os.SEEK_CUR)
            file.seek(4 * _length(file), os.SEEK_CUR)
            count = _length(file)
            return Xim(path, (rows, columns), bytes_per_pixel, bool(compression), _numbers(file.read(), count))
    except (ValueError, struct.error) as error:
        raise damaged(path, _KIND) from error


def _length(file: BinaryIO) -> int:
    (length,) = struct.unpack("<I", file.read(4))
    if length > os.fstat(file.fileno()).st_size:
        raise ValueError
    return length


def _numbers(data: bytes, count: int) -> dict[str, float]:
    numbers, at = {}, 0
    for _ in range(count):
        (length,) = struct.unpack_from("<I", data, at)
        name = data[at + 4 : at + 4 + length].decode("latin-1")
        (kind,) = struct.unpack_from("<i", data, at + 4 + length)
        at += 8 + length
        if kind in _NUMBERS:
            (value,) = _NUMBERS[kind].unpack_from(data, at)
            at += _NUMBERS[kind].size
            if abs(value) < _UNDEFINED_FROM:
                numbers[name] = value
        elif kind in _TEXT_AND_ARRAYS:
            at += 4 + struct.unpack_from("<I", data, at)[0]
        else:
            raise ValueError
    return numbers
