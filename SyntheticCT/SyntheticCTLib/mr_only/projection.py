"""Divergent line integrals of a whole volume, by shear and warp.

Seen from a point, each layer of voxels is only scaled and shifted against a plane parallel to it. So the layers that
face the source are summed on such a plane, one axis at a time, and that plane is warped to the image once.
"""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, sparse

from DoseReadyLib.arrays import FloatArray, IntArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import (
    bounding_box,
    empty_grid,
    index_to_patient,
    patient_to_index,
    spacing_zyx_mm,
    transform_points,
)
from SyntheticCTLib.mr_only.views import View

NEAREST_LAYER = 0.1
"""Of the way from the source to the isocentre."""
LAYERS_AT_ONCE = 16


def image_plane(view: View, field_size_mm: float, pixel_mm: float) -> sitk.Image:
    """An empty image of one slice, centred on the isocentre and at right angles to the beam."""
    count = round(field_size_mm / pixel_mm)
    origin_mm = view.geometry.isocentre_mm - view.axes[:, :2].sum(axis=1) * (count - 1) * pixel_mm / 2
    return empty_grid((count, count, 1), origin_mm, pixel_mm, view.axes)


def laid_out_for_views(values: FloatArray) -> FloatArray:
    """The same [z, y, x] with z running fastest in memory, as `project` needs it from every gantry angle."""
    columns = np.empty((*values.shape[1:], len(values)), values.dtype)
    for row, target in enumerate(columns):
        target[:] = values[:, row].T
    return columns.transpose(2, 0, 1)


def project(values: FloatArray, grid: sitk.Image, view: View, plane: sitk.Image) -> FloatArray:
    """The integral in mm from the source through each pixel of the plane, as [row, column]. Outside is zero."""
    if not (filled := values != 0).any():
        return np.zeros(plane.GetSize()[1::-1], np.float32)
    assert view.source_distance_mm
    box, spacing_mm = bounding_box(filled), spacing_zyx_mm(grid)
    to_index = patient_to_index(grid)[[2, 1, 0, 3]]
    to_index[:3, 3] -= [side.start for side in box]
    isocentre_mm = np.array(view.geometry.isocentre_mm)
    source, isocentre = transform_points(
        to_index, [isocentre_mm - view.source_distance_mm * view.axes[:, 2], isocentre_mm]
    )
    across = int(np.abs((isocentre - source) * spacing_mm).argmax())
    order = [across, *(axis for axis in range(3) if axis != across)]
    layers, source, spacing_mm = values[box].transpose(order), source[order], spacing_mm[order]

    rows, columns = np.ogrid[: plane.GetHeight(), : plane.GetWidth()]
    pixel_to_index = (to_index @ index_to_patient(plane))[order]
    rays = np.array([m[0] * columns + (m[1] * rows + m[3] - at) for m, at in zip(pixel_to_index, source, strict=True)])
    reach = isocentre[across] - source[0]
    scales = (np.arange(len(layers)) - source[0]) / reach
    if scales.min() < NEAREST_LAYER or (rays[0] / reach).min() < NEAREST_LAYER:
        raise InputError(
            f"In the view {view.name}, the source is too near the CT or the field too wide. Check the isocentre."
        )
    hits = rays[1:] * (reach / rays[0])
    steps = np.minimum(plane.GetSpacing()[0] / spacing_mm[1:], 1.0)
    places = [_places(*one, scales) for one in zip(hits, steps, source[1:], layers.shape[1:], strict=True)]
    summed = _summed(layers, *(at + np.outer(scales, offsets) for at, offsets in zip(source[1:], places, strict=True)))
    indices = [(hit - offsets[0]) / step for hit, offsets, step in zip(hits, places, steps, strict=True)]
    path_mm = np.sqrt(np.einsum("i,ijk->jk", spacing_mm**2, rays**2)) / np.abs(rays[0])
    return (ndimage.map_coordinates(summed, indices, order=1) * path_mm).astype(np.float32)


def _places(hits: FloatArray, step: float, source: float, size: int, scales: FloatArray) -> FloatArray:
    """Even offsets from the source along one axis of the summing plane, where both pixels and the volume fall."""
    shadow = np.outer(np.array([-1, size]) - source, 1 / scales)
    low, high = max(hits.min(), shadow.min()), min(hits.max(), shadow.max())
    return low + step * np.arange(-1, max(np.ceil((high - low) / step), 0) + 2)


def _summed(layers: FloatArray, rows: FloatArray, columns: FloatArray) -> FloatArray:
    """Each layer is interpolated at its own rows and columns, by two sparse products for a few layers at a time."""
    total = np.zeros((rows.shape[1], columns.shape[1]), np.float32)
    _, height, width = layers.shape
    for start in range(0, len(layers), LAYERS_AT_ONCE):
        own = slice(start, start + LAYERS_AT_ONCE)
        count = len(layers[own])
        indices, shares = _neighbours(columns[own], width)
        across = _matrix(indices.reshape(-1, 2), shares.reshape(-1, 2), count * width)
        wide = across @ np.ascontiguousarray(layers[own].transpose(0, 2, 1), np.float32).reshape(-1, height)
        wide = wide.reshape(count, -1, height).transpose(0, 2, 1).reshape(count * height, -1)
        indices, shares = _neighbours(rows[own], height)
        total += _matrix(np.hstack(list(indices)), np.hstack(list(shares)), count * height) @ wide
    return total


def _neighbours(places: FloatArray, size: int) -> tuple[IntArray, FloatArray]:
    """[layer, place, 2]: the indices round each place, counted on through the layers, and their shares."""
    below = np.floor(places)
    shares = np.stack([below + 1 - places, places - below], axis=-1, dtype=np.float32)
    indices = np.stack([below, below + 1], axis=-1).astype(np.int32)
    inside = indices.clip(0, size - 1)
    return inside + size * np.arange(len(places), dtype=np.int32)[:, None, None], shares * (inside == indices)


def _matrix(indices: IntArray, shares: FloatArray, size: int) -> sparse.csr_array:
    starts = np.arange(0, indices.size + 1, indices.shape[1], dtype=np.int32)
    return sparse.csr_array((shares.ravel(), indices.ravel(), starts), (len(indices), size))
