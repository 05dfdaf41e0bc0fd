"""Each patient's reference: the CT aligned to the MR, once, before any method runs."""

import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import images
from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.frames import frames_differ
from DoseReadyLib.itk_files import write_transform
from DoseReadyLib.outputs import new_output
from DoseReadyLib.provenance import SIMULATED, provenance_of
from SyntheticCTLib.alignment import GOOD_TISSUE_MATCH
from SyntheticCTLib.checksums import checksum_of
from SyntheticCTLib.cohort import Case
from SyntheticCTLib.pairs import StoredPairs, TrainingPair
from SyntheticCTLib.settings import AlignmentSettings
from SyntheticCTLib.training import aligned_pair
from SyntheticCTLib.validation.work import keep

GOOD_BODY_DICE = 0.95
MOST_BONE_STRAIN_PERCENT = 3.0


@dataclass(frozen=True)
class Reference:
    """The files of one patient in the work folder."""

    case: Case
    folder: Path
    structures: Path | None
    plan: Path | None

    @property
    def record(self) -> Path:
        return self.folder / "record.json"

    @property
    def pair_path(self) -> Path:
        return self.folder / "pair.npz"

    def pair(self) -> TrainingPair:
        return StoredPairs([self.pair_path])[0]

    def ct(self) -> sitk.Image:
        return read_image(self.folder / "aligned.mha", "CT")

    def planning_ct(self) -> sitk.Image:
        return read_image(self.case.ct, "CT")

    def unaligned_hu(self) -> np.ndarray | None:
        """The CT as it was given, at the scored voxels. None if it has coordinates of its own."""
        path = self.folder / "unaligned.npy"
        return np.load(path) if path.exists() else None

    def mr_to_ct(self) -> sitk.Transform:
        return sitk.ReadTransform(str(self.folder / "transform.h5"))


def make_reference(reference: Reference, settings: AlignmentSettings) -> None:
    warnings.filterwarnings("ignore", module="pydicom")
    if provenance_of(reference.planning_ct()).is_stopping_power:
        raise InputError(f'CT "{reference.case.ct}" holds stopping power, and methods are compared in HU only.')
    began = time.perf_counter()
    pair, alignment = aligned_pair(reference.case, settings)
    seconds, ct, grid = time.perf_counter() - began, reference.planning_ct(), pair.mr.grid
    doubts = {
        "its tissues match poorly": alignment.tissue_match < GOOD_TISSUE_MATCH,
        "its outlines differ": alignment.body_dice < GOOD_BODY_DICE,
        "its bone had to be deformed": alignment.bone_strain_percent > MOST_BONE_STRAIN_PERCENT,
    }
    record = {
        "alignment": alignment.summary() | {"seconds": seconds},
        "flags": [doubt for doubt, holds in doubts.items() if holds],
        "simulated": SIMULATED in provenance_of(grid).notes,
        "contrasts": pair.mr.names,
        "checksums": [checksum_of(voxels) for voxels in (pair.mr.anatomy, images.hu_of(ct))],
    }
    with new_output(reference.folder, overwrite=True) as draft:
        draft.mkdir()
        pair.save(draft / reference.pair_path.name)
        write_image(alignment.ct, draft / "aligned.mha")
        if reference.structures or reference.plan:
            write_transform(alignment.transform, draft / "transform.h5")
        if not frames_differ(provenance_of(grid), provenance_of(ct)) and images.coverage(ct, grid)[pair.mask].any():
            unaligned = images.resample(without_couch(ct, ct_body(ct)), grid, images.AIR_HU)
            np.save(draft / "unaligned.npy", images.hu_of(unaligned)[pair.mask])
        keep(record, draft / reference.record.name)
