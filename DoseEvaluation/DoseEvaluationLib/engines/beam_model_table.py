"""A clinic's beam model as a table with one row an energy: the Danish centre's CSV, or MCsquare's beam data library."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from DoseEvaluationLib.engines import proton_physics as physics
from DoseEvaluationLib.engines.proton_machine import ProtonMachine, ShifterModel
from DoseEvaluationLib.engines.proton_source import PhaseSpace, Source, SpotComponent
from DoseEvaluationLib.engines.shifter_materials import AIR, PMMA, POLYCARBONATE, POLYETHYLENE, POLYSTYRENE, WATER
from DoseEvaluationLib.machine_files import interpreting, require_within
from DoseReadyLib.text_tables import count_numbers, number_in, read_lines, table_in

SKIN_MM = 100.0
"""Air is followed to this distance before the isocentre. Each 100 mm of it takes 0.1 mm of range."""
_NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[eE][-+]?\d+)?"
_CSV_HEADINGS = (
    *("Energy nominal [MeV]", "E real [MeV]", "E real sigma [MeV]", "protons/MU"),
    *("sigma x [mm]", "sigma x' [rad]", "cor(x x')", "sigma y [mm]", "sigma y' [rad]", "cor(y y')"),
)
_BDL_HEADINGS = (
    *("NominalEnergy", "MeanEnergy", "EnergySpread", "ProtonsMU"),
    *(
        heading
        for n in "12"
        for heading in (f"Weight{n}", *(f"{w}{n}{a}" for a in "xy" for w in ("SpotSize", "Divergence", "Correlation")))
    ),
)


def read_beam_model(path: Path) -> ProtonMachine:
    lines = tuple(read_lines(path, "Machine file"))
    with interpreting(path):
        return _machine(lines, f'Machine file "{path}"')


@functools.lru_cache(maxsize=4)
def _machine(lines: tuple[str, ...], named: str) -> ProtonMachine:
    text = "\n".join(lines)
    if re.search(r"SpotSize1x|Nozzle exit", text, re.IGNORECASE):
        return _from_library(text, lines, named)
    rows = _columns(lines, named, _CSV_HEADINGS)
    if not (stated := re.search(r"(?:BMODPOS|valid at)\W*(\d+(?:[.,]\d+)?)\W*(mm|cm)\b", text, re.IGNORECASE)):
        raise ValueError(
            'it does not say where its spots are defined; a line such as "# BMODPOS 500 mm" gives that plane\'s '
            "distance before the isocentre"
        )
    plane_mm = _number(stated[1]) * (10 if stated[2].lower() == "cm" else 1)
    require_within("BMODPOS, in mm before the isocentre,", plane_mm, 0, 3000)
    sources = (_source(row[:4], [[1.0, *row[4:]]], plane_mm, air_scatters=True) for row in rows)
    return ProtonMachine(_name(len(rows)), tuple(sources))


def _from_library(text: str, lines: tuple[str, ...], named: str) -> ProtonMachine:
    """MCsquare slows protons in the air after the nozzle, but its phase space stands for the scattering there too."""
    spaced = [line.partition("#")[0] for line in lines]
    rows = _columns([" ".join(line.split()) for line in spaced], named, _BDL_HEADINGS)
    if (count := re.search(r"^[^\w\n]*(\d+) energies", text, re.MULTILINE)) and int(count[1]) > len(rows):
        raise ValueError(f"it announces {count[1]} energies and lists {len(rows)}")
    plane_mm, along_x_mm, along_y_mm = (
        _stated(text, f"{what} to Isocenter distance") for what in ("Nozzle exit", "SMX", "SMY")
    )
    require_within("the nozzle's distance in mm", plane_mm, 0, 3000)
    sources = (
        _source([nominal, mean, percent / 100 * nominal, protons], [spot[:7], spot[7:]], plane_mm, air_scatters=False)
        for nominal, mean, percent, protons, *spot in rows
    )
    shifters = tuple(map(_shifter, re.split(r"RS_ID\s*=", "\n".join(spaced))[1:]))
    return ProtonMachine(_name(len(rows)), tuple(sources), shifters, (along_x_mm, along_y_mm))


def _name(energies: int) -> str:
    """A table's title can name people, and its file's name a folder or a patient."""
    return f"Beam-model table of {energies} energies"


def _stated(text: str, label: str) -> float:
    if not (found := re.search(rf"{label}[\s=;,\"]*({_NUMBER})", text, re.IGNORECASE)):
        raise ValueError(f'it gives no "{label}"')
    return _number(found[1])


def _number(text: str) -> float:
    if (value := number_in(text)) is None:
        raise ValueError(f"{text:.40} is too large")
    return value


def _shifter(text: str) -> ShifterModel:
    """A material's number means nothing without MCsquare's own list, so the density picks the plastic."""
    density = _stated(text, "RS_density")
    materials = (WATER, POLYCARBONATE, PMMA, POLYETHYLENE, POLYSTYRENE)
    material = min(materials, key=lambda one: abs(one.density_g_per_cm3 - density))
    return ShifterModel(text.splitlines()[0].strip(' \t;,"'), _stated(text, "RS_WET"), material)


def _source(energy: list[float], gaussians: list[list[float]], plane_mm: float, air_scatters: bool) -> Source:
    """Brings a row from its plane to the patient. Each Gaussian is a weight, and a phase space along x and along y."""
    nominal_mev, mean_mev, spread_mev, protons_per_mu = energy
    require_within(f"the mean energy at {nominal_mev:g} MeV", mean_mev, 5, 400)
    air_mm = max(plane_mm - SKIN_MM, 0)
    water_mm = air_mm * AIR.stopping_power
    arriving_mev = float(physics.energy_mev(physics.range_mm(mean_mev) - water_mm))
    power = float(physics.scattering_power_per_mm(np.array(arriving_mev), mean_mev))
    per_mm = power * AIR.stopping_power * AIR.relative_scattering if air_scatters else 0.0
    gathered = [per_mm * (plane_mm**n - (plane_mm - air_mm) ** n) / n for n in (3, 2, 1)]

    def at_isocentre(*stated: float) -> PhaseSpace:
        return PhaseSpace.from_moments(*map(sum, zip(PhaseSpace(*stated).moments(plane_mm), gathered, strict=True)))

    total = sum(one[0] for one in gaussians)
    require_within(f"the sum of the weights at {nominal_mev:g} MeV", total, 0.98, 1.02)
    components = tuple(
        SpotComponent(one[0] / total, at_isocentre(*one[1:4]), at_isocentre(*one[4:]))
        # A library of single Gaussians fills the second one's columns with anything.
        for one in (one if one[0] else [0.0, *gaussians[0][1:]] for one in gaussians)
    )
    return Source(nominal_mev, arriving_mev, spread_mev, components, protons_per_mu)


def _columns(lines: Sequence[str], named: str, headings: tuple[str, ...]) -> list[list[float]]:
    """The numbers under the headings, in order of rising energy."""
    wanted = list(map(_plain, headings))
    table = table_in(lines, named, _is_data, lambda cells: len({*wanted} & {*map(_plain, cells)}) > 2)
    if not (found := list(map(_plain, table.headings))):
        raise ValueError("it is not JSON, and has no beam model's headings")
    if unclear := [heading for heading, plain in zip(headings, wanted, strict=True) if found.count(plain) != 1]:
        raise ValueError(f'it must have one column headed "{unclear[0]}"')
    by_energy: dict[float, list[float]] = {}
    for line, row in table.numbers(map(found.index, wanted)).items():
        if by_energy.setdefault(row[0], row) != row:
            raise ValueError(f"line {line} gives {row[0]:g} MeV other values than an earlier line")
    return sorted(by_energy.values())


def _plain(heading: str) -> str:
    """Older copies of the Danish table head the same correlation coefficients "cov"."""
    primed = re.sub("[\u2019\u2032]", "'", heading.lower()).replace("cov(", "cor(")
    return re.sub(r"[^a-z0-9']", "", primed).lstrip("'")


def _is_data(cells: list[str]) -> bool:
    return count_numbers(cells) >= len(_CSV_HEADINGS)
