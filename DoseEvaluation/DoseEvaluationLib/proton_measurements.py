"""A proton machine's measured integral depth doses and in-air spot profiles, from tables with one point a row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import count_numbers, read_lines, table_in

LARGEST_BYTES = 20_000_000
FEWEST_POINTS = 8
_LENGTHS_MM = {"mm": 1.0, "cm": 10.0}
_HEADINGS = {
    "energy": r"(nominal)?energy(mev)?",
    "depth": r"depth(mm|cm)",
    "radius": r"chamberradius(mm|cm)",
    "plane": r"plane(mm|cm)",
    "position": r"position(mm|cm)",
    "axis": r"axis",
    "dose": r"(dose|signal|fluence).*",
}
_ABSOLUTE = r"dosegy(mm|cm)[2²](per)?mu"
_LAYOUT = (
    'Depth doses need the columns "Energy (MeV)", "Depth (mm)" and "Dose"; spot profiles need "Energy (MeV)", '
    '"Plane (mm)", "Axis", "Position (mm)" and "Dose".'
)


@dataclass(frozen=True, eq=False)
class DepthDose:
    nominal_mev: float
    depths_mm: FloatArray
    dose: FloatArray
    is_absolute: bool = False
    """The dose is physical, in Gy mm² per MU."""
    chamber_radius_mm: float = np.inf


@dataclass(frozen=True, eq=False)
class SpotProfile:
    nominal_mev: float
    plane_mm: float
    """Beyond the isocentre."""
    axis: str
    """IEC GANTRY x or y."""
    positions_mm: FloatArray
    dose: FloatArray


def read_measurements(paths: Sequence[Path]) -> tuple[list[DepthDose], list[SpotProfile]]:
    found = [curve for path in paths for curve in _read(path)]
    return [one for one in found if isinstance(one, DepthDose)], [one for one in found if isinstance(one, SpotProfile)]


def _read(path: Path) -> list[DepthDose | SpotProfile]:
    lines = read_lines(path, "Measurement", LARGEST_BYTES)
    table = table_in(lines, f'Measurement "{path}"', _is_data, lambda cells: _is_heading(path, cells))
    columns = _columns(path, table.headings)
    is_depth = "depth" in columns
    if is_depth == ({"plane", "axis", "position"} <= set(columns)):
        raise InputError(f'Measurement "{path}" lacks a heading. {_LAYOUT}')
    headings = [_plain(cell) for cell in table.headings]
    along = "depth" if is_depth else "position"
    scales = {name: _scale(name, headings[at]) for name, at in columns.items() if name != "axis"}
    curves: dict[tuple[float, ...], dict[float, float]] = {}
    cells = dict(table.rows)
    for line, values in table.numbers(columns[name] for name in scales).items():
        row = {name: value * scale for (name, scale), value in zip(scales.items(), values, strict=True)}
        if not is_depth:
            if (axis := _plain("".join(cells[line][columns["axis"] :][:1]))) not in ("x", "y"):
                raise InputError(f'Measurement "{path}" lacks the axis x or y in line {line}. Correct it.')
            row["axis"] = "xy".index(axis)
        key = (row["energy"], row.get("radius", np.inf)) if is_depth else (row["energy"], row["plane"], row["axis"])
        if curves.setdefault(key, {}).setdefault(row[along], row["dose"]) != row["dose"]:
            raise InputError(f'Measurement "{path}" gives a point a second dose in line {line}. Keep one scan of it.')
    if not curves or min(map(len, curves.values())) < FEWEST_POINTS:
        raise InputError(f'Measurement "{path}" has a curve of fewer than {FEWEST_POINTS} points. {_LAYOUT}')
    unit = re.fullmatch(_ABSOLUTE, headings[columns["dose"]])
    found: list[DepthDose | SpotProfile] = []
    for (mev, *rest), points in curves.items():
        at_mm, dose = np.array(sorted(points.items())).T
        if is_depth:
            found.append(DepthDose(mev, at_mm, dose * (_LENGTHS_MM[unit[1]] ** 2 if unit else 1), bool(unit), rest[0]))
        else:
            found.append(SpotProfile(mev, rest[0], "xy"[int(rest[1])], at_mm, dose))
    return found


def _is_data(cells: list[str]) -> bool:
    return count_numbers(cells) >= 3


def _is_heading(path: Path, cells: list[str]) -> bool:
    return "energy" in "".join(cells).lower() and {"energy", "dose"} <= set(_columns(path, cells))


def _plain(heading: str) -> str:
    return re.sub(r"[^a-z0-9²]", "", heading.lower())


def _columns(path: Path, cells: list[str]) -> dict[str, int]:
    found = [
        (name, at) for at, c in enumerate(cells) for name, form in _HEADINGS.items() if re.fullmatch(form, _plain(c))
    ]
    if len(columns := dict(found)) < len(found) and "energy" in columns:
        raise InputError(f'Measurement "{path}" has two columns for the same thing. {_LAYOUT}')
    return columns


def _scale(name: str, heading: str) -> float:
    """Turns lengths into mm."""
    return 1.0 if name in ("energy", "dose") else _LENGTHS_MM[heading[-2:]]
