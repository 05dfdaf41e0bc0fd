"""Names of settings and figures as people read them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_UNITS = {"gy": "Gy", "mm": "mm", "cc": "cc", "hu": "HU", "db": "dB", "deg": "°", "percent": "%", "mev": "MeV"}
_UNITS |= {"mv": "MV", "kv": "kV", "s": "s"}
_ABBREVIATIONS = {"ct", "mr", "mae", "me", "psnr", "ncc", "ms", "ssim", "rbe", "mu", "dvh", "roc", "auc", "rtog", "sd"}
_ABBREVIATIONS |= {"itv", "ssd", "fdk", "tv", "rooster"}
_SPELLINGS = {
    r"^Fov\b": "Field of view",
    r"MS SSIM": "MS-SSIM",
    r"^(V[\d.]+)gy": r"\1Gy",
    r"^(V[\d.]+)pct": r"\1%",
    r"^Geud(-?[\d.]+)": r"gEUD, a = \1",
    r"^Geud a$": "gEUD exponents",
    r"^Cgy\b": "cGy",
    r"^Kvp$": "kVp",
    r"^Mas\b": "mAs",
    r"^Water MU$": "Water attenuation",
    r"^Alike$": "Like for like",
}


def label_for(name: str) -> str:
    """`dose_spacing_mm` is "Dose spacing (mm)"."""
    if name.endswith("_per_mm"):
        return f"{label_for(name.removesuffix('_per_mm'))} (per mm)"
    words = name.split("_")
    unit = f" ({_UNITS[words.pop()]})" if len(words) > 1 and words[-1] in _UNITS else ""
    text = " ".join(word.upper() if word in _ABBREVIATIONS else word for word in words)
    text = text[0].upper() + text[1:]
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return text + unit


def figure_columns(figures: Mapping[str, Any]) -> dict[str, list[Any]]:
    """A table of one figure a row."""
    return {"Figure": [label_for(name) for name in figures], "Value": list(figures.values())}


def record_columns(records: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """A table of one record a row."""
    names = dict.fromkeys(name for record in records for name in record)
    return {label_for(name): [record.get(name) for record in records] for name in names}
