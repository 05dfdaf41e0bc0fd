"""From the slices' stored values to one volume in the series' own unit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import progress
from DoseReadyLib.dicom.pixels import PlainPixels
from DoseReadyLib.images import voxels_to_fill


@dataclass(frozen=True, eq=False)
class StoredPlane:
    pixels: np.ndarray | PlainPixels
    slope: float
    intercept: float
    padding: int | None

    def values(self) -> np.ndarray:
        return self.pixels.read() if isinstance(self.pixels, PlainPixels) else self.pixels


def rescaled(planes: Sequence[StoredPlane], is_ct: bool) -> sitk.Image:
    """int16 where that loses nothing, else float32. The image has no geometry yet."""
    size = (*planes[0].pixels.shape[::-1], len(planes))
    if all(one.slope == 1 and one.intercept.is_integer() for one in planes):
        image = sitk.Image(size, sitk.sitkInt16)
        if _fill(image, planes, is_ct):
            return image
    image = sitk.Image(size, sitk.sitkFloat32)
    _fill(image, planes, is_ct)
    return image


def _fill(image: sitk.Image, planes: Sequence[StoredPlane], is_ct: bool) -> bool:
    """False if a value does not fit the image's type."""
    return all(_fill_plane(target, one, is_ct) for target, one in zip(voxels_to_fill(image), planes, strict=True))


def _fill_plane(target: np.ndarray, plane: StoredPlane, is_ct: bool) -> bool:
    progress.report(0.0)
    stored = plane.values()
    if target.dtype.kind == "f":
        target[:] = stored * plane.slope + plane.intercept
    elif int(stored.min()) + plane.intercept >= -(2**15) and int(stored.max()) + plane.intercept < 2**15:
        # Either term may wrap round in 16 bits; a sum that fits is right all the same.
        np.add(stored, np.int64(plane.intercept).astype(np.int16), out=target, dtype=np.int16, casting="unsafe")
    else:
        return False
    # Padding far above any tissue would pass for metal. Some scanners state a value that tissue also has.
    if is_ct and plane.padding and plane.padding * plane.slope + plane.intercept > 3000:
        target[stored == plane.padding] = -1000
    return True
