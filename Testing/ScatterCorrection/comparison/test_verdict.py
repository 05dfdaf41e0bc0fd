import numpy as np

from ScatterCorrectionLib.comparison.results import ONLY_DISAGREEMENT, Comparison
from ScatterCorrectionLib.comparison.scores import score_series
from ScatterCorrectionLib.comparison.settings import ComparisonSettings, StudyPlanSettings
from ScatterCorrectionLib.comparison.study import coverage_notes
from ScatterCorrectionLib.comparison.treatment import treatment_for
from Testing.DoseEvaluation._blocks import Y_MM, cubes
from Testing.DoseEvaluation.test_evaluation_engines import IS_WATER, WATER
from Testing.ScatterCorrection.comparison.test_scores import QUICK, SEEN, changed


def test_bone_in_one_ct_fails_its_phase_and_bone_in_all_is_lost_coverage():
    plan, settings = (
        StudyPlanSettings.from_values(QUICK | {"robust": False, "itv_override": False}),
        ComparisonSettings(),
    )
    treatment = treatment_for(WATER, plan, cubes("ITV"))
    bony = changed(1000 * (IS_WATER & (np.abs(Y_MM + 40) < 8)))

    def compared(virtual, by_prior):
        series = {"virtual": virtual, "prior": by_prior}
        scores = score_series(series, [("prior", "virtual")], SEEN, treatment)
        return Comparison({}, series, scores, treatment, [], (), settings)

    one, both = compared([WATER], [WATER, bony]), compared([bony], [bony])
    fault, caveat = one.reasons
    assert "Gy in phase 1 (1.20 Gy are allowed)" in fault and caveat == ONLY_DISAGREEMENT
    assert not coverage_notes(one.scores, treatment, settings.agreement)
    assert both.verdict == "pass" and coverage_notes(both.scores, treatment, settings.agreement)
