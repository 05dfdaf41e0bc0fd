"""How every report's figures look, and how they are saved."""

from contextlib import AbstractContextManager
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

WIDTH_INCHES, DOTS_PER_INCH = 10.0, 150
LINE, FAINT_LINE, GRID, DOT, TOLERANCE = "#27313d", "#8a939e", "#e4e7eb", "#1f5f9e", "#dff2e3"
_STYLE = {"font.size": 9.5, "axes.titlesize": 10, "axes.edgecolor": FAINT_LINE, "axes.axisbelow": True}
_STYLE |= {"text.parse_math": False}  # A name between dollar signs would be typeset as a formula, or refused.


def styled() -> AbstractContextManager[None]:
    """Figures are made and saved inside it, so that the user's own matplotlib settings change no report."""
    return matplotlib.style.context(["default", _STYLE])


def save_figure(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=DOTS_PER_INCH)
