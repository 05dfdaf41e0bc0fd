"""Settings of dose calculation."""

from dataclasses import dataclass

from DoseReadyLib.settings import Settings, setting


@dataclass(frozen=True)
class DoseSettings(Settings):
    """`calibration` is a file path, which a report must not show; the dose's notes say which curve was used."""

    dose_spacing_mm: float = setting(
        2.0,
        "Size of a dose voxel, in mm. From 2 mm down, a proton plan gets a finer one if its range needs that.",
        minimum=1.0,
        maximum=5.0,
    )
    calibration: str = setting(
        "", "CSV table of HU and stopping power or density, as its headings say. Without one, a generic curve is used."
    )
    density_calibration: str = setting(
        "", "A second table, of HU and mass or electron density, where the first gives stopping power."
    )
    overrides: str = setting(
        "",
        "A structure's density in place of the CT's, one a line: NAME=1.05 (g/cm3), NAME=0.7 RED, NAME=1.16 RSP, "
        "NAME=PMMA, or NAME=CT to drop the structure set's override.",
        option="override",
        lines=True,
    )
    ct_values: str = setting(
        "auto",
        "What the CT holds: HU, or 1000 × (stopping power − 1). auto goes by what its file says.",
        choices=("auto", "hu", "stopping-power"),
        advanced=True,
    )
    machine: str = setting("", "The treatment machine's file. Without one, a generic machine is used.")
    proton_engine: str = setting(
        "auto",
        "auto takes Monte Carlo where a beam crosses lung or air, in which a pencil beam is wrong.",
        choices=("auto", "pencil-beam", "monte-carlo"),
    )
    dose_to: str = setting("water", "Report dose to water or to the medium.", choices=("water", "medium"))
    uncertainty_percent: float = setting(
        1.0,
        "Monte Carlo stops when the high dose's mean statistical uncertainty is this percentage.",
        minimum=0.05,
        maximum=20.0,
        option="uncertainty",
    )
    dose_seed: int = setting(
        0, "The same seed gives the same Monte Carlo dose.", minimum=0, maximum=2**31 - 1, advanced=True
    )
    protons_per_mu: float | None = setting(
        None,
        "Protons in one monitor unit at 100 MeV, for a plan in MU. Without it, the plan's stated dose sets the scale.",
        minimum=1.0,
        maximum=1e12,
        advanced=True,
    )
    dose_device: str = setting("auto", "Where dose is calculated.", choices=("auto", "cpu", "cuda"), advanced=True)

    @property
    def says_stopping_power(self) -> bool:
        return self.ct_values == "stopping-power"
