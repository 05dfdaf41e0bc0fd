"""The motion of a 4D CT by itself, as the virtual CT finds that of its prior."""

import numpy as np

from DoseReadyLib import images
from ScatterCorrectionLib.virtual.mid_position import breathing_of
from ScatterCorrectionLib.virtual.motion import Motion
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings
from ScatterCorrectionLib.virtual.volumes import PATIENT_AXES, volume_of


def motion_of(phases, spacing_mm=VirtualCtSettings.registration_spacing_mm):
    grid = PATIENT_AXES.grid_round(phases[0])
    volumes = [volume_of(images.image_like(images.hu_of(phase), phase), grid) for phase in phases]
    breathing = breathing_of(volumes, np.ones(grid.shape, bool), spacing_mm)
    mid = PATIENT_AXES.image_on(grid, breathing.mid.values)
    return Motion.of_fields(mid, breathing.to_mid, breathing.from_mid, PATIENT_AXES)
