"""`doseready gamma`"""

import argparse
from pathlib import Path
from typing import Any

from DoseEvaluationLib.metric_settings import GammaSettings, PrescriptionSettings
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from doseready.tables import figure, text_table
from DoseReadyLib.errors import InputError
from DoseReadyLib.outputs import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("reference", type=Path, metavar="REFERENCE", help="the dose whose voxels are judged")
    parser.add_argument("evaluated", type=Path, metavar="EVALUATED", help="the dose that is interpolated and searched")
    parser.add_argument("--mask", type=Path, metavar="BODY", help="judge only the reference voxels in this mask")
    parser.add_argument("--structures", type=Path, metavar="STRUCTURES", help="also give the pass rate in each")
    parser.add_argument(
        "--plan", type=Path, metavar="PLAN", help="gives the isocentre and prescription; by default the reference's own"
    )
    add_output(parser, "MAP", "the first criterion's gamma map, as .mha, .nrrd or .nii.gz", required=False)
    add_settings(parser, GammaSettings, PrescriptionSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    prescription_gy = settings_from(arguments, PrescriptionSettings).prescription_gy
    settings = settings_from(arguments, GammaSettings)
    if prescription_gy and settings.normalise_to != "prescription":
        raise InputError("A prescription would change nothing here. Add --normalise-to prescription, or leave it out.")
    from DoseEvaluationLib.aimed_settings import aimed_gamma_settings
    from DoseEvaluationLib.gamma_analysis import analyse_gamma
    from DoseReadyLib.dicom.plan_aims import plan_aims
    from DoseReadyLib.files import check_image_output, read_dose, read_mask, read_structures, write_image
    from DoseReadyLib.image_files import WRITTEN_SUFFIXES, image_suffix
    from DoseReadyLib.provenance import notes_by_role, provenance_of

    if arguments.out:
        if image_suffix(arguments.out) not in WRITTEN_SUFFIXES:
            raise InputError(f"Output {arguments.out} cannot hold a gamma map. End its name in .mha, .nrrd or .nii.gz.")
        check_image_output(arguments.out)
        inputs = [arguments.reference, arguments.evaluated, arguments.mask, arguments.structures, arguments.plan]
        check_output(arguments.out, arguments.overwrite, inputs)
    reference, evaluated = read_dose(arguments.reference), read_dose(arguments.evaluated)
    notes = (*notes_by_role({"Reference dose": provenance_of(reference), "Evaluated dose": provenance_of(evaluated)}),)
    aims = plan_aims(reference, [arguments.reference, arguments.evaluated, arguments.structures], arguments.plan)
    settings, aim_notes = aimed_gamma_settings(settings, prescription_gy, aims, [reference, evaluated])
    notes += aim_notes
    structures = arguments.structures and read_structures(arguments.structures, provenance_of(reference))
    results = analyse_gamma(reference, evaluated, settings, arguments.mask and read_mask(arguments.mask), structures)
    first = results[0]
    rows = [["Criterion", "Pass (%)", "Mean gamma", "Points"]]
    for result in results:
        rows.append(_row(str(result.criterion), result))
        rows += [_row(f"  {name} plane, 2D", part) for name, part in result.planes.items()]
        rows += [_row(f"  in {name}", part) for name, part in result.structures.items()]
    lines = [
        f"{'Local' if settings.local else 'Global'} gamma, capped at {settings.gamma_cap:g}; "
        f"cutoff {settings.cutoff_percent:g}% of {first.normalisation_gy:.4g} Gy",
        text_table(rows),
    ]
    if arguments.out:
        write_image(first.map, arguments.out, arguments.overwrite)
        lines.append(f"Wrote the {first.criterion} map to {arguments.out}")
    notes += (*first.notes, *(structures.provenance.notes if structures else ()))
    values = {"results": [result.summary() for result in results], "isocentre_mm": settings.isocentre_mm or None}
    return Outcome(values, "\n".join(lines), tuple(dict.fromkeys(notes)))


def _row(label: str, found: Any) -> list[str]:
    return [label, figure(found.pass_percent, 2), figure(found.mean_gamma, 3), str(found.points)]
