"""A breathing signal in a text file: depths or phases, one for each frame or beside their times."""

import re
import statistics
from pathlib import Path

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import count_numbers, number_in, read_lines, table_in

LARGEST_BYTES = 4_000_000
WHAT = "The breathing signal"
LONGEST_GAP_S = 1.0
MOST_BINS = 20
FULL_CYCLES = (1.0, 2 * np.pi, 100.0, 360.0)
_ROLES = {"time": r"time|^t\b|^sec|^m?s$", "frame": r"frame|index|projection|^n[or]?\.?$|^#$", "phase": r"phase"}


def read_signal(path: Path, frames: int, times_s: FloatArray | None) -> tuple[FloatArray, bool]:
    """A value for each frame, and whether these are phases, in [0, 1), rather than depths."""
    names, table = _table(path)
    clock_s, values = _clock_and_values(path, names, table)
    cycle = _full_cycle(values)
    if cycle and 1 < np.ptp(values) < MOST_BINS and not (values % 1).any():
        raise InputError(f'{WHAT} "{path}" holds the numbers of bins. Give the phases in percent, or the depths.')
    if cycle:
        values = np.unwrap(values / cycle, period=1.0)
    if len(values) != frames:
        if clock_s is None or times_s is None:
            lacking = "the file has no column of times" if clock_s is None else "the scan records no times"
            raise InputError(
                f'{WHAT} "{path}" has {len(values)} values for {frames} frames, and {lacking}. '
                "Give one value for each frame."
            )
        values = _at_times(path, clock_s, values, times_s)
    return (values % 1, True) if cycle else (values, False)


def _table(path: Path) -> tuple[list[str], FloatArray]:
    """The columns' names, if they have any, and their numbers."""
    table = table_in(read_lines(path, WHAT, LARGEST_BYTES), f'{WHAT} "{path}"', _is_data)
    if not table.rows:
        raise InputError(f'{WHAT} "{path}" holds no line of numbers. Give the values, and beside them their times.')
    numeric = {at for _, cells in table.rows for at, cell in enumerate(cells) if number_in(cell) is not None}
    remarks = {at for _, cells in table.rows for at, cell in enumerate(cells[: len(table.headings)]) if cell} - numeric

    def filled(cells: list[str]) -> list[str]:
        return [cell for at, cell in enumerate(cells) if cell and at not in remarks]

    rows = [(line, filled(cells)) for line, cells in table.rows]
    width, names = statistics.mode(len(cells) for _, cells in rows), filled(table.headings)
    for line, cells in rows:
        if not len(cells) == count_numbers(cells) == width > 0:
            raise InputError(f'{WHAT} "{path}" does not have {width} number(s) on line {line}. Correct that line.')
    values = np.array([[number_in(cell) for cell in cells] for _, cells in rows], float)
    return names if len(names) == width else [""] * width, values


def _is_data(cells: list[str]) -> bool:
    """Numbers, and perhaps remarks after two of them."""
    filled = [cell for cell in cells if cell]
    remarks = sum(any(map(str.isalpha, cell)) and number_in(cell) is None for cell in filled[2:])
    return count_numbers(filled) + remarks == len(filled)


def _clock_and_values(path: Path, names: list[str], table: FloatArray) -> tuple[FloatArray | None, FloatArray]:
    roles = [next((r for r, word in _ROLES.items() if re.search(word, name.lower())), "depth") for name in names]
    if not any(names) and len(names) == 2:
        roles = ["time", "depth"]
    if len(names) == 1:
        roles = ["depth"]
    role = "depth" if "depth" in roles else "phase"
    if roles.count(role) != 1:
        raise InputError(
            f'{WHAT} "{path}" has {len(names)} columns, and which is the signal is unclear. '
            'Keep one of depths or phases, and at most one more that is headed "time".'
        )
    if "time" not in roles:
        return None, table[:, roles.index(role)]
    column = roles.index("time")
    if (np.diff(table[:, column]) <= 0).any():
        raise InputError(f'The times in column {column + 1} of "{path}" do not all rise. Sort the file by time.')
    per_second = 1000 if re.search(r"(?<![a-z])(ms|msec|millisec\w*)(?![a-z])", names[column].lower()) else 1
    return table[:, column] / per_second, table[:, roles.index(role)]


def _full_cycle(values: FloatArray) -> float | None:
    """The value of a whole cycle, if the values are a sawtooth: they only rise, or drop by most of their range."""
    steps, span = np.diff(values), np.ptp(values)
    drops = steps[steps < 0]
    if not len(drops) or np.mean(drops < -0.5 * span) < 0.9 or len(drops) > len(steps) / 3:
        return None
    return next((cycle for cycle in FULL_CYCLES if span <= cycle * 1.01), None)


def _at_times(path: Path, clock_s: FloatArray, values: FloatArray, times_s: FloatArray) -> FloatArray:
    """The scan's clock starts at its first frame, even if that was dark and is left out."""
    known_s = np.r_[times_s[0], clock_s[(clock_s > times_s[0]) & (clock_s < times_s[-1])], times_s[-1]]
    if np.diff(known_s).max() > LONGEST_GAP_S:
        raise InputError(
            f'{WHAT} "{path}" runs from {clock_s[0]:g} to {clock_s[-1]:g} s, and leaves part of the scan\'s '
            f"{times_s[-1]:.0f} s without a value. Count its times in seconds from the first frame, or head the column "
            '"time (ms)".'
        )
    return np.interp(times_s, clock_s, values)
