"""Limits on how much of a thing one input may hold. Each lies well above clinical use."""

from pathlib import Path

from DoseReadyLib.errors import InputError

MOST_STRUCTURES = 2_000
MOST_CONTOUR_POINTS = 50_000_000
MOST_BEAMS = 500
MOST_CONTROL_POINTS = 100_000
MOST_SPOTS = 5_000_000
MOST_PHASES = 100
MOST_FRAMES = 20_000


def require_at_most(count: int, most: int, things: str, source: Path | str) -> None:
    if count > most:
        raise InputError(
            f'"{source}" has {count:,} {things}, and the limit is {most:,}. Check that it is the right input, or '
            "export fewer."
        )
