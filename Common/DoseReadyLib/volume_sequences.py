"""A Slicer volume sequence (.seq.nrrd): volumes on one grid, which ITK reads as the components of one image."""

import json
from collections.abc import Sequence
from pathlib import Path

import SimpleITK as sitk

from DoseReadyLib.image_checks import require_size_within_limit
from DoseReadyLib.image_files import image_suffix, kept_in_header, read_header, read_voxels
from DoseReadyLib.images import AIR_HU, index_to_patient
from DoseReadyLib.limits import MOST_PHASES, require_at_most
from DoseReadyLib.provenance import METADATA_KEY, provenance_of, with_provenance
from DoseReadyLib.regridding import is_sheared, without_shear


def frame_count(path: Path) -> int:
    """1 for any file that is not a sequence."""
    if image_suffix(path) not in (".nrrd", ".nhdr"):
        return 1
    reader = read_header(path)
    is_sequence = ".seq." in path.name.lower() or any(" index " in key for key in reader.GetMetaDataKeys())
    if not is_sequence or reader.GetDimension() != 3:
        return 1
    require_at_most(reader.GetNumberOfComponents(), MOST_PHASES, "phases", path)
    require_size_within_limit((*reader.GetSize(), reader.GetNumberOfComponents()), str(path))
    return int(reader.GetNumberOfComponents())


def read_frame(path: Path, index: int) -> sitk.Image:
    """One CT of a sequence. The format interleaves the frames, so all are in memory for a moment."""
    frames = read_voxels(read_header(path), path)
    frame = with_provenance(sitk.VectorIndexSelectionCast(frames, index), provenance_of(frames))
    return without_shear(frame, AIR_HU) if is_sheared(frame) else frame


def write_sequence(frames: Sequence[sitk.Image], path: Path) -> None:
    """Of images on one grid. ITK would write them as a vector image, which Slicer does not open as a sequence."""
    *steps_mm, origin_mm = (f"({','.join(map(repr, one))})" for one in index_to_patient(frames[0])[:3].T.tolist())
    lines = [
        "NRRD0005",
        "type: float",
        "dimension: 4",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, frames[0].GetSize()))} {len(frames)}",
        f"space directions: {' '.join(steps_mm)} none",
        "kinds: domain domain domain list",
        'labels: "" "" "" "phase"',
        "endian: little",
        "encoding: raw",
        f"space origin: {origin_mm}",
        "axis 3 index type:=numeric",
        f"axis 3 index values:={' '.join(map(str, range(len(frames))))}",
        f"{METADATA_KEY}:=" + json.dumps(kept_in_header(provenance_of(frames[0]))).replace("\\", "\\\\"),
    ]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode("ascii"))
        for frame in frames:
            file.write(sitk.GetArrayViewFromImage(frame).astype("<f4").tobytes())
