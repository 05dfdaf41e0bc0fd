"""A grid phantom's markers, where they are and where the MR shows them, as users type or export the table."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import count_numbers, read_lines, table_in

LARGEST_BYTES = 5_000_000
LEAST_MARKERS = 20
SPAN_MM = (60.0, 800.0)
KINDS = (("true", "nominal", "known", "reference", "ref", "ct"), ("measured", "mr", "mri", "detected", "observed"))
UNITS_MM = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
COLUMNS = [(kind, axis) for kind in range(2) for axis in "xyz"]


@dataclass(frozen=True, eq=False)
class Markers:
    """(n, 3) along the table's own axes."""

    true_mm: FloatArray
    measured_mm: FloatArray
    lines: tuple[int, ...]
    source: str


def read_markers(path: Path) -> Markers:
    """The headings say which positions are the true ones: a guess would double the distortion."""
    table = table_in(read_lines(path, "Marker table", LARGEST_BYTES), f'Marker table "{path}"', _is_data, _is_heading)
    if not (headings := table.headings):
        raise InputError(
            f'Marker table "{path}" has no row of headings that names each position once. '
            "Head its columns true_x, true_y, true_z, measured_x, measured_y and measured_z."
        )
    places = [[_column(cell) for cell in headings].index(column) for column in COLUMNS]
    stated = [[UNITS_MM[word] for word in _words(headings[place]) if word in UNITS_MM] for place in places]
    if len(units_mm := {unit for some in stated for unit in some}) > 1:
        raise InputError(f'Marker table "{path}" mixes units. Give all positions in mm.')
    found = table.numbers(places)
    if len(found) < LEAST_MARKERS:
        raise InputError(f'Marker table "{path}" has {len(found)} markers, and a fit needs {LEAST_MARKERS} or more.')
    positions_mm = np.array(list(found.values()), float) * max(units_mm, default=1.0)
    if not SPAN_MM[0] <= (span_mm := np.ptp(positions_mm[:, :3], axis=0).max()) <= SPAN_MM[1]:
        raise InputError(f'The markers in "{path}" span {span_mm:.3g} mm, as no phantom does. Give them in mm.')
    return Markers(positions_mm[:, :3], positions_mm[:, 3:], tuple(found), str(path))


def _words(heading: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[XYZ]\b)", " ", heading).lower())


def _column(heading: str) -> tuple[int, str] | None:
    words = set(_words(heading))
    kinds, axes = [n for n, names in enumerate(KINDS) if words & set(names)], words & set("xyz")
    return (kinds[0], axes.pop()) if len(kinds) == len(axes) == 1 else None


def _is_heading(cells: list[str]) -> bool:
    return sorted(filter(None, map(_column, cells))) == COLUMNS


def _is_data(cells: list[str]) -> bool:
    return count_numbers(cells) >= len(COLUMNS)
