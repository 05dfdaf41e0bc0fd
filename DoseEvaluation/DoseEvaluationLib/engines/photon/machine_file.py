"""A photon machine's JSON file. Its entries are the fields of the dataclasses in `machine`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from DoseEvaluationLib.engines.photon.machine import BeamModel, Calibration, LeafModel, PhotonMachine, WedgeModel
from DoseEvaluationLib.machine_files import built, interpreting, read_machine_file, require_known, write_machine_file


def read_machine(path: Path) -> PhotonMachine:
    name, contents = read_machine_file(path, "photon")
    with interpreting(path):
        require_known(contents, ["beams"])
        return PhotonMachine(name, tuple(_beam(entries) for entries in contents["beams"]))


def write_machine(machine: PhotonMachine, path: Path, overwrite: bool = False) -> None:
    write_machine_file(path, "photon", machine.name, {"beams": [asdict(model) for model in machine.beams]}, overwrite)


def _beam(entries: dict[str, Any]) -> BeamModel:
    parts = {
        # Absolute dose must never rest on a default.
        "calibration": built(Calibration, entries["calibration"], required=("gy_per_mu", "ssd_mm", "depth_mm")),
        "leaves": None if entries.get("leaves") is None else built(LeafModel, entries["leaves"]),
        "wedges": [built(WedgeModel, wedge) for wedge in entries.get("wedges", ())],
    }
    return built(BeamModel, entries | parts)
