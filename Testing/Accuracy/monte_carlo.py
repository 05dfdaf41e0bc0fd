"""The proton Monte Carlo engine against NIST, MCsquare and a clinic's doses, and the rule that chooses it."""

import dataclasses
from functools import partial

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.choice import proton_engine_for
from DoseEvaluationLib.gamma import gamma
from DoseEvaluationLib.ion_plan import RangeShifter
from DoseEvaluationLib.metric_settings import GammaSettings
from DoseEvaluationLib.recalculation import calculate
from DoseReadyLib.images import mask_of, values_of
from Testing.Accuracy import _proton_clinic
from Testing.Benchmarks import _mcsquare
from Testing.Benchmarks._peers import remembered
from Testing.DoseEvaluation.protons import monte_carlo_cases as cases
from Testing.DoseEvaluation.protons import phantoms
from Testing.figures import markdown_table, real_data

MONTE_CARLO = DoseSettings(proton_engine="monte-carlo")
REFERENCE_PERCENT = 0.47
"""MCsquare's own estimate divides by the number of batches, not by one less, so it is asked for a little under 0.5."""


def measure(work):
    ranges = remembered(work / "range.json", _range)
    peer = remembered(work / "mcsquare.json", partial(_against_mcsquare, work))
    return "\n\n".join([ranges, peer, _clinic(work), remembered(work / "choice.json", _choice)])


def _range():
    table = np.loadtxt(real_data("reference-tables") / "nist" / "pstar_water_liquid.csv", delimiter=",", skiprows=1)
    energies_mev = (70, 100, 150, 200, 230)
    pstar_mm = 10 * np.exp(np.interp(np.log(energies_mev), np.log(table[:, 0]), np.log(table[:, 3])))
    errors_mm = []
    for mev, range_mm in zip(energies_mev, pstar_mm, strict=True):
        case = cases.in_tank(lambda x, y, z: 0, phantoms.field(mev, 0), range_mm + 30)
        planes = phantoms.grid((-50, 0, -50), (50, range_mm + 20, 50), (2.5, 0.5, 2.5))
        dose = values_of(calculate(case.plan, case.medium, MONTE_CARLO, planes).dose)
        errors_mm.append(phantoms.fall_off_mm(phantoms.axes_mm(planes)[1].ravel(), dose.sum(axis=(0, 2))) - range_mm)
    rows = [["PSTAR, mm", *(f"{mm:.1f}" for mm in pstar_mm)], ["R80 − PSTAR, mm", *(f"{e:+.2f}" for e in errors_mm)]]
    return (
        "**Range.** R80 in water, summed over planes 0.5 mm apart, against the CSDA range of NIST PSTAR. Scattering "
        "makes a path about 0.1% longer than its depth. The target is 0.5 mm or 0.5%.\n\n"
    ) + markdown_table(["MeV", *energies_mev], rows)


def _reference(case, work):
    beam, medium = case.plan.beams[0], case.medium
    digest = _mcsquare.prepare(work / "draft", beam, medium, REFERENCE_PERCENT, 200_000, threads=1)
    if not (work / digest).exists():
        _mcsquare.run(work / "draft")
        (work / "draft").rename(work / digest)
    return _mcsquare.result(work / digest, beam, medium)


def _agreement(reference, dose, body):
    """Gamma at 2%/2 mm and 1%/1 mm, and the mean difference where the reference is over 80% of its highest."""
    rates = [f"{one.pass_percent:.1f}" for one in gamma(reference, dose, GammaSettings(("2/2", "1/1")), body)]
    reference_gy, dose_gy = (values_of(one)[mask_of(body)] for one in (reference, dose))
    high = reference_gy > 0.8 * reference_gy.max()
    return [*rates, f"{100 * (dose_gy[high].mean() / reference_gy[high].mean() - 1):+.1f}%"]


def _against_mcsquare(work):
    named = {
        "slabs of bone and lung": cases.slabs(),
        "bone beside lung": cases.half_slabs(),
        "titanium rod": cases.rod(),
        "thorax, range shifter": cases.thorax(real_data("lung-4dct")),
    }
    rows = []
    for name, case in named.items():
        theirs = _reference(case, work)
        for engine in ("monte-carlo", "pencil-beam"):
            ours = case.calculated(engine, uncertainty_percent=0.4).dose
            rows.append([name, f"{theirs.uncertainty_percent}%", engine, *_agreement(theirs.dose, ours, case.body)])
    return (
        "**Against MCsquare** (opentps-core 3.0.1), simulated. Small fields with a 25 mm spread peak, in absolute dose "
        "to water on a 2.5 mm grid, with no scaling or fitting; ours runs to 0.4%. Both codes get the same machine "
        "and stopping-power map, and both take nuclear data from ICRU 63. The thorax is phase 50 of the OpenTPS test "
        "4D CT. Gamma is global with a 10% cutoff; the target is 98% at 2%/2 mm. High dose is over 80% of the "
        "highest.\n\n"
    ) + markdown_table(["case", "MCsquare's noise", "engine", "2%/2 mm", "1%/1 mm", "mean high dose"], rows)


def _clinic(work):
    against_raystation, against_topas = _proton_clinic.against_raystation, _proton_clinic.against_topas
    on_axis = dataclasses.replace(MONTE_CARLO, uncertainty_percent=2)
    plan06 = partial(against_raystation, "plan06_sobp_4d", MONTE_CARLO)
    jobs = {
        "`plan01_sobp`, TOPAS": partial(against_topas, "plan01_sobp", on_axis),
        "`plan02_mono`, TOPAS": partial(against_topas, "plan02_mono", on_axis),
        "`plan03_sobp_raystation`": partial(against_raystation, "plan03_sobp_raystation", MONTE_CARLO),
        "`plan06_sobp_4d`, phantom A": partial(plan06, _proton_clinic.PLAN06_AS_MEASURED),
        "`plan06_sobp_4d`, phantom B": partial(plan06, _proton_clinic.PLAN06_AS_PLANNED),
    }

    def cells(job):
        found = job()
        return [f"{found.pass_percent:.1f}%", f"{found.r80_mm:+.2f}", f"{found.output_factor:.3f}"]

    rows = [
        [name, *remembered(work / f"clinic{number}.json", partial(cells, job))]
        for number, (name, job) in enumerate(jobs.items())
    ]
    return (
        "**A clinic's plans** (Danish Centre for Particle Therapy, CC BY 4.0), with the beam models, phantoms and "
        "criteria stated for the [pencil beam](#proton-dose). That is the default for all these plans, and here Monte "
        "Carlo is asked for by name. Our noise is 1% a voxel against RayStation, which moves "
        "a pass rate a little, and about 0.2% a point against TOPAS. **Plan 01 misses its target**: unscaled, our dose "
        "is 2 to 2.5% above TOPAS's over the first 50 mm, and meets it near the end of the range. Geant4's stopping "
        "power for water is 0.45% below PSTAR's; the rest is probably the two codes' nuclear data. **Plan 06 "
        "narrowly misses** 97% on phantom A, and 1 mm on phantom B.\n\n"
    ) + markdown_table(["plan", "gamma", "R80, ours − theirs, mm", "output factor"], rows)


def _choice():
    plan = cases.spread_peak(160, 14)

    def beside(hu, thickness_mm):
        return cases.in_tank(lambda x, y, z: np.where((y > 90) & (y < 90 + thickness_mm) & (x > 0), hu, 0), plan, 210)

    def shifted(gap_mm):
        return cases.in_tank(lambda x, y, z: 0, cases.spread_peak(40, 14, shifter=RangeShifter(75, gap_mm)), 60)

    named = {
        "water": beside(0, 0),
        "10 mm of bone at 700 HU over half the field": beside(700, 10),
        "20 mm of bone at 1250 HU, likewise": beside(cases.BONE_HU, 20),
        "2.5 mm of gas, likewise": beside(-1000, 2.5),
        "7.5 mm of gas, likewise": beside(-1000, 7.5),
        "50 mm of lung, likewise": beside(cases.LUNG_HU, 50),
        "5 mm of titanium, likewise": beside(cases.TITANIUM_HU, 5),
        **{f"range shifter {gap_mm} mm from the skin": shifted(gap_mm) for gap_mm in (50, 100, 200, 300)},
    }
    rows = []
    for name, case in named.items():
        doses = [case.calculated(engine, uncertainty_percent=0.7).dose for engine in ("monte-carlo", "pencil-beam")]
        rows.append([name, *_agreement(*doses, case.body), proton_engine_for(case.plan, case.medium, DoseSettings())])
    return (
        "**The choice of engine.** The pencil beam against our Monte Carlo at 0.7%, for a 30 mm field in simulated "
        "phantoms: 160 mm of range with the insert 90 mm deep, or 40 mm behind the range shifter. The rule's "
        "limits were chosen with this table in view.\n\n"
    ) + markdown_table(["in the beam", "2%/2 mm", "1%/1 mm", "mean high dose", "`auto` takes"], rows)
