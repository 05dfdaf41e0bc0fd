"""Coverage, sparing and robustness of the plans that we make, read back from DICOM and recalculated."""

from dataclasses import replace

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.plan_settings import PlanSettings, RobustnessSettings
from DoseEvaluationLib.plans import read_plan, write_plan
from DoseEvaluationLib.robustness import dvh_bands
from DoseEvaluationLib.scenarios import Scenario
from DoseEvaluationLib.standalone import plan_for
from Testing.Accuracy._lung_case import DESCRIPTION, ROBUST, lung_case
from Testing.Benchmarks._peers import remembered
from Testing.figures import markdown_table

ERRORS = 8
CHECK = DoseSettings(dose_spacing_mm=3, uncertainty_percent=1.5, dose_seed=11)
PHOTONS = PlanSettings(target="ITV", modality="photon", fractions=8)
LUNG_PLANS = {
    "robust": ("Protons, robust, with ITV override", ROBUST),
    "margin": ("Protons, 3 mm margin", replace(ROBUST, robust=False, itv_override=False)),
    "spared": ("Photons, 3 mm margin, bronchus at most 30 Gy", replace(PHOTONS, objectives="Bronchus: Dmax <= 30 Gy")),
    "unspared": ("Photons, 3 mm margin, no organ named", PHOTONS),
}


def measure(work):
    lung = [
        [title, *remembered(work / f"{name}.json", lambda n=name, s=settings: _lung_row(work / f"{n}.dcm", s))]
        for name, (title, settings) in LUNG_PLANS.items()
    ]
    lung_header = ["plan", "ITV mean", "D95", "D2", "worst D95", "bronchus maximum", "lung mean"]
    return "\n\n".join(
        [
            f"Plans for a mean of 60 Gy, written, read back and recalculated; doses in Gy. {DESCRIPTION} Proton "
            "plans have three fields, limit the bronchus to 46 Gy and spare the lungs. They are "
            "recalculated by Monte Carlo with a new seed (3 mm grid, 1.5%, whose noise widens D95 and D2). The worst "
            f"D95 is over {ERRORS} errors that the optimiser never saw: 6 mm in random directions, for protons with "
            "3% more or less density. This case was looked at while the optimiser was written.",
            markdown_table(lung_header, lung),
        ]
    )


def _written(file, ct, structures, settings):
    if not file.exists():
        write_plan(plan_for(ct, structures, settings).plan, file)
    return read_plan(file)


def _lung_row(file, settings):
    ct, structures = lung_case()
    plan, is_proton = _written(file, ct, structures, settings), settings.modality == "proton"
    ways = np.random.default_rng(5).normal(size=(ERRORS, 3))
    errors = [Scenario(tuple(6 * w / np.linalg.norm(w)), 3 * (-1) ** n * is_proton) for n, w in enumerate(ways)]
    check = RobustnessSettings(dose=CHECK if is_proton else DoseSettings())
    bands = dvh_bands(plan, ct, structures, check, errors=errors).structures
    itv, bronchus, lungs = (bands[name].figures_gy for name in ("ITV", "Bronchus", "Lungs"))
    nominal = [itv[key][0] for key in ("mean_gy", "d95_gy", "d2_gy")]
    return [f"{gy:.1f}" for gy in (*nominal, min(itv["d95_gy"]), bronchus["max_gy"][0], lungs["mean_gy"][0])]
