"""The report's HTML, from an evaluation's results as JSON and its figures as files."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from DoseEvaluationLib.coverage_text import percent_text
from DoseEvaluationLib.evaluation_settings import EvaluationSettings

TEMPLATES = Path(__file__).parent / "templates"
FIGURE_NAMES = {
    "volume_cc": "Volume (cc)",
    "covered_fraction": "Covered fraction",
    "mean_gy": "Dmean (Gy)",
    "min_gy": "Dmin (Gy)",
    "max_gy": "Dmax (Gy)",
    "gamma_pass_percent": "Gamma pass rate (%)",
}
FIGURE_PATTERNS = {
    r"v(.+)pct_percent": r"V\1% (%)",
    r"v(.+)pct_cc": r"V\1% (cc)",
    r"geud(.+)_gy": r"gEUD, a = \1 (Gy)",
    r"d(.+)cc_gy": r"D\1cc (Gy)",
    r"d(.+)_gy": r"D\1 (Gy)",
    r"v(.+)gy_percent": r"V\1Gy (%)",
    r"v(.+)gy_cc": r"V\1Gy (cc)",
}


def render(template: str | Path, values: Mapping[str, Any], figures: Path) -> str:
    """`template` is the name of one of ours, or the whole path of another module's."""
    path = TEMPLATES / template

    def embedded(name: str) -> str:
        return "data:image/png;base64," + base64.b64encode((figures / f"{name}.png").read_bytes()).decode()

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([path.parent, TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": _number, "share": percent_text, "figure_name": _figure_name, "setting": _setting}
    options = {description.name: description.option for description in EvaluationSettings.describe()}
    return environment.get_template(path.name).render(values, embedded=embedded, options=options)


def _number(value: float | None, decimals: int = 2, sign: str = "") -> str:
    if value is None:
        return "–"
    return f"{value:{sign if round(value, decimals) else ''}z.{decimals}f}".replace("-", "−")


def _figure_name(key: str) -> str:
    matches = (match.expand(name) for pattern, name in FIGURE_PATTERNS.items() if (match := re.fullmatch(pattern, key)))
    return FIGURE_NAMES.get(key) or next(matches, key)


def _setting(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_setting, value)) or "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:g}" if isinstance(value, float) else "–" if value in (None, "") else str(value)
