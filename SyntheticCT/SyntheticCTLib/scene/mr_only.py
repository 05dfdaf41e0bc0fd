"""The jobs round a patient without a CT, on the scene's nodes."""

from pathlib import Path
from typing import Any

import SimpleITK as sitk

from DoseEvaluationLib.evaluation_settings import files_in
from DoseEvaluationLib.headline_figures import verdict_line
from DoseEvaluationLib.scene.arguments import checked_folder, for_worker, keep_folder
from DoseEvaluationLib.scene.evaluation import keep_report_folder
from DoseEvaluationLib.scene.figures import add_checks, add_records, add_report
from DoseEvaluationLib.scene.plans import plan_for_task, plan_notes
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.scene.display import Look
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.jobs import Call, Steps, operation
from DoseReadyLib.scene.labels import figure_columns, label_for
from DoseReadyLib.scene.logic import Logic, absolute
from DoseReadyLib.scene.results import Outputs, Result
from DoseReadyLib.worker.task import Task
from SyntheticCTLib import tasks
from SyntheticCTLib.mr_only import settings as kinds
from SyntheticCTLib.mr_only.earlier_drrs import of_earlier_drrs

_MAPS = {"dose_difference": Look.DOSE_DIFFERENCE, "ct_difference": Look.CT_DIFFERENCE, "gamma": Look.GAMMA}


class MrOnlyLogic(Logic):
    """A `plan` is a plan node or the path of a DICOM plan. `out` also gets the command line's folder."""

    @operation
    def makeDrrs(
        self,
        ct: Any,
        plan: Any = None,
        reference: Any = None,
        out: Path | str | None = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> Steps[Result]:
        """Each view as a slice through the isocentre, under its name. `isocentre_mm` may be a point list node."""
        frame = Frame(ct)
        name, settings = ct.GetName(), for_worker(settings, frame)
        kinds.DrrSettings.from_values(settings)
        arguments = {
            "ct": frame.image(ct, "CT", "CT"),
            "plan": plan and plan_for_task(plan, frame),
            "reference": reference and frame.image(reference, "reference CT", "CT"),
        }
        folder = checked_folder(out, overwrite, arguments.values()) if out else None
        made = yield Call(tasks.DRR, arguments | {"settings": settings})
        failures = keep_folder(made["folder"], folder, overwrite, of_earlier_drrs(folder)) if folder else []
        notes = [*failures, *made["notes"]]
        outputs = Outputs(self.moduleName, frame, made["headline"], notes + plan_notes(plan, frame), f"{name} DRRs")
        for view, image in made["images"].items():
            outputs.volume(view, f"{name} DRR {view}", image, Look.PLAIN)
            outputs.volume(f"{view}_bone", f"{name} DRR {view} bone", made["bones"][view], Look.PLAIN)
        add_records(outputs, "figures", f"DRRs of {name}", [_flat(view) for view in made["summary"]["views"]])
        return outputs.result(made["summary"])

    @operation
    def attenuationMap(self, ct: Any, pet: Any = None, **settings: Any) -> Steps[Result]:
        """The node "map", in 1/cm at 511 keV, on the grid of the CT or of the volume `pet`."""
        kinds.AttenuationSettings.from_values(settings)
        frame = Frame(ct)
        name, images = ct.GetName(), {"ct": frame.image(ct, "CT", "CT"), "pet": pet and frame.image(pet, "PET")}
        made = yield Call(tasks.ATTENUATION_MAP, images | {"settings": settings})
        notes = provenance_of(made["map"]).notes
        outputs = Outputs(self.moduleName, frame, "Attenuation at 511 keV, in 1/cm", notes)
        outputs.volume("map", f"{name} attenuation", made["map"], Look.PLAIN)
        return outputs.result(made["summary"])

    @operation
    def undistort(self, mr: Any, field: Path | str | None = None, b0: Any = None, **settings: Any) -> Steps[Result]:
        """The node "image". `field` is the path of a marker table or an image of vectors; `b0` is a volume in Hz."""
        kinds.UndistortionSettings.from_values(settings)
        frame = Frame(mr)
        name, arguments = mr.GetName(), {"image": frame.image(mr, "MR")} | _measurements(frame, field, b0)
        made = yield Call(tasks.UNDISTORT, arguments | {"settings": settings})
        image: sitk.Image = made["image"]
        outputs = Outputs(self.moduleName, frame, made["headline"], provenance_of(image).notes)
        look = Look.CT if provenance_of(image).modality == "CT" else Look.PLAIN
        outputs.volume("image", f"{name} undistorted", image, look)
        outputs.table("figures", f"Distortion of {name}", figure_columns(made["summary"]))
        return outputs.result(made["summary"])

    @operation
    def distortionDose(
        self,
        ct: Any,
        field: Path | str | None = None,
        b0: Any = None,
        plan: Any = None,
        structures: Any = None,
        out: Path | str | None = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> Steps[Result]:
        """Judge the CT that a distorted MR would give against the true one, `ct`."""
        frame = Frame(ct)
        settings = for_worker(settings, frame)
        kinds.DistortionDoseSettings.from_values(settings)
        arguments = {"ct": frame.image(ct, "CT", "CT"), "settings": settings} | _measurements(frame, field, b0)
        return (yield from self._judge(tasks.DISTORTION_DOSE, frame, arguments, plan, structures, out, overwrite))

    @operation
    def checkAgainstConeBeam(
        self,
        ct: Any,
        cone_beam: Any,
        plan: Any = None,
        structures: Any = None,
        cone_beam_curve: Path | str | None = None,
        field_of_view: Any = None,
        out: Path | str | None = None,
        overwrite: bool = False,
        **settings: Any,
    ) -> Steps[Result]:
        """Judge a synthetic CT by a cone-beam CT. For a match of your own, put that under it, with align="none"."""
        frame = Frame(ct, is_registering=settings.get("align") != "none")
        settings = for_worker(settings, frame)
        kinds.ConeBeamSettings.from_values(settings)
        scan = frame.image(cone_beam, "cone-beam CT", "CT")
        arguments = {
            "synthetic": frame.image(ct, "synthetic CT", "CT"),
            "cone_beam": scan,
            "curve": absolute(cone_beam_curve) if cone_beam_curve else None,
            "field_of_view": frame.mask(field_of_view, scan),
            "settings": settings,
        }
        return (yield from self._judge(tasks.CONE_BEAM_CHECK, frame, arguments, plan, structures, out, overwrite))

    def _judge(
        self, task: Task, frame: Frame, arguments: dict[str, Any], plan: Any, structures: Any, out: Any, overwrite: bool
    ) -> Steps[Result]:
        settings, name = arguments["settings"], frame.anchorNode.GetName()
        arguments["plan"] = plan and plan_for_task(plan, frame)
        arguments["structures"] = structures and frame.structures(structures)
        folder = checked_folder(out, overwrite, [*arguments.values(), *files_in(settings).values()]) if out else None
        found = yield Call(task, arguments | {"prescription_gy": settings.get("prescription_gy")})
        summary = found["summary"]
        notes = [*keep_report_folder(found, folder, overwrite), *summary["notes"], *found["basis"]]
        outputs = Outputs(
            self.moduleName, frame, verdict_line(summary), notes + plan_notes(plan, frame), f"{name} check"
        )
        for role, look in _MAPS.items():
            outputs.volume(role, f"{label_for(role)} of {name}", found[role], look, over=frame.anchorNode)
        add_checks(outputs, name, summary)
        add_records(outputs, "depths", f"Depths of {name}", summary.get("depths", ()))
        add_report(outputs, name, found["report"])
        return outputs.result(summary)


def _measurements(frame: Frame, field: Path | str | None, b0: Any) -> dict[str, Any]:
    if not frame.is_anchors_own:
        raise InputError(
            f'"{frame.anchorNode.GetName()}" is under a transform that deforms it, so it no longer lies as it was '
            "scanned. Take it out of that transform."
        )
    return {"field": absolute(field) if field else None, "b0_hz": b0 and frame.image(b0, "B0 map")}


def _flat(figures: dict[str, Any]) -> dict[str, Any]:
    return figures | {"isocentre_mm": ", ".join(f"{mm:z.1f}" for mm in figures["isocentre_mm"])}
