"""What a photon plan sees of two CTs: rays from every source position to the treated volume, weighted by meterset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.photon_plan import PhotonPlan
from DoseEvaluationLib.photon_rays import rays_of, through_cut, treated_points_mm
from DoseEvaluationLib.shared_anatomy import SharedAnatomy
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.images import image_like, mask_of
from DoseReadyLib.ray_tracing import path_integrals


@dataclass(frozen=True)
class Paths:
    """Means over the rays of one beam, or of a whole plan."""

    water_depth_mm: float
    water_depth_change_mm: float
    untested_percent: float
    """Of the way through the body, the share in tissue that is not the test CT's own."""
    cut_percent: float
    """Of the rays, those that enter where an image ends, and not through the skin."""


@dataclass(frozen=True)
class PhotonPaths:
    whole: Paths
    beams: tuple[Paths | None, ...]
    """None for a beam whose jaws shut out all of the treated volume."""

    def summary(self) -> dict[str, Any]:
        return vars(self.whole) | {"beams": [beam and dict(vars(beam)) for beam in self.beams]}


def photon_paths(
    plan: PhotonPlan, anatomy: SharedAnatomy, media: tuple[Medium, Medium], untested: BoolArray, dose: sitk.Image
) -> PhotonPaths | None:
    """`dose` is the reference's. None if no beam is open towards the part of the body that it treats."""
    points_mm = treated_points_mm(dose, anatomy.reference_body)
    grid, body, reference = anatomy.reference, mask_of(anatomy.reference_body), media[0]
    masks = [image_like(mask.astype(np.float32), grid) for mask in (body, body & untested)]
    images = [*(medium.electron_density for medium in media), *masks]
    either_body = body | mask_of(anatomy.test_body)
    sums = np.zeros((len(plan.beams), len(images) + 2))
    for beam, row in zip(plan.beams, sums, strict=True):
        ends_mm, back_mm = rays_of(beam, points_mm)
        if len(ends_mm):
            along = [path_integrals(image, ends_mm, back_mm, 2, reference.device)[1].sum() for image in images]
            cut = through_cut(ends_mm, back_mm, either_body, reference)
            row[:] = beam.monitor_units * np.array([*along, cut.sum(), len(ends_mm)])
    whole = _means(sums.sum(axis=0))
    return PhotonPaths(whole, tuple(map(_means, sums))) if whole else None


def _means(sums: FloatArray) -> Paths | None:
    reference_mm, test_mm, body_mm, untested_mm, cut, rays = sums.tolist()
    if not body_mm:
        return None
    return Paths(reference_mm / rays, (test_mm - reference_mm) / rays, 100 * untested_mm / body_mm, 100 * cut / rays)
