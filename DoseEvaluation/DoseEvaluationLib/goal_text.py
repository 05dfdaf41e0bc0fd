"""Clinical goals, read from text as physicists type it: `PTV: D95% >= 57 Gy`."""

import re
import unicodedata
from dataclasses import dataclass

from DoseReadyLib.errors import InputError
from DoseReadyLib.text_tables import could_be_thousands, number_in

_NUMBER = r"(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]\d\d?)?"
_UNIT = r"(?:c?Gy(?:\s*\(RBE\)|\s*RBE|E)?|CGE|%|cc|cm3|ml)"
_RELATION = "<=|>=|<|>"
_BETWEEN = r"""[\s:;,|"]"""
_NAMED = "mean|median|maximum|max|minimum|min"
_SPELLINGS = {
    r"\s#(?!\d).*|^\s*(?:[-*•]|\d+[.)])\s|\.\s*$": "",
    "≥|⩾|≧|=>": ">=",
    "≤|⩽|≦|=<": "<=",
    "−": "-",
    r"cm\^3": "cc",
    r"(?<=\d)\s*Gray\b": " Gy",
    r"%\s*(?:of\s+)?(?:the\s+)?(?:Rx|prescription|prescribed)(?:\s+dose)?\b": "%",
    rf"\b(DC?|C?V)_?[({{]\s*({_NUMBER}\s*{_UNIT}?|{_NAMED})\s*[)}}]": r"\1\2",
    r"\b(?:D?avg|average|MLD|MHD)(?=(?:\s+dose)?\s*[<>\[(])": "Dmean",
    r"\b(?:point\s+max(?:imum|\.)?|max(?:imum|\.)?\s+point|max\.)(?=(?:\s+dose)?\s*[<>\[(])": "Dmax",
    r"\bmin\.(?=(?:\s+dose)?\s*[<>\[(])": "Dmin",
    r"\bat\s+most\b": "<=",
    r"\bat\s+least\b": ">=",
    # RayStation's wording.
    rf"({_RELATION})\s*({_NUMBER}\s*{_UNIT})\s+dose\s+at\s+({_NUMBER}\s*{_UNIT})\s+volume": r"D\3 \1 \2",
    rf"({_RELATION})\s*({_NUMBER}\s*{_UNIT})\s+volume\s+at\s+({_NUMBER}\s*{_UNIT})\s+dose": r"V\3 \1 \2",
    rf"({_RELATION})\s*({_NUMBER}\s*{_UNIT})\s+average\s+dose": r"Dmean \1 \2",
}
"""Other ways to type the same, and what each becomes."""
_GOAL = re.compile(
    rf"""(?:^|(?<={_BETWEEN}))
    (?: (?P<letter>DC|CV|[DV])[\s_]*(?P<at>{_NUMBER})\s*(?P<at_unit>{_UNIT})?
      | (?:D[\s_]*)?(?P<statistic>{_NAMED})(?:\s+dose)?
      | g?EUD\s*\(\s*(?:a\s*=\s*)?(?P<a>[-+]?{_NUMBER})\s*\)
      | (?P<index>(?:RTOG|Paddick)[\s_]*CI|CI|HI) )
    \s*(?:[\[(](?P<stated_unit>{_UNIT})[\])])?
    {_BETWEEN}*(?P<relation>{_RELATION}){_BETWEEN}*
    (?P<limit>{_NUMBER})(?:{_BETWEEN}*(?P<unit>{_UNIT}))?
    (?=$|{_BETWEEN}(?!\d))""",
    re.VERBOSE | re.IGNORECASE,
)
_AROUND_NAMES = ' \t:;,|"'
HIGHEST_BARE_GY = 80
"""V20 means 20 Gy to everyone. V95 and V2000 do not."""
HIGHEST_GY = 500
"""A higher dose was meant in cGy."""
HIGHEST_GEUD_A = 100
INDICES = {"CI": "conformity_index", "RTOG CI": "rtog_conformity_index", "HI": "homogeneity_index"}
VOLUMES = ("V", "CV")


@dataclass(frozen=True)
class Goal:
    structure: str
    """Empty means the target."""
    quantity: str
    """D, V, their cold counterparts DC and CV, Dmean, Dmin, Dmax, gEUD, or one of the INDICES."""
    at: float
    """The x of Dx and Vx, or gEUD's a."""
    at_unit: str
    relation: str
    limit: float
    unit: str
    """Gy, cc, % or none. A dose in % is of the prescription, and a volume in % is of the structure."""

    @property
    def needs_prescription(self) -> bool:
        return self.quantity.endswith("CI") or (self.at_unit if self.quantity in VOLUMES else self.unit) == "%"

    def __str__(self) -> str:
        at = f"({self.at:g})" if self.quantity == "gEUD" else f"{self.at:g}{self.at_unit}" if self.at_unit else ""
        return f"{self.quantity}{at} {self.relation} {self.limit:g} {self.unit}".replace(" %", "%").strip()


def parse_goals(text: str, source: str = "the goals") -> tuple[Goal, ...]:
    """A structure's name holds for its line and indented lines below, or for all lines below a heading: `Rectum:`."""
    goals: list[Goal] = []
    structure, is_heading = "", False
    for number, typed in enumerate(text.splitlines(), start=1):
        line = unicodedata.normalize("NFKC", typed)
        for spelling, meant in _SPELLINGS.items():
            line = re.sub(spelling, meant, line, flags=re.IGNORECASE)
        line = line.strip(' \t;,"')
        if not line or line.startswith("#"):
            continue
        if line.endswith(":") and not re.search("[<>=]", line):
            structure, is_heading = line.strip(_AROUND_NAMES), True
            continue
        try:
            for index, (name, match) in enumerate(_named_matches(line)):
                if name:
                    structure, is_heading = name, False
                elif structure and not (index or is_heading or typed[0].isspace()):
                    raise ValueError(f'could be for "{structure}" or for the target. Write the structure before it.')
                goals.append(_goal(structure, match))
        except ValueError as error:
            raise InputError(f'Line {number} of {source}, "{typed.strip()[:100]}", {error}') from error
    return tuple(goals)


def _named_matches(line: str) -> list[tuple[str, re.Match[str]]]:
    """Each goal on a line, with the name before it."""
    matches = list(_GOAL.finditer(line))
    *names, rest = (part.strip(_AROUND_NAMES) for part in _GOAL.split(line)[:: _GOAL.groups + 1])
    if rest or not matches or re.search("[<>=]", "".join(names)) or "or" in map(str.lower, names):
        raise ValueError(
            'is not a goal. Write goals such as "PTV: D95% >= 57 Gy" or "Lung V20Gy < 30%", and # before other text.'
        )
    names = ["" if name.lower() in ("and", "&") else name.removesuffix(" -") for name in names]
    return list(zip(names, matches, strict=True))


def _goal(structure: str, match: re.Match[str]) -> Goal:
    quantity, at, at_unit = _quantity(match)
    if len({unit.lower() for unit in (match["unit"], match["stated_unit"]) if unit}) > 1:
        raise ValueError("gives its limit two units. Keep one.")
    limit, unit = _amount(match["limit"], match["unit"] or match["stated_unit"] or "")
    units = ("%", "cc") if quantity in VOLUMES else ("",) if quantity in INDICES else ("Gy", "%")
    if unit not in units:
        raise ValueError(f"needs its limit {'in ' + ' or '.join(units) if any(units) else 'without a unit'}.")
    if quantity in VOLUMES and unit == "%" and limit > 100:
        raise ValueError("asks for more than 100% of a volume.")
    # Limits meant for another index of the same name would always pass.
    if quantity == "CI" and (limit > 1 or match["relation"].startswith("<")):
        raise ValueError('does not suit Paddick\'s index, which is 1 at best. For PIV / TV, write "RTOG CI".')
    if quantity == "HI" and (limit >= 1 or match["relation"].startswith(">")):
        raise ValueError('does not suit HI = (D2 - D98) / D50, which is 0 at best. For a ratio, write "Dmax < 110%".')
    return Goal(structure, quantity, at, at_unit, match["relation"], limit, unit)


def _quantity(match: re.Match[str]) -> tuple[str, float, str]:
    if match["index"]:
        index = match["index"].upper()
        return "RTOG CI" if index.startswith("RTOG") else index[-2:], 0.0, ""
    if match["a"]:
        a = _number(match["a"])
        if abs(a) > HIGHEST_GEUD_A:
            raise ValueError(f"needs an a from -{HIGHEST_GEUD_A} to {HIGHEST_GEUD_A}.")
        return "gEUD", a, ""
    if statistic := (match["statistic"] or "").lower():
        return ("D", 50.0, "%") if statistic == "median" else (f"D{statistic.removesuffix('imum')}", 0.0, "")
    at, unit = _amount(match["at"], match["at_unit"] or "")
    letter = match["letter"].upper()
    if letter not in VOLUMES:
        if not unit and (at < 1 or letter == "DC"):
            raise ValueError(f"could mean {letter}{at:g}cc or {letter}{at:g}%. Write the unit.")
        if unit == "Gy" or (unit != "cc" and at > 100):
            raise ValueError("needs a volume after D, in cc or up to 100%.")
        return letter, at, unit or "%"
    if unit == "cc" or (not unit and at > HIGHEST_BARE_GY):
        raise ValueError(f"needs the unit of the dose after V: V{at:g}%, V{at:g}Gy or V{at:g}cGy.")
    return letter, at, unit or "Gy"


def _number(text: str) -> float:
    if (value := number_in(text)) is None:
        raise ValueError("has a number that is far too large.")
    return value


def _amount(number: str, unit: str) -> tuple[float, str]:
    """In Gy, cc, % or no unit."""
    unit = unit.lower()
    if could_be_thousands(number) and ("," in number or unit.startswith(("cgy", "cc", "cm", "ml"))):
        raise ValueError(f"has {number}, which could be thousands or decimals. Leave out the mark, or add a last 0.")
    value = _number(number)
    value /= 100 if unit.startswith("cgy") else 1
    unit = unit if unit in ("", "%") else "cc" if unit in ("cc", "cm3", "ml") else "Gy"
    if unit == "Gy" and value > HIGHEST_GY:
        raise ValueError(f"has {value:g} Gy, which no treatment gives. Write cGy if that is meant.")
    return value, unit
