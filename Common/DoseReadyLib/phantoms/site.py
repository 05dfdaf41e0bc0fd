"""What an anatomy file provides, and how a seed makes an individual of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.phantoms.canvas import Canvas, Palette
from DoseReadyLib.phantoms.shapes import Triple
from DoseReadyLib.phantoms.waves import Waves

Anatomy = TypeVar("Anatomy")


@dataclass(frozen=True)
class Painting:
    rigid: BoolArray
    """What keeps its shape in another pose: bone, and what bone encloses."""
    masks: dict[str, BoolArray]
    """The structures by name, among them PTV and Body."""


@dataclass(frozen=True)
class Site(Generic[Anatomy]):
    name: str
    draw: Callable[[np.random.Generator], Anatomy]
    paint: Callable[[Canvas, Anatomy], Painting]
    mr_extent_mm: Triple
    planning_extent_mm: Triple
    view_centre_mm: Triple
    """In the anatomy's coordinates."""
    sizes: tuple[float, float]
    """The least and the greatest scale."""
    proportions: float
    """The share by which each axis may differ from that scale."""
    mr_noise: float
    """Fat's signal is 1."""
    warp_mm: float = 0.0
    """The standard deviation of a smooth change of shape along each axis."""
    tissues_vary: bool = False
    """Whether each patient has tissue values of their own, and a texture in MR that is only partly the CT's."""


class Individual(Generic[Anatomy]):
    def __init__(self, site: Site[Anatomy], seed: int, random: np.random.Generator) -> None:
        self.anatomy = site.draw(random)
        self._scale = random.uniform(*site.sizes) * random.uniform(1 - site.proportions, 1 + site.proportions, 3)
        self._offset_mm = site.view_centre_mm + random.uniform(-6, 6, 3)
        texture = _texture(random)
        self._palette = Palette(texture, texture, lambda tissue: tissue)
        if site.tissues_vary:
            self._palette = Palette(texture, 0.6 * texture + 0.8 * _texture(random), lambda t: t.in_patient(seed))
        self._warp_mm = site.warp_mm
        self._warps = [Waves(random, 0.8 * max(site.mr_extent_mm), 3) for _ in range(3 if site.warp_mm else 0)]

    def in_anatomy_mm(self, points_mm: FloatArray) -> FloatArray:
        """From patient coordinates, both as (3, z, y, x)."""
        moved = np.stack([points_mm[n] / float(self._scale[n]) + float(self._offset_mm[n]) for n in range(3)])
        for part, warp in zip(moved, self._warps, strict=False):
            part += self._warp_mm * warp.at(points_mm)
        return moved

    def canvas(self, points_mm: FloatArray, grid: sitk.Image, echoes: tuple[str, ...] = ()) -> Canvas:
        return Canvas(self.in_anatomy_mm(points_mm), float(np.mean(grid.GetSpacing())), self._palette, echoes)


def _texture(random: np.random.Generator) -> FloatArray:
    texture = ndimage.gaussian_filter(random.standard_normal((64, 64, 64), np.float32), 1.6, mode="wrap")
    return texture / texture.std()
