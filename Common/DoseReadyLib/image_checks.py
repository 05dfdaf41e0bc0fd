"""Whether an image is of a size that we take, and holds the kind of values that it was given for."""

import math
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.limits import FINEST_VOXEL_MM, LONGEST_IMAGE_MM, MOST_VOXELS
from DoseReadyLib.no_data import PADDING_BELOW_HU
from DoseReadyLib.provenance import provenance_of, with_provenance

KIND_NAMES = {"CT": "a CT", "MR": "an MR", "RTDOSE": "a dose"}


def require_size_within_limit(size: Sequence[int], source: str) -> None:
    if math.prod(size) > MOST_VOXELS:
        raise InputError(
            f'"{source}" needs {" × ".join(map(str, size))} voxels, and the limit is 1024 × 1024 × 1024 in all. '
            "Crop it or export it at a coarser spacing."
        )


def require_patients_scale(image: sitk.Image) -> None:
    """Voxel sizes in µm or in metres, as some programs write them, pass for those of another object altogether."""
    spacing_mm = np.array(image.GetSpacing())
    longest_mm = (spacing_mm * image.GetSize()).max()
    if not (spacing_mm.min() >= FINEST_VOXEL_MM and longest_mm <= LONGEST_IMAGE_MM):
        raise InputError(
            f'"{provenance_of(image).source}" has voxels of {" × ".join(f"{mm:.3g}" for mm in spacing_mm)} mm and is '
            f"{longest_mm:.5g} mm long. A patient's image has voxels of at least {FINEST_VOXEL_MM} mm, and is at most "
            f"{LONGEST_IMAGE_MM} mm long. Export it with its voxel size in mm."
        )


def require_finite(values: np.ndarray, source: str) -> None:
    if values.dtype.kind == "f" and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        raise InputError(
            f'"{source}" holds values that are not numbers (NaN or infinity). '
            "Replace them, with -1000 in a CT and 0 elsewhere, or export it again."
        )


def shows_air_in_hu(image: sitk.Image) -> bool:
    """Only a CT has much that lies far below zero."""
    return bool(np.mean(_sample(image) < -300) > 0.005)


def require_kind(image: sitk.Image, kind: str) -> None:
    """Refuse an image that is not a "CT", "MR" or "RTDOSE" as asked, by its stated modality and by its values."""
    provenance = provenance_of(image)
    if provenance.modality not in ("", kind):
        found = KIND_NAMES.get(provenance.modality, f"a {provenance.modality} image")
        problem = f"is {found}. Check which file goes where."
    elif kind != "RTDOSE" and min(image.GetSize()) == 1:
        problem = "is a single slice. Give the whole volume, with all slices of a series in one folder."
    elif kind == "CT":
        problem = _unlike_ct(_sample(image), is_stated=bool(provenance.modality))
    elif provenance.modality:
        problem = ""
    elif shows_air_in_hu(image):
        problem = "has values far below zero, as air has in a CT. Check which file goes where."
    elif kind == "RTDOSE" and _is_binary_mask(image):
        problem = "holds only the whole numbers 0 and 1, like a mask. Check which file goes where."
    else:
        problem = _unlike_mr(_sample(image)) if kind == "MR" else _unlike_dose(_sample(image))
    if problem:
        raise InputError(
            f'{KIND_NAMES[kind][0].upper()}{KIND_NAMES[kind][1:]} is needed, but "{provenance.source}" {problem}'
        )
    require_patients_scale(image)


def as_kind(image: sitk.Image, kind: str) -> sitk.Image:
    """The image with that modality, if `require_kind` takes it for one."""
    require_kind(image, kind)
    return image if provenance_of(image).modality else with_provenance(image, modality=kind)


def _sample(image: sitk.Image) -> FloatArray:
    values = sitk.GetArrayViewFromImage(image)
    stride = max(round((values.size / 200_000) ** (1 / 3)), 1)
    return values[::stride, ::stride, ::stride].astype(np.float32).ravel()


def _unlike_ct(sample: FloatArray, is_stated: bool) -> str:
    values = sample[sample > PADDING_BELOW_HU]
    if not values.size:
        return f"has no value above {PADDING_BELOW_HU:.0f} HU. Export it again in Hounsfield units."
    low, high = np.percentile(values, [0.2, 99.8])
    if values.size < sample.size and np.mean(values < -1060) > max(float(np.mean(values > -500)), 0.02):
        return "has its tissue near -1000 HU, as if its rescale intercept had been applied twice. Export it again."
    is_stated |= values.size < sample.size  # Only a CT is padded.
    if is_stated and high < 700:  # Without its intercept, water would stand near 1000.
        return ""
    # Even a crop with no air has fat or noise below zero; interpolation leaves an MR only a slight undershoot.
    if low < -300 or (low < -0.05 * high and high - low > 20) or _is_drawn_in_water(values):
        return ""
    found = f"has values from {values.min():.4g} to {values.max():.4g} and no air near -1000 HU"
    if is_stated or np.mean((values > 850) & (values < 1150)) > 0.6 * np.mean(values > 300) > 0:
        return (
            f"{found}. It looks like a CT without its rescale intercept, or an MR. Export the CT in Hounsfield units."
        )
    return f"{found}. It looks like an MR, a dose or a mask. Give a CT in Hounsfield units."


def _is_drawn_in_water(values: FloatArray) -> bool:
    """A digital phantom that fills its image: a few materials, mostly water, and not a mask's small labels."""
    return len(np.unique(values)) <= 8 and bool(np.mean(values <= 200) >= 0.75) and not 0 < values.max() < 10


def _unlike_mr(sample: FloatArray) -> str:
    return "holds only 0 and 1, like a mask. Check which file goes where." if np.isin(sample, (0, 1)).all() else ""


def _is_binary_mask(image: sitk.Image) -> bool:
    values = sitk.GetArrayViewFromImage(image)
    return bool(values.dtype.kind != "f" and values.min() >= 0 and values.max() == 1)


def _unlike_dose(sample: FloatArray) -> str:
    if sample.min() < -0.02 * sample.max():
        return f"has values down to {sample.min():.4g}, and no dose is negative. Give a dose in Gy."
    if np.percentile(sample, 99) > 250:
        return f"has values up to {sample.max():.4g}, too high for Gy. If it is a dose in cGy, divide it by 100."
    return ""
