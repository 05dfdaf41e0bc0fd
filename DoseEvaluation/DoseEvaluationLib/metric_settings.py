"""Settings of the DVH and of gamma."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from DoseEvaluationLib.goal_text import HIGHEST_GEUD_A, parse_goals
from DoseReadyLib.errors import InputError
from DoseReadyLib.settings import Settings, setting

GIVE_PRESCRIPTION = "No prescription is known: give it with --prescription-gy."
FURTHEST_MM = 5000


@dataclass(frozen=True)
class PrescriptionSettings(Settings):
    """For a job that has no plan to take the prescription from."""

    prescription_gy: float | None = setting(
        None, "The prescribed dose in Gy, for all that is measured against it.", minimum=0.01, maximum=200
    )


class Criterion(NamedTuple):
    dose_percent: float
    distance_mm: float

    @classmethod
    def from_text(cls, text: str) -> "Criterion":
        """From `2/2` or `2%/2 mm`."""
        dose, _, distance = text.partition("/")
        try:
            criterion = cls(float(dose.strip().removesuffix("%")), float(distance.strip().removesuffix("mm")))
        except ValueError:
            criterion = cls(math.nan, math.nan)
        if not (0.01 <= criterion.dose_percent <= 100 and 0.01 <= criterion.distance_mm <= 20):
            raise InputError(
                f'Gamma criterion "{text}" is not a dose difference of 0.01 to 100% and a distance of 0.01 to 20 mm. '
                "Write it as percent/mm, such as 2/2."
            )
        return criterion

    def __str__(self) -> str:
        return f"{self.dose_percent:g}%/{self.distance_mm:g} mm"


@dataclass(frozen=True)
class GammaSettings(Settings):
    criteria: tuple[str, ...] = setting(("2/2",), "Gamma criteria, each as percent/mm.")
    cutoff_percent: float = setting(
        10.0,
        "Reference points below this percentage of the normalisation dose are left out of gamma.",
        minimum=0,
        maximum=100,
        option="cutoff",
    )
    local: bool = setting(False, "Take gamma's dose criterion from each reference point's own dose.")
    normalise_to: str = setting(
        "maximum",
        "The dose that counts as 100% in gamma: the reference's maximum, or the prescription.",
        choices=("maximum", "prescription"),
    )
    normalisation_gy: float | None = setting(None, "A dose in Gy that counts as 100% in gamma instead.", minimum=1e-6)
    isocentre_mm: tuple[float, ...] = setting(
        (),
        "x,y,z in DICOM patient coordinates, for 2D gamma in the three planes through it.",
        minimum=-FURTHEST_MM,
        maximum=FURTHEST_MM,
        advanced=True,
    )
    gamma_cap: float = setting(
        2.0,
        "Gamma is not searched beyond this value, and higher values count as it.",
        minimum=1.1,
        maximum=10,
        advanced=True,
    )
    physical_dose_rbe: float | None = setting(
        None,
        "Where one dose is physical and the other RBE-weighted, multiply the physical one by this (1.1 for protons).",
        minimum=0.5,
        maximum=5,
        advanced=True,
    )
    gamma_device: str = setting("auto", "Where gamma is calculated.", choices=("auto", "cpu", "cuda"), advanced=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.parsed_criteria():
            raise InputError("Gamma needs at least one criterion, such as 2/2.")
        if len(self.isocentre_mm) not in (0, 3):
            raise InputError("Setting isocentre_mm takes three numbers: x,y,z.")
        if self.normalise_to == "prescription" and self.normalisation_gy:
            raise InputError("Gamma can be normalised to the prescription or to a value, not both. Leave one out.")

    def normalised(self, prescription_gy: float | None) -> "GammaSettings":
        """With the prescription as the normalisation dose, where that is asked for."""
        if self.normalise_to != "prescription":
            return self
        if prescription_gy is None:
            raise InputError(f"Gamma is to be normalised to the prescription. {GIVE_PRESCRIPTION}")
        return replace(self, normalise_to="maximum", normalisation_gy=prescription_gy)

    def parsed_criteria(self) -> list[Criterion]:
        return [Criterion.from_text(text) for text in self.criteria]


@dataclass(frozen=True)
class DvhSettings(Settings):
    """Figures wanted besides the usual ones."""

    dose_at_percent: tuple[float, ...] = setting(
        (), "Also give the least dose in the hottest part of each structure, by percent (Dx%).", minimum=0, maximum=100
    )
    dose_at_cc: tuple[float, ...] = setting((), "The same by volume in cc (Dxcc).", minimum=0)
    volume_at_gy: tuple[float, ...] = setting((), "Also give the volume that gets at least this dose (Vx).", minimum=0)
    volume_at_percent: tuple[float, ...] = setting(
        (), "The same by percent of the prescription (Vx%).", minimum=0, advanced=True
    )
    geud_a: tuple[float, ...] = setting(
        (),
        "Also give the generalised equivalent uniform dose for each exponent a.",
        minimum=-HIGHEST_GEUD_A,
        maximum=HIGHEST_GEUD_A,
        advanced=True,
    )
    isodose_percent: float = setting(
        100.0,
        "The isodose in the conformity indices, in percent of the prescription. Use 95 where that is the mean dose.",
        minimum=1,
        maximum=200,
        advanced=True,
    )
    goals: str = setting("", 'Clinical goals, such as "PTV: D95% >= 57 Gy; Rectum: V50Gy < 30%".', lines=True)
    goals_file: str = setting("", "A text file of clinical goals, one a line.", advanced=True)
    dose_at_point: tuple[float, ...] = setting(
        (),
        "Also give the dose at x,y,z, in mm in DICOM patient coordinates. Further points may follow.",
        minimum=-FURTHEST_MM,
        maximum=FURTHEST_MM,
        advanced=True,
    )
    profile_mm: tuple[float, ...] = setting(
        (),
        "Also give the dose along a line: x,y,z of its start, then of its end. Further lines may follow.",
        minimum=-FURTHEST_MM,
        maximum=FURTHEST_MM,
        advanced=True,
    )
    smooth_shapes: bool = setting(
        False,
        "Interpolate each structure's cross-section between its contours, instead of stacking them as slabs.",
        advanced=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_goals(self.goals)
        if len(self.dose_at_point) % 3:
            raise InputError("Setting dose_at_point takes three numbers a point: x,y,z.")
        if len(self.profile_mm) % 6:
            raise InputError("Setting profile_mm takes six numbers a line: x,y,z of its start, then of its end.")
