"""`doseready dvh`"""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from DoseEvaluationLib.evaluation_settings import files_in
from DoseEvaluationLib.metric_settings import DvhSettings, GammaSettings, PrescriptionSettings
from doseready.commands import Outcome
from doseready.options import add_output, add_settings, settings_from
from doseready.tables import figure, goals_table, text_table
from DoseReadyLib.outputs import check_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dose", type=Path, metavar="DOSE", help="an RT Dose, or an image in Gy")
    parser.add_argument("structures", type=Path, metavar="STRUCTURES", help="an RT Structure Set or a label map")
    parser.add_argument("--target", default="", metavar="NAME", help="gets the indices, and goals that name no other")
    parser.add_argument("--plan", type=Path, metavar="PLAN", help="gives the prescription; by default the dose's own")
    parser.add_argument("--compare", type=Path, metavar="DOSE", help="a second dose: also give it minus the first")
    parser.add_argument(
        "--physical-dose-rbe", type=float, metavar="NUMBER", help="where just one of the two is physical, its factor"
    )
    add_output(parser, "CSV", "a table of the first dose's figures, curves and profiles", required=False)
    add_settings(parser, DvhSettings, PrescriptionSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = settings_from(arguments, DvhSettings)
    prescription_gy = settings_from(arguments, PrescriptionSettings).prescription_gy
    conversion = GammaSettings(physical_dose_rbe=arguments.physical_dose_rbe)
    from DoseEvaluationLib.aimed_settings import aimed_prescription
    from DoseEvaluationLib.dose_comparison import dose_difference
    from DoseEvaluationLib.dose_measures import measure_dose
    from DoseEvaluationLib.dvh_table import write_dvh_table
    from DoseReadyLib.dicom.plan_aims import plan_aims
    from DoseReadyLib.files import read_dose, read_dose_and_structures
    from DoseReadyLib.provenance import notes_by_role, provenance_of

    if arguments.out:
        inputs = [arguments.dose, arguments.structures, arguments.compare, arguments.plan]
        check_output(arguments.out, arguments.overwrite, [*inputs, *files_in(vars(arguments)).values()])
    dose, structures = read_dose_and_structures(arguments.dose, arguments.structures)
    notes = structures.provenance.notes
    if arguments.plan or prescription_gy is None:
        aims = plan_aims(dose, [arguments.dose, arguments.structures], arguments.plan)
        prescription_gy, aim_notes = aimed_prescription(prescription_gy, aims)
        notes += aim_notes
    if arguments.compare:
        second = read_dose(arguments.compare)
        found = dose_difference(dose, second, structures, settings, conversion, prescription_gy, arguments.target)
        measures, values = found.reference, found.reference.summary() | {"comparison": found.summary()}
        tables = _difference_tables(values["comparison"])
        of_doses = notes_by_role({"First dose": provenance_of(dose), "Second dose": provenance_of(second)})
        notes = (*of_doses, *notes, *found.notes)
    else:
        measures = measure_dose(dose, structures, settings, prescription_gy, arguments.target)
        values = measures.summary()
        tables = _tables(values)
        notes = (*provenance_of(dose).notes, *notes, *measures.notes)
    if arguments.out:
        write_dvh_table(measures.histograms, settings, arguments.out, arguments.overwrite, measures.profiles)
        tables.append(f"Wrote {arguments.out}")
    elif measures.profiles:
        tables.append("The profiles are given by --json and --out.")
    values["prescription_gy"] = prescription_gy
    return Outcome(values, "\n\n".join(filter(None, tables)), tuple(dict.fromkeys(notes)))


def _tables(values: Mapping[str, Any]) -> list[str]:
    return [
        _figures("structure", values["structures"]),
        _figures("target", values["targets"]),
        _figures("point (mm)", _by_place(values["points"])),
        goals_table(values["goals"], 3),
    ]


def _difference_tables(comparison: Mapping[str, Any]) -> list[str]:
    structures, dose = comparison["structures"], comparison["dose"]
    titles = {"reference": "first dose", "test": "second dose", "difference": "second - first"}
    voxels = {name: figures["voxels"] for name, figures in structures.items()}
    goals = [[*_goal(pair["test"]), *_outcome(pair["reference"]), *_outcome(pair["test"])] for pair in dose["goals"]]
    return [
        *(_figures(titles[key], {name: of[key] for name, of in structures.items()}) for key in ("reference", "test")),
        _figures(titles["difference"], {name: _changes(of["difference"]) for name, of in structures.items()}),
        f"Percentages are of {dose['percent_of']}, {dose['percent_of_gy']:.4g} Gy.",
        _figures(
            "second - first (%)", {name: _in_percent(of["difference_percent"]) for name, of in structures.items()}
        ),
        _figures("voxel by voxel", voxels | {f"(all from {dose['cutoff_gy']:.3g} Gy)": dose["voxels"]}),
        _figures(
            "target", {f"{name}, {titles[key]}": of[key] for name, of in dose["targets"].items() for key in titles}
        ),
        _figures("point (mm)", _by_place(dose["points"])),
        text_table([["structure", "goal", "first", "", "second", ""], *goals]) if goals else "",
    ]


def _changes(differences: Mapping[str, float | None]) -> dict[str, float | None]:
    """Both doses have the same structures, and a covered fraction of zero would alarm."""
    return {key: value for key, value in differences.items() if key not in ("volume_cc", "covered_fraction")}


def _in_percent(percents: Mapping[str, float | None]) -> dict[str, float | None]:
    return {key.removesuffix("_gy"): value for key, value in percents.items()}


def _figures(title: str, by_name: Mapping[str, Mapping[str, float | None]]) -> str:
    rows = [[name, *(figure(value, 3) for value in figures.values())] for name, figures in by_name.items()]
    return text_table([[title, *next(iter(by_name.values()))], *rows]) if rows else ""


def _by_place(points: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, float | None]]:
    return {
        ", ".join(f"{mm:g}" for mm in point["point_mm"]): {key: point[key] for key in point if key != "point_mm"}
        for point in points
    }


def _goal(result: Mapping[str, Any]) -> list[str]:
    return [result["structure"], result["goal"]]


def _outcome(result: Mapping[str, Any]) -> list[str]:
    return [f"{figure(result['value'], 3)} {result['unit']}", result["outcome"]]
