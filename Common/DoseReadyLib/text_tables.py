"""Text and small tables as people and spreadsheets save them. Every reader of such a file starts here."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from DoseReadyLib.errors import InputError

LARGEST_TABLE_BYTES = 1_000_000
LONGEST_LINE = 10_000
LARGEST_NUMBER = 1e15
SEPARATORS = ";\t|, "
UNREADABLE = "\ufffd"
"""Stands for a letter that was not saved in UTF-8. It does no harm in a title or a remark."""
_SAMPLED_LINES, _MOST_LINES_IN_A_CELL = 1000, 40
_TYPOGRAPHY = str.maketrans("−–\uff0d\uff0e\uff0c,", "---...")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?")
_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
_ERROR = r"#(?:[A-Z/0]+[!?]|N/A|NV\b|#+$)"
"""A spreadsheet's, such as #REF!. It stands for a number, and is no comment."""
_COMMENT, _REMARK = re.compile(rf"(?!{_ERROR})#"), re.compile(rf"(?<=\d)[ \t;,|]{{0,40}}(?!{_ERROR})#(?!\d|#).*")
_IS_NO_ROW = re.compile(r"sep=.?|```\w*|[-=_+:| ]{4,}|#+")
_SUMMARY = re.compile(r"(total|sum|mean|average|median|s\.?d\.?|stdev)\W*", re.IGNORECASE)
_UNITS = re.compile(r"[cm]?m|m?s|sec|rad|deg|c?gy|me?v|mu|hu|g|cc|ml|per|a|u|au|rel")

Rows = list[tuple[int, list[str]]]
"""The line number and the cells of each line that holds something."""
Test = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Table:
    named: str
    """How a message calls its file."""
    titles: list[list[str]]
    """The rows above the headings, comments among them."""
    headings: list[str]
    """With the units, if those have a row of their own. Empty if there are none."""
    rows: Rows
    """Those below, without comments, totals and repeated headings."""
    comments: Rows
    """Those below the headings, but for rows of numbers that are commented out."""
    separator: str

    @property
    def title(self) -> str:
        return " ; ".join(" ".join(cells) for cells in self.titles)

    @property
    def numeric_rows(self) -> Rows:
        """Without those that are only words. A row with a mistyped number stays, so that it is refused."""
        return [row for row in self.rows if any(re.match(rf"\W*\d|{_ERROR}", cell) for cell in row[1])]

    def numbers(self, columns: Iterable[int]) -> dict[int, list[float]]:
        """By line, the numbers in these columns."""
        columns, found = list(columns), {}
        for line, cells in self.numeric_rows:
            values = [number_in(cells[column]) if column < len(cells) else None for column in columns]
            if None in values or any(cells[len(self.headings) :]):
                raise InputError(
                    f"{self.named} does not have a plain number under each heading in line {line}. Correct or delete "
                    "it, and use no thousands separators."
                )
            found[line] = [value for value in values if value is not None]
        return found


def read_text(path: Path, what: str, largest_bytes: int = LARGEST_TABLE_BYTES) -> str:
    try:
        if path.stat().st_size > largest_bytes:
            raise InputError(
                f'{what} "{path}" is larger than {largest_bytes / 1e6:g} MB. Check that it is the right file.'
            )
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f'{what} "{path}" cannot be read: {error.strerror}. Check the path.') from error
    if "\0" in text:
        raise InputError(f'{what} "{path}" is not UTF-8 text. Save it as CSV in UTF-8.')
    return text


def read_lines(path: Path, what: str, largest_bytes: int = LARGEST_TABLE_BYTES) -> list[str]:
    lines = read_text(path, what, largest_bytes).split("\n")
    if max(map(len, lines)) > LONGEST_LINE:
        raise InputError(f'{what} "{path}" has a line of over {LONGEST_LINE:,} characters. Write one row a line.')
    return lines


def number_in(cell: str) -> float | None:
    """With a decimal point or comma; None for anything else."""
    text = cell.strip().lstrip("'").translate(_TYPOGRAPHY)
    return value if _NUMBER.fullmatch(text) and abs(value := float(text)) < LARGEST_NUMBER else None


def count_numbers(cells: list[str]) -> int:
    return sum(number_in(cell) is not None for cell in cells)


def could_be_thousands(number: str) -> bool:
    """As 1,250 and 1.250 could."""
    return bool(_GROUPED.fullmatch(number))


def table_in(lines: Iterable[str], named: str, is_data: Test | None = None, is_heading: Test | None = None) -> Table:
    """Its headings are the first row that `is_heading`, or without that test the row above the first that `is_data`."""
    kept = [(n, _REMARK.sub("", line) if "#" in line else line) for n, line in enumerate(_whole_rows(lines), 1) if line]
    kept = [(number, line) for number, line in kept if not _IS_NO_ROW.fullmatch(line.strip())]

    def fitness(separator: str) -> tuple[int, int]:
        table = _table(named, _split(kept[:_SAMPLED_LINES], separator), separator, is_data, is_heading)
        widths = [len(cells) for _, cells in table.rows if is_data and is_data(cells)]
        # Only the headings tell the two columns "0,25" from one with a decimal comma.
        is_headed = bool(table.headings) if is_heading else 1 < len(table.headings) == min(widths, default=0)
        return (is_headed, len(widths)) if is_heading else (len(widths), is_headed)

    separator = max(SEPARATORS, key=fitness)
    table = _table(named, _split(kept, separator), separator, is_data, is_heading)
    if is_data:
        _require_one_decimal_mark(table)
    return table


def _whole_rows(lines: Iterable[str]) -> list[str]:
    """A spreadsheet quotes a cell of several lines. Empty lines follow the row, so that the later ones keep count."""
    rows = list(lines)
    for at, line in enumerate(rows):
        if line.count('"') % 2 and re.search(r'(^|[;\t|,])"[^\s";|,][^"]*$', line):
            later = rows[at + 1 : at + _MOST_LINES_IN_A_CELL]
            count = next((n for n, one in enumerate(later, 1) if one.count('"') % 2), 0)
            if count and re.search(r'(?<![;\t|,])"($|[;\t|,])', later[count - 1]):
                rows[at : at + count + 1] = [" ".join([line, *later[:count]]), *[""] * count]
    return rows


def _split(lines: list[tuple[int, str]], separator: str) -> Rows:
    def cells(line: str) -> list[str]:
        if separator == " ":  # A unit in brackets belongs to the word before it, and a # to the word after it.
            line = re.sub(r"(?<=[^\s\d]) (?=[(\[]\D)|(?<=^#) +", "\xa0", line.replace("\t", " ").strip())
        row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        return [cell.replace("\xa0", " ").strip() for cell in row]

    return [(number, row) for number, line in lines if any(row := cells(line))]


def _table(named: str, rows: Rows, separator: str, is_data: Test | None, is_heading: Test | None) -> Table:
    comments = {line for line, cells in rows if _COMMENT.match(cells[0])}
    rows = [(line, [cells[0].lstrip("# ") or "#", *cells[1:]] if line in comments else cells) for line, cells in rows]
    rows = [(line, cells) for line, cells in rows if not (line in comments and is_data and is_data(cells))]
    if is_heading:
        found = sorted((line in comments, at) for at, (line, cells) in enumerate(rows[:200]) if is_heading(cells))
        top, first = (found[0][1], found[0][1] + 1) if found else (None, 0)
    else:
        first = next((at for at, (_, cells) in enumerate(rows) if is_data and is_data(cells)), len(rows))
        top, first = _top(rows, first, comments, separator)
    titles = [cells for _, cells in rows[: first if top is None else top]]
    headings = named_once = [] if top is None else rows[top][1]
    rest = rows[first if top is None else top + 1 :]
    below = [row for row in rest if row[0] not in comments]
    repeats = [named_once]
    if is_data and headings and below and _is_units(below[0][1]):
        repeats.append(units := below[0][1])
        pairs = itertools.zip_longest(named_once, units, fillvalue="")
        headings = [name if set(_words(unit)) <= set(_words(name)) else f"{name} {unit}" for name, unit in pairs]
    below = [row for row in below if row[1] not in repeats and not (is_data and _SUMMARY.fullmatch(row[1][0]))]
    return Table(named, titles, headings, below, [row for row in rest if row[0] in comments], separator)


def _top(rows: Rows, first: int, comments: set[int], separator: str) -> tuple[int | None, int]:
    """The index of the headings, if there are any, and that of the first row of numbers, even a mistyped one."""
    if first == len(rows):
        return None, first
    plain = [at for at in range(first) if rows[at][0] not in comments]
    # Blanks also split a title such as "120 kV".
    is_number = rf"[-−]\d|{_ERROR}" if separator == " " else rf"[-+−]?[\d.,]+$|[-−]\d|{_ERROR}"
    while plain and re.match(is_number, rows[plain[-1]][1][0]):
        first = plain.pop()
    end = first
    if plain and plain[-1] and _is_units(units := rows[plain[-1]][1]) and len(rows[plain[-1] - 1][1]) >= len(units):
        end = plain.pop()
    # Programs write their headings as a comment.
    wide = [at for at in range(end) if sum(map(bool, rows[at][1])) >= count_numbers(rows[first][1])]
    return max(plain[-1:] if plain and plain[-1] in wide else plain + wide, default=None), first


def _words(cell: str) -> list[str]:
    return re.findall(r"[a-z]+", cell.lower())


def _is_units(cells: list[str]) -> bool:
    is_unit = [all(map(_UNITS.fullmatch, _words(cell))) and not re.match(r"\W*\d", cell) for cell in cells]
    return all(is_unit) and not any(re.match(_ERROR, cell) for cell in cells)


def _require_one_decimal_mark(table: Table) -> None:
    """1,250 is a decimal unless the other numbers speak against that: they have a point, or run up to 999."""

    def cells() -> Iterator[tuple[int, int, str]]:
        return ((line, column, cell) for line, row in table.rows for column, cell in enumerate(row))

    if not (doubtful := [one for one in cells() if could_be_thousands(one[2])]):
        return
    plain = {(column, cell) for _, column, cell in cells() if not could_be_thousands(cell)}
    marks = {mark for _, cell in plain for mark in ".," if mark in cell and number_in(cell) is not None}
    hundreds = {column for column, cell in plain if re.fullmatch(r"[-−]?\d{3}", cell)}
    for line, column, cell in doubtful:
        if cell[-4] not in marks and (marks or column in hundreds):
            raise InputError(
                f"{table.named} has {cell} in line {line}, which could be thousands or decimals. Save it without "
                "thousands separators, and with one kind of decimal mark."
            )
