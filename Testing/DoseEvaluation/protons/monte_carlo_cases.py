"""Small fields through slabs and a thorax, on grids that MCsquare can take as they are."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.proton_physics import energy_mev
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan, Layer, RangeShifter
from DoseEvaluationLib.recalculation import calculate
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.body import ct_body
from DoseReadyLib.images import image_like, resample, resample_mask
from DoseReadyLib.phases import find_phases
from Testing.DoseEvaluation.protons import phantoms

SPACING_MM = 2.5
LUNG_HU, BONE_HU, TITANIUM_HU = -740, 1250, 6000
TUMOUR_MM = (-90.0, 78.0, 1.5)


@dataclass(frozen=True)
class Case:
    plan: IonPlan
    ct: sitk.Image
    body: sitk.Image

    @property
    def medium(self):
        return medium_of(self.ct, self.body, DoseSettings())

    def calculated(self, engine="monte-carlo", like=None, **settings):
        return calculate(self.plan, self.medium, DoseSettings(proton_engine=engine, **settings), self.ct, like)


def spread_peak(deepest_mm, half_width_mm, geometry=None, shifter=None, layers=5):
    """Layers 5 mm apart that add up to a nearly flat top, of spots 4 mm apart."""
    along = np.arange(-half_width_mm, half_width_mm + 1, 4.0)
    spots_mm = np.array([(x, y) for x in along for y in along])
    deepest_mm += shifter.water_thickness_mm if shifter else 0
    shares = np.diff(np.arange(layers + 1) ** 0.45)
    made = tuple(
        Layer(round(float(energy_mev(deepest_mm - 5 * n)), 1), spots_mm, np.full(len(spots_mm), 1e8 * share))
        for n, share in enumerate(shares)
    )
    return IonPlan((IonBeam("Beam 1", geometry or BeamGeometry((0, 0, 0), 0.0), (2000.0, 2000.0), made, shifter),))


def in_tank(hu_at, plan=None, depth_mm=170):
    box = phantoms.grid((-50, -5, -50), (50, depth_mm, 50), SPACING_MM)
    ct = phantoms.painted(box, lambda x, y, z: np.where(y > 0, hu_at(x, y, z), -1000))
    return Case(plan or spread_peak(120, 6), ct, phantoms.painted(box, lambda x, y, z: y > 0))


def slabs():
    """20 mm of water, 20 mm of bone and 50 mm of lung, then water."""
    return in_tank(lambda x, y, z: np.select([y < 20, y < 40, y < 90], [0, BONE_HU, LUNG_HU], 0))


def half_slabs():
    """20 mm of water, then 30 mm of bone beside lung, with the edge on the beam's axis."""
    return in_tank(lambda x, y, z: np.where(abs(y - 35) < 15, np.where(x > 0, BONE_HU, LUNG_HU), 0))


def rod():
    """A titanium rod of 5 by 10 mm across the beam, 30 mm deep."""
    return in_tank(lambda x, y, z: np.where((abs(x) < 2.5) & (abs(y - 35) < 5), TITANIUM_HU, 0))


def thorax(folder):
    """A lung tumour from the front at a slant, through a range shifter, the chest wall and 12 cm of lung."""
    whole = next(phase for phase in find_phases(folder) if phase.name == "50").read()
    box = phantoms.grid((-170, -105, -45), (-45, 160, 50), SPACING_MM)
    ct, body = resample(whole, box, -1000), image_like(resample_mask(ct_body(whole), box), box)
    return Case(spread_peak(85, 8, BeamGeometry(TUMOUR_MM, 350.0), RangeShifter(75, 205), layers=6), ct, body)
