"""An evaluation's inputs from their files, for the command line and for each patient of a cohort."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.evaluation_inputs import structures_owner
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.plans import read_plan
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_dose, read_image, read_mask, read_stopping_power, read_structures
from DoseReadyLib.phases import is_4d
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.registration.stored import read_registration


def read_ct(path: Path, is_stopping_power: bool) -> sitk.Image:
    """One CT for dose. `is_stopping_power` is the user's word on a file that does not say so itself."""
    try:
        return read_stopping_power(path) if is_stopping_power else read_image(path, "CT")
    except InputError as error:
        if is_4d(path):
            way_out = "Use `doseready evaluate-4d`, or name one phase."
            raise InputError(f'"{path}" holds several breathing phases. {way_out}') from error
        raise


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
