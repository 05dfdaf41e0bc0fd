"""`doseready evaluate-4d`"""

import argparse
from pathlib import Path

from DoseEvaluationLib.phase_settings import PhaseSettings
from doseready.commands import Outcome
from doseready.evaluation_options import (
    add_evaluation_settings,
    check_report_folder,
    evaluation_settings_from,
    verdict_outcome,
)
from doseready.options import add_output
from doseready.tables import text_table
from DoseReadyLib import progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reference", type=Path, required=True, metavar="CT", help="the 4D or 3D CT taken as true")
    parser.add_argument(
        "--test",
        type=Path,
        required=True,
        metavar="CT",
        help="the 4D CT to judge: a folder of phases, a .seq.nrrd, or ct.mha for ct_phase00.mha and so on",
    )
    parser.add_argument("--plan", type=Path, help="a photon or proton plan for every phase; by default one is made")
    parser.add_argument("--structures", type=Path, metavar="S", help="the target and organs on the planning phase")
    add_output(parser, "DIR", "the folder for the report, its tables and the accumulated doses")
    add_evaluation_settings(parser, PhaseSettings)


def run(arguments: argparse.Namespace) -> Outcome:
    settings = evaluation_settings_from(arguments, PhaseSettings)
    check_report_folder(arguments, [arguments.reference, arguments.test, arguments.plan, arguments.structures])
    from DoseEvaluationLib.phase_evaluation import evaluate_phases
    from DoseEvaluationLib.plans import read_plan
    from DoseEvaluationLib.report.phase_report import write_phase_evaluation
    from DoseReadyLib.files import read_structures
    from DoseReadyLib.phases import find_phases

    with progress.stage("Reading", 0.0, 0.02):
        reference, test = find_phases(arguments.reference), find_phases(arguments.test)
        plan = arguments.plan and read_plan(arguments.plan)
        structures = arguments.structures and read_structures(arguments.structures, plan.provenance if plan else None)
    with progress.stage("Evaluating", 0.02, 0.97):
        evaluation = evaluate_phases(
            reference, test, settings, plan=plan, structures=structures, prescription_gy=arguments.prescription_gy
        )
    with progress.stage("Writing the report", 0.97, 1.0):
        report = write_phase_evaluation(evaluation, arguments.out, arguments.overwrite)

    return verdict_outcome(evaluation.summary(), report, *evaluation.basis, text_table(evaluation.table()))
