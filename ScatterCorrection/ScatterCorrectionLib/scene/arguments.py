"""A job's inputs as a user in Slicer gives them, made fit for the worker."""

from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.scene.arguments import for_worker
from DoseEvaluationLib.scene.plans import plan_source
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.logic import absolute
from DoseReadyLib.scene.sequences import phases_of, shown_volume, whole_of
from DoseReadyLib.scene.sources import described
from DoseReadyLib.settings import Settings
from ScatterCorrectionLib.settings import PATH_SETTINGS


def checked_settings(kind: type[Settings], values: dict[str, Any]) -> dict[str, Any]:
    """With absolute paths."""
    values = for_worker(values, paths=(*PATH_SETTINGS, "checkpoints"))
    kind.from_values(values)
    return values


def images_of(node: Any, frame: Frame, role: str = "prior") -> list[sitk.Image]:
    """The volume that shows one of our sequences stands for all its phases."""
    return list(phases_of(whole_of(node), frame, role).values())


class ScanJob:
    """A scan lies in its own coordinates, so the prior is taken in its own too, and is registered anew."""

    def __init__(self, scan: Any, prior: Any, model: Path | str | None, plan: Any) -> None:
        if not isinstance(scan, (str, Path)):
            raise InputError(f"The scan has to be the path of its folder, not {described(scan)}.")
        self.name = absolute(scan).name
        self.prior_frame = None if prior is None else Frame(shown_volume(prior))
        self.arguments: dict[str, Any] = {
            "scan": absolute(scan),
            "prior": self.prior_frame and images_of(prior, self.prior_frame),
            "model": absolute(model) if model else None,
            "plan": plan_source(plan) if plan else None,
        }

    def frame_for(self, settings: dict[str, Any]) -> Frame | None:
        """A result in the planning CT's coordinates goes under that CT's transform."""
        return self.prior_frame if settings.get("couch_shift") or self.arguments["plan"] else None
