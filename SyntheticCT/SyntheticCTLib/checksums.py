"""Tells whether an image has been met before, without holding anything of it."""

import hashlib
from typing import Any

from numpy.typing import NDArray

SEEN = "mr_checksums"
"""Among a network's details: of every prepared MR that its weights have learned from."""


def checksum_of(values: NDArray[Any]) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()
