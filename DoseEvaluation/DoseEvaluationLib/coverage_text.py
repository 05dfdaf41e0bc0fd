"""How much of a structure, body or dose was measured, as it is worded in notes."""

import math


def percent_text(covered_fraction: float) -> str:
    """Rounded down, so that nearly all never reads as 100%."""
    return f"{math.floor(1000 * covered_fraction) / 10:g}%"
