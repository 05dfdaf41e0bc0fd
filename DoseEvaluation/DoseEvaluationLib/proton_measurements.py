"""A proton machine's measured integral depth doses and in-air spot profiles, from tables with one point a row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import number_in, read_lines, split_rows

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
    rows = split_rows(lines, lambda cells: _is_data(cells) or _is_heading(path, cells))
    top = next((at for at, (_, cells) in enumerate(rows) if _is_heading(path, cells)), None)
    columns = {} if top is None else _columns(path, rows[top][1])
    is_depth = "depth" in columns
    if top is None or is_depth == ({"plane", "axis", "position"} <= set(columns)):
        raise InputError(f'Measurement "{path}" lacks a heading. {_LAYOUT}')
    headings = [_plain(cell) for cell in rows[top][1]]
    along = "depth" if is_depth else "position"
    curves: dict[tuple[float, ...], dict[float, float]] = {}
    for line, cells in rows[top + 1 :]:
        # A comment, but not a spreadsheet's error such as #REF!.
        if re.match(r"#(?![A-Z/0]+[!?]|N/A|#)", cells[0]) or not any(re.match(r"\W*\d", cell) for cell in cells):
            continue
        row = {name: _value(name, headings[at], cells[at] if at < len(cells) else "") for name, at in columns.items()}
        if np.isnan(list(row.values())).any() or any(cells[len(headings) :]):
            raise InputError(f'Measurement "{path}" lacks a plain value under a heading in line {line}. Correct it.')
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
    return sum(number_in(cell) is not None for cell in cells) >= 3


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


def _value(name: str, heading: str, cell: str) -> float:
    """Lengths in mm and an axis as its index. NaN for anything else."""
    if name == "axis":
        return {"x": 0, "y": 1}.get(_plain(cell), np.nan)
    number = number_in(cell)
    return np.nan if number is None else number * (1.0 if name in ("energy", "dose") else _LENGTHS_MM[heading[-2:]])
