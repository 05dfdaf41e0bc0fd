"""The atlases in a model: each is a training patient's MR, a byte a channel, and the CT aligned to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from SyntheticCTLib.atlases.settings import AtlasSettings
from SyntheticCTLib.atlases.volumes import Volume
from SyntheticCTLib.description import is_sound_spacing, working_grid
from SyntheticCTLib.methods.protocol import Fitted
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import BRIGHTER_TISSUE, DARKER_TISSUE, PreparedMr
from SyntheticCTLib.tissues import Tissue, classify

BODY, BONE, SIGNAL = 0, 1, 2
"""The channels. Where there are several contrasts, they follow the one signal."""
SIGNAL_SCALE = ((0.0, DARKER_TISSUE, BRIGHTER_TISSUE, 3 * BRIGHTER_TISSUE), (0, 100, 200, 255))
"""From the prepared scale to a byte. The dark end, where bone lies, counts double."""
MOST_VOXELS = 4_000_000
"""Larger atlases get coarser voxels."""
MARGIN_MM = 8.0


@dataclass(frozen=True)
class Atlas:
    mr: Volume
    ct: Volume


def channels_of(mr: PreparedMr) -> Volume:
    """What atlas and patient are compared by. Stored models hold these, so their meaning must not change."""
    spacing = mr.spacing_zyx_mm
    shapes = [
        ndimage.uniform_filter(mask * np.uint8(255), 2 * np.rint(reach_mm / spacing).astype(int) + 1, mode="nearest")
        for mask, reach_mm in ((mr.body, 1.1), (classify(mr) >= Tissue.MARROW, 2.1))
    ]
    signals = (mr.anatomy, *mr.contrasts) if len(mr.contrasts) > 1 else (mr.anatomy,)
    return Volume(np.array([*shapes, *(np.interp(one, *SIGNAL_SCALE) + 0.5 for one in signals)], np.uint8), spacing)


def stored_atlases(pairs: Sequence[TrainingPair], settings: AtlasSettings) -> Fitted:
    spacings, sizes_mm, builds = zip(*map(_measured, pairs), strict=True)
    spacing = np.median(spacings, axis=0)
    while np.median(np.prod(sizes_mm / spacing, axis=1)) > MOST_VOXELS:
        spacing = np.maximum(spacing, 1.05 * spacing.min())
    arrays: dict[str, NDArray[Any]] = {}
    kept = _representative(np.array(builds), settings.atlases_kept)
    for number, index in enumerate(progress.each(kept, "Storing the atlases")):
        pair = pairs[index]
        pair = pair.on_grid(working_grid(pair.mr, spacing))
        mr, hu = _with_data_throughout(pair)
        parts = {"mr": mr, "hu": hu, "spacing_mm": pair.mr.spacing_zyx_mm}
        arrays |= {f"atlas{number}.{name}": np.ascontiguousarray(part) for name, part in parts.items()}
    return Fitted(arrays, {"spacing_zyx_mm": spacing.tolist(), "atlases": len(kept), "fused": settings.atlases_fused})


def atlases_in(fitted: Fitted) -> list[Atlas]:
    return [
        Atlas(
            *(Volume(fitted.arrays[f"atlas{n}.{name}"], fitted.arrays[f"atlas{n}.spacing_mm"]) for name in ("mr", "hu"))
        )
        for n in range(fitted.details["atlases"])
    ]


def has_sound_atlases(fitted: Fitted, contrasts: int) -> bool:
    atlases, channels = atlases_in(fitted), SIGNAL + 1 + (contrasts if contrasts > 1 else 0)
    return bool(
        atlases
        and isinstance(fitted.details["fused"], int)
        and fitted.details["fused"] > 0
        and is_sound_spacing(fitted.details["spacing_zyx_mm"])
        and all(
            (atlas.mr.values.dtype, atlas.ct.values.dtype, atlas.ct.values.ndim) == (np.uint8, np.int16, 4)
            and atlas.mr.values.size
            and atlas.mr.values.shape == (channels, *atlas.ct.shape)
            and len(atlas.ct.values) == 1
            and is_sound_spacing(atlas.mr.spacing_mm.tolist())
            for atlas in atlases
        )
    )


def _measured(pair: TrainingPair) -> tuple[FloatArray, FloatArray, list[float]]:
    """The voxel size, the body's size, and the patient's build: size, and the shares of gas, fat and bone."""
    spacing, hu = pair.mr.spacing_zyx_mm, pair.hu[pair.mask]
    size_mm = spacing * [side.stop - side.start for side in images.bounding_box(pair.mask)]
    return spacing, size_mm, [*size_mm, *(float(np.mean(hu < border_hu)) for border_hu in (-400, -30, 200))]


def _representative(builds: FloatArray, count: int) -> list[int]:
    """Patients are added one by one, so that everyone in the cohort is as near as can be to one who is kept."""
    scaled = builds / (builds.std(axis=0) + 1e-3)
    return covering(np.linalg.norm(scaled[:, None] - scaled, axis=2), count)


def covering(costs: FloatArray, count: int) -> list[int]:
    """Rows, taken in turn so that the sum of each column's least cost falls the most."""
    chosen: list[int] = []
    least = costs.max(axis=0)
    for _ in range(min(count, len(costs))):
        totals = np.minimum(costs, least).sum(axis=1)
        totals[chosen] = np.inf
        chosen.append(int(totals.argmin()))
        least = np.minimum(least, costs[chosen[-1]])
    return chosen


def _with_data_throughout(pair: TrainingPair) -> tuple[NDArray[np.uint8], NDArray[np.int16]]:
    """Cut to the body. Slices with little data go, and in the rest the nearest voxel with data stands in for gaps."""
    mr, margin = pair.mr, np.ceil([0, MARGIN_MM, MARGIN_MM] / pair.mr.spacing_zyx_mm).astype(int)
    shares = pair.mask.sum(axis=(1, 2)) / np.maximum((mr.body | mr.unscanned).sum(axis=(1, 2)), 1)
    slices = np.flatnonzero(shares >= 0.7 * shares.max())
    _, rows, columns = images.bounding_box(pair.mask, margin)
    known: BoolArray = (pair.mask | ~(mr.body | mr.unscanned))[slices, rows, columns]
    channels = channels_of(mr).values[:, slices, rows, columns]
    hu = np.rint(np.clip(pair.hu[None, slices, rows, columns], images.AIR_HU, np.iinfo(np.int16).max)).astype(np.int16)
    for z in np.flatnonzero(~known.all(axis=(1, 2))):
        y, x = ndimage.distance_transform_edt(~known[z], return_distances=False, return_indices=True)
        channels[:, z], hu[:, z] = channels[:, z, y, x], hu[:, z, y, x]
    return channels, hu
