"""The corrections on simulated scans of a real thorax, against the truth: HU, tumour position, dose and changes."""

import functools
from dataclasses import asdict, dataclass, field

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.plans import read_plan, write_plan
from ScatterCorrectionLib.comparison.scores import score_series
from ScatterCorrectionLib.comparison.settings import StudyPlanSettings
from ScatterCorrectionLib.comparison.treatment import Treatment, treatment_for
from ScatterCorrectionLib.correction import Correction, corrected_by
from ScatterCorrectionLib.day import study_day
from ScatterCorrectionLib.pipeline import reconstruct_corrected, virtual_of
from ScatterCorrectionLib.reconstruction.coverage import field_of_view
from ScatterCorrectionLib.settings import CorrectorSettings, DaySettings, VolumeSettings
from ScatterCorrectionLib.volumes import grid_for
from Testing.Accuracy import _scatter_cases as cases
from Testing.Accuracy._scatter_measures import changes_left, tumour_error_mm
from Testing.Accuracy._scatter_model import STEPS, trained_model
from Testing.Benchmarks._peers import remembered
from Testing.figures import markdown_table

ROWS = {
    "none": "uncorrected",
    "alone": "the prior alone, shifted",
    "kernels": "kernels",
    "virtual": "virtual CT",
    "prior": "prior-based",
    "completed": "ScatterNet, completed",
    "model": "ScatterNet alone",
    "full": "ScatterNet's full form, alone",
}
USUAL_ROWS = tuple(way for way in ROWS if way != "full")
EXTREMES_ONLY = ("none", "alone", "virtual", "model")
PHASES, VOXEL_MM = 10, 2.0
PLAN = StudyPlanSettings(gantry_angles_deg=(180, 225, 270))


def measure(work):
    still = Study(cases.lung_3d(), work).rows(ROWS)
    other, changed = (Study(one(), work).rows() for one in (cases.lung_varian, cases.lung_changed))
    study = Study(cases.lung_4d(), work)
    breathing = study.rows([way for way in USUAL_ROWS if way != "kernels"])
    return f"""
**All scans here are simulated**, from the real lung 4D CT of the OpenTPS test data, with a tumour, vessels and texture
added: 700 frames of 512 × 512, a shifted detector, and scatter by photon transport. The prior lies in another pose on
another couch, has a tumour 3 mm larger all round, and breathes 60% as deeply. It has the day's vessels and texture,
which flatters the virtual CT. ScatterNet learned from generated thoraxes and other real CTs, never from this patient.
The handling of the couch top, FDK's second pass, the skin outside the field of view and the lung's density in each
phase were worked out with these cases in view.

HU are compared with the truth on {VOXEL_MM:g} mm voxels, in the body within the field of view. The dose is a robust
three-field proton plan's, made for the ITV on the truth and calculated by Monte Carlo to 1%; gamma is global, above 10%
of the 60 Gy prescribed. "Completed" is ScatterNet with `--prior` too, which gives only the motion and what the scan
did not measure: what lies outside the field of view, and level edges far from the midplane. The uncorrected, kernel and
"ScatterNet alone" rows use no prior at all.

A patient at rest, on the Elekta at 120 kV, by FDK. The default network trained for {STEPS["small"]} steps, and the full
form for {STEPS["full"]}, on the same frames of 128² pixels:

{_table(still)}

Breathing irregularly, in {PHASES} phases found from the projections: the mean, and the worst phase in brackets. The
scans with a prior are reconstructed by MA-ROOSTER and the others by ROOSTER. Only the prior-based and completed rows
are scored on all phases, and the rest on the two extreme ones. A phase's truth is the mean of what was in the beam in
the frames sorted into it. The found phases lag the simulator's own, and sorting by those would put the tumour up to
{study.sorting_error_mm():.2f} mm elsewhere.

{_table(breathing)}

At rest on a Varian at 100 kV with an anti-scatter grid, none of which ScatterNet was trained on. It refuses such a scan
unless `--allow-unlike-scan` is given, as here.

{_table(other)}

At rest, with a 20 mm lesion, an effusion and 10 mm of weight loss that the prior lacks. Each cell gives the share of
the change in HU that is recovered, and then the error in the water-equivalent path through the whole patient, over the
rays that cross the change: the mean of its size, and the 95th percentile in brackets.

{_change_table(changed)}
"""


@dataclass(frozen=True, eq=False)
class RememberingTreatment(Treatment):
    """Calculates the dose on each phase of the truth once for all rows."""

    true_doses: dict = field(default_factory=dict)

    def dose_on(self, ct, body, role, like):
        doses = self.true_doses if role == "truth" else {}
        if id(ct) not in doses:
            doses[id(ct)] = super().dose_on(ct, body, role, like)
        return doses[id(ct)]


class Study:
    def __init__(self, case, work):
        self.case, self.work, self.name = case, work, case.folder.name
        self.prior = case.prior()
        self.phases = PHASES if len(self.prior) > 1 else 1

    def rows(self, names=USUAL_ROWS):
        return {n: remembered(self.work / f"{self.name}-{n}.json", functools.partial(self.scored, n)) for n in names}

    @functools.cached_property
    def scan(self):
        return self.case.scan()

    @functools.cached_property
    def grid(self):
        return grid_for(self.scan, VolumeSettings(spacing_mm=(VOXEL_MM,)), self.phases)

    @functools.cached_property
    def day(self):
        return study_day(self.scan, DaySettings(), self.phases, self.prior)

    @functools.cached_property
    def day_without_prior(self):
        return study_day(self.scan, DaySettings(), self.phases)

    @functools.cached_property
    def weights(self):
        """Each frame in the phase that it was found to belong to."""
        found = self.day_without_prior.weights
        return None if found is None else np.eye(PHASES)[found.argmax(axis=1)]

    def sorting_error_mm(self):
        found, true = map(self.case.tumour_centres_mm, (self.weights, self.case.true_weights(PHASES)))
        return float(np.linalg.norm(found - true, axis=1).max())

    @functools.cached_property
    def treatment(self):
        path, day = self.work / "plan.dcm", cases.lung_4d()
        if not path.exists():
            write_plan(treatment_for(day.truth()[0], PLAN, day.structures()).plan, path)
        return RememberingTreatment(**vars(treatment_for(self.truths[0], PLAN, day.structures(), read_plan(path))))

    @functools.cached_property
    def truths(self):
        return self.case.truth(self.weights)

    def images(self, way):
        if way == "virtual":
            return virtual_of(self.day, self.scan.provenance).phases
        if way == "alone":
            return [_shifted(phase, self.day.match.shift_mm) for phase in self.prior]
        day = self.day if way in ("prior", "completed") else self.day_without_prior
        form, way = ("full", "model") if way == "full" else ("small", way.replace("completed", "model"))
        settings = CorrectorSettings.from_values({"allow_unlike_scan": True})
        corrected = corrected_by(way, self.scan, settings, day, trained_model(form) if way == "model" else None)
        return reconstruct_corrected(Correction(corrected, way, day), self.grid, VolumeSettings()).phases

    def scored(self, way):
        cts = self.images(way)
        sitk.WriteImage(cts[0], self.work / f"{self.name}-{way}.mha")
        seen = field_of_view(self.scan.geometry, self.grid).astype(np.uint8)
        seen = self.scan.placement.to_patient(self.grid, seen)
        if (self.case.folder / "unchanged.mha").exists():
            return changes_left(cts[0], self.case, seen)
        chosen = slice(None, None, PHASES // 2 if way in EXTREMES_ONLY else 1)
        cts, truths = cts[chosen], self.truths[chosen]
        [pair] = score_series({"truth": truths, way: cts}, [(way, "truth")], seen, self.treatment).pairs
        errors_mm = list(map(tumour_error_mm, cts, truths, self.case.tumours(self.weights)[chosen]))
        return asdict(pair) | {"tumour_mm": errors_mm}


def _shifted(ct, shift_mm):
    moved = ct * 1
    moved.SetOrigin(np.add(ct.GetOrigin(), shift_mm).tolist())
    return moved


def _table(rows):
    def cell(values, form, worst=max):
        return f"{np.mean(values):{form}}" + f" ({worst(values, key=abs):{form}})" * (len(values) > 1)

    header = ["CT", "ME (HU)", "MAE (HU)", "tumour (mm)", "ITV D98 (Gy)", "3%/3 mm (%)", "2%/2 mm (%)"]
    columns = (("me_hu", "+z.0f"), ("mae_hu", ".0f"), ("tumour_mm", ".1f"), ("d98_difference_gy", "+z.1f"))
    return markdown_table(
        header,
        [
            [
                ROWS[way],
                *(cell(found[key], form) for key, form in columns),
                *(cell(rates, ".2f", min) for rates in found["gamma_percent"].values()),
            ]
            for way, found in rows.items()
        ],
    )


def _change_table(rows):
    form = "{recovered_percent:z.0f}%; {mean_mm:.1f} ({p95_mm:.1f}) mm"
    cells = [[ROWS[way], *(form.format(**change) for change in found.values())] for way, found in rows.items()]
    return markdown_table(["CT", "lesion", "effusion", "weight loss"], cells)
