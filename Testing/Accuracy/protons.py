"""The proton engine against NIST, Monte Carlo codes and a planning system, and test plans on the real legs."""

import numpy as np
import scipy.io
from scipy import ndimage

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.bragg_curve import bragg_curve
from DoseEvaluationLib.engines.calibration import GENERIC
from DoseEvaluationLib.engines.proton_physics import energy_mev
from DoseEvaluationLib.gamma import gamma
from DoseEvaluationLib.ion_plan import RBE
from DoseEvaluationLib.meterset import in_protons
from DoseEvaluationLib.metric_settings import GammaSettings
from DoseEvaluationLib.plan_settings import PlanSettings
from DoseEvaluationLib.planning import quick_plan
from DoseEvaluationLib.plans import read_plan
from DoseEvaluationLib.proton_range import compare_ranges
from DoseEvaluationLib.recalculation import recalculate
from DoseEvaluationLib.trial_target import choose_target
from DoseReadyLib import files
from DoseReadyLib.body import ct_body
from DoseReadyLib.images import hu_of, image_like, mask_of, spacing_zyx_mm, values_of
from DoseReadyLib.rasterize import structure_mask
from Testing.DoseEvaluation.protons import phantoms
from Testing.figures import markdown_table, real_data

GY_PER_MEV_PER_G = 1.602177e-10


def measure(work):
    return "\n\n".join([_range(), _curve_shape(), _clinic(), _legs()])


def _range():
    table = np.loadtxt(real_data("reference-tables") / "nist" / "pstar_water_liquid.csv", delimiter=",", skiprows=1)
    rows = []
    for mev in (70, 80, 100, 125, 150, 175, 200, 225, 230):
        pstar_mm = 10 * np.exp(np.interp(np.log(mev), np.log(table[:, 0]), np.log(table[:, 3])))
        errors_mm = []
        for spacing_mm in (1.0, 2.0):
            found_mm = []
            for surface_mm in (0, 0.5, 1, 1.5):
                ct, body = phantoms.tank(
                    2 * round(pstar_mm / 2) + 30, 40, surface_mm=surface_mm, spacing_mm=(4, 0.5, 4)
                )
                plan = phantoms.field(mev, 8, sources_mm=(2000, 2000))
                dose = recalculate(plan, ct, DoseSettings(dose_spacing_mm=spacing_mm), body)
                found_mm.append(
                    phantoms.fall_off_mm(phantoms.axes_mm(dose)[1].ravel(), values_of(dose).sum(axis=(0, 2)))
                    - surface_mm
                )
            errors_mm.append(f"{max(np.array(found_mm) - pstar_mm, key=abs):+.2f}")
        rows.append([mev, f"{pstar_mm:.1f}", *errors_mm])
    return (
        "**Range.** R80 of the calculated 3D dose in water, summed over each plane, minus the CSDA range of NIST "
        "PSTAR. Each figure is the worst of four positions of the water's surface within the dose grid.\n\n"
    ) + markdown_table(["MeV", "PSTAR, mm", "1 mm grid", "2 mm grid (default)"], rows)


def _curve_shape():
    path = real_data("reference-tables") / "proton" / "protons_Generic.mat"
    rows = []
    for entry in scipy.io.loadmat(path, squeeze_me=True, struct_as_record=False)["machine"].data[14:101:21]:
        r80_mm = phantoms.fall_off_mm(entry.depths, entry.Z)
        curve = bragg_curve(float(energy_mev(r80_mm)))
        at_mm = r80_mm * np.array([0.02, 0.25, 0.5, 0.75])
        ratios = np.interp(at_mm, curve.depths_mm, 10 * curve.total_mev_per_mm) / np.interp(
            at_mm, entry.depths, entry.Z
        )
        energy = np.trapezoid(10 * curve.total_mev_per_mm, curve.depths_mm) / np.trapezoid(entry.Z, entry.depths)
        rows.append([f"{r80_mm:.0f}", *(f"{100 * (ratio - 1):+.1f}%" for ratio in (*ratios, energy))])
    return (
        "**Bragg curves.** Dose per proton against matRad's Monte Carlo curves of the same R80, with no scaling. The "
        "peaks are compared only through the whole curve's area, since the two machines differ in energy spread.\n\n"
    ) + markdown_table(["R80, mm", "entrance", "25% of R80", "50%", "75%", "area"], rows)


def _clinic_plan(folder):
    return read_plan(
        next(path for path in sorted(folder.glob("*.dcm")) if not path.name.startswith(("RD", "RS", "CT")))
    )


def _clinic_protons_per_mu():
    """At 100 MeV, from the clinic's own beam model."""
    path = real_data("proton-water-raystation") / "beam_model" / "DCPT_beam_model__v2.csv"
    model = np.loadtxt(path, delimiter=",", skiprows=3, usecols=(0, 3), encoding="utf-8")
    return float(np.interp(100, *model.T))


def _block(stopping_power, slab_y_mm=0.0):
    """The clinic's block of solid water, 205 mm deep, with a 5 mm slab of PMMA across the isocentre."""
    block_hu, slab_hu = np.interp([stopping_power, 1.16], GENERIC(np.arange(1000.0)), np.arange(1000.0))
    box = phantoms.grid((-110, -115, -110), (110, 115, 110), (2.5, 1.25, 2.5))
    body = phantoms.painted(box, lambda x, y, z: (abs(x) < 102.5) & (abs(y) < 102.5) & (abs(z) < 100))
    hu = values_of(phantoms.painted(box, lambda x, y, z: np.where(abs(y - slab_y_mm) < 2.5, slab_hu, block_hu)))
    return image_like(np.where(mask_of(body), hu, -1000), box), body


def _on_axis(dose):
    x, y, z = (along.ravel() for along in phantoms.axes_mm(dose))
    return y, values_of(dose)[abs(z) < 10][:, :, abs(x) < 10].mean(axis=(0, 2))


def _clinic():
    folder, rows = real_data("proton-water-raystation"), []
    for name, curve in (("plan01_sobp", "plan01*.dat"), ("plan02_mono", "plan02*.dat")):
        plan, settings = _clinic_plan(folder / name), DoseSettings(dose_spacing_mm=1, protons_per_mu=1)
        protons = sum(layer.weights.sum() for beam in in_protons(plan, settings)[0] for layer in beam.layers)
        ct, body = _block(1.02, plan.beams[0].geometry.isocentre_mm[1])
        y_mm, ours = _on_axis(recalculate(plan, ct, settings, body))
        depths_cm, theirs = np.loadtxt(next((folder / "topas_depth_dose").glob(curve)), usecols=(0, 1)).T
        their_y_mm = 10 * depths_cm + plan.beams[0].geometry.isocentre_mm[1]
        rows.append(
            [
                f"`{name}`, TOPAS, per proton",
                *_differences(y_mm, ours / RBE / protons / GY_PER_MEV_PER_G, their_y_mm, theirs),
                "",
            ]
        )
    theirs = files.read_dose(next((folder / "plan03_sobp_raystation").glob("RD*")))
    ct, body = _block(1.0)
    ours = recalculate(_clinic_plan(folder / "plan03_sobp_raystation"), ct, DoseSettings(), body, theirs)
    ours = image_like(values_of(ours) / RBE, ours)
    results = gamma(image_like(values_of(theirs), theirs), ours, GammaSettings(criteria=("2/2", "3/3")), body)
    passed = ", ".join(f"{result.pass_percent:.1f}%" for result in results)
    rows.append(["`plan03_sobp_raystation`, RayStation", *_differences(*_on_axis(ours), *_on_axis(theirs)), passed])
    return (
        "**A clinic's plans**, recalculated on the generic machine, whose spots are smaller and peaks sharper than "
        "the clinic's. Dose is compared on the axis, from 5 mm deep to 10 mm before R80. Stopping powers follow each "
        "code's own materials: solid water 1.02 in TOPAS and 1.00 in RayStation, PMMA 1.16. RayStation's plan is "
        "scaled by its stated beam dose. Data: Danish Centre for Particle Therapy, CC BY 4.0.\n\n"
    ) + markdown_table(["plan and reference", "R80, mm", "mean dose", "worst dose", "gamma 2%/2 mm, 3%/3 mm"], rows)


def _differences(y_mm, ours, their_y_mm, theirs):
    r80_mm = phantoms.fall_off_mm(their_y_mm, theirs)
    compared = (their_y_mm > -97.5) & (their_y_mm < r80_mm - 10)
    percent = 100 * (np.interp(their_y_mm[compared], y_mm, ours) / theirs[compared] - 1)
    return (
        f"{phantoms.fall_off_mm(y_mm, ours) - r80_mm:+.1f}",
        f"{percent.mean():+.1f}%",
        f"{max(percent, key=abs):+.1f}%",
    )


def _legs():
    rows = []
    for case in sorted(real_data("sarcoma-leg").glob("STS_*")):
        ct, tumour = files.read_image(case / "ct.mha", "CT"), files.read_structures(case / "gtv.mha").structures[0]
        body, settings = ct_body(ct), PlanSettings()
        plan = quick_plan(ct, tumour, settings, body)
        dose = recalculate(plan, ct, settings.dose, body)
        percent = 100 * values_of(dose)[structure_mask(tumour, dose)] / settings.prescription_gy
        trial = quick_plan(ct, choose_target(ct, body), settings, body)
        hu, inside = hu_of(ct), mask_of(body)
        thinner = ndimage.distance_transform_edt(inside, spacing_zyx_mm(ct)) > 5
        faults = [
            (np.where(hu > 150, 40, hu), inside),
            (hu + 100 * inside, inside),
            (np.where(thinner, hu, -1000), thinner),
        ]
        ranges = [
            compare_ranges(
                trial, ct, image_like(test.astype(np.float32), ct), settings.dose, body, image_like(outline, ct)
            )
            for test, outline in faults
        ]
        coverage = (f"{value:.1f}" for value in (np.percentile(percent, 2), percent.mean(), np.percentile(percent, 98)))
        rows.append(
            [case.name, plan.beams[0].spot_count, *coverage, *(f"{r.beams[0].deviation_mm:.1f}" for r in ranges)]
        )
    return (
        "**Test plans on real legs.** The tumour's dose from the default plan, in percent of the prescription; then "
        "the range deviation in mm that a plan for the automatic test target shows for three simulated faults. Data: "
        "Vallières et al. (2015), The Cancer Imaging Archive, CC BY 3.0.\n\n"
    ) + markdown_table(["patient", "spots", "D98", "Dmean", "D2", "bone removed", "+100 HU", "outline 5 mm in"], rows)
