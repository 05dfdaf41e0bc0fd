"""The photon engine against a Monte Carlo code, against planning systems, and on every vendor's plan."""

import re

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.contour_medium import medium_from_structures
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.plans import read_plan
from DoseEvaluationLib.recalculation import calculate, dose_grid
from DoseEvaluationLib.reproduction import reproduce
from DoseReadyLib import files
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import image_like, values_of
from Testing.Accuracy._photon_slabs import ALL_CASES, HELD_OUT, compared
from Testing.Accuracy._pyradmc import CREDIT
from Testing.Benchmarks._peers import remembered
from Testing.DoseEvaluation.protons.phantoms import grid, painted
from Testing.figures import markdown_table, real_data

STUDIES = {
    "breast, 4 sliding-window fields, 6 and 10 MV (Eclipse)": ("photon-breast-imrt", "rtplan*", "rtss*", "rtdose*"),
    "pelvis phantom, conformal, 15 MV (Eclipse)": (
        "photon-rando-eclipse-dvh",
        "prostate/RP*",
        "prostate/RS*",
        "prostate/*.nrrd",
    ),
    "brain, 8 arcs, Agility, 6 MV (RayStation)": ("photon-brain-raystation", "vmat/RP*", "RS*", "vmat/RD*"),
}
# The plan, whether it belongs to the published thorax contours, and the vendor's dose.
VENDORS = {
    "Monaco, lung VMAT": ("monaco-lung-vmat/*VMAT.dcm", True, "monaco-lung-vmat/*Dose.dcm"),
    "Pinnacle, lung VMAT": ("pinnacle-lung-vmat/RTPLAN*", True, "pinnacle-lung-vmat/RTDOSE*"),
    "Eclipse, lung IMRT, 10 MV FFF": ("eclipse-lung/IMRT*", True, None),
    "Eclipse, lung VMAT, two isocentres": ("eclipse-lung/RP*", True, None),
    "Halcyon, two layers of leaves": ("halcyon/RP*", True, None),
    "iPlan, leaves along Y": ("iplan-mlcy/*", False, None),
    "Monaco, three fraction groups": ("monaco-three-fraction-groups/*", False, None),
    "Eclipse, field in field": ("eclipse-phantom-plans/RP*", False, None),
    "Eclipse, VMAT with set-up fields": ("eclipse-phantom-plans/VMAT*", False, None),
    "pydicom's example": ("pydicom/rtplan.dcm", False, None),
    "Eclipse, electrons": ("eclipse-electron/RP*", False, None),
    "GammaPlan": ("gammaplan/RTPLAN*", False, None),
    "TomoTherapy": ("tomotherapy/RP*", False, None),
    "an ion plan": ("ion-plan-demo/*.dcm", False, None),
}
QUICK = DoseSettings(dose_spacing_mm=2.5)


def measure(work):
    def rows(kind, job, names):
        return [
            remembered(work / f"{kind}{index}.json", lambda name=name: job(name)) for index, name in enumerate(names)
        ]

    return "\n\n".join(
        [
            f"Simulated slabs against {CREDIT}: absolute dose to medium from the same ideal beam, with no normalising. "
            "Gamma is 3D and global, above 10%. The engine's two-leg electron transport was designed with the first "
            "four cases in view; the held-out case was first run afterwards. Differences and errors are of the central "
            "10 × 10 mm, and differences are in percent of the maximum.",
            markdown_table(
                ["beam", "slab", "Monte Carlo error", "3%/2 mm pass", "largest difference beyond the peak"],
                rows("slab", _slab, ALL_CASES),
            ),
            "Real studies with the generic machine and densities from their contours, against the planning system's "
            "dose after one output factor (theirs over ours). Gamma is global, above 10%, in the body. Nothing was "
            "fitted to them. Data: dicompyler; SlicerRT and Kingston General Hospital; Radiation Knowledge 2018.",
            markdown_table(["study", "output factor", "3%/3 mm pass", "2%/2 mm pass"], rows("study", _study, STUDIES)),
            "Other vendors' plans (PyPlanScoring, PyMedPhys, pydicom, TOPAS), with 2.5 mm cells: on the thorax's "
            "contours where they belong to them, else in a 240 mm cube of water round the first isocentre.",
            markdown_table(["plan", "result"], rows("vendor", _vendor, VENDORS)),
            "The Pinnacle plan states no fluence mode, and has FFF in its machine's name. Its dose is that of a "
            "flattened beam, and the reader's [rule for the filter](dose-evaluation.md#photon-plans) was written with "
            "it in view.",
        ]
    )


def _slab(name):
    case, (error, passed, difference) = ALL_CASES[name], compared(name)
    beam = f"{name.split('mv')[0]} MV, {case.field_mm:g} mm" + " (held out)" * (name == HELD_OUT)
    slab = "none" if case.material == "water" else "{}, {:g} to {:g} mm".format(case.material, *case.slab_mm)
    return [beam, slab, f"{error:.2f}%", f"{passed:.1f}%", f"{difference:+.1f}%"]


def _against(plan, medium, planned, settings):
    ours = calculate(plan, medium, settings, planned).dose
    found = reproduce(planned, ours, None, image_like(medium.body, medium.grid))
    return found.output_factor, {(one.dose_percent, one.distance_mm): one.pass_percent for one in found.gammas}


def _shown(factor, passes):
    return f"{factor:.3f}", f"{passes[3, 3]:.1f}%", f"{passes[2, 2]:.1f}%"


def agreement(folder, *patterns):
    """The output factor, and the pass rates by (percent, mm), of a study's plan, structures and dose."""
    plan, structures, dose = (next(folder.glob(pattern)) for pattern in patterns)
    medium = medium_from_structures(files.read_structures(structures), DoseSettings())
    return _against(read_plan(plan), medium, files.read_dose(dose), DoseSettings())


def _study(name):
    data_set, *patterns = STUDIES[name]
    return [name, *_shown(*agreement(real_data(data_set), *patterns))]


def _vendor(name):
    try:
        return [name, _outcome(*VENDORS[name])]
    except InputError as error:
        return [name, "refused: " + re.search(r'.*" has (.*?)(, which|\. )', str(error))[1]]


def _outcome(pattern, is_thorax, dose):
    folder = real_data("vendor-oddities")
    plan = read_plan(next(folder.glob(pattern)))
    if is_thorax:
        medium = medium_from_structures(files.read_structures(next(folder.glob("eclipse-lung/RS*"))), QUICK)
    else:
        centre_mm = np.array(plan.beams[0].geometry.isocentre_mm)
        box = grid(centre_mm - 120, centre_mm + 120, 2.5)
        medium = medium_of(painted(box, lambda x, y, z: 0), painted(box, lambda x, y, z: 1), QUICK)
    if dose:
        found = _against(plan, medium, files.read_dose(next(folder.glob(dose))), QUICK)
        return "output factor {}; {} pass 3%/3 mm and {} 2%/2 mm".format(*_shown(*found))
    hottest_gy = values_of(calculate(plan, medium, QUICK, dose_grid(medium.grid, QUICK)).dose).max()
    prescribed = f" for a prescription of {plan.prescription_gy:g} Gy" if plan.prescription_gy else ""
    return f"maximum {hottest_gy:.1f} Gy {'in the thorax' if is_thorax else 'in water'}{prescribed}"
