"""Tanks, limbs and hand-made plans whose dose physics can predict."""

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.ion_plan import IonBeam, IonPlan, Layer
from DoseEvaluationLib.proton_range import compare_media
from DoseEvaluationLib.recalculation import recalculate
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.images import image_like, values_of
from DoseReadyLib.structures import Structure

BONE_HU = 1559
BONE_STOPPING_POWER = 1.70  # ICRU 46 cortical bone
PARALLEL_MM = (1e6, 1e6)


def grid(low_mm, high_mm, spacing_mm):
    """An empty image whose outer edges are at these (x, y, z)."""
    spacing = np.broadcast_to(np.array(spacing_mm, float), 3)
    image = sitk.Image(np.rint(np.subtract(high_mm, low_mm) / spacing).astype(int).tolist(), sitk.sitkUInt8)
    image.SetSpacing(spacing.tolist())
    image.SetOrigin((low_mm + spacing / 2).tolist())
    return image


def axes_mm(image):
    """x, y and z of an upright image's voxels, shaped to broadcast."""
    along = [
        o + s * np.arange(n) for o, s, n in zip(image.GetOrigin(), image.GetSpacing(), image.GetSize(), strict=True)
    ]
    return np.ix_(*along[::-1])[::-1]


def painted(image, hu_at):
    return image_like(np.broadcast_to(hu_at(*axes_mm(image)), image.GetSize()[::-1]).astype(np.float32), image)


def tank(depth_mm=180, half_width_mm=70, inside=lambda x, y, z: 0, surface_mm=0, spacing_mm=(4, 2, 4)):
    """Water from y = `surface_mm` on, which a beam from gantry 0 enters. Returns the CT and its body."""
    box = grid(
        (-half_width_mm - 2, -20, -half_width_mm - 2), (half_width_mm + 2, depth_mm, half_width_mm + 2), spacing_mm
    )
    ct = painted(box, lambda x, y, z: np.where(y > surface_mm, inside(x, y, z), -1000))
    return ct, painted(box, lambda x, y, z: y > surface_mm)


def field(energy_mev, half_width_mm=30, protons=1e8, geometry=None, sources_mm=PARALLEL_MM, shifter=None):
    """One layer of equal spots 4 mm apart."""
    along = np.arange(-(half_width_mm // 4), half_width_mm // 4 + 1) * 4.0
    spots_mm = np.array([(x, y) for x in along for y in along])
    layer = Layer(energy_mev, spots_mm, np.full(len(spots_mm), protons))
    return IonPlan((IonBeam("Beam 1", geometry or BeamGeometry((0, 0, 0), 0.0), sources_mm, (layer,), shifter),))


def depth_dose(plan, ct, body, x_mm=0.0, settings=DoseSettings(proton_engine="pencil-beam")):  # noqa: B008 (frozen)
    """y and dose every half millimetre along a line of the tank."""
    line = grid((x_mm - 0.5, 0, -0.5), (x_mm + 0.5, ct.GetSize()[1] * ct.GetSpacing()[1] - 20, 0.5), (1, 0.5, 1))
    return axes_mm(line)[1].ravel(), values_of(recalculate(plan, ct, settings, body, line)).ravel()


def compare_ranges(plan, reference, test, settings, reference_body=None, test_body=None, target=None):
    """On two CTs, or on one."""
    first = medium_of(reference, reference_body, settings)
    return compare_media(plan, first, None if test is None else medium_of(test, test_body, settings), settings, target)


def fall_off_mm(depths_mm, dose, level=0.8):
    last = np.flatnonzero(dose >= level * dose.max())[-1]
    return float(np.interp(level * dose.max(), dose[[last + 1, last]], depths_mm[[last + 1, last]]))


def peak_width_mm(depths_mm, dose):
    return fall_off_mm(depths_mm, dose) + fall_off_mm(-depths_mm[::-1], dose[::-1])


def limb(low_mm=(-70, -70, -50), high_mm=(70, 70, 50), radius_mm=54, bone_hu=1200, tissue_hu=40):
    """A cylinder along z with a bone 25 mm to the patient's left of its axis."""

    def hu_at(x, y, z):
        skin = np.clip((radius_mm - np.hypot(x, y)) / 2 + 0.5, 0, 1)
        return np.where(np.hypot(x - 25, y) < 9, bone_hu, skin * (tissue_hu + 1000) - 1000)

    return painted(grid(low_mm, high_mm, (2, 2, 2.5)), hu_at)


def ball(ct, centre_mm=(-8, 0, 0), radius_mm=14):
    mask = painted(
        ct, lambda x, y, z: np.hypot(np.hypot(x - centre_mm[0], y - centre_mm[1]), z - centre_mm[2]) <= radius_mm
    )
    return Structure("Ball", mask=sitk.Cast(mask, sitk.sitkUInt8))
