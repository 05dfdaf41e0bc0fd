"""Depth doses, profiles and output factors in tables, with a row for each point or a column for each curve."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from DoseEvaluationLib.commissioning.conditions import MM_PER_UNIT, Conditions, conditions_in, field_scale, ssd_in_mm
from DoseEvaluationLib.commissioning.scans import Measurements, OutputFactor, Scan, ScanError, SetUp, scan_through
from DoseReadyLib.text_tables import Rows, number_in, table_in

_ROLES = {
    "dose": r"(depth )?dose|pdd|measure|signal|rel|percent|ratio|oar|value|reading|norm|%",
    "output": r".*(output|factor)|(r?of|sc,? ?p)\b",
    "field y": r"field\W*(size\W*)?y\b|y\W*(field|jaw)",
    "field": r"field(?!.*\d ?[x*] ?\d)|fs\b|x\W*(field|jaw)",
    "ssd": r"ssd\D*$",
    "energy": r"energy\D*$",
    "depth": r"(depth|z|d)\b\D*$",
    "x": r"x\b|cross|lateral",
    "y": r"y\b|in\W?(line|plane)",
    "position": r"pos|off\W?axis|distance",
    "remark": r"remark|comment|note",
}
"""By the start of a heading."""
_NOT_DOSE_IN_WATER = {
    r"\b(sp|sc)\b(?!,? ?p\b)|(phantom|head|collimator) scatter|in air": "partial scatter factors or readings in air",
    r"\bt[pm]r": "tissue-phantom ratios",
    r"wedge|\bedw": "wedged fields",
    r"\d ?mev|electron": "electron beams",
}
_FIELD_CELL = re.compile(r"[\d.,]+ ?[x\u00d7*] ?[\d.,]+ ?(cm|mm)?", re.IGNORECASE)


def read_scan_table(lines: list[str], file: Path, given: Conditions) -> Measurements:
    """The file's name, like a title above the headings, can say how the curves were measured."""
    table = table_in(lines, f'Scan file "{file}"', _is_data)
    if not table.headings:
        raise ScanError('is no table of numbers under headings such as "Depth (mm)" and "Dose". Check the file')
    name, title, headings = file.stem, _plain(table.title), [_plain(cell) for cell in table.headings]
    words = f"{_plain(name)} ; {title} ; {' ; '.join(headings)}"
    for pattern, what in _NOT_DOSE_IN_WATER.items():
        if re.search(pattern, words):
            return Measurements(notes=(f"A table of {what} was passed over.",))
    numeric = dict(table.numeric_rows)
    for line, cells in sorted(table.rows + table.comments):
        if line not in numeric and conditions_in(" ".join(cells)) != Conditions():
            raise ScanError(f"states a set-up in line {line}. Put it above the headings, with one table in a file")
    known = conditions_in(title).over(conditions_in(name))
    roles = [next((role for role, start in _ROLES.items() if re.match(start, one)), "") for one in headings]
    if repeated := [role for role in roles if role not in ("", "dose", "remark") and roles.count(role) > 1]:
        raise ScanError(f'has more than one column of the kind "{repeated[0]}". Give each table a file of its own')
    is_output = "output" in roles or not {"depth", "x", "y", "position"} & set(roles)
    if is_output and not re.search(r"output|factor|\b(r?of|scp)\b", words):
        raise ScanError('has no column of depths, positions or output factors. Use headings such as "Depth (mm)"')
    if not (readings := list(_readings(table.numeric_rows, headings, roles, is_output))):
        raise ScanError("has an empty column of doses. Fill it in")
    if is_output:
        factors = (_output(own.over(known).over(given), places_mm, value) for _, own, places_mm, value in readings)
        return Measurements(output_factors=tuple(factors))
    curves = defaultdict(list)
    for column, conditions, places_mm, value in readings:
        curves[column, conditions].append((places_mm, value))
    known = known.over(dataclasses.replace(given, depth_mm=None))
    return Measurements(tuple(_scan(c.over(known), points, words) for (_, c), points in curves.items()))


def _plain(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").split())


def _is_data(cells: list[str]) -> bool:
    filled = [number_in(cell) is not None or bool(_FIELD_CELL.fullmatch(cell)) for cell in cells if cell]
    return sum(filled) >= 2 and filled[0]


def _unit(heading: str) -> str:
    return match[1] if (match := re.search(r"(?<![a-z])(mm|cm)(?![a-z])", heading)) else ""


def _readings(
    rows: Rows, headings: list[str], roles: list[str], is_output: bool
) -> Iterator[tuple[int, Conditions, dict[str, float], float]]:
    """For each value: its column, what its row and heading say of it, its coordinates, and itself."""
    labels = _value_columns(headings, roles, is_output)
    sizes = [cells[i] for _, cells in rows for i, role in enumerate(roles[: len(cells)]) if role.startswith("field")]
    largest = max((number_in(text) or 0 for text in sizes + [headings[column] for column in labels]), default=0)
    for line, cells in rows:
        if any(cell and not (i < len(headings) and headings[i]) for i, cell in enumerate(cells)):
            raise ScanError(f"has a cell without a heading in line {line}. Give every column one")
        row = {role: (headings[i], cells[i] if i < len(cells) else "") for i, role in enumerate(roles) if role}
        conditions, places_mm = _row(row, line, largest)
        for column, label in labels.items():
            if column >= len(cells) or not cells[column]:
                continue
            if (side := number_in(headings[column])) is not None:
                side_mm = side * field_scale(_unit(row.get("field", row.get("field y", ("",)))[0]), largest)
                label = Conditions(field_mm=(side_mm, conditions.field_mm[1] if conditions.field_mm else side_mm))
            yield column, label.over(conditions), places_mm, _number(cells[column].rstrip("% "), line)


def _value_columns(headings: list[str], roles: list[str], is_output: bool) -> dict[int, Conditions]:
    """By column, what its heading says of the curve. A heading that is a number is a field's size."""
    labels = {}
    for column, (heading, role) in enumerate(zip(headings, roles, strict=True)):
        label = conditions_in(heading)
        if role in ("dose", "output"):
            # The depth in a heading such as "percent of dose at 100 mm" is that of the normalisation.
            labels[column] = dataclasses.replace(label, depth_mm=None) if "depth" in roles else label
        elif heading and not role:
            is_size = number_in(heading) is not None and (is_output or not {"x", "y", "position"} & set(roles))
            if label == Conditions() and not is_size:
                raise ScanError(f'has a column "{heading[:40]}" that is not understood. Rename or remove it')
            labels[column] = label
    if not labels:
        raise ScanError('has no column of doses. Call it "Dose"')
    return labels


def _row(row: dict[str, tuple[str, str]], line: int, largest_side: float) -> tuple[Conditions, dict[str, float]]:
    numbers = {role: _number(row[role][1], line) for role in ("ssd", "energy") if role in row}
    sides_mm: list[float] = []
    for heading, cell in (row[role] for role in ("field", "field y") if role in row):
        if _FIELD_CELL.fullmatch(cell):
            sides_mm += conditions_in(f"{cell} {_unit(heading)}").field_mm or ()
        else:
            sides_mm.append(_number(cell, line) * field_scale(_unit(heading), largest_side))
    places_mm = {}
    for role, (heading, cell) in row.items():
        if role in ("depth", "x", "y", "position"):
            if not _unit(heading):
                raise ScanError(f'does not give the unit of "{heading[:40]}". Add "(mm)" or "(cm)" to that heading')
            places_mm[role] = _number(cell, line) * MM_PER_UNIT[_unit(heading)]
    conditions = Conditions(
        numbers.get("energy"),
        None,
        (sides_mm[0], sides_mm[-1]) if sides_mm else None,
        ssd_in_mm(numbers["ssd"]) if "ssd" in numbers else None,
        # In a table of profiles, each depth is another curve.
        places_mm.get("depth") if places_mm.keys() - {"depth"} else None,
    )
    return conditions, places_mm


def _number(cell: str, line: int) -> float:
    if (value := number_in(cell)) is None:
        raise ScanError(f'has "{cell[:40]}" in line {line}, where a number belongs. Correct it')
    return value


def _output(conditions: Conditions, places_mm: dict[str, float], value: float) -> OutputFactor:
    depth_mm = places_mm.get("depth", conditions.depth_mm)
    if depth_mm is None:
        raise ScanError("does not state the depth of its output factors. Give --output-depth")
    if not (value > 0 and 10 <= depth_mm <= 250):
        raise ScanError(f"has an output factor of {value:g} at {depth_mm:g} mm. Give positive ones at 10 to 250 mm")
    return OutputFactor(SetUp.of(conditions), depth_mm, value)


def _scan(conditions: Conditions, points: list[tuple[dict[str, float], float]], words: str) -> Scan:
    if "depth" not in points[0][0] and conditions.depth_mm is None:
        raise ScanError('does not state the depth of its profile. Put one such as "depth 10 cm" in its name or title')
    along = np.array([1.0, 0, 0])
    if "diag" in words:
        along = np.array([1, 1, 0]) / np.sqrt(2)
    elif re.search(r"\bin\W?(line|plane)|\bgt\b", words):
        along = np.array([0, 1.0, 0])
    points_mm = [
        np.array([places.get("x", 0), places.get("y", 0), places.get("depth", conditions.depth_mm)])
        + places.get("position", 0) * along
        for places, _ in points
    ]
    return scan_through(np.array(points_mm), np.array([value for _, value in points]), conditions)
