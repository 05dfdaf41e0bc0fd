"""How far off a patient would be set up: the bones in a CT's DRRs matched to those in a reference's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import fft, ndimage

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.no_data import no_data
from SyntheticCTLib.mr_only.projection import image_plane, project
from SyntheticCTLib.mr_only.views import View

BONE_RAMP_HU = (100.0, 300.0)
SILHOUETTE_MM = 3.0
"""A pixel shows bone where its ray crosses this much of it, in mm of water."""
PIXEL_MM, DETAIL_MM, BACKGROUND_MM = 1.0, 1.0, 6.0
CUT_MARGIN_MM, SEARCH_MM = 6.0, 25.0
LEAST_BONE_MM2, LEAST_CORRELATION = 200.0, 0.3
LEAST_SPREAD = 0.05
"""Views about 25° apart. Any closer, and depth is a guess."""
LEAST_EDGES = 0.05
"""The edges across the least certain direction, as a share of those across the most certain one."""


@dataclass(frozen=True)
class ViewMatch:
    bone_dice: float | None
    shift_mm: tuple[float, ...] | None = None
    """The test CT's bones from the reference's, to the image's right and top, at the isocentre. None if unmatched."""
    correlation: float | None = None
    is_weak: bool = False
    """The bones run one way, as a shaft does, so the shift along them is uncertain."""


@dataclass(frozen=True)
class SetupError:
    views: tuple[ViewMatch, ...]
    shift_mm: tuple[float, ...] | None
    """The test CT's bones from the reference's, in patient coordinates. It needs two matched views at an angle."""


@dataclass(frozen=True, eq=False)
class _BoneImage:
    thickness_mm: FloatArray
    usable: BoolArray


def bone_of(hu: FloatArray) -> FloatArray:
    """Attenuation relative to water, in bone alone."""
    low, high = BONE_RAMP_HU
    bone, is_dense = np.zeros_like(hu), hu > low
    dense_hu = hu[is_dense]
    bone[is_dense] = np.minimum((dense_hu - low) / (high - low), 1) * (1 + dense_hu / 1000)
    return bone


def setup_error(test: sitk.Image, reference: sitk.Image, views: Sequence[View], field_size_mm: float) -> SetupError:
    """Only what both CTs cover is projected, and rays near a cut through bone are left out: a cut is no landmark."""
    known = images.require_overlap(test, "CT", reference, "reference CT") & ~no_data(test)
    if (missing := no_data(reference)).any():
        known &= ~images.resample_mask(images.image_like(missing, reference), test)
    reach = np.ceil(CUT_MARGIN_MM / images.spacing_zyx_mm(test)).astype(int)
    near_cut = morphology.grown(np.pad(~known, 1, constant_values=True), reach)[1:-1, 1:-1, 1:-1]
    reference = images.resample(images.image_like(images.hu_of(reference), reference), test, images.AIR_HU)
    test_bone, reference_bone = (bone_of(images.hu_of(ct)) * known for ct in (test, reference))

    def seen(bone: FloatArray, grid: sitk.Image, view: View) -> _BoneImage:
        plane = image_plane(view, field_size_mm, PIXEL_MM)
        thickness_mm, cut_mm = (project(part, grid, view, plane) for part in (bone, bone * near_cut))
        return _BoneImage(thickness_mm, cut_mm < 0.5)

    fixed = [seen(reference_bone, test, view) for view in progress.each(views)]
    matches = [_match(one, seen(test_bone, test, view)) for one, view in zip(fixed, views, strict=True)]
    if (shift_mm := _combined(views, matches)) is None:
        return SetupError(tuple(matches), None)
    # Bones off the isocentre's plane are magnified, so what remains after moving the CT back is matched again.
    for _ in range(2):
        progress.report(1.0)
        moved = images.image_like(known, test)
        moved.SetOrigin((test.GetOrigin() - shift_mm).tolist())
        again = [_match(one, seen(test_bone, moved, view)) for one, view in zip(fixed, views, strict=True)]
        if (rest_mm := _combined(views, again)) is not None:
            shift_mm = shift_mm + rest_mm
        if rest_mm is None or np.linalg.norm(rest_mm) < 0.1:
            break
    return SetupError(tuple(matches), tuple(shift_mm.tolist()))


def _combined(views: Sequence[View], matches: Sequence[ViewMatch]) -> FloatArray | None:
    found = [(view.axes.T[:2] * [[1], [-1]], m.shift_mm) for view, m in zip(views, matches, strict=True) if m.shift_mm]
    if len(found) < 2:
        return None
    axes, shifts_mm = (np.concatenate(parts) for parts in zip(*found, strict=True))
    spread = np.linalg.eigvalsh(axes.T @ axes)
    return np.linalg.lstsq(axes, shifts_mm, rcond=None)[0] if spread[0] >= LEAST_SPREAD * spread[2] else None


def _match(fixed: _BoneImage, moving: _BoneImage) -> ViewMatch:
    first, second = (image.thickness_mm > SILHOUETTE_MM for image in (fixed, moving))
    dice = float(2 * (first & second).sum() / (first.sum() + second.sum())) if (first | second).any() else None
    if min((first & fixed.usable).sum(), (second & moving.usable).sum()) * PIXEL_MM**2 < LEAST_BONE_MM2:
        return ViewMatch(dice)
    fixed_edges, moving_edges = _edges(fixed), _edges(moving)
    shift = _best_whole_shift(fixed_edges * fixed.usable, moving_edges * moving.usable, fixed.usable, moving.usable)
    usable = fixed.usable & ndimage.shift(ndimage.minimum_filter(moving.usable, 5), -shift, order=0)
    pixels = np.array(np.nonzero(usable & ndimage.maximum_filter(first, 15)), float)
    if pixels.shape[1] * PIXEL_MM**2 < LEAST_BONE_MM2:
        return ViewMatch(dice)
    wanted = fixed_edges[tuple(pixels.astype(int))]
    spline = ndimage.spline_filter(moving_edges)

    def sampled(offset: FloatArray) -> FloatArray:
        return ndimage.map_coordinates(spline, pixels + offset[:, None], prefilter=False)

    # Gauss and Newton, with a free gain: a synthetic CT's bone may be fainter without being elsewhere.
    for _ in range(30):
        values = sampled(shift)
        slopes = np.array([(sampled(shift + step) - values) / 0.01 for step in 0.01 * np.eye(2)])
        gain, *scaled_step = np.linalg.lstsq(np.c_[values, slopes.T], wanted, rcond=None)[0]
        if gain <= 0:
            return ViewMatch(dice)
        step = np.clip(np.divide(scaled_step, gain), -1, 1)
        shift = shift + step
        if np.abs(step).max() < 0.005:
            break
    correlation = float(np.corrcoef(sampled(shift), wanted)[0, 1])
    if not (correlation >= LEAST_CORRELATION and np.abs(shift).max() * PIXEL_MM < SEARCH_MM):
        return ViewMatch(dice, None, correlation)
    least, most = np.linalg.eigvalsh(slopes @ slopes.T)
    shift_mm = float(shift[1] * PIXEL_MM), float(-shift[0] * PIXEL_MM)
    return ViewMatch(dice, shift_mm, correlation, bool(least < LEAST_EDGES * most))


def _edges(image: _BoneImage) -> FloatArray:
    """Without noise, and without the slow changes that come from a bone's density rather than its place."""
    weights = image.usable.astype(float)
    detail, background = (
        ndimage.gaussian_filter(image.thickness_mm * weights, mm / PIXEL_MM)
        / np.maximum(ndimage.gaussian_filter(weights, mm / PIXEL_MM), 1e-6)
        for mm in (DETAIL_MM, BACKGROUND_MM)
    )
    return detail - background


def _best_whole_shift(fixed: FloatArray, moving: FloatArray, in_fixed: BoolArray, in_moving: BoolArray) -> FloatArray:
    """Normalised over what is usable in both: along a shaft, a plain product would peak where the cuts line up."""
    reach = round(SEARCH_MM / PIXEL_MM)
    shape = [fft.next_fast_len(size + reach) for size in fixed.shape]

    def products(first: np.ndarray, second: np.ndarray) -> FloatArray:
        everywhere = fft.irfft2(fft.rfft2(second, shape) * fft.rfft2(first, shape).conj(), shape)
        return np.roll(everywhere, (reach, reach), (0, 1))[: 2 * reach + 1, : 2 * reach + 1]

    energy = products(fixed**2, in_moving) * products(in_fixed, moving**2)
    # A sliver of overlap can agree by chance.
    scores = products(fixed, moving) / np.sqrt(np.maximum(energy, 0.25 * energy.max() + 1e-12))
    return np.array(np.unravel_index(scores.argmax(), scores.shape), float) - reach
