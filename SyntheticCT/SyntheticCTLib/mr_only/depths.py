"""The target's depth from every gantry angle, in mm of tissue and of water, in the two CTs of an evaluation."""

from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.densities import Quantity
from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.solids import solid_of
from DoseEvaluationLib.stopping_power_images import calibration_of
from DoseReadyLib import images
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.beam_geometry import BeamGeometry
from DoseReadyLib.body import SKIN_HU
from DoseReadyLib.no_data import no_data
from DoseReadyLib.ray_tracing import path_integrals

GANTRY_DEG = tuple(range(0, 360, 10))
OFFSETS_MM = (-4.0, 0.0, 4.0)
"""Each angle is the median of a bundle of rays, so that grazing one bone does not decide it."""
STEP_MM, AIR_BEYOND_MM = 0.5, 3.0


def depth_rows(evaluation: Evaluation) -> list[dict[str, Any]]:
    """Only the angles at which both CTs show all from the skin to the target's centre. Differences are the test's."""
    assert evaluation.plan and evaluation.dose_record
    position, reference = evaluation.plan.beams[0].geometry.patient_position, evaluation.reference
    centre_mm = solid_of(evaluation.target.structure).centre_mm()
    frames = [BeamGeometry(centre_mm, float(deg), 0.0, position).beam_to_patient() for deg in GANTRY_DEG]
    bundle = [(x, y, 0.0) for x in OFFSETS_MM for y in OFFSETS_MM]
    starts_mm = np.concatenate([images.transform_points(frame, bundle) for frame in frames])
    steps_mm = np.repeat([-STEP_MM * frame[:3, 2] for frame in frames], len(bundle), axis=0)
    count = int(np.linalg.norm(images.corners_mm(reference) - centre_mm, axis=1).max() / STEP_MM) + 20

    def along(values: np.ndarray) -> FloatArray:
        image = images.image_like(values.astype(np.float32), reference)
        return np.diff(path_integrals(image, starts_mm, steps_mm, count), axis=0) / STEP_MM

    quantity: Quantity = "stopping_power" if evaluation.dose_record.radiation == "proton" else "electron_density"

    def depths_mm(ct: sitk.Image) -> FloatArray:
        hu = images.hu_of(ct)
        solid = along(hu - images.AIR_HU) > SKIN_HU - images.AIR_HU
        water = along(calibration_of(ct, evaluation.settings.plan.dose)(hu, quantity))
        return STEP_MM * np.array([(solid * np.arange(1, count)[:, None]).max(axis=0), water.sum(axis=0)])

    first_mm, second_mm = depths_mm(reference), depths_mm(evaluation.test)
    seen = along(~(images.mask_of(evaluation.like_for_like.filled) | no_data(reference) | no_data(evaluation.test)))
    needed = STEP_MM * np.arange(count - 1)[:, None] < np.maximum(first_mm[0], second_mm[0]) + AIR_BEYOND_MM
    is_whole = ((seen > 0.9) | ~needed).all(axis=0).reshape(-1, len(bundle)).all(axis=1)
    medians_mm = np.median(np.reshape([*first_mm, *(second_mm - first_mm)], (4, -1, len(bundle))), axis=2).T.tolist()
    keys = ("depth_mm", "water_depth_mm", "outline_difference_mm", "water_depth_difference_mm")
    return [
        {"gantry_deg": deg} | dict(zip(keys, values, strict=True))
        for deg, values, whole in zip(GANTRY_DEG, medians_mm, is_whole, strict=True)
        if whole
    ]
