"""Scatter Correction on the scene's nodes: what the panel calls, and the console's interface."""

from pathlib import Path
from typing import Any

from DoseEvaluationLib.scene.arguments import checked_folder
from DoseEvaluationLib.scene.plans import plan_source
from DoseReadyLib.errors import InputError
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, Steps, operation
from DoseReadyLib.scene.logic import Logic, absolute
from DoseReadyLib.scene.results import Outputs, Result
from DoseReadyLib.scene.segments import add_segmentation
from DoseReadyLib.scene.sequences import shown_volume, whole_of
from ScatterCorrectionLib import tasks
from ScatterCorrectionLib.scatter.settings import ScatterTrainingSettings
from ScatterCorrectionLib.scene.arguments import ScanJob, checked_settings, images_of
from ScatterCorrectionLib.scene.comparison import comparison_steps
from ScatterCorrectionLib.scene.outputs import (
    add_companions,
    add_ct,
    add_figures,
    add_reconstruction,
    details_of,
    keep_scan,
)
from ScatterCorrectionLib.settings import (
    PATH_SETTINGS,
    WAYS,
    CorrectionSettings,
    DeformationSettings,
    LungCaseSettings,
    ReconstructionSettings,
)
from ScatterCorrectionLib.simulation.settings import SimulationSettings

PathLike = Path | str


class ScatterCorrectionLogic(Logic):
    """A scan is the path of its folder. A CT is a volume node, and a 4D CT a sequence node."""

    @operation
    def reconstruct(
        self, scan: PathLike, prior: Any = None, model: PathLike | None = None, plan: Any = None, **settings: Any
    ) -> Steps[Any]:
        """The CT's node: a volume, or with `phases` a sequence. `detailsOf` gives its field of view and breathing."""
        values, job = checked_settings(ReconstructionSettings, settings), ScanJob(scan, prior, model, plan)
        found = yield Call(tasks.with_network(tasks.RECONSTRUCT, bool(model)), job.arguments | {"settings": values})
        summary = found["summary"]
        kind = "CT" if summary["phases"] == 1 else f"4D CT of {summary['phases']} phases"
        headline = f"{kind} by {summary['method'].upper()}, with {WAYS[summary['correction']]} for scatter"
        outputs = Outputs(
            self.moduleName, job.frame_for(values), headline, found["notes"], f"{job.name} reconstruction"
        )
        return add_reconstruction(outputs, f"{job.name} CT", found)

    @operation
    def virtualCt(self, cone_beam: Any, prior: Any, plan: Any = None, **settings: Any) -> Steps[Any]:
        """The prior deformed to `cone_beam`, which is a reconstructed image's node or the path of a scan."""
        values = checked_settings(DeformationSettings, settings)
        if isinstance(cone_beam, (str, Path)):
            job = ScanJob(cone_beam, prior, None, plan)
            name, frame = job.name, job.frame_for(values)
            arguments = {"cone_beam": job.arguments["scan"], "prior": job.arguments["prior"]}
        elif plan:
            raise InputError("A plan gives an isocentre only to projections. Leave it out, and pass --couch-shift.")
        else:
            own, planned = (Frame(shown_volume(node), is_registering=True) for node in (cone_beam, prior))
            name, frame = own.anchorNode.GetName(), planned if values.get("couch_shift") else own
            arguments = {"cone_beam": images_of(cone_beam, own, "cone-beam CT"), "prior": images_of(prior, planned)}
        arguments |= {"plan": plan and plan_source(plan), "settings": values}
        found = yield Call(tasks.VIRTUAL_CT, arguments)
        shift = ", ".join(f"{mm:z.1f}" for mm in found["summary"]["shift_mm"])
        headline = f"Virtual CT. The day's patient lies ({shift}) mm (LPS) from the prior"
        outputs = Outputs(self.moduleName, frame, headline, found["notes"], f"{name} deformation")
        return add_reconstruction(outputs, f"{name} virtual CT", found)

    def detailsOf(self, ctNode: Any) -> dict[str, Any]:
        """The command line's JSON, with the nodes of its "field_of_view" and "breathing" or None."""
        return details_of(whole_of(ctNode))

    @operation
    def correct(
        self,
        scan: PathLike,
        out: PathLike,
        prior: Any = None,
        model: PathLike | None = None,
        plan: Any = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> Steps[Result]:
        """Write the corrected projections to the folder `out`."""
        values, job = checked_settings(CorrectionSettings, settings), ScanJob(scan, prior, model, plan)
        files = [Path(values[name]) for name in PATH_SETTINGS if values.get(name)]
        folder = checked_folder(out, overwrite, [*job.arguments.values(), *files])
        found = yield Call(tasks.with_network(tasks.CORRECT, bool(model)), job.arguments | {"settings": values})
        headline = f"Wrote {folder.name}, with {WAYS[found['summary']['correction']]} for scatter"
        outputs = Outputs(self.moduleName, None, headline, found["notes"])
        result = keep_scan(outputs, found, folder, overwrite)
        add_companions(outputs, folder.name, found)
        return result

    @operation
    def compareCorrections(
        self,
        scan: PathLike,
        prior: Any,
        model: PathLike | None = None,
        structures: Any = None,
        plan: Any = None,
        reference: Any = None,
        out: PathLike | None = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> Steps[Result]:
        """The three corrections as CTs, their tables and the report. Structures and plan belong to the prior."""
        job = ScanJob(scan, prior, model, None)
        return comparison_steps(self.moduleName, job, structures, plan, reference, out, overwrite, settings)

    @operation
    def trainScatter(self, cohort: PathLike, out: PathLike, overwrite: bool = False, **settings: Any) -> Steps[Result]:
        """Fit ScatterNet to a cohort's folder or CSV list, and write it to the file `out`."""
        values, destination = checked_settings(ScatterTrainingSettings, settings), absolute(out)
        arguments = {"cohort": absolute(cohort), "destination": destination, "overwrite": overwrite}
        summary = yield Call(tasks.TRAIN_SCATTER, arguments | {"settings": values})
        notes = ["The scans were simulated, so the model is unproven on a real scanner."] * summary["simulated"]
        outputs = Outputs(self.moduleName, None, f"Trained the ScatterNet {destination.name}", notes)
        shown = ("training_patients", "validation_patients", "steps", "validation_loss")
        add_figures(outputs, f"{destination.stem} training", {key: summary[key] for key in shown})
        return outputs.result({"model": str(destination)} | summary)

    @operation
    def simulate(self, ct: Any, out: PathLike, overwrite: bool = False, **settings: Any) -> Steps[Result]:
        """Write a simulated scan of a CT or 4D CT to the folder `out`."""
        values, folder = checked_settings(SimulationSettings, settings), checked_folder(out, overwrite, ())
        found = yield Call(tasks.SIMULATE, {"phases": images_of(ct, Frame(shown_volume(ct)), "CT"), "settings": values})
        outputs = Outputs(self.moduleName, None, f"Simulated the scan {folder.name}", found["notes"])
        return keep_scan(outputs, found, folder, overwrite)

    @operation
    def generateLungCase(self, out: PathLike, overwrite: bool = False, **settings: Any) -> Steps[Result]:
        """A simulated patient: the nodes "prior", "structures" and the day's "truth", and the day's scan in `out`."""
        values, folder = checked_settings(LungCaseSettings, settings), checked_folder(out, overwrite, ())
        found = yield Call(tasks.GENERATE_LUNG_CASE, {"settings": values})
        headline = f"A simulated lung patient, whose scan is in {folder.name}"
        outputs = Outputs(self.moduleName, None, headline, found["notes"], "Lung case")
        result = keep_scan(outputs, found, folder, overwrite)
        names = {"prior": "Lung planning CT", "truth": "Lung true CT of the day"}
        cts = {role: add_ct(outputs, role, name, found[role]) for role, name in names.items()}
        structuresNode = outputs.add("structures", add_segmentation(found["structures"], "Lung structures"))
        structuresNode.CreateDefaultDisplayNodes()
        return Result(
            result.summary, result.notes, cts | {"structures": structuresNode, "figures": result.nodes["figures"]}
        )
