"""The Danish Centre for Particle Therapy's plans on its own beam model, against RayStation and TOPAS."""

import dataclasses
import math

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.calibration import GENERIC
from DoseEvaluationLib.engines.contour_medium import medium_from_structures
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.tissues import compound
from DoseEvaluationLib.ion_plan import RBE
from DoseEvaluationLib.meterset import in_protons
from DoseEvaluationLib.plans import read_plan
from DoseEvaluationLib.recalculation import calculate
from DoseEvaluationLib.reproduction import reproduce
from DoseReadyLib import files
from DoseReadyLib.images import image_like, mask_of, values_of
from Testing.DoseEvaluation.protons import phantoms
from Testing.figures import real_data

DEFAULT = DoseSettings()
PENCIL_BEAM = DoseSettings(proton_engine="pencil-beam")
GY_PER_MEV_PER_G = 1.602177e-10
PMMA_STOPPING_POWER = 1.16
TOPAS_SOLID_WATER = {"H": 0.081, "C": 0.672, "N": 0.024, "O": 0.199, "Cl": 0.001, "Ca": 0.023}
TOPAS_SOLID_WATER_G_PER_CM3 = 1.039
GEANT4_EXCITATIONS_EV = {"H": 19.2, "C": 81, "N": 82, "O": 95, "Cl": 174, "Ca": 191}
PLAN06_STOPPING_POWER = 45 / 43.7
"""The publisher gives an isocentre 43.7 mm deep in solid water as 45 mm of water."""
PLAN06_AS_PLANNED = (-100.0, None)
"""The surface, and no slab. RayStation's dose falls as it does in air up to here, and rises from here on."""
PLAN06_AS_MEASURED = (-98.7, -34.5)
"""The surface and the PMMA slab of the publisher's measurement, which need not be those of the planning CT."""


@dataclasses.dataclass(frozen=True)
class Agreement:
    pass_percent: float
    r80_mm: float
    """Ours minus theirs, on the axis."""
    output_factor: float
    curves: tuple
    """y, ours and theirs."""
    engine: str


def clinic(name, version, settings):
    """The plan, and the settings with the beam model of its time."""
    folder = real_data("proton-water-raystation")
    plan = read_plan(next(p for p in sorted((folder / name).glob("*.dcm")) if not p.name.startswith(("RD", "RS"))))
    return plan, dataclasses.replace(settings, machine=str(folder / "beam_model" / f"DCPT_beam_model__{version}.csv"))


def against_raystation(name, settings=DEFAULT, plan06=PLAN06_AS_MEASURED):
    """Gamma is 2%/2 mm in 3D, after one output factor."""
    folder = real_data("proton-water-raystation") / name
    theirs = files.read_dose(next(folder.glob("RD*")))
    plan, settings = clinic(name, "v2" if name.startswith("plan03") else "v5", settings)
    if name.startswith("plan03"):
        medium = medium_from_structures(files.read_structures(next(folder.glob("RS*"))), settings)
    else:
        medium = _block(plan06[0], 150, PLAN06_STOPPING_POWER, plan06[1], settings)
    ours = calculate(plan, medium, settings, theirs)
    found = reproduce(theirs, ours.dose, None, image_like(medium.body, medium.grid))
    (y_mm, our_axis), (_, their_axis) = _on_axis(found.scaled), _on_axis(found.planned)
    r80_mm = phantoms.fall_off_mm(y_mm, our_axis) - phantoms.fall_off_mm(y_mm, their_axis)
    curves = y_mm, our_axis, their_axis
    return Agreement(found.gammas[1].pass_percent, r80_mm, found.output_factor, curves, ours.record.engine)


def against_topas(name, settings=DEFAULT):
    """Gamma is 2%/1 mm along the axis, in dose per proton with no scaling. The factor is only reported."""
    plan, settings = clinic(name, "v2", dataclasses.replace(settings, dose_spacing_mm=1))
    curve = next((real_data("proton-water-raystation") / "topas_depth_dose").glob(f"{name[:6]}*.dat"))
    depths_cm, theirs = np.loadtxt(curve, usecols=(0, 1)).T
    isocentre_mm = plan.beams[0].geometry.isocentre_mm[1]
    y_mm = 10 * depths_cm + isocentre_mm
    medium = _block(y_mm[0] - 0.5, 205, _topas_stopping_power(), isocentre_mm, settings)
    grid = phantoms.grid((-10, y_mm[0] - 0.5, -10), (10, y_mm[-1] + 0.5, 10), (2, 1, 2))
    protons = sum(layer.weights.sum() for beam in in_protons(plan, settings)[0] for layer in beam.layers)
    calculated = calculate(plan, medium, settings, grid)
    ours = _on_axis(calculated.dose)[1] / RBE / protons / GY_PER_MEV_PER_G
    fine_mm, scored = np.arange(y_mm[0], y_mm[-1], 0.02), theirs > 0.1 * theirs.max()
    doses = (np.interp(fine_mm, y_mm, ours) - theirs[scored, None]) / (0.02 * theirs.max())
    gammas = np.hypot(doses, fine_mm - y_mm[scored, None]).min(axis=1)
    r80_mm = phantoms.fall_off_mm(y_mm, ours) - phantoms.fall_off_mm(y_mm, theirs)
    factor = float(np.median(theirs[scored] / ours[scored]))
    return Agreement(100 * float((gammas <= 1).mean()), r80_mm, factor, (y_mm, ours, theirs), calculated.record.engine)


def _topas_stopping_power():
    """Geant4 finds a mixture's excitation energy from its elements', by Bragg's rule."""
    electrons = {of: compound(of, {of: 1}).z_over_a * share for of, share in TOPAS_SOLID_WATER.items()}
    logarithm = sum(n * math.log(GEANT4_EXCITATIONS_EV[of]) for of, n in electrons.items()) / sum(electrons.values())
    material = compound("Solid water", TOPAS_SOLID_WATER, math.exp(logarithm))
    return TOPAS_SOLID_WATER_G_PER_CM3 * float(material.mass_stopping_ratio())


def _block(surface_mm, depth_mm, stopping_power, slab_mm, settings):
    """300 mm wide, with a 5 mm slab of PMMA if its place is given."""
    box = phantoms.grid((-160, surface_mm - 10, -150), (160, surface_mm + depth_mm + 10, 150), (5, 1, 5))
    body = phantoms.painted(box, lambda x, y, z: (abs(x) < 150) & (y > surface_mm) & (y < surface_mm + depth_mm))
    in_slab = phantoms.painted(box, lambda x, y, z: slab_mm is not None and abs(y - slab_mm) < 2.5)
    hus = np.arange(-100.0, 1000)
    block_hu, slab_hu = np.interp([stopping_power, PMMA_STOPPING_POWER], np.maximum.accumulate(GENERIC(hus)), hus)
    hu = np.where(mask_of(body), np.where(mask_of(in_slab), slab_hu, block_hu), -1000)
    return medium_of(image_like(hu.astype(np.float32), box), body, settings)


def _on_axis(dose):
    """The mean over 20 × 20 mm."""
    x, y, z = (along.ravel() for along in phantoms.axes_mm(dose))
    return y, values_of(dose)[abs(z) < 10][:, :, abs(x) < 10].mean(axis=(0, 2))
