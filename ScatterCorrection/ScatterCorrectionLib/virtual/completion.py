"""A cone-beam CT made whole for dose calculation, with the virtual CT outside its field of view."""

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology
from DoseReadyLib.no_data import NO_DATA_HU
from DoseReadyLib.provenance import provenance_of, with_provenance

RIM_MM = 4.0
"""The edge of the field of view is the least accurate part of a reconstruction, and gives way gradually."""


def completed(ct: sitk.Image, field_of_view: sitk.Image, virtual_phase: sitk.Image) -> sitk.Image:
    """The CT on its own voxels, with more added to hold the body. What neither image covers has no data.

    Every phase of one virtual CT gives the same grid.
    """
    to_index = images.patient_to_index(ct)
    corners = images.transform_points(to_index, images.corners_mm(virtual_phase))
    before = np.maximum(np.rint(-0.5 - corners.min(axis=0)), 0).astype(int).tolist()
    after = np.maximum(np.rint(corners.max(axis=0) + 0.5 - ct.GetSize()), 0).astype(int).tolist()
    padded = sitk.ConstantPad(sitk.Cast(ct, sitk.sitkFloat32), before, after, NO_DATA_HU)
    hu, seen = images.values_of(padded), np.pad(images.resample_mask(field_of_view, ct), np.c_[before, after][::-1])
    outer_hu = images.values_of(images.resample(virtual_phase, padded, NO_DATA_HU))
    layers = np.ceil(RIM_MM / images.spacing_zyx_mm(ct)).astype(int)
    share, inner = np.zeros(hu.shape, np.float32), seen
    for layer in range(layers.max() + 1):
        share += inner / np.float32(layers.max() + 1)
        inner = ~morphology.grown(~inner, (layers > layer).astype(int).tolist())
    uncovered = outer_hu == NO_DATA_HU
    share[uncovered] = seen[uncovered]
    blended = np.where(share > 0.999, hu, outer_hu + share * (np.where(seen, hu, 0) - outer_hu))
    return with_provenance(images.image_like(blended, padded), provenance_of(ct))
