"""Small tables as people and spreadsheets save them: any common separator, empty rows, a title above the header."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

from DoseReadyLib.errors import InputError

LARGEST_TABLE_BYTES = 1_000_000
LONGEST_LINE = 10_000
SEPARATORS = ";\t|, "
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?")

Rows = list[tuple[int, list[str]]]
"""The line number and the cells of each line that holds something."""


def read_lines(path: Path, what: str, largest_bytes: int = LARGEST_TABLE_BYTES) -> list[str]:
    try:
        if path.stat().st_size > largest_bytes:
            raise InputError(
                f'{what} "{path}" is larger than {largest_bytes / 1e6:g} MB. Check that it is the right file.'
            )
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f'{what} "{path}" cannot be read: {error.strerror}.') from error
    if "\0" in text:
        raise InputError(f'{what} "{path}" is not UTF-8 text. Save it as CSV in UTF-8.')
    return text.splitlines()


def split_rows(lines: list[str], makes_sense: Callable[[list[str]], bool]) -> Rows:
    """Splits at the first kind of separator that gives the most rows that make sense."""

    def split(separator: str) -> Rows:
        cells = (
            next(csv.reader([line[:LONGEST_LINE]], delimiter=separator, skipinitialspace=True), []) for line in lines
        )
        return [(number, [cell.strip() for cell in row]) for number, row in enumerate(cells, 1) if "".join(row).strip()]

    return max(map(split, SEPARATORS), key=lambda rows: sum(makes_sense(cells) for _, cells in rows))


def number_in(cell: str) -> float | None:
    """With a decimal point or comma; None for anything else."""
    text = cell.strip().lstrip("'").replace("−", "-").replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None
