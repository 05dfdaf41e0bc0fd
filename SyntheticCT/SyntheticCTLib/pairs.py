"""Aligned MR and CT pairs, kept on disk so that a cohort's size does not set the memory needed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images, morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from SyntheticCTLib.preparation import PreparedMr


@dataclass(frozen=True)
class TrainingPair:
    mr: PreparedMr
    hu: FloatArray
    mask: BoolArray
    """The body, where both images have data."""
    scans: dict[str, float] = field(default_factory=dict)
    """The inputs' technique, and under names that begin with ct_ the CT's."""

    def known(self, reach_voxels: int) -> BoolArray:
        """The mask, and the air this near to it in plane, which holds the rest of the skin's partial volume."""
        near = morphology.grown(self.mask, (0, reach_voxels, reach_voxels))
        return near & (self.mask | ~self.mr.body) & ~self.mr.unscanned

    def on_grid(self, grid: sitk.Image) -> "TrainingPair":
        mask = images.resample_mask(images.image_like(self.mask, self.mr.grid), grid)
        return TrainingPair(self.mr.on_grid(grid), images.regridded(self.hu, self.mr.grid, grid), mask)

    def save(self, path: Path) -> None:
        mr = self.mr
        with path.open("wb") as file:
            np.savez(
                file,
                contrasts=mr.contrasts,
                names=mr.names,
                tissue_ratio=mr.tissue_ratio,
                scans=json.dumps(self.scans),
                masks=[mr.body, mr.unscanned, self.mask],
                hu=self.hu,
                origin=mr.grid.GetOrigin(),
                spacing=mr.grid.GetSpacing(),
                direction=mr.grid.GetDirection(),
            )


class StoredPairs(Sequence[TrainingPair]):
    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        with np.load(self._paths[index]) as stored:
            body, unscanned, mask = stored["masks"]
            grid = images.empty_grid(body.shape[::-1], stored["origin"], stored["spacing"], stored["direction"])
            names = tuple(map(str, stored.get("names", ())))
            mr = PreparedMr(
                grid, tuple(stored["contrasts"]), body, unscanned, names, float(stored.get("tissue_ratio", 0))
            )
            return TrainingPair(mr, stored["hu"], mask, json.loads(str(stored.get("scans", "{}"))))
