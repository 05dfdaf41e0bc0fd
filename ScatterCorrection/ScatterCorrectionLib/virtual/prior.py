"""The planning CT or 4DCT, made ready to be deformed."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.couch import are_rails
from DoseReadyLib.errors import InputError
from DoseReadyLib.parts import Parts
from DoseReadyLib.provenance import Provenance, named, provenance_of, with_provenance
from ScatterCorrectionLib.virtual.mid_position import MidPosition, breathing_of
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings
from ScatterCorrectionLib.virtual.volumes import PATIENT_AXES, Volume, binned, box_mm, grid_over, mean_of, volume_of

LEAST_LENGTH_MM = 30.0
CROSS_WALL_MM = 6.0


@dataclass(frozen=True, eq=False)
class Prior:
    """Along the patient's axes."""

    breathing: MidPosition
    mid: Volume
    """The mid-position image, with air in place of the couch."""
    average: Volume
    """The same of the mean of the phases, which is what a 3D scan of a breathing patient sees."""
    body: Volume
    equipment: Volume
    """What was taken out, in HU above air."""
    provenance: Provenance
    name: str

    @property
    def box_mm(self) -> FloatArray:
        return box_mm(self.body.grid, self.body.mask)


def prepared(phases: list[sitk.Image], settings: VirtualCtSettings) -> Prior:
    first, name = phases[0], named(phases[0], "planning CT")
    require_one_volume(phases, "planning CT")
    grid = PATIENT_AXES.grid_round(binned(first, settings.virtual_spacing_mm))
    volumes = [volume_of(images.image_like(images.finite_hu(p, "planning CT"), p), grid) for p in phases]
    breathing = breathing_of(volumes, np.ones(grid.shape, bool), settings.registration_spacing_mm)
    mid, average = (
        with_provenance(PATIENT_AXES.image_on(grid, volume.values), provenance_of(first))
        for volume in (breathing.mid, mean_of(volumes))
    )
    body = _body(mid)
    bare_mid = images.hu_of(without_couch(mid, body))
    bare_average = bare_mid if len(phases) == 1 else images.hu_of(without_couch(average, _body(average)))
    # A rim of air keeps a body that the image's sides cut from being smeared outwards.
    rimmed = grid_over(box_mm(grid) + np.outer((-2, 2), (0, *grid.spacing_mm[1::-1])), grid.spacing_mm)

    def in_rim(values: FloatArray, outside: float) -> Volume:
        return Volume(np.pad(values, ((0, 0), (2, 2), (2, 2)), constant_values=outside), rimmed)

    return Prior(
        breathing,
        in_rim(bare_mid, images.AIR_HU),
        in_rim(bare_average, images.AIR_HU),
        in_rim(images.values_of(body), 0),
        in_rim(breathing.mid.values - bare_mid, 0),
        provenance_of(first),
        name,
    )


def _body(ct: sitk.Image) -> sitk.Image:
    """Without the cross walls of boards, which look solid within a slice but last only for a few, and
    without the rails that those joined to the patient.
    """
    body, steps_mm = images.mask_of(ct_body(ct)), images.spacing_zyx_mm(ct)
    reach = np.ceil(CROSS_WALL_MM / steps_mm).astype(int)
    lasting = ~morphology.grown(~body, (reach[0], 0, 0))
    parts = Parts(body & morphology.grown(lasting, reach.tolist()))
    return images.image_like(parts.mask(~are_rails(parts, steps_mm, provenance_of(ct).patient_position)), ct)


def require_one_volume(phases: list[sitk.Image], role: str) -> None:
    """The phases may have different grids, but must lie in one place and be more than a few slices."""
    first = phases[0]
    if (extent_mm := min(np.multiply(first.GetSize(), first.GetSpacing()))) < LEAST_LENGTH_MM:
        raise InputError(
            f"The {named(first, role)} is only {extent_mm:.0f} mm thick, and a registration needs "
            f"{LEAST_LENGTH_MM:.0f} mm. Export all of its slices."
        )
    boxes_mm = np.array([box_mm(PATIENT_AXES.grid_round(phase)) for phase in phases])
    if (apart_mm := np.ptp(boxes_mm, axis=0).max()) > 2 * max(first.GetSpacing()):
        raise InputError(
            f"The phases of the {named(first, role)} do not cover the same region: their ends are up to "
            f"{apart_mm:.0f} mm apart. Give the phases of one 4D scan, or one 3D image."
        )
