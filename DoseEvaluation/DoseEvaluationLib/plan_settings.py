"""Settings of planning, and of a plan's robustness."""

from dataclasses import dataclass, field

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.goal_text import parse_goals
from DoseReadyLib.errors import InputError
from DoseReadyLib.settings import Settings, setting

MOST_BEAMS = 12
USUAL_BEAMS = {"proton": 1, "photon": 7}
USUAL_MARGIN_MM = 3.0


@dataclass(frozen=True)
class ErrorSettings(Settings):
    """The errors that a plan should withstand."""

    setup_error_mm: float = setting(6.0, "Set-up error for robustness, in mm.", minimum=0.0, maximum=20.0)
    range_error_percent: float = setting(
        3.0, "Error of proton stopping power for robustness, in percent.", minimum=0.0, maximum=10.0
    )


@dataclass(frozen=True)
class PlanSettings(Settings):
    """`objectives_file` is a file path, which a report must not show."""

    target: str = setting("", "Name of the target structure.")
    modality: str = setting("proton", "Scanned protons (IMPT) or photons (IMRT).", choices=("proton", "photon"))
    prescription_gy: float = setting(
        60.0, "Dose to the target over all fractions, in Gy; RBE-weighted for protons.", minimum=0.01, maximum=200.0
    )
    prescribed_to: str = setting(
        "mean", "The target's dose that equals the prescription.", choices=("mean", "D50", "D95", "D98"), advanced=True
    )
    fractions: int = setting(30, "Number of fractions.", minimum=1, maximum=100)
    organs: tuple[str, ...] = setting((), "Structures to spare as far as the target's coverage allows.")
    objectives: str = setting("", 'Goals to plan for, such as "Cord: Dmax <= 45 Gy; Lung: V20Gy < 30%".', lines=True)
    objectives_file: str = setting("", "A text file of goals to plan for, one a line.", advanced=True)
    gantry_angles_deg: tuple[float, ...] = setting(
        (),
        "Gantry angles in degrees. Without them, beams are chosen that avoid cut faces and cross bone.",
        minimum=-360.0,
        maximum=360.0,
        option="gantry-angles",
    )
    couch_angles_deg: tuple[float, ...] = setting(
        (),
        "Couch angles in degrees: one for all beams, or one for each gantry angle.",
        minimum=-360.0,
        maximum=360.0,
        option="couch-angles",
        advanced=True,
    )
    beams: int | None = setting(
        None,
        "How many gantry angles to choose, if none are given. Without it: one for protons, up to seven for photons.",
        minimum=1,
        maximum=MOST_BEAMS,
    )
    target_margin_mm: float | None = setting(
        None,
        "Margin round the target that also gets the full dose, in mm. Without it: 3 mm, or none in a robust plan.",
        minimum=0.0,
        maximum=20.0,
        advanced=True,
    )
    energy_mv: float = setting(6.0, "Photon energy, in MV.", minimum=1.0, maximum=25.0)
    flattening_free: bool = setting(False, "Use photons without the flattening filter.", advanced=True)
    robust: bool = setting(False, "Optimise a proton plan for the worst of the set-up and range errors.")
    errors: ErrorSettings = field(default_factory=ErrorSettings)
    optimise_beams: str = setting(
        "alone",
        "alone: each proton beam covers the target evenly. together: only their sum does, which spares organs better.",
        choices=("alone", "together"),
    )
    itv_override: bool = setting(
        False, "Also cover the target when it is filled with muscle, as a moving lung tumour may fill it. Protons only."
    )
    range_shifter: str = setting(
        "auto", "auto: only for a target that is too shallow without.", choices=("auto", "on", "off"), advanced=True
    )
    least_spot_protons: float = setting(
        0.0, "The fewest protons that a spot may have in one fraction.", minimum=0.0, maximum=1e10, advanced=True
    )
    dose: DoseSettings = field(default_factory=DoseSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_goals(self.objectives, "the objectives")
        gantries, couches = len(self.gantry_angles_deg), len(self.couch_angles_deg)
        if gantries > MOST_BEAMS:
            raise InputError(f"{gantries} gantry angles were given. Give at most {MOST_BEAMS}.")
        if couches > 1 and couches != gantries:
            raise InputError(
                f"{couches} couch angles were given for {gantries} gantry angles. Give one for all, or one for each."
            )
        if self.modality == "photon" and (self.robust or self.itv_override):
            raise InputError(
                "Robust optimisation and the ITV override are for protons. Give a photon plan a target margin instead."
            )

    @property
    def beam_count(self) -> int:
        return len(self.gantry_angles_deg) or self.beams or USUAL_BEAMS[self.modality]

    @property
    def asks_for_optimisation(self) -> bool:
        """For more than an even dose from each beam."""
        wishes = (self.organs, self.objectives, self.objectives_file, self.robust, self.itv_override)
        return any((*wishes, self.least_spot_protons, self.prescribed_to != "mean", self.optimise_beams != "alone"))

    @property
    def margin_mm(self) -> float:
        if self.target_margin_mm is None:
            return 0.0 if self.robust else USUAL_MARGIN_MM
        return self.target_margin_mm


@dataclass(frozen=True)
class RobustnessSettings(Settings):
    target: str = setting("", "Name of the target structure. Without it, the plan's or the only one.")
    errors: ErrorSettings = field(default_factory=ErrorSettings)
    goals: str = setting("", 'Goals to check under every error, such as "CTV: D95% >= 95%".', lines=True)
    goals_file: str = setting("", "A text file of goals, one a line.", advanced=True)
    prescription_gy: float | None = setting(
        None, "The prescribed dose in Gy, where the plan states none or another.", minimum=0.01, maximum=200.0
    )
    dose: DoseSettings = field(default_factory=DoseSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_goals(self.goals)
