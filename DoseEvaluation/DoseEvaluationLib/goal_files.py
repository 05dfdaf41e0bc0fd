"""A file of clinical goals: one a line as they are typed, or a table with headings."""

import itertools
import re
from pathlib import Path

from DoseEvaluationLib.goal_text import Goal, parse_goals
from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import UNREADABLE, Table, read_lines, table_in

LARGEST_BYTES = 200_000
_COLUMNS = {
    "structure": r"(structure|roi|organ|contour)s?( (name|id))?|name",
    "metric": r"(dvh |clinical |dose )?(metric|quantity|parameter|index|goal|objective|constraint)s?",
    "relation": r"relation|operator|comparison|comparator|sign",
    "limit": r"limit|value|threshold",
    "unit": r"units?",
    "remark": r"(remark|comment|note|reference|source)s?|priority|no\.?|#",
}
"""In the order in which a goal is typed."""
_RELATION = r"[<>=≤≥⩽⩾≦≧]|\bat\s+(most|least)\b"
_PART_OF_A_GOAL = rf"{_RELATION}|\d\s*(c?Gy|Gray|%|cc|cm|ml)|\b(C?V|DC?)[\s_(]*\d|mean|max|min|EUD|\b[CH]I\b|:\W*$"


def read_goals(path: Path) -> tuple[Goal, ...]:
    lines = read_lines(path, "Goals file", LARGEST_BYTES)
    if any(UNREADABLE in line.partition("#")[0] for line in lines):
        raise InputError(f'Goals file "{path}" is not UTF-8 text. Save it as UTF-8, one goal a line.')
    table = table_in(lines, f'Goals file "{path}"', is_heading=_is_heading)
    is_table = table.headings and not re.search(_RELATION, table.title)
    if not (goals := parse_goals("\n".join(_as_typed(table) if is_table else _without_title(lines)), f'"{path}"')):
        raise InputError(f'Goals file "{path}" holds no goal. Write one a line, such as "PTV: D95% >= 57 Gy".')
    return goals


def _column(heading: str) -> str:
    return next((name for name, form in _COLUMNS.items() if re.fullmatch(form, heading.lower())), "")


def _is_heading(cells: list[str]) -> bool:
    return {"structure", "metric"} <= set(map(_column, cells))


def _as_typed(table: Table) -> list[str]:
    """Each row in its own line. An empty structure is the one above, as a spreadsheet saves merged cells."""
    columns, lines = list(map(_column, table.headings)), {}
    for line, cells in table.rows:
        placed = list(itertools.zip_longest(columns, cells, fillvalue=""))
        if unknown := [cell for column, cell in placed if cell and not column]:
            raise InputError(
                f'{table.named} has "{unknown[0]:.40}" in line {line}, in a column that is not known. Head the columns '
                "Structure, Metric, Relation, Limit, Unit and Remark."
            )
        lines[line] = " ".join(cell for wanted in list(_COLUMNS)[:-1] for column, cell in placed if column == wanted)
    return [lines.get(number + 1, "") for number in range(max(lines, default=0))]


def _without_title(lines: list[str]) -> list[str]:
    """Words above a goal that names no structure may be its structure, and so they stay, to be refused."""
    starts = (at for at, line in enumerate(lines) if re.search(_PART_OF_A_GOAL, line.partition("#")[0], re.IGNORECASE))
    first = next(starts, 0)
    try:
        is_named = all(goal.structure for goal in parse_goals(lines[first]))
    except InputError:
        is_named = False
    return [""] * first + lines[first:] if is_named else lines
