"""How well our engine reproduces a planning system's dose, so that a reader can weigh a comparison made with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_checks import finite_gy
from DoseEvaluationLib.dvh import dose_volume_histograms
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.gamma import gamma
from DoseEvaluationLib.gamma_results import GammaResult
from DoseEvaluationLib.headline_figures import TARGET_DOSES
from DoseEvaluationLib.ion_plan import RBE
from DoseEvaluationLib.metric_settings import GammaSettings
from DoseReadyLib import progress
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import coverage, image_like, resample, resample_mask, values_of
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from DoseReadyLib.structures import StructureSet

ROLE = "planning system's dose"
CRITERIA = ("3/3", "2/2")
HIGH_DOSE_LEVEL = 0.5
"""The output factor is taken where the planning system's dose reaches this share of its maximum."""
USUAL_FACTOR_PERCENT, USUAL_PASS_PERCENT = 5.0, 95.0


@dataclass(frozen=True, eq=False)
class Reproduction:
    planned: sitk.Image
    scaled: sitk.Image
    """Our dose times the output factor."""
    output_factor: float
    gammas: tuple[GammaResult, ...]
    """Of the scaled dose, at the planning system's voxels in the body: global, with a cutoff of 10%."""
    planned_dvhs: dict[str, Dvh]
    scaled_dvhs: dict[str, Dvh]
    notes: tuple[str, ...]

    @property
    def caution(self) -> str:
        """Empty where the two agree as two engines usually do."""
        if self.gammas[0].pass_percent < USUAL_PASS_PERCENT:
            return f"That is under {USUAL_PASS_PERCENT:g}%: see where they differ before you rely on the verdict."
        if abs(self.output_factor - 1) > USUAL_FACTOR_PERCENT / 100:
            return (
                f"The factor is over {USUAL_FACTOR_PERCENT:g}% from 1, so check the machine's calibration before you "
                "use DoseReady's doses in Gy. It cancels between the CTs."
            )
        return ""

    @property
    def headline(self) -> str:
        first = self.gammas[0]
        return (
            f"On the reference CT, {first.pass_percent:.1f}% of the planning system's dose is reproduced within "
            f"{first.criterion}, after an output factor of {self.output_factor:.3f}."
        )

    def summary(self) -> dict[str, Any]:
        """A structure that the two dose grids cover differently has no figures to compare, and is left out."""
        structures = {
            name: {"planned": _figures(planned), "scaled": _figures(self.scaled_dvhs[name])}
            for name, planned in self.planned_dvhs.items()
            if planned.covered_fraction
            and abs(planned.covered_fraction - self.scaled_dvhs[name].covered_fraction) < 0.01
        }
        return {
            "headline": self.headline,
            "caution": self.caution,
            "output_factor": self.output_factor,
            "gamma": [result.summary() for result in self.gammas],
            "structures": structures,
        }


def reproduce(planned: sitk.Image, ours: sitk.Image, structures: StructureSet | None, body: sitk.Image) -> Reproduction:
    """The output factor is the median ratio of their dose to ours, which a local disagreement does not move."""
    require_same_frame(provenance_of(planned), ROLE, provenance_of(ours), "recalculated dose")
    planned_gy, dose_type = finite_gy(planned, ROLE), provenance_of(ours).dose_type
    notes: tuple[str, ...] = ()
    if (provenance_of(planned).dose_type, dose_type) == ("PHYSICAL", "EFFECTIVE"):
        planned_gy *= RBE
        notes = (f"The {ROLE} is marked as physical, and was multiplied by an RBE of {RBE:g}.",)
    planned = with_provenance(image_like(planned_gy, planned), provenance_of(planned), dose_type=dose_type)

    inside, ours_gy = resample_mask(body, planned) & coverage(ours, planned), values_of(resample(ours, planned, 0.0))
    high = inside & (planned_gy > HIGH_DOSE_LEVEL * planned_gy.max(where=inside, initial=0))
    if not high.any() or not (ratio := float(np.median(ours_gy[high] / planned_gy[high]))) > 0:
        raise InputError(
            f"The {named(planned, ROLE)} does not lie where the plan gives dose. Check that it is this plan's, on the "
            "reference CT."
        )
    scaled = with_provenance(image_like(values_of(ours) / np.float32(ratio), ours), provenance_of(ours))
    with progress.stage("Gamma against the planning system", 0.0, 0.6):
        gammas = gamma(planned, scaled, GammaSettings(criteria=CRITERIA), image_like(inside, planned))
    with progress.stage("DVH of the planning system", 0.6, 1.0):
        first, second = (
            dose_volume_histograms(dose, structures) if structures else {} for dose in progress.each([planned, scaled])
        )
    return Reproduction(planned, scaled, 1 / ratio, tuple(gammas), first, second, notes)


def _figures(dvh: Dvh) -> dict[str, float | None]:
    figures = dvh.summary()
    return {key: figures[key] for key in TARGET_DOSES}
