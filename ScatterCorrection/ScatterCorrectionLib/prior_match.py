"""The virtual CT with what ties it to the planning CT: whose it is, and how to get back to the plan's coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import patients_differ
from DoseReadyLib.images import AIR_HU, hu_of, image_like, resample
from DoseReadyLib.provenance import Provenance, provenance_of, with_provenance
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.virtual.settings import VirtualCtSettings
from ScatterCorrectionLib.virtual.virtual_ct import VirtualCt, virtual_ct


@dataclass(frozen=True, eq=False)
class PriorMatch:
    virtual: VirtualCt
    prior: Provenance

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.prior.notes, *self.virtual.notes)

    @property
    def shift_mm(self) -> tuple[float, ...]:
        """From a point of the planning CT to the same tissue on the day."""
        return tuple(map(float, self.virtual.shift_mm))

    def summary(self) -> dict[str, Any]:
        return {"shift_mm": self.shift_mm, "min_jacobian": float(self.virtual.min_jacobian)}

    def shifted(self, image: sitk.Image) -> sitk.Image:
        """An image of the day in the planning CT's coordinates. No voxel is interpolated."""
        known, move = provenance_of(image), ", ".join(f"{-mm:z.1f}" for mm in self.shift_mm)
        note = f"The day's images were moved by ({move}) mm (LPS) to the planning CT, and were not rotated."
        moved = with_provenance(
            image,
            frame_of_reference_uid=self.prior.frame_of_reference_uid,
            identity=self.prior.identity or known.identity,
            notes=(*known.notes, note),
        )
        moved.SetOrigin(np.subtract(image.GetOrigin(), self.shift_mm).tolist())
        return moved


def match_prior(
    day: Scan | Sequence[sitk.Image],
    prior: Sequence[sitk.Image],
    settings: VirtualCtSettings,
    weights: FloatArray | None = None,
) -> PriorMatch:
    own, planned = day.provenance if isinstance(day, Scan) else provenance_of(day[0]), provenance_of(prior[0])
    require_same_patient(own, planned, "planning CT")
    if planned.is_stopping_power:
        raise InputError(f'The prior "{planned.source}" holds stopping power. Give the planning CT in HU.')
    if isinstance(day, Scan) and not own.patient_position and planned.patient_position not in ("", "HFS"):
        raise InputError(
            f'Scan "{own.source}" does not say how the patient lay, and in the planning CT that is not head first '
            f"supine. If it was as in the CT, pass --patient-position {planned.patient_position}."
        )
    return PriorMatch(virtual_ct(day if isinstance(day, Scan) else list(day), list(prior), settings, weights), planned)


def average_ct(phases: Sequence[sitk.Image]) -> sitk.Image:
    if len(phases) == 1:
        return phases[0]
    total = sum(hu_of(resample(phase, phases[0], AIR_HU)) for phase in phases)
    return with_provenance(image_like(np.divide(total, len(phases)), phases[0]), provenance_of(phases[0]))


def require_same_patient(day: Provenance, other: Provenance, role: str) -> None:
    if patients_differ(day, other):
        raise InputError(
            f'The cone-beam scan "{day.source}" and the {role} "{other.source}" have different patient IDs. Check '
            "that they belong together. If they do, convert one of them to .mha, which names no patient."
        )
