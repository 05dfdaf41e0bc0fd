"""Patients as networks see them: [channel, z, y, x] arrays at one voxel size."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import FloatArray, IntArray
from SyntheticCTLib.description import working_grid
from SyntheticCTLib.pairs import TrainingPair
from SyntheticCTLib.preparation import PreparedMr

HU_PER_UNIT = 1000.0
BRIGHTEST = 8.0
"""On the prepared scale. Artefacts reach far higher."""
DEPTH_MM = 15.0
FINEST_VOXEL_MM = 0.9
"""Finer images are resampled: their extra detail is mostly noise, and a patch of them would show too little."""
CENTRES = 4000
HARD_HU = 200.0


def network_input(mr: PreparedMr) -> FloatArray:
    """Each contrast, then a channel that is 0 outside the body and rises from 1 to 2 with depth under the skin."""
    channels = np.zeros((len(mr.contrasts) + 1, *mr.body.shape), np.float32)
    for channel, contrast in zip(channels, mr.contrasts, strict=False):
        np.clip(contrast, -BRIGHTEST, BRIGHTEST, out=channel)
    for depth, body in zip(channels[-1], mr.body, strict=True):
        depth_mm = np.inf if body.all() else ndimage.distance_transform_edt(body, mr.spacing_zyx_mm[1:])
        depth[...] = body * (2 - np.exp(-depth_mm / DEPTH_MM))
    return channels


@dataclass(frozen=True)
class TrainingVolume:
    path: Path
    """Of an array of the network's input, then the CT in `HU_PER_UNIT`, then where the CT is known."""
    centres: IntArray
    """[2, n, 3]: voxels anywhere in the body, and voxels in bone, lung or gas."""

    def channels(self) -> FloatArray:
        return np.load(self.path, mmap_mode="r")


@dataclass(frozen=True)
class TrainingVolumes:
    patients: list[TrainingVolume]
    spacing_zyx_mm: FloatArray
    contrasts: int
    digest: str


@contextmanager
def training_volumes(pairs: Sequence[TrainingPair], finest_mm: float = FINEST_VOXEL_MM) -> Iterator[TrainingVolumes]:
    """They wait on disk, so that a cohort's size does not set the memory needed."""
    spacing = np.maximum(np.median([pair.mr.spacing_zyx_mm for pair in pairs], axis=0), finest_mm)
    random, digest, patients = np.random.default_rng(0), hashlib.sha256(), []
    with tempfile.TemporaryDirectory(prefix="doseready-", ignore_cleanup_errors=True) as scratch:
        with progress.stage("Preparing the training images", 0.0, 0.01):
            for number in progress.each(range(len(pairs))):
                pair = pairs[number]
                pair = pair.on_grid(working_grid(pair.mr, spacing))
                known = pair.known(reach_voxels=3)
                hu = np.maximum(pair.hu, images.AIR_HU)
                channels = np.concatenate([network_input(pair.mr), [hu / HU_PER_UNIT, known]], dtype=np.float16)
                np.save(path := Path(scratch, f"{number}.npy"), channels)
                digest.update(channels.data)
                hard = ndimage.minimum_filter(pair.mask, (1, 5, 5)) & (np.abs(hu) > HARD_HU)
                regions = (pair.mask, hard if hard.any() else pair.mask)
                centres = [random.choice(np.argwhere(region), CENTRES) for region in regions]
                patients.append(TrainingVolume(path, np.array(centres, np.int16)))
        with progress.stage("Training the network", 0.01, 1.0):
            yield TrainingVolumes(patients, spacing, len(pairs[0].mr.contrasts), digest.hexdigest())
