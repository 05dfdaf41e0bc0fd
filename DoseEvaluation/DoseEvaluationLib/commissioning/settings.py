"""What a fit needs to know that scan files do not say."""

from dataclasses import dataclass

from DoseReadyLib.settings import Settings, setting

_EACH = "One value, or one for each beam by rising energy, flattened first."


@dataclass(frozen=True)
class MachineFitSettings(Settings):
    radiation: str = setting("photon", "What the machine delivers.", choices=("photon", "proton"))
    machine_name: str = setting("Fitted machine", "What reports call the machine.", option="name")
    cgy_per_mu: tuple[float, ...] | None = setting(
        None, f"Photons, required: the dose of one MU in a 100 mm field. {_EACH}", minimum=0.3, maximum=3
    )
    calibration_ssd_mm: tuple[float, ...] | None = setting(
        None,
        f"Photons, required: the SSD at which that dose holds. {_EACH}",
        minimum=600,
        maximum=1500,
        option="calibration-ssd",
    )
    calibration_depth_mm: tuple[float, ...] | None = setting(
        None,
        f"The depth at which that dose holds; the dose maximum if not given. {_EACH}",
        minimum=10,
        maximum=250,
        option="calibration-depth",
    )
    leaf_transmission_percent: tuple[float, ...] | None = setting(
        None,
        f"Measured through one layer of closed leaves; typical for the plan's collimator if not given. {_EACH}",
        minimum=0,
        maximum=10,
        option="leaf-transmission",
    )
    leaf_gap_mm: tuple[float, ...] | None = setting(
        None, f"The dosimetric leaf gap, given with the transmission. {_EACH}", minimum=-6, maximum=6, option="leaf-gap"
    )
    energy_mv: float | None = setting(
        None, "The energy of scans that do not state theirs.", minimum=4, maximum=25, option="energy"
    )
    unflattened: bool = setting(False, "Scans that do not state their filter are of a flattening-filter-free beam.")
    ssd_mm: float | None = setting(
        None, "The SSD of scans that do not state theirs.", minimum=600, maximum=1500, option="ssd"
    )
    output_depth_mm: float | None = setting(
        None, "The depth of output factors that do not state theirs.", minimum=10, maximum=250, option="output-depth"
    )
    detector_radius_mm: float = setting(
        0.0,
        "The radius of the chamber in scans that do not state it, so that its blur is not taken for the beam's.",
        minimum=0,
        maximum=5,
        option="detector-radius",
    )
