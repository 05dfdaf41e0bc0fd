"""The lossless coding of .hnd and .xim frames.

The first row and one more pixel are plain 32-bit integers. Each later pixel is stored as its difference from
left + above − above left, in 1, 2 or 4 bytes; a table gives each one's size in two bits.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from DoseReadyLib.devices import CPU_OPTIONS

SPARE_BYTES = 3
"""The table's last byte can have entries that no pixel needs."""


def decompressed(table: bytes, stream: bytes, shape: tuple[int, int]) -> NDArray[np.int32]:
    """Raises ValueError unless the table and the stream fit the shape and each other."""
    pixels, plain = np.empty(shape[0] * shape[1], np.int32), shape[1] + 1
    pixels[:plain] = np.frombuffer(stream, "<i4", plain)
    if 4 * len(table) < pixels.size - plain:
        raise ValueError
    used = _decode(np.frombuffer(table, np.uint8), np.frombuffer(stream + bytes(4), np.uint8), shape[1], pixels)
    if not len(stream) - 4 * SPARE_BYTES <= used <= len(stream):
        raise ValueError
    return pixels.reshape(shape)


@numba.njit(**CPU_OPTIONS)
def _decode(table: NDArray[np.uint8], stream: NDArray[np.uint8], width: int, pixels: NDArray[np.int32]) -> int:
    """Returns the bytes used, or −1. The stream ends in four bytes of padding."""
    # Unsigned indices spare the test for negative ones, which would take as long as the rest.
    at, above, made = np.uint64(4 * (width + 1)), pixels[1:], pixels[width + 1 :]
    step = np.int64(pixels[width]) - pixels[0]
    for entry in range(made.size):
        code = (table[np.uint64(entry >> 2)] >> 2 * (entry & 3)) & 3
        if code == 3 or at > np.uint64(stream.size - 4):
            return -1
        word = np.int64(0)
        for byte in range(4):
            word |= np.int64(stream[at + np.uint64(byte)]) << 8 * byte
        unused_bits = 64 - (8 << code)
        # The differences add up to the step from the pixel above.
        step += word << unused_bits >> unused_bits
        made[np.uint64(entry)] = above[np.uint64(entry)] + step
        at += np.uint64(1 << code)
    return int(np.int64(at))
