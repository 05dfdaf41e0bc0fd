"""Brings MRs to the form that every method sees: upright, outlined, without shading and on one intensity scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.contrasts import DUAL_UTE
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.provenance import named, provenance_of
from SyntheticCTLib.acquisitions import acquisitions_in, checked_names, require_true_names, whole_signal
from SyntheticCTLib.bias_field import tissue_split, unshaded
from SyntheticCTLib.outline import mr_body, unscanned
from SyntheticCTLib.settings import PreparationSettings

DARKER_TISSUE = 1.0
BRIGHTER_TISSUE = 3.0
"""Where the two main tissue peaks lie on the prepared scale: in a T1 image, muscle and fat. No signal is 0."""
TISSUE_SIGNAL = 0.35
"""Below this share of the brightest tissue at a UTE scan's later echo, a voxel is neither muscle nor fat."""
MIN_BODY_CC = 10.0
CONE_BEAM = "cbct"
"""The name of a cone-beam CT that stands in the place of the MRs."""


@dataclass(frozen=True)
class PreparedMr:
    """Arrays on `grid`, the first MR made upright."""

    grid: sitk.Image
    contrasts: tuple[FloatArray, ...]
    """Those of one acquisition keep their ratios, and the darker main tissue is 1 in their `whole_signal`."""
    body: BoolArray
    unscanned: BoolArray
    names: tuple[str, ...] = ()
    """Each contrast's name from `DoseReadyLib.contrasts`, or "" where it is unknown."""
    tissue_ratio: float = 0.0
    """How much brighter one main tissue was than the other, before both were put at their levels. 0 if unknown."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", self.names or ("",) * len(self.contrasts))

    @property
    def spacing_zyx_mm(self) -> FloatArray:
        return images.spacing_zyx_mm(self.grid)

    @property
    def is_cone_beam(self) -> bool:
        return self.names == (CONE_BEAM,)

    @cached_property
    def anatomy(self) -> FloatArray:
        """The one signal that is most like a T1 image, with the two main tissues at their fixed levels."""
        members = acquisitions_in(self.names)[0]
        signal = whole_signal({self.names[n]: self.contrasts[n] for n in members})
        return signal if len(members) == 1 else _normalised(signal, self.body)

    def contrast(self, name: str) -> FloatArray:
        return self.contrasts[self.names.index(name)]

    def in_order(self, names: Sequence[str]) -> "PreparedMr":
        """`names` are its own in another order. Unnamed contrasts keep their order among themselves."""
        left = list(zip(self.names, self.contrasts, strict=True))
        contrasts = tuple(left.pop([its_name for its_name, _ in left].index(name))[1] for name in names)
        return replace(self, contrasts=contrasts, names=tuple(names))

    def on_grid(self, grid: sitk.Image) -> "PreparedMr":
        if images.same_grid(grid, self.grid):
            return self
        body, blank = (images.resample_mask(images.image_like(m, self.grid), grid) for m in (self.body, self.unscanned))
        contrasts = tuple(images.regridded(contrast, self.grid, grid) for contrast in self.contrasts)
        return PreparedMr(grid, contrasts, body, blank, self.names)


def prepare(
    mrs: Sequence[sitk.Image], settings: PreparationSettings, body: sitk.Image | None = None, names: Sequence[str] = ()
) -> PreparedMr:
    """`body`, if given, replaces the outline that would be found. `names` are the MRs' contrasts, where known."""
    names = checked_names(names, len(mrs))
    grid = morphology.upright(mrs[0])
    spacing = images.spacing_zyx_mm(grid)
    signals = [_signal(mr, grid) for mr in mrs]
    groups = acquisitions_in(names)
    wholes = [whole_signal({names[n]: signals[n] for n in members}) for members in groups]
    outline = _outline(wholes[0], grid, body)
    for members, whole in zip(groups, wholes, strict=True):
        if (whole[outline] > 0).mean() < 0.5:
            raise InputError(
                f"The {named(mrs[members[0]], 'MR')} has no signal in most of the body. Check what it covers."
            )
    lacking = _lacking_a_contrast(mrs[1:], wholes[1:], outline, grid)
    inside = outline & ~lacking
    if inside.sum() < 0.5 * outline.sum():
        raise InputError(f"The other MRs miss most of the body in the {named(mrs[0], 'MR')}. Check what they cover.")
    for members, whole in progress.each(list(zip(groups, wholes, strict=True))):
        if len(members) > 1:
            require_true_names({names[n]: signals[n] for n in members}, inside, spacing)
        even = unshaded(whole, inside, grid) if settings.correct_bias else whole
        if members is groups[0]:
            ratio = float(np.divide(*_tissue_levels(even[:, ::2, ::2], inside[:, ::2, ::2])[::-1]))
        if len(members) == 1:
            signals[members[0]] = _normalised(even, inside)
            continue
        by_soft_tissue = settings.scale_ute_by_soft_tissue and names[members[0]] in DUAL_UTE
        level = soft_level(even[inside]) if by_soft_tissue else _tissue_levels(even, inside)[0]
        gain = np.divide(even, whole, out=np.ones_like(even), where=whole > 0) / level
        for n in members:
            signals[n] = (signals[n] * gain * DARKER_TISSUE).astype(np.float32)
    return PreparedMr(grid, tuple(signals), inside, unscanned(wholes[0], outline, spacing) | lacking, names, ratio)


def given_outline(grid: sitk.Image, body: sitk.Image) -> BoolArray:
    role = "cone-beam CT" if provenance_of(grid).modality == "CT" else "MR"
    require_same_frame(provenance_of(grid), role, provenance_of(body), "body mask")
    images.require_overlap(grid, role, body, "body mask")
    return images.resample_mask(body, grid)


def soft_level(signal: FloatArray) -> float:
    """Of a UTE scan's later echo. In a thorax or a head, the darker of its two main tissues can be lung or bone."""
    return float(np.percentile(signal[signal >= TISSUE_SIGNAL * np.percentile(signal, 90)], 30))


def _outline(signal: FloatArray, grid: sitk.Image, body: sitk.Image | None) -> BoolArray:
    inside = mr_body(signal, images.spacing_zyx_mm(grid)) if body is None else given_outline(grid, body)
    if inside.sum() * images.voxel_volume_cc(grid) < MIN_BODY_CC:
        what = named(grid, "MR") if body is None else named(body, "body mask")
        raise InputError(f"The {what} shows no body of {MIN_BODY_CC:.0f} cc or more. Check the image and its spacing.")
    return inside


def _lacking_a_contrast(
    further: Sequence[sitk.Image], signals: Sequence[FloatArray], body: BoolArray, grid: sitk.Image
) -> BoolArray:
    """Where a further MR has no data. A method would take its zeros there for bone or gas."""
    lacking = np.zeros(body.shape, bool)
    for mr in further:
        lacking |= body & ~images.coverage(mr, grid)
    for signal in signals:
        lacking |= body & unscanned(signal, body & (signal > 0), images.spacing_zyx_mm(grid))
        lacking |= body & ~signal.any(axis=(1, 2), keepdims=True)
    return lacking


def _signal(mr: sitk.Image, grid: sitk.Image) -> FloatArray:
    require_same_frame(provenance_of(grid), "first MR", provenance_of(mr), "other MR")
    images.require_overlap(grid, "first MR", mr, "other MR")
    return np.maximum(images.values_of(images.resample(morphology.upright(mr), grid, 0.0)), 0)


def _tissue_levels(signal: FloatArray, body: BoolArray) -> tuple[np.floating, np.floating]:
    tissue = signal[body & (signal > 0)]
    split = tissue_split(tissue)
    darker, brighter = np.median(tissue[tissue <= split]), np.median(tissue[tissue >= split])
    # An image of one tissue has no second peak, and its noise must not be stretched into one.
    return darker, max(brighter, 1.5 * darker)


def _normalised(signal: FloatArray, body: BoolArray) -> FloatArray:
    darker, brighter = _tissue_levels(signal, body)
    above = DARKER_TISSUE + (signal - darker) * ((BRIGHTER_TISSUE - DARKER_TISSUE) / (brighter - darker))
    return np.where(signal < darker, signal * (DARKER_TISSUE / darker), above).astype(np.float32)
