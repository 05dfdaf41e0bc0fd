"""A clinic's calibration tables, with any title, headings and comments, as spreadsheets save them."""

import re
from pathlib import Path

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.calibration import GENERIC, Calibration, Curve
from DoseEvaluationLib.engines.densities import WORDS, Quantity
from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import Rows, Table, count_numbers, number_in, read_lines, table_in

AIR_BELOW_HU, BONE_ABOVE_HU = -900, 100
_HU = re.compile(r"\bhu\b|hounsfield|\bct(?:\b|number|value)", re.IGNORECASE)
_STOPPING = re.compile(r"stopping|\b(rsp|spr|rlsp|rstp|rpsp|wepl)\b", re.IGNORECASE)
_ELECTRON = re.compile(r"ele[ck]tr|\belec\b|elec\W*dens|\br?ed\b|\be\W*dens|\b(rho|\u03c1)\W*e\b", re.IGNORECASE)
_MASS = re.compile(r"\bmass(?!\W*stopping)|physical|\bg\W*(cm|cc|ml)", re.IGNORECASE)
_DENSITY = re.compile(r"\bdens|density|dichte|\brho\b|\u03c1", re.IGNORECASE)
_FOR_EITHER_RADIATION: tuple[Quantity, ...] = ("stopping_power", "electron_density")


def calibration_for(settings: DoseSettings) -> Calibration:
    """A table's headings say what it holds, whichever setting names it."""
    curves: list[Curve] = []
    if settings.density_calibration:
        curves += read_calibration(Path(settings.density_calibration), ("electron_density",)).curves
    if settings.calibration:
        path = Path(settings.calibration)
        for curve in read_calibration(path, ("stopping_power",) if curves else _FOR_EITHER_RADIATION).curves:
            same = [other for other in curves if other.quantity == curve.quantity]
            if same and (same[0].hu, same[0].values) != (curve.hu, curve.values):
                raise InputError(
                    f'Calibration tables "{path}" and "{settings.density_calibration}" both give '
                    f"{WORDS[curve.quantity]}. Leave one out."
                )
            curves += [] if same else [curve]
    return Calibration(tuple(curves)) if curves else GENERIC


def read_calibration(path: Path, unnamed: tuple[Quantity, ...] = _FOR_EITHER_RADIATION) -> Calibration:
    """`unnamed` is what a table stands for that does not say what it holds."""
    table = table_in(read_lines(path, "Calibration table"), f'Calibration table "{path}"', _is_data)
    rows, headings = table.numeric_rows, _headings(table)
    if not (first := next((cells for _, cells in rows if _is_data(cells)), None)):
        raise _refusal(path, "has no row with two numbers")
    if len(headings) == len(first) and count_numbers(headings) and table.separator != " ":
        raise _refusal(path, f"does not give two plain numbers in the row {' | '.join(headings)[:80]}")
    # Blanks split a heading of several words, so that its cells no longer stand over their columns.
    is_aligned = not any(headings[len(first) :]) or table.separator != " "
    hu_column, columns = _headed_columns(headings, rows) if is_aligned else (None, {})
    remark = ""
    if hu_column is not None and columns:
        tables = {q: _points(path, rows, (hu_column, columns[q]), len(headings)) for q in WORDS if q in columns}
    elif count_numbers(first) == 2:
        named = _quantities(" ".join(headings)) or _quantities(table.title)
        if len(named) != 1:
            remark = ", taken as {} since its headings do not say"
            named = [quantity for quantity in unnamed if quantity in named or not named] or named[:1]
        tables = dict.fromkeys(named, _points(path, rows, None, 0))
    else:
        raise _refusal(path, f"has {count_numbers(first)} columns of numbers, and no headings that pick two of them")
    curves = []
    for quantity, points in tables.items():
        hus, values = zip(*sorted(points.items()), strict=True)
        description = f"the user's table of {len(hus)} points{remark.format(WORDS[quantity])}"
        curves.append(_plausible(path, Curve(quantity, hus, values, description)))
    return Calibration(tuple(curves))


def _headings(table: Table) -> list[str]:
    """Joined with the row above, where they run over two."""
    last, before = table.headings, table.titles[-1] if table.titles else []
    if len(before) == len(last) and sum(map(bool, before)) >= 2 and any(map(_HU.search, before)):
        return [f"{upper} {lower}" for upper, lower in zip(before, last, strict=True)]
    return last


def _quantities(text: str) -> list[Quantity]:
    """Those that a heading or title names. Plain "density" is mass density."""
    text = text.replace("_", " ")
    patterns: dict[Quantity, re.Pattern[str]] = {
        "stopping_power": _STOPPING,
        "electron_density": _ELECTRON,
        "mass_density": _MASS,
    }
    named = [quantity for quantity, pattern in patterns.items() if pattern.search(text)]
    return named or (["mass_density"] if _DENSITY.search(text) else [])


def _headed_columns(headings: list[str], rows: Rows) -> tuple[int | None, dict[Quantity, int]]:
    """The column of HU and those of the quantities, where the headings leave no doubt."""
    numeric = {column for _, cells in rows for column, cell in enumerate(cells) if number_in(cell) is not None}
    headed = {column: heading for column, heading in enumerate(headings) if column in numeric}
    named = [(found[0], column) for column, heading in headed.items() if (found := _quantities(heading))]
    hu = [c for c, heading in headed.items() if _HU.search(heading.replace("_", " ")) and not _quantities(heading)]
    return (hu[0], dict(named)) if len(hu) == 1 and len(dict(named)) == len(named) else (None, {})


def _points(path: Path, rows: Rows, columns: tuple[int, int] | None, width: int) -> dict[float, float]:
    """From two columns of a table `width` wide, or else from each row's two numbers."""
    points: dict[float, float] = {}
    blocks: dict[int, list[float]] = {}
    for index, (line, cells) in enumerate(rows):
        if columns and not any(cells[width:]):
            cells = [cells[column] for column in columns if column < len(cells)]
        values = [value for cell in cells if (value := number_in(cell)) is not None]
        if not any(cells):
            continue
        if len(values) != 2:
            raise _refusal(path, f"does not give two plain numbers in line {line} ({' | '.join(cells)[:80]})")
        if points.setdefault(values[0], values[1]) != values[1]:
            raise _refusal(path, f"gives {values[0]:g} HU a second value in line {line}")
        blocks.setdefault(line - index, []).append(values[0])
    # Two scanners' or voltages' points would merge into one curve that is right for neither.
    if sum(min(hu) <= AIR_BELOW_HU and max(hu) >= BONE_ABOVE_HU for hu in blocks.values()) > 1:
        raise _refusal(path, "holds several curves, one below the other")
    return points


def _is_data(cells: list[str]) -> bool:
    return count_numbers(cells) >= 2


def _plausible(path: Path, curve: Curve) -> Curve:
    """Catches swapped columns, percentages, CT numbers that count from 0, and thousands separators."""
    if len(curve.hu) < 2 or curve.hu[0] > AIR_BELOW_HU or curve.hu[-1] < BONE_ABOVE_HU:
        raise _refusal(path, f"runs from {curve.hu[0]:g} to {curve.hu[-1]:g} HU, but must reach from air to bone")
    if not 0 <= min(curve.values) <= max(curve.values) <= 25:
        raise _refusal(path, "has a value outside 0 to 25")
    for hu, lowest, highest in ((-1000, 0, 0.1), (0, 0.9, 1.1)):
        if not lowest <= (value := float(curve(np.array(hu)))) <= highest:
            raise _refusal(path, f"gives {value:g} at {hu} HU, where {lowest:g} to {highest:g} is expected")
    if (falls := np.diff(curve.values) < -0.1).any():
        at = int(np.argmax(falls))
        raise _refusal(path, f"falls steeply between {curve.hu[at]:g} and {curve.hu[at + 1]:g} HU")
    return curve


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(
        f'Calibration table "{path}" {cause}. Save it as CSV in UTF-8, without thousands separators, with the column '
        '"HU" and one or more of "Mass density" (g/cm3), "Electron density" and "Stopping power" (relative to water).'
    )
