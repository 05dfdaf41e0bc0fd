"""A proton machine's files."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

from DoseEvaluationLib.engines.beam_model_table import read_beam_model
from DoseEvaluationLib.engines.proton_machine import DeliveryTiming, ProtonMachine, ShifterModel
from DoseEvaluationLib.engines.proton_source import PhaseSpace, Source, SpotComponent
from DoseEvaluationLib.engines.shifter_materials import material_named
from DoseEvaluationLib.machine_files import (
    built,
    interpreting,
    is_machine_file,
    read_machine_file,
    require_known,
    require_within,
    write_machine_file,
)


def read_machine(path: Path) -> ProtonMachine:
    if not is_machine_file(path):
        return read_beam_model(path)
    name, entries = read_machine_file(path, "proton")
    with interpreting(path):
        require_known(entries, ("energies", "beam_model", "range_shifters", "source_distances_mm", "timing"))
        if "beam_model" not in entries:
            sources = sorted(map(_source, entries["energies"]), key=lambda one: one.nominal_mev)
            machine = ProtonMachine(name, tuple(sources))
        elif "energies" in entries:
            raise ValueError('it has both "energies" and "beam_model"')
        else:
            machine = read_beam_model(path.parent / entries["beam_model"].replace("\\", "/"))
        return dataclasses.replace(
            machine,
            name=name,
            range_shifters=tuple(map(_shifter, entries.get("range_shifters", ()))) or machine.range_shifters,
            source_distances_mm=tuple(entries.get("source_distances_mm", machine.source_distances_mm)),
            timing=built(DeliveryTiming, entries.get("timing", {})),
        )


def write_machine(machine: ProtonMachine, path: Path | str, overwrite: bool = False) -> None:
    shifters = [
        {
            "id": one.identifier,
            "material": one.material.name,
            "water_thickness_mm": one.water_thickness_mm,
            "behind_snout_mm": one.behind_snout_mm,
        }
        for one in machine.range_shifters
    ]
    entries = {
        "source_distances_mm": machine.source_distances_mm,
        "range_shifters": shifters,
        "timing": dataclasses.asdict(machine.timing),
        "energies": [dataclasses.asdict(source) for source in machine.sources],
    }
    write_machine_file(Path(path), "proton", machine.name, entries, overwrite)


def _source(entries: dict[str, Any]) -> Source:
    axis = functools.partial(built, PhaseSpace)
    components = [
        built(SpotComponent, one | {"x": axis(one["x"]), "y": axis(one["y"])}) for one in entries["components"]
    ]
    return built(Source, entries | {"components": tuple(components)})


def _shifter(entries: dict[str, Any]) -> ShifterModel:
    require_known(entries, ("id", "material", "thickness_mm", "water_thickness_mm", "behind_snout_mm"))
    material = material_named(entries["material"])
    if "water_thickness_mm" in entries:
        water_mm = entries["water_thickness_mm"]
    else:
        require_within('a range shifter\'s "thickness_mm"', entries["thickness_mm"], 0.1, 300)
        water_mm = entries["thickness_mm"] * material.stopping_power
    return ShifterModel(entries["id"].strip(), water_mm, material, entries.get("behind_snout_mm", 0.0))
