"""What distortion does to dose: a true CT, judged against the CT that a distorted MR of that patient would give."""

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.evaluation import evaluate
from DoseEvaluationLib.plans import Plan
from DoseReadyLib import images, progress
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.no_data import NO_DATA_HU, no_data
from DoseReadyLib.provenance import provenance_of, with_provenance
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import StructureSet
from SyntheticCTLib.mr_only.distortion import Distortion, distortion_of
from SyntheticCTLib.mr_only.findings import Findings
from SyntheticCTLib.mr_only.measured_fields import MeasuredField, as_transform, inverted
from SyntheticCTLib.mr_only.settings import DistortionDoseSettings

SIMULATED = "It is the reference CT, warped as the measured distortion would warp its MR."


def distortion_dose(
    ct: sitk.Image,
    settings: DistortionDoseSettings,
    field: MeasuredField | None = None,
    b0_hz: sitk.Image | None = None,
    *,
    plan: Plan | None = None,
    structures: StructureSet | None = None,
    prescription_gy: float | None = None,
) -> Findings:
    """`ct`, the plan and the structures are in the true geometry. The test CT is the distorted one."""
    with progress.stage("Distorting the CT", 0.0, 0.15):
        body = ct_body(ct)
        distortion = distortion_of(ct, body, settings.distortion, field, b0_hz)
        test = distorted(without_couch(ct, body), distortion)
    with progress.stage("", 0.15, 1.0):
        # Stated, so that an outline that the distortion has eaten into is never taken for the edge of the data.
        has_data = images.image_like(~no_data(test), test)
        given = {"plan": plan, "structures": structures, "prescription_gy": prescription_gy}
        evaluation = evaluate(ct, test, settings.evaluation, field_of_view=has_data, **given)  # type: ignore[arg-type]
    in_target_mm = distortion.vectors_mm[structure_mask(evaluation.target.structure, distortion.grid)]
    largest_mm, mean_mm = float(np.linalg.norm(in_target_mm, axis=1).max()), in_target_mm.mean(axis=0)
    figures = distortion.figures | {"largest_target_displacement_mm": largest_mm, "target_shift_mm": mean_mm.tolist()}
    sentence = (
        f"The distortion moves the body by up to {figures['largest_body_displacement_mm']:.1f} mm and the target by up "
        f"to {largest_mm:.1f} mm. A target drawn on the uncorrected MR would lie {np.linalg.norm(mean_mm):.1f} mm off; "
        "that miss is no part of the verdict."
    )
    return Findings.of(evaluation, {"distortion": figures}, [sentence, *distortion.notes])


def distorted(ct: sitk.Image, distortion: Distortion) -> sitk.Image:
    """Tissue keeps its HU, as in a synthetic CT. The body is taken to go on beyond the CT's box."""
    back_mm, _ = inverted(distortion.vectors_mm, distortion.grid, "of the distortion")
    transform, known = as_transform(back_mm, distortion.grid), provenance_of(ct)
    hu = images.image_like(images.hu_of(ct), ct)
    values = images.values_of(sitk.Resample(hu, ct, transform, useNearestNeighborExtrapolator=True))
    if (missing := no_data(ct)).any():
        values[images.values_of(images.resample(images.image_like(missing, ct), ct, 0.0, transform)) > 0] = NO_DATA_HU
    labels = known.derived(modality="CT", is_stopping_power=known.is_stopping_power, notes=(SIMULATED,))
    return with_provenance(images.image_like(values, ct), labels)
