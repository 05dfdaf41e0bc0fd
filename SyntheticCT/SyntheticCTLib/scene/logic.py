"""Synthetic CT on the scene's nodes: what the panel calls, and the console's interface."""

import shutil
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from DoseEvaluationLib.scene.arguments import for_worker
from DoseReadyLib.outputs import check_output, new_output
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.scene.display import Look
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, Steps, operation
from DoseReadyLib.scene.labels import figure_columns
from DoseReadyLib.scene.logic import absolute
from DoseReadyLib.scene.registration import add_registration
from DoseReadyLib.scene.results import Outputs, Result
from SyntheticCTLib import tasks
from SyntheticCTLib.scene.mr_only import MrOnlyLogic
from SyntheticCTLib.scene.synthesis import check_of, synthesis_steps
from SyntheticCTLib.scene.validation import validation_steps
from SyntheticCTLib.settings import PATH_SETTINGS, AlignmentSettings, TrainingSettings


class SyntheticCTLogic(MrOnlyLogic):
    @operation
    def synthesize(
        self,
        mr: Any,
        model: Path | str | None = None,
        body: Any = None,
        structures: Any = None,
        description: Path | str | None = None,
        trust_model: bool = False,
        **settings: Any,
    ) -> Steps[Any]:
        """The synthetic CT's node, on the MR's grid. `mr` is a volume node, or a list of one for each contrast.

        `body` replaces the outline found in the MR: a segmentation or label map node, or one with a segment's name.
        `structures` is a segmentation whose segments the bulk method fills with tissues.
        `model` is a trained model's file, or a published one's folder or "hf:owner/name". `checkOf` gives the check.
        """
        return synthesis_steps(self.moduleName, mr, model, body, structures, description, trust_model, settings)

    def checkOf(self, ctNode: Any) -> dict[str, Any]:
        """A synthetic CT's check, under the keys of the command line's JSON. "uncertainty" is the map's node."""
        return check_of(ctNode)

    @operation
    def train(
        self,
        cohort: Path | str,
        out: Path | str,
        leave_out: Sequence[str] = (),
        overwrite: bool = False,
        **settings: Any,
    ) -> Steps[Result]:
        """Fit a model to a cohort's folder or CSV list, and write it to the file `out`."""
        destination = absolute(out)
        check_output(destination, overwrite)
        settings = for_worker(settings, paths=PATH_SETTINGS)
        method = TrainingSettings.from_values(settings).method
        left_out = (leave_out,) if isinstance(leave_out, str) else tuple(leave_out)
        arguments = {"cohort": absolute(cohort), "leave_out": left_out, "destination": destination}
        trained = yield Call(tasks.for_methods(tasks.TRAIN, method), arguments | {"settings": settings})
        with new_output(destination, overwrite) as draft:
            shutil.copyfile(trained["model"], draft)
        summary = trained["summary"]
        figures = {"patients": summary["patients"], "contrasts": summary["contrasts"]}
        if summary["held_out_mae_hu"]:
            figures["mean_held_out_mae_hu"] = statistics.mean(summary["held_out_mae_hu"])
        headline = f"Trained the {summary['method']} model {destination.name}"
        outputs = Outputs(self.moduleName, None, headline, trained["notes"])
        outputs.table("figures", f"{destination.stem} training", figure_columns(figures))
        return outputs.result({"model": str(destination)} | summary)

    @operation
    def validate(self, cohort: Path | str, out: Path | str, **settings: Any) -> Steps[Result]:
        """Cross-validate `methods` on a cohort's folder or CSV list. `out` is a new folder for the report."""
        return validation_steps(self.moduleName, cohort, out, settings)

    @operation
    def align(self, mr: Any, ct: Any, **settings: Any) -> Steps[Result]:
        """The nodes "ct" (on the MR's grid, without its couch), "mask" (the voxels to score) and "transform".

        Put the original CT, or its structures, under that transform to bring them to the MR.
        """
        AlignmentSettings.from_values(settings)
        frame = Frame(mr, is_registering=True)
        images = {"mr": frame.image(mr, "MR", "MR"), "ct": frame.image(ct, "CT", "CT")}
        name, ct_to_frame = ct.GetName(), frame.motion_of(ct)
        aligned = yield Call(tasks.ALIGN, images | {"settings": settings})
        summary = aligned["summary"]
        headline = f"The CT moved {summary['shift_mm']:.1f} mm on average. Outline Dice {summary['body_dice']:.3f}"
        notes = (*provenance_of(images["mr"]).notes, *provenance_of(aligned["ct"]).notes)
        outputs = Outputs(self.moduleName, frame, headline, notes, f"{name} alignment")
        outputs.volume("ct", f"{name} aligned", aligned["ct"], Look.CT, over=mr)
        outputs.mask("mask", f"{name} aligned mask", aligned["mask"])
        outputs.add("transform", add_registration(aligned["transform"], images["mr"], ct_to_frame, f"{name} to MR"))
        outputs.table("figures", f"{name} alignment figures", figure_columns(summary))
        return outputs.result(summary)
