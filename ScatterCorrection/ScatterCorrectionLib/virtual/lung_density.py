"""Lung keeps its mass as it breathes, so it is lighter when full. A warp alone would keep its HU."""

import numpy as np

from DoseReadyLib.images import AIR_HU
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.volumes import Volume, steps_mm

LUNG_HU = (-600.0, -300.0)
"""Up to the first, a voxel is lung, and from the second on it is tissue that does not swell."""
REGION_MM = 20.0
"""A registration's changes of volume mean little over less than this."""
VOLUME_RATIOS = (0.6, 1.6)


def with_lung_mass_kept(phase: Volume, to_mid: Volume) -> Volume:
    """`phase` is the mid-position image warped by `to_mid`, without a couch."""
    lung = phase.with_values(np.clip((LUNG_HU[1] - phase.values) / (LUNG_HU[1] - LUNG_HU[0]), 0, 1))
    mass = phase.with_values(lung.values * np.maximum(phase.values - np.float32(AIR_HU), 0))
    weights = fields.warped(mass, to_mid.grid)
    slopes = np.moveaxis(np.array(np.gradient(to_mid.values, *steps_mm(to_mid.grid).tolist(), axis=(0, 1, 2))), 0, -1)
    gains = np.clip(np.linalg.det(slopes + np.eye(3, dtype=np.float32)), *VOLUME_RATIOS) - 1
    total = weights.with_values(weights.values * gains).blurred(REGION_MM).values
    gain = weights.with_values(total / (weights.blurred(REGION_MM).values + 1e-3))
    return phase.with_values(phase.values + mass.values * fields.warped(gain, phase.grid).values)
