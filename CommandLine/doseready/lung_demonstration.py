"""The demo's lung case: a simulated 4D cone-beam scan, corrected in three ways and judged against its true CT."""

from pathlib import Path

from doseready.demo_settings import DemoSettings
from doseready.demonstration import REPORT_FOLDER
from DoseReadyLib import progress
from ScatterCorrectionLib.comparison.report import write_comparison
from ScatterCorrectionLib.comparison.results import Comparison
from ScatterCorrectionLib.comparison.settings import ComparisonSettings
from ScatterCorrectionLib.comparison.study import compare_corrections
from ScatterCorrectionLib.lung_case import generate_lung_case, write_lung_case
from ScatterCorrectionLib.settings import LungCaseSettings

COARSEST_MM = 6.0
QUICK_PLAN = {"robust": False, "itv_override": False, "target_margin_mm": 8.0, "proton_engine": "pencil-beam"}


def demonstrate_lung(folder: Path, settings: DemoSettings) -> Comparison:
    """Its voxels are larger than the pelvis's, to be quick."""
    sizes = LungCaseSettings(seed=settings.seed, voxel_mm=min(2.5 * settings.voxel_mm, COARSEST_MM))
    with progress.stage("", 0.0, 0.3):
        case = generate_lung_case(sizes)
        write_lung_case(case, folder)
    coarse = dict.fromkeys(("spacing_mm", "virtual_spacing_mm", "registration_spacing_mm"), sizes.voxel_mm)
    coarse |= {"dose_spacing_mm": min(sizes.voxel_mm, 5.0), "motion_iterations": 6}
    chosen = ComparisonSettings.from_values({"phases": sizes.phases} | coarse | QUICK_PLAN)
    with progress.stage("", 0.3, 0.92):
        comparison = compare_corrections(
            case.scan, case.prior, chosen, structures=case.structures, reference=case.truth
        )
    with progress.stage("Writing the report", 0.92, 1.0):
        write_comparison(comparison, folder / REPORT_FOLDER)
    return comparison
