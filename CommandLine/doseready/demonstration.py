"""The whole job on generated patients, through the same functions and files that a user's own patients go through."""

from pathlib import Path

from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.evaluation_settings import EvaluationSettings
from DoseEvaluationLib.report import write_evaluation
from doseready.demo_settings import DemoSettings
from DoseReadyLib import progress
from DoseReadyLib.files import write_image
from DoseReadyLib.phantoms.pelvis import GeneratedPatient, generate_pelvis
from SyntheticCTLib.alignment import align
from SyntheticCTLib.cohort import read_cohort
from SyntheticCTLib.model import save_model
from SyntheticCTLib.settings import ForestSettings, SynthesisSettings, TrainingSettings
from SyntheticCTLib.synthesis import synthesize
from SyntheticCTLib.training import train

SMALL_FOREST = TrainingSettings(method="forest", forest=ForestSettings(trees=24, passes=2, samples=100_000))
REPORT_FOLDER = "report"


def demonstrate(folder: Path, settings: DemoSettings) -> Evaluation:
    with progress.stage("Generating patients", 0.0, 0.1):
        for number in progress.each(range(1, settings.patients + 1)):
            _write(generate_pelvis(settings.seed + number, settings.voxel_mm), folder / "cohort" / f"patient{number}")
        patient = generate_pelvis(settings.seed, settings.voxel_mm)
        _write(patient, folder / "patient")
    with progress.stage("Training", 0.1, 0.6):
        model = train(read_cohort(folder / "cohort"), SMALL_FOREST)
        save_model(model, folder / "pelvis.doseready")
    with progress.stage("Synthesizing", 0.6, 0.68):
        synthetic_ct = synthesize([patient.mr], SynthesisSettings(), model).ct
        write_image(synthetic_ct, folder / "synthetic-ct")
    with progress.stage("Aligning the reference CT", 0.68, 0.78):
        reference = align(patient.mr, patient.planning_ct, SMALL_FOREST.alignment).ct
        write_image(reference, folder / "aligned-ct.mha")
    with progress.stage("Evaluating", 0.78, 0.95):
        evaluation = evaluate(reference, synthetic_ct, EvaluationSettings(), structures=patient.structures)
    with progress.stage("Writing the report", 0.95, 1.0):
        write_evaluation(evaluation, folder / REPORT_FOLDER)
    return evaluation


def _write(patient: GeneratedPatient, folder: Path) -> None:
    target = patient.structures.named("PTV").mask
    assert target is not None
    for name, image in {"mr": patient.mr, "ct": patient.planning_ct, "PTV": target}.items():
        write_image(image, folder / f"{name}.mha")
