"""A few numbers for each voxel, for the methods that fit a statistical model to them.

Stored models name their features: add new ones, and never change an old one.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from SyntheticCTLib.acquisitions import share_of_acquisition
from SyntheticCTLib.enclosure import along_body, enclosed, way_out
from SyntheticCTLib.features import ring_around
from SyntheticCTLib.preparation import PreparedMr
from SyntheticCTLib.sinograms import ray_statistics
from SyntheticCTLib.tissues import Tissue, classify

SIGNALS = ("signal", "mean", "share", "spread")
SHAPES = ("skin", "depth", "opened", "bone", "bone nearby", "way out", "enclosed")
SURROUNDINGS = ("wide mean", "darkest", "wide darkest", "brightest", "closed", "ring", "along body", "place")
DEEPEST_MM = 40.0
SHADOW_LEVEL = 0.6


class Volumes:
    """What must be found in the whole MR. The rest is found slice by slice, so that training reads only a few."""

    def __init__(self, mr: PreparedMr) -> None:
        self.mr, self.spacing = mr, mr.spacing_zyx_mm

    @cached_property
    def along_body(self) -> FloatArray:
        return along_body(self.mr.anatomy, 10.0, self.spacing)

    @cached_property
    def way_out(self) -> FloatArray:
        return way_out(self.mr)

    @cached_property
    def enclosed(self) -> FloatArray:
        return enclosed(self.mr, self.way_out)

    @cached_property
    def body(self) -> FloatArray:
        return along_body(self.mr.body | self.mr.unscanned, 2.0, self.spacing)

    @cached_property
    def bone(self) -> BoolArray:
        return classify(self.mr) >= Tissue.MARROW

    @cached_property
    def bone_along_body(self) -> FloatArray:
        return along_body(self.bone, 25.0, self.spacing)

    @cached_property
    def centre_mm(self) -> FloatArray:
        profiles = (self.mr.body.sum(axis=others) for others in ((0, 2), (0, 1)))
        return np.array([np.average(np.arange(len(sums)), weights=sums) for sums in profiles]) * self.spacing[1:]


class Slices:
    def __init__(self, whole: Volumes, numbers: IntArray) -> None:
        self.whole, self.numbers, self.spacing = whole, numbers, whole.spacing
        self.contrasts = [contrast[numbers] for contrast in whole.mr.contrasts]
        self.anatomy = self.blurred(whole.mr.anatomy[numbers], 0.7)
        self.body = (whole.mr.body | whole.mr.unscanned)[numbers]

    def values(self, names: Sequence[str], where: BoolArray) -> FloatArray:
        """A row for each voxel of `where`."""
        return np.array([one[where] for name in names for one in _FEATURES[name](self)], np.float32).T

    def blurred(self, values: FloatArray, sigma_mm: float) -> FloatArray:
        return ndimage.gaussian_filter(values, sigma_mm / self.spacing * [0, 1, 1], mode="nearest", truncate=3)

    def mean(self, values: FloatArray, radius_mm: float) -> FloatArray:
        return ndimage.uniform_filter(values, self._window(radius_mm), mode="nearest")

    def darkest(self, values: FloatArray, radius_mm: float) -> FloatArray:
        return ndimage.minimum_filter(values, self._window(radius_mm), mode="nearest")

    def brightest(self, values: FloatArray, radius_mm: float) -> FloatArray:
        return ndimage.maximum_filter(values, self._window(radius_mm), mode="nearest")

    def _window(self, radius_mm: float) -> tuple[int, ...]:
        return morphology.window(max(radius_mm, 0.51 * self.spacing[1:].max()), self.spacing)


def _root(values: FloatArray) -> FloatArray:
    """Spreads out the dark end, where bone, lung and air lie, and draws in bright fat."""
    return np.sqrt(np.maximum(values, 0))


def _depth(s: Slices) -> list[FloatArray]:
    depths_mm = [
        np.full(body.shape, DEEPEST_MM) if body.all() else ndimage.distance_transform_edt(body, s.spacing[1:])
        for body in s.body
    ]
    return [_root(np.minimum(depths_mm, DEEPEST_MM))]


def _place(s: Slices) -> list[FloatArray]:
    """Height is left out: it would depend on where the scan begins and ends."""
    rows, columns = np.indices(s.body.shape[1:]) * s.spacing[1:, None, None] - s.whole.centre_mm[:, None, None]
    return [np.broadcast_to(one, s.body.shape) for one in (rows, np.abs(columns))]


def _rays(s: Slices) -> list[FloatArray]:
    inner = morphology.eroded(s.body, 2.0, s.spacing)
    shadow = inner * np.clip(2 - 2 * s.anatomy / SHADOW_LEVEL, 0, 1)
    return list(ray_statistics(shadow, s.body, s.spacing))


_FEATURES: dict[str, Callable[[Slices], list[FloatArray]]] = {
    "signal": lambda s: [_root(s.blurred(contrast, 0.5)) for contrast in s.contrasts],
    "mean": lambda s: [_root(s.mean(contrast, 2)) for contrast in s.contrasts],
    "share": lambda s: [share_of_acquisition(s.contrasts, s.whole.mr.names, n) for n in range(len(s.contrasts))],
    "spread": lambda s: [_root(_root(s.mean(s.anatomy**2, 2) - s.mean(s.anatomy, 2) ** 2))],
    "wide mean": lambda s: [_root(s.mean(s.anatomy, 6))],
    "darkest": lambda s: [_root(s.darkest(s.anatomy, 2))],
    "wide darkest": lambda s: [_root(s.darkest(s.anatomy, 6))],
    "brightest": lambda s: [_root(s.brightest(s.anatomy, 3))],
    "closed": lambda s: [_root(s.darkest(s.brightest(s.anatomy, 6), 6))],
    "opened": lambda s: [_root(s.brightest(s.darkest(s.anatomy, 8), 8))],
    "ring": lambda s: [_root(ring_around(np.where(s.body, s.anatomy, 1), s.spacing))],
    "way out": lambda s: [s.whole.way_out[s.numbers]],
    "enclosed": lambda s: [_root(s.mean(s.whole.enclosed[s.numbers], 4))],
    "along body": lambda s: [_root(s.whole.along_body[s.numbers])],
    "skin": lambda s: [s.blurred(s.whole.body[s.numbers], 1.5)],
    "depth": _depth,
    "place": _place,
    "bone": lambda s: [s.blurred(s.whole.bone[s.numbers].astype(np.float32), 1.5)],
    "bone nearby": lambda s: [_root(s.mean(s.whole.bone_along_body[s.numbers], 4))],
    "rays": _rays,
}
_WIDTHS = {"place": 2, "rays": 6}
_FOR_EACH_CONTRAST = ("signal", "mean", "share")


def column_count(names: Sequence[str], contrasts: int) -> int:
    """Raises `KeyError` for a name that is no feature."""
    widths = dict.fromkeys(_FEATURES, 1) | _WIDTHS | dict.fromkeys(_FOR_EACH_CONTRAST, contrasts)
    return sum(widths[name] for name in names)
