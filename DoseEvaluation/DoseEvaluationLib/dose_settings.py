"""Settings of dose calculation and of test plans."""

from dataclasses import dataclass, field

from DoseReadyLib.errors import InputError
from DoseReadyLib.settings import Settings, setting


@dataclass(frozen=True)
class DoseSettings(Settings):
    """`calibration` is a file path, which a report must not show; the dose's notes say which curve was used."""

    dose_spacing_mm: float = setting(2.0, "Size of a dose voxel, in mm.", minimum=1.0, maximum=5.0)
    calibration: str = setting(
        "", "CSV table of HU and stopping power relative to water. Without one, a generic curve is used."
    )
    density_calibration: str = setting(
        "", "CSV table of HU and mass or electron density. Without one, a generic curve is used."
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


@dataclass(frozen=True)
class PlanSettings(Settings):
    target: str = setting("", "Name of the target structure.")
    modality: str = setting("proton", "Kind of radiation. Only proton is available.", choices=("proton", "photon"))
    prescription_gy: float = setting(
        60.0, "Mean RBE-weighted dose to the target over all fractions, in Gy.", minimum=0.01, maximum=200.0
    )
    fractions: int = setting(30, "Number of fractions.", minimum=1, maximum=100)
    gantry_angles_deg: tuple[float, ...] = setting(
        (),
        "Gantry angles in degrees. Without them, beams are chosen that avoid cut faces and cross bone.",
        minimum=-360.0,
        maximum=360.0,
        option="gantry-angles",
    )
    beams: int = setting(1, "Number of beams to choose when no gantry angles are given.", minimum=1, maximum=4)
    target_margin_mm: float = setting(
        3.0, "Margin round the target that also gets the full dose, in mm.", minimum=0.0, maximum=20.0, advanced=True
    )
    dose: DoseSettings = field(default_factory=DoseSettings)


def require_available(settings: PlanSettings) -> None:
    if settings.modality != "proton":
        raise InputError(
            "Photon plans are not available: there is only a proton dose engine. Choose the modality proton."
        )
