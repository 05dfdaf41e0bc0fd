"""The material that an override stands for, whether a structure set or the user states it."""

import math
import re
from collections.abc import Iterator
from typing import Any

from DoseEvaluationLib.engines import tissues
from DoseEvaluationLib.engines.densities import WORDS, Quantity, converted, tissue_indices
from DoseEvaluationLib.engines.elements import ELEMENTS
from DoseEvaluationLib.engines.matter import Material
from DoseEvaluationLib.engines.tissues import TISSUES, WATER, Tissue, stopping_number_ratio
from DoseReadyLib.errors import InputError
from DoseReadyLib.structures import Override

DENSEST = 25.0
_NAMED = {tissue.name.casefold(): tissue for tissue in TISSUES if tissue.density_g_cm3}
_OTHER_NAMES = {
    "aluminum": "aluminium",
    "carbon fiber": "carbon fibre",
    "acrylic": "pmma",
    "lucite": "pmma",
    "perspex": "pmma",
    "teflon": "ptfe",
    "lexan": "polycarbonate",
    "stainless steel": "steel",
    "wt1": "solid water",
}
_UNITS: dict[str, Quantity] = {
    **dict.fromkeys(("", "g/cm3", "g/cm³", "g/cc"), "mass_density"),
    "red": "electron_density",
    **dict.fromkeys(("rsp", "spr"), "stopping_power"),
}
_SYMBOLS = {element.atomic_number: symbol for symbol, element in ELEMENTS.items()}


def users_overrides(text: str) -> Iterator[tuple[str, Override | None]]:
    """Each line's structure name and override; None asks for the CT's own values."""
    for line in filter(None, (line.strip(" \t\ufeff") for line in text.splitlines())):
        name, _, value = (part.strip().strip('"') for part in line.rpartition("="))
        number = re.fullmatch(r"(\d*[.,]?\d+)\s*(\S*)", value)
        if name and number and number[2].casefold() in _UNITS:
            stated: dict[str, Any] = {_UNITS[number[2].casefold()]: float(number[1].replace(",", "."))}
            yield name, Override(**stated)
        elif name and (value.casefold() == "ct" or _named(value)):
            yield name, Override(material=value) if _named(value) else None
        else:
            raise InputError(
                f'Override "{line[:80]}" is not understood. Write NAME=1.05 for a mass density in g/cm3, NAME=1.05 RED '
                "or NAME=1.05 RSP for an electron density or stopping power relative to water, NAME=CT for the CT's "
                f"values, or NAME= and one of: {', '.join(tissue.name for tissue in _NAMED.values())}."
            )


def material_of(name: str, override: Override) -> Material:
    """What is stated stands. The rest follows from the composition or the named material, or else as for tissue."""
    stated: dict[Quantity, float] = {q: value for q in WORDS if (value := getattr(override, q)) is not None}
    for quantity, value in stated.items():
        if not 0 <= value <= DENSEST:
            raise _refusal(name, f"the {WORDS[quantity]} {value:g}, which is not from 0 to {DENSEST:g}")
    excitation_ev = override.mean_excitation_ev or None
    if excitation_ev is not None and not 15 <= excitation_ev <= 1000:
        raise _refusal(name, f"the mean excitation energy {excitation_ev:g} eV, which no material has")
    named = _named(override.material)
    if not stated and not named:
        raise _refusal(name, f'the material "{override.material}" without a density')
    if tissue := _composed(override) or named:
        stated = stated or {"mass_density": (named or WATER).density_g_cm3 or 1.0}
        values = _of_composition(stated, tissue, excitation_ev or tissue.mean_excitation_ev)
        return Material(name, values | stated, _nearest(tissue))
    given = next(q for q in ("electron_density", *WORDS) if q in stated)
    values = {wanted: float(converted(stated[given], given, wanted)) for wanted in WORDS}
    if excitation_ev:
        values["stopping_power"] = values["electron_density"] * float(stopping_number_ratio(excitation_ev))
    values |= stated
    return Material(name, values, int(tissue_indices(values["mass_density"])))


def _of_composition(stated: dict[Quantity, float], tissue: Tissue, excitation_ev: float) -> dict[Quantity, float]:
    per_electron: dict[Quantity, float] = {
        "electron_density": 1.0,
        "mass_density": 1 / tissue.electrons_per_mass,
        "stopping_power": float(stopping_number_ratio(excitation_ev)),
    }
    electrons = next(stated[quantity] / ratio for quantity, ratio in per_electron.items() if quantity in stated)
    return {quantity: electrons * ratio for quantity, ratio in per_electron.items()}


def _named(material: str) -> Tissue | None:
    name = " ".join(material.replace("_", " ").casefold().split())
    return _NAMED.get(_OTHER_NAMES.get(name, name))


def _composed(override: Override) -> Tissue | None:
    """None without a composition, or with more than a trace of an element that we have no data of."""
    pairs = zip(override.atomic_numbers, override.mass_fractions, strict=True)
    parts = {_SYMBOLS[number]: share for number, share in pairs if number in _SYMBOLS and share > 0}
    if not parts or not math.isclose(sum(parts.values()), sum(override.mass_fractions), rel_tol=0.01):
        return None
    tissue = tissues.compound(override.material, parts)
    nearest = TISSUES[_nearest(tissue)]
    # A measured mean excitation energy is better than the additivity rule's.
    return nearest if _distance(tissue, nearest) < 0.005 else tissue


def _nearest(tissue: Tissue) -> int:
    return min(range(len(TISSUES)), key=lambda index: _distance(tissue, TISSUES[index]))


def _distance(first: Tissue, second: Tissue) -> float:
    return sum(abs(first.mass_fractions.get(s, 0) - second.mass_fractions.get(s, 0)) for s in ELEMENTS)


def _refusal(name: str, what: str) -> InputError:
    return InputError(
        f'Structure "{name}" is overridden with {what}. Give its density in g/cm3: --override "{name}=1.0".'
    )
