"""The patient on a treatment couch, which is not the CT scanner's."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.provenance import provenance_of, with_provenance
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.placement import Placement

WIDTH_MM = 500.0
THICKNESS_MM = 50.0
SHELL_MM = 2.0
SHELL_HU = 200.0
FOAM_HU = -950.0


def on_treatment_couch(phases: Sequence[sitk.Image]) -> list[sitk.Image]:
    """The bodies alone, on a flat top of foam in a carbon-fibre shell. The grid grows to hold it."""
    placement = Placement(patient_position=provenance_of(phases[0]).patient_position or "HFS")
    grid = placement.grid_round(phases[0])
    bare = [placement.to_scanner(without_couch(phase, ct_body(phase)), grid) for phase in phases]
    x_mm, y_mm, _ = grid.axes_mm()
    _, rows, columns = images.bounding_box(np.logical_or.reduce([hu > images.AIR_HU / 2 for hu in bare]))
    top_mm, middle_mm = y_mm[rows][-1] + grid.spacing_mm[1], x_mm[columns].mean()
    step_x, step_y, _ = grid.spacing_mm
    gaps = np.array([x_mm[0] - middle_mm + WIDTH_MM / 2, middle_mm + WIDTH_MM / 2 - x_mm[-1]]) / step_x
    left, right, below = np.maximum(np.ceil([*gaps, (top_mm + THICKNESS_MM - y_mm[-1]) / step_y]), 0).astype(int)
    x_mm = x_mm[0] + step_x * np.arange(-left, len(x_mm) + right)
    y_mm = y_mm[0] + step_y * np.arange(len(y_mm) + below)

    def inside(inset_mm: float) -> np.ndarray:
        across = np.clip((WIDTH_MM / 2 - inset_mm - np.abs(x_mm - middle_mm)) / step_x + 0.5, 0, 1)
        down = np.clip((THICKNESS_MM / 2 - inset_mm - np.abs(y_mm - top_mm - THICKNESS_MM / 2)) / step_y + 0.5, 0, 1)
        return np.outer(down, across).astype(np.float32)

    couch = (SHELL_HU - images.AIR_HU) * inside(0) + (FOAM_HU - SHELL_HU) * inside(SHELL_MM)
    grown = Grid((len(x_mm), len(y_mm), grid.size[2]), grid.spacing_mm, (x_mm.mean(), y_mm.mean(), grid.centre_mm[2]))
    padding = ((0, 0), (0, below), (left, right))
    return [
        with_provenance(
            placement.to_patient(
                grown, np.pad(np.maximum(hu, images.AIR_HU), padding, constant_values=images.AIR_HU) + couch
            ),
            provenance_of(phase),
        )
        for hu, phase in zip(bare, phases, strict=True)
    ]
