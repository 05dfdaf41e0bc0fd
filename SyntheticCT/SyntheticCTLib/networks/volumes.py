"""Patients as networks see them: [channel, z, y, x] arrays at one voxel size."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import BoolArray, FloatArray, IntArray
from DoseReadyLib.scratch import scratch_folder
from SyntheticCTLib.checksums import checksum_of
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
HARD_HU, CORTEX_HU = 200.0, 800.0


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
    """[n, 3]: the voxels that patches are drawn round."""

    def channels(self) -> FloatArray:
        return np.load(self.path, mmap_mode="r")


@dataclass(frozen=True)
class TrainingVolumes:
    patients: list[TrainingVolume]
    spacing_zyx_mm: FloatArray
    contrasts: int
    digest: str
    checksums: list[str]
    """Of each prepared MR."""


@contextmanager
def training_volumes(pairs: Sequence[TrainingPair]) -> Iterator[TrainingVolumes]:
    """They wait on disk, so that a cohort's size does not set the memory needed."""
    spacing = np.maximum(np.median([pair.mr.spacing_zyx_mm for pair in pairs], axis=0), FINEST_VOXEL_MM)
    random, digest, patients, checksums = np.random.default_rng(0), hashlib.sha256(), [], []
    with scratch_folder() as scratch:
        with progress.stage("Preparing the training images", 0.0, 0.01):
            for number in progress.each(range(len(pairs))):
                pair = pairs[number]
                checksums.append(checksum_of(pair.mr.anatomy))
                pair = pair.on_grid(working_grid(pair.mr, spacing))
                known = pair.known(reach_voxels=3)
                hu = np.maximum(pair.hu, images.AIR_HU)
                channels = np.concatenate([network_input(pair.mr), [hu / HU_PER_UNIT, known]], dtype=np.float16)
                np.save(path := Path(scratch, f"{number}.npy"), channels)
                digest.update(channels.data)
                patients.append(TrainingVolume(path, _centres(hu, pair.mask, random)))
        with progress.stage("Training the network", 0.01, 1.0):
            yield TrainingVolumes(patients, spacing, len(pairs[0].mr.contrasts), digest.hexdigest(), checksums)


def _centres(hu: FloatArray, mask: BoolArray, random: np.random.Generator) -> IntArray:
    """A third each: anywhere; in bone, lung or gas; and in thin or spongy bone, which is rare and hardest to see."""
    hard = ndimage.minimum_filter(mask, (1, 5, 5)) & (np.abs(hu) > HARD_HU)
    faint = hard & (hu > 0) & (ndimage.maximum_filter(hu, (1, 7, 7)) < CORTEX_HU)
    regions = [region if region.any() else mask for region in (mask, hard, faint)]
    return np.concatenate([random.choice(np.argwhere(region), CENTRES) for region in regions], dtype=np.int16)
