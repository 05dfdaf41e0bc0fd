"""A plan for a case that has none: scanned protons (IMPT) or sliding-window photons (IMRT)."""

from collections.abc import Sequence
from typing import Any

import SimpleITK as sitk
from pydicom.uid import generate_uid

from DoseEvaluationLib.beam_choice import choose_beams
from DoseEvaluationLib.engines.choice import proton_engine_for
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.traced_beam import COARSEST_RAYS_MM, fan_for, trace
from DoseEvaluationLib.ion_plan import IonPlan
from DoseEvaluationLib.optimisation.aims import Aims, aims_of
from DoseEvaluationLib.optimisation.fields import Field
from DoseEvaluationLib.optimisation.goal_costs import goal_cost
from DoseEvaluationLib.optimisation.objective import Objective
from DoseEvaluationLib.optimisation.proton_field import ProtonField
from DoseEvaluationLib.optimisation.rounds import Rounds
from DoseEvaluationLib.optimisation.samples import Samples, samples_of
from DoseEvaluationLib.photon_plan import PhotonPlan
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.plans import Plan
from DoseEvaluationLib.scenarios import planned_scenarios
from DoseEvaluationLib.spot_placement import lay_out_spots, reach_for
from DoseEvaluationLib.spot_weighting import scaled_by_monte_carlo, uniform_beam
from DoseEvaluationLib.treated_volume import TreatedVolume, treated_volume
from DoseReadyLib import progress
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.structures import Structure, StructureSet
from DoseReadyLib.threads import one_blas_thread

CORRECTIONS = {"proton": 1, "photon": 2}
OVERRIDE_NOTE = (
    "The plan was optimised to cover the target also when that is filled with muscle. The override is not stored, "
    "and no dose is calculated with it."
)


@one_blas_thread()
def plan_and_dose(
    ct: sitk.Image,
    target: Structure,
    settings: PlanSettings,
    body: sitk.Image | None = None,
    structures: StructureSet | None = None,
) -> tuple[Plan, sitk.Image]:
    """The dose is that of `recalculate` with the same settings. `structures` hold the organs, overrides and couch."""
    return _optimised(_Case(ct, target, settings, body, structures), CORRECTIONS[settings.modality])


@one_blas_thread()
def quick_plan(
    ct: sitk.Image,
    target: Structure,
    settings: PlanSettings,
    body: sitk.Image | None = None,
    structures: StructureSet | None = None,
) -> Plan:
    """Good enough to compare CTs. Unless the settings ask for more, proton beams are only scaled, not corrected."""
    case = _Case(ct, target, settings, body, structures)
    if case.reach is None or settings.asks_for_optimisation:
        return _optimised(case, 1)[0]
    beams, medium = [], case.volume.medium
    dose_gy = settings.prescription_gy / settings.fractions / len(case.beams)
    with progress.stage("Optimising spot weights", 0.1, 1.0):
        for name, geometry in progress.each(case.beams.items()):
            beam = uniform_beam(lay_out_spots(name, geometry, case.volume, case.reach), dose_gy, medium.device)
            # The very check that a recalculation makes, so that no plan is made that it would refuse.
            trace(beam, fan_for(beam, medium.corners_mm, COARSEST_RAYS_MM), medium)
            beams.append(beam)
    plan = case.plan_of(beams)
    if isinstance(plan, IonPlan) and proton_engine_for(plan, medium, settings.dose) == "monte-carlo":
        with progress.stage("Scaling with Monte Carlo", 1.0, 1.0):
            return scaled_by_monte_carlo(plan, case.volume, settings)
    return plan


class _Case:
    """A patient with a treated volume and beams chosen."""

    def __init__(
        self,
        ct: sitk.Image,
        target: Structure,
        settings: PlanSettings,
        body: sitk.Image | None,
        structures: StructureSet | None,
    ) -> None:
        self.settings = settings
        self.aims: Aims = aims_of(settings, target, structures)
        self.reach = reach_for(settings)
        self._photon_model: Any = None if self.reach else _photon_model(settings)
        with progress.stage("Choosing beams", 0.0, 0.1):
            medium = medium_of(ct, body, settings.dose, structures=structures)
            self.volume: TreatedVolume = treated_volume(target, medium, settings)
            geometries, notes = choose_beams(self.volume, settings, self.reach)
        self.beams: dict[str, BeamGeometry] = {f"Beam {n}": geometry for n, geometry in enumerate(geometries, 1)}
        self._provenance = provenance_of(ct).derived(
            modality="RTPLAN",
            plan_uid=generate_uid(),
            patient_position=geometries[0].patient_position,
            notes=(*self.volume.notes, *notes, *[OVERRIDE_NOTE] * settings.itv_override),
        )
        self._structure_set_uid = next(iter(structures.provenance.instance_uids), "") if structures else ""

    def plan_of(self, beams: Sequence[Any]) -> Plan:
        return (IonPlan if self.reach else PhotonPlan)(
            tuple(beams),
            self.settings.fractions,
            self.settings.prescription_gy,
            self.volume.target.name,
            provenance=self._provenance,
            structure_set_uid=self._structure_set_uid,
        )

    def field(self, name: str, samples: Samples) -> Field:
        geometry, medium = self.beams[name], self.volume.medium
        if self.reach is None:
            from DoseEvaluationLib.optimisation.photon_field import PhotonField

            return PhotonField(name, geometry, self._photon_model, medium, samples, len(self.beams))
        errors = planned_scenarios(geometry, self.settings)
        layout = lay_out_spots(name, geometry, self.volume, self.reach, errors)
        return ProtonField(layout, errors, samples, medium.device)


def _photon_model(settings: PlanSettings) -> Any:
    from DoseEvaluationLib.engines.photon.engine import machine_for

    return machine_for(settings.dose).model_for(settings.energy_mv, settings.flattening_free)


def _optimised(case: _Case, corrections: int) -> tuple[Plan, sitk.Image]:
    settings, aims = case.settings, case.aims
    with progress.stage("Preparing the optimisation", 0.1, 0.15):
        samples = samples_of(case.volume, aims.organs, list(case.beams.values()))
        fields = [case.field(name, samples) for name in progress.each(case.beams)]
    groups = [[field] for field in fields] if case.reach and settings.optimise_beams == "alone" else [fields]
    goals = [cost for goal in aims.goals if (cost := goal_cost(goal, samples, settings.prescription_gy))]
    objective = Objective(groups, samples, goals, aims.spared, settings.errors.setup_error_mm * settings.robust)
    with progress.stage("", 0.15, 1.0):
        return Rounds(objective, case.plan_of, case.volume, aims.organs, settings).run(corrections)
