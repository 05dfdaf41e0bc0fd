"""How a curve was measured, as far as a file's name, title or header says."""

import dataclasses
import re
from dataclasses import dataclass

LARGEST_FIELD_CM = 40.0
MM_PER_UNIT = {"mm": 1.0, "cm": 10.0}
_NUMBER, _UNIT = r"\d+(?:[.,]\d+)?", r"(?:mm|cm)"
_STATED_UNIT = rf"\W*(?:in\W+)?(?P<before>{_UNIT})?[2²]?\W*"
_RECTANGLE = (
    rf"(?:field\W*(?:size)?{_STATED_UNIT})?(?<![\d.])(?P<x>{_NUMBER})(?: ?{_UNIT})?(?P<gap> ?)[x\u00d7*](?P=gap)"
    rf"(?P<y>{_NUMBER}) ?(?P<after>{_UNIT}[2²]?)?"
)
_SQUARE = rf"field\W*(?:size)?{_STATED_UNIT}(?P<x>{_NUMBER}) ?(?P<after>{_UNIT})?"
_SSD = (rf"ssd{_STATED_UNIT}(?P<x>{_NUMBER}) ?{_UNIT}?", rf"(?P<x>{_NUMBER}) ?{_UNIT}? ?ssd")
_ENERGY = (rf"(?<![\d.])(?P<x>{_NUMBER}) ?(?:mv|x?[ -]?(?=fff)|x\b)", rf"energy\W*(?:mv)?\W*(?P<x>{_NUMBER})")
_DEPTH = (rf"depth\W*(?:in\W+)?(?P<unit>{_UNIT})\W*(?P<x>{_NUMBER})", rf"(?P<x>{_NUMBER}) ?(?P<unit>{_UNIT})")


@dataclass(frozen=True)
class Conditions:
    """None is unknown."""

    energy_mv: float | None = None
    is_unflattened: bool | None = None
    field_mm: tuple[float, float] | None = None
    """Along x and y, at the isocentre."""
    ssd_mm: float | None = None
    depth_mm: float | None = None
    detector_radius_mm: float | None = None

    def over(self, others: "Conditions") -> "Conditions":
        """These, completed from the others."""
        return dataclasses.replace(others, **{name: value for name, value in vars(self).items() if value is not None})


def conditions_in(text: str) -> Conditions:
    """From words such as "6MV FFF 10x10 SSD 90 depth 5 cm"."""
    text = " ".join(text.lower().replace("_", " ").split())[:2000]
    found = []
    for patterns in ((_RECTANGLE, _SQUARE), _SSD, _ENERGY, _DEPTH):
        found.append(match := next(filter(None, (re.search(pattern, text) for pattern in patterns)), None))
        if match:
            text = f"{text[: match.start()]} ; {text[match.end() :]}"
    field, ssd, energy, depth = found
    field_mm = None
    if field:
        x, y = _value(field["x"]), _value(field.groupdict().get("y") or field["x"])
        scale = field_scale((field["after"] or field["before"] or "")[:2], max(x, y))
        field_mm = (scale * x, scale * y)
    return Conditions(
        _value(energy["x"]) if energy else None,
        True if "fff" in text else None,
        field_mm,
        ssd_in_mm(_value(ssd["x"])) if ssd else None,
        _value(depth["x"]) * MM_PER_UNIT[depth["unit"]] if depth else None,
    )


def field_scale(unit: str, largest: float) -> float:
    """Millimetres for each unit of a field's size. Physicists' "10 x 10" is in cm."""
    return MM_PER_UNIT.get(unit) or (10.0 if largest <= LARGEST_FIELD_CM else 1.0)


def ssd_in_mm(ssd: float) -> float:
    return ssd if ssd > 300 else 10 * ssd


def _value(text: str) -> float:
    return float(text.replace(",", "."))
