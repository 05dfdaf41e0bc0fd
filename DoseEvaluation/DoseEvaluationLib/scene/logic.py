"""Dose evaluation on the scene's nodes: what the panel calls, and the console's interface."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from DoseEvaluationLib import tasks
from DoseEvaluationLib.evaluation_settings import EvaluationSettings, files_in
from DoseEvaluationLib.scene import dose_jobs, evaluation, machine_job, metrics, overviews, range_job, slicer_rt
from DoseEvaluationLib.scene.arguments import checked_folder, for_worker
from DoseEvaluationLib.scene.engine_settings import OURS, EngineSettings
from DoseEvaluationLib.scene.inputs import ct_for_dose, frame_for, moves_with, registration_for_task
from DoseEvaluationLib.scene.plans import plan_for_task, plan_notes
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_structures
from DoseReadyLib.scene.export import export_structures
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, Steps, operation
from DoseReadyLib.scene.labels import record_columns
from DoseReadyLib.scene.logic import Logic, absolute
from DoseReadyLib.scene.registration import add_registration
from DoseReadyLib.scene.results import Outputs, Result


class DoseEvaluationLogic(Logic):
    """`structures` is a segmentation or label map node. A `mask` is one too, or a pair of one and a segment's name.

    A `plan` is the path of an RT Plan or RT Ion Plan, a plan node that SlicerRT imported, or one that this class made.
    """

    @operation
    def evaluate(
        self,
        reference: Any,
        test: Any,
        plan: Any = None,
        doses: Sequence[Any] | None = None,
        structures: Any = None,
        mask: Any = None,
        out: Path | str | None = None,
        overwrite: bool = False,
        cross_check: bool = True,
        registration: Any = None,
        field_of_view: Any = None,
        planned_dose: Any = None,
        **settings: Any,
    ) -> Steps[Result]:
        """Judge the test CT. A plan is in the reference's coordinates. `out` also gets the command line's folder.

        `registration` is the transform node that brings the test CT to the reference, or the path of a registration.
        `planned_dose` is the planning system's dose of the plan, which the report sets beside ours.
        """
        if doses is not None and not (isinstance(doses, Sequence) and len(doses) == 2):
            raise InputError("Ready doses are two nodes: the dose on the reference CT, and that on the test CT.")
        frame = frame_for(reference, test, registration, settings.get("align", "none"))
        as_shown = Frame(reference) if registration else frame
        settings = for_worker(settings, as_shown)
        if moves_with(structures, registration):
            settings["structures_on"] = "test"
        parsed = EvaluationSettings.from_values(settings)
        reference_ct, test_ct = (
            ct_for_dose(frame, node, f"{role} CT", parsed.holds_stopping_power(role))
            for role, node in (("reference", reference), ("test", test))
        )
        arguments = {
            "reference": reference_ct,
            "test": test_ct,
            "plan": plan and plan_for_task(plan, as_shown),
            "doses": doses
            and (as_shown.image(doses[0], "reference dose", "RTDOSE"), frame.image(doses[1], "test dose", "RTDOSE")),
            "planned_dose": planned_dose and as_shown.image(planned_dose, "planning system's dose", "RTDOSE"),
            "structures": structures and frame.structures(structures),
            "mask": as_shown.mask(mask, reference_ct),
            "field_of_view": frame.mask(field_of_view, test_ct),
            "registration": registration_for_task(registration, frame, reference_ct),
            "prescription_gy": settings.get("prescription_gy"),
            "settings": settings,
        }
        folder = checked_folder(out, overwrite, [*arguments.values(), *files_in(settings).values()]) if out else None
        name, notes, test_to_frame = test.GetName(), plan_notes(plan, frame), frame.motion_of(test)
        evaluated = yield Call(tasks.EVALUATE, arguments)
        summary = evaluated["summary"]
        if cross_check and slicer_rt.is_installed():
            summary["cross_check"] = yield from evaluation.cross_checked(evaluated, parsed.gamma)
        notes = evaluation.keep_report_folder(evaluated, folder, overwrite) + notes
        outputs = evaluation.add_evaluation(self.moduleName, frame, name, evaluated, notes)
        if (found := evaluated["transform"]) is not None:
            outputs.add("transform", add_registration(found, reference_ct, test_to_frame, f"{name} to reference"))
        return outputs.result(summary)

    @operation
    def evaluate4D(
        self,
        reference: Any,
        test: Any,
        plan: Any = None,
        structures: Any = None,
        out: Path | str | None = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> Steps[Result]:
        """Judge a sequence node phase by phase, against a sequence or one volume, and accumulate the dose."""
        return overviews.phases(self.moduleName, (reference, test), plan, structures, out, overwrite, settings)

    @operation
    def plan(self, ct: Any, structures: Any = None, **settings: Any) -> Steps[Any]:
        """A node that holds a test plan for the structure that `target` names, or for a sphere in the body."""
        return (yield from dose_jobs.make_plan(self.moduleName, ct, structures, settings)).nodes["plan"]

    @operation
    def recalculate(
        self, plan: Any, ct: Any = None, structures: Any = None, planning_ct: Any = None, **settings: Any
    ) -> Steps[Any]:
        """The dose node, in Gy for all fractions. Without a CT, densities come from the structures.

        If a transform registers `ct` to the CT that the plan was made on, give that one as `planning_ct`.
        """
        result = yield from dose_jobs.recalculate(self.moduleName, plan, ct, structures, planning_ct, settings)
        return result.nodes["dose"]

    @operation
    def robustness(
        self, plan: Any, ct: Any, structures: Any, planning_ct: Any = None, **settings: Any
    ) -> Steps[Result]:
        """The bands of the plan's DVHs, and its goals, under errors of set-up and range."""
        return dose_jobs.robustness(self.moduleName, plan, ct, structures, planning_ct, settings)

    @operation
    def compareRanges(
        self,
        plan: Any,
        ct: Any,
        test: Any = None,
        structures: Any = None,
        out: Path | str | None = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> Steps[Result]:
        """A proton plan's range in the CT that it was made on and, with `test`, how far it shifts in that one."""
        return range_job.compare_ranges(self.moduleName, plan, (ct, test), structures, out, overwrite, settings)

    @operation
    def fitMachine(self, scans: Any, out: Path | str, overwrite: bool = False, **settings: Any) -> Steps[Result]:
        """From a file or folder of measurements, or a list of them, to the machine file `out` and a plot beside it."""
        return machine_job.fit_machine(self.moduleName, _paths(scans), absolute(out), overwrite, settings)

    @operation
    def compareImages(
        self, reference: Any, test: Any, mask: Any = None, calibration: Path | str = "", **settings: Any
    ) -> Steps[Result]:
        """Image metrics within the mask, by default the reference's body. The calibration is for path lengths."""
        table = absolute(calibration) if calibration else None
        return metrics.compare_images(self.moduleName, reference, test, mask, table, settings)

    @operation
    def dvh(
        self,
        dose: Any,
        structures: Any,
        engine: str = OURS,
        cross_check: bool = True,
        compare: Any = None,
        plan: Any = None,
        **settings: Any,
    ) -> Steps[Result]:
        """With a second dose as `compare`, also that one minus the first. The keywords are the command's options."""
        return metrics.dvh(
            self.moduleName, (dose, compare), structures, plan, EngineSettings(cross_check, engine), settings
        )

    @operation
    def gamma(
        self,
        reference: Any,
        evaluated: Any,
        mask: Any = None,
        engine: str = OURS,
        cross_check: bool = True,
        structures: Any = None,
        plan: Any = None,
        **settings: Any,
    ) -> Steps[Result]:
        """The maps are "gamma", "gamma_2" and so on, with -1 where not evaluated. Each structure gets a pass rate."""
        chosen = EngineSettings(cross_check, engine)
        return metrics.gamma(self.moduleName, (reference, evaluated), mask, structures, plan, chosen, settings)

    @operation
    def evaluateCohort(self, cohort: Any, out: Path | str, **settings: Any) -> Steps[Result]:
        """From disk: a folder of patients, a CSV list, or several. `out` is a new folder for all the reports."""
        return overviews.cohort(self.moduleName, _paths(cohort), out, for_worker(settings))

    @operation
    def exportStructures(self, structures: Any, image: Any, out: Path | str, overwrite: bool = False) -> Steps[Result]:
        """Write an RT Structure Set, a .dcm file, on the slices of the volume `image` and for its patient."""
        yield from ()  # Slicer's own packages suffice, so no task is called.
        path = absolute(out)
        notes = export_structures(structures, image, path, overwrite)
        outputs = Outputs(self.moduleName, Frame(image), f"Wrote {path}", notes)
        written = [
            {"structure": one.name, "type": one.kind, "contours": len(one.contours_mm)}
            for one in read_structures(path).structures
        ]
        outputs.table("figures", f"{structures.GetName()} export", record_columns(written))
        return outputs.result({"output": str(path), "structures": [one["structure"] for one in written]})


def _paths(given: Any) -> list[Path]:
    return [absolute(path) for path in (given if isinstance(given, (list, tuple)) else [given])]
