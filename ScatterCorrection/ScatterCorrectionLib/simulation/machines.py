"""The scanners that can be simulated. Their geometry is the makers'; filters and flex are typical of their kind."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.simulation.settings import SimulationSettings

SOURCE_AXIS_MM = 1000.0
SHORT_ARC_DEG = 200.0


@dataclass(frozen=True)
class AntiScatterGrid:
    """Lead strips along the axis of rotation, focused on the source."""

    pitch_mm: float
    lead_mm: float
    height_mm: float


@dataclass(frozen=True)
class Machine:
    source_detector_mm: float
    width_mm: float
    rows_per_column: float
    shift_mm: float
    flex_mm: float
    kvp: float
    filters_mm: Mapping[str, float]
    bow_tie_mm: float
    """The aluminium that the filter's rim has more than its middle."""
    bow_tie_widths_mm: tuple[float, float]
    """From the axis to where it has 63% of that, at the isocentre: with the detector centred, and shifted."""
    grid: AntiScatterGrid | None


MACHINES = {
    "elekta": Machine(1536.0, 409.6, 1.0, 115.0, 1.0, 120.0, {"Al": 5.25, "Cu": 0.1}, 25.0, (120.0, 120.0), None),
    "varian": Machine(
        source_detector_mm=1500.0,
        width_mm=397.312,
        rows_per_column=0.75,
        shift_mm=160.0,
        flex_mm=0.3,
        kvp=125.0,
        filters_mm={"Al": 4.2, "Ti": 0.89},
        bow_tie_mm=27.0,
        bow_tie_widths_mm=(65.0, 110.0),
        grid=AntiScatterGrid(pitch_mm=1 / 6, lead_mm=0.036, height_mm=1.31),
    ),
}


def geometry_of(settings: SimulationSettings, angles_deg: FloatArray | None = None) -> Geometry:
    """The scan's frames, with a detector that sags as the gantry turns; or views at those angles without the sag."""
    machine = MACHINES[settings.scanner]
    centres_mm = np.array([machine.shift_mm * (settings.mode == "shifted"), 0.0])
    if angles_deg is None:
        is_short = settings.mode == "short"
        angles_deg = np.linspace(0, SHORT_ARC_DEG if is_short else 360, settings.frames, endpoint=is_short) - 180
        angles = np.radians(angles_deg)
        centres_mm = centres_mm + machine.flex_mm * np.column_stack([np.sin(angles), np.cos(angles)])
    shape = (round(settings.columns * machine.rows_per_column), settings.columns)
    pixel_mm = machine.width_mm / settings.columns
    return Geometry.circular(angles_deg, shape, pixel_mm, SOURCE_AXIS_MM, machine.source_detector_mm, centres_mm)
