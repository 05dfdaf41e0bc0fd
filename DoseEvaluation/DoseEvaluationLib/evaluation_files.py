"""An evaluation's inputs from their files, for the command line and for each patient of a cohort."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from DoseEvaluationLib.evaluation_inputs import structures_owner
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.plans import read_plan
from DoseEvaluationLib.stopping_power_images import read_ct
from DoseReadyLib.files import read_dose, read_mask, read_structures
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.registration.stored import read_registration


def read_inputs(paths: Mapping[str, Path], settings: EvaluationSettings) -> dict[str, Any]:
    """The arguments of `evaluate`, from paths under their names. Ready doses are "reference_dose" and "test_dose"."""
    reference, test = (read_ct(paths[role], settings.holds_stopping_power(role)) for role in ("reference", "test"))
    frames = provenance_of(reference), provenance_of(test)
    plan = read_plan(paths["plan"]) if "plan" in paths else None
    doses = (read_dose(paths["reference_dose"]), read_dose(paths["test_dose"])) if "test_dose" in paths else None
    owner = structures_owner(reference, test, settings.alike, plan, doses)
    return {
        "reference": reference,
        "test": test,
        "settings": settings,
        "plan": plan,
        "doses": doses,
        "planned_dose": read_dose(paths["planned_dose"], owner) if "planned_dose" in paths else None,
        "structures": read_structures(paths["structures"], owner) if "structures" in paths else None,
        "mask": read_mask(paths["mask"]) if "mask" in paths else None,
        "field_of_view": read_mask(paths["field_of_view"]) if "field_of_view" in paths else None,
        "registration": read_registration(paths["registration"], *frames) if "registration" in paths else None,
    }
