"""Tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any


def figure(value: float | None, decimals: int) -> str:
    return "undefined" if value is None else f"{value:.{decimals}f}"


def goals_table(goals: Sequence[Mapping[str, Any]], decimals: int) -> str:
    """Empty without goals."""
    rows = [[g["structure"], g["goal"], f"{figure(g['value'], decimals)} {g['unit']}", g["outcome"]] for g in goals]
    return text_table([["structure", "goal", "value", "outcome"], *rows]) if rows else ""


def figures_table(title: str, figures: Mapping[str, Mapping[str, Any]], columns: Mapping[str, tuple[str, int]]) -> str:
    """A row for each name. `columns` gives each key's heading and decimals; one that no row has is left out."""
    shown = {key: column for key, column in columns.items() if any(key in row for row in figures.values())}
    rows = [[name, *(figure(row.get(key), n) for key, (_, n) in shown.items())] for name, row in figures.items()]
    return text_table([[title, *(heading for heading, _ in shown.values())], *rows])


def text_table(rows: Sequence[Sequence[str]]) -> str:
    """The first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
