"""Limits on how much of a thing one input may hold. Each lies well above clinical use."""

import math
from collections.abc import Sequence
from pathlib import Path

from DoseReadyLib.errors import InputError

MOST_VOXELS = 2**30
MOST_STRUCTURES = 2_000
MOST_CONTOUR_POINTS = 50_000_000
MOST_BEAMS = 500
MOST_CONTROL_POINTS = 100_000
MOST_SPOTS = 5_000_000
MOST_PHASES = 100
MOST_FRAMES = 20_000
LONGEST_IMAGE_MM = 5_000
FINEST_VOXEL_MM = 0.01


def require_at_most(count: int, most: int, things: str, source: Path | str) -> None:
    if count > most:
        raise InputError(
            f'"{source}" has {count:,} {things}, and the limit is {most:,}. Check that it is the right input, or '
            "export fewer."
        )


def require_room_for_grid(size: Sequence[float]) -> None:
    """Of one that a calculation makes. A small file whose voxels are said to be huge would ask for any memory."""
    if math.prod(size) > MOST_VOXELS:
        raise InputError(
            f"The calculation needs a grid of {' × '.join(f'{count:.0f}' for count in size)} voxels, and the limit is "
            "1024 × 1024 × 1024 in all. Check that the images' voxel sizes are in mm, or choose a larger spacing."
        )
