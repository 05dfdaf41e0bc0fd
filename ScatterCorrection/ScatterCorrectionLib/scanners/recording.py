"""What every format's reader gives: frames that are decoded on demand, and what the files say about them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.limits import MOST_FRAMES, require_at_most
from DoseReadyLib.provenance import Provenance
from ScatterCorrectionLib.geometry import Geometry

LONGEST_SIDE = 8192
"""Of a frame, in pixels."""
MOST_LOST_FRAMES = 0.25
VENDORS_PIXEL_MM = 0.8
"""Half a millimetre at the isocentre, which is finer than any dose grid."""


@dataclass(frozen=True, eq=False)
class Frames:
    source: Path
    read: Callable[[int], NDArray[Any]]
    """[row, column] as `Geometry` counts them. Counts grow with the dose."""
    count: int
    shape: tuple[int, int]
    angles_rad: FloatArray | None = None
    shift_mm: float | None = None
    """Of the detector, along u."""
    mas: FloatArray | None = None
    chamber: FloatArray | None = None
    """The readings of a monitor chamber at the tube."""
    kvp: float | None = None
    saturation: float = np.inf

    def cropped(self, rows: slice, columns: slice) -> "Frames":
        shape = len(range(self.shape[0])[rows]), len(range(self.shape[1])[columns])
        return replace(self, read=lambda index: self.read(index)[rows, columns], shape=shape)


@dataclass(frozen=True, eq=False)
class Recording:
    frames: Frames
    geometry: Geometry
    holds_counts: bool = True
    air: Frames | None = None
    air_counts: float | None = None
    """Set where we wrote the counts, which then need no repair: what an `air` of 1 stands for."""
    air_counts_per_mas: float | None = None
    """From the scanner's calibration, where it has already divided the frames by its air scan."""
    customary_air_counts_per_mas: float = 0.0
    elekta_filter: str | None = None
    border_pixels: int = 0
    """At each edge of the panel, which hold no image."""
    tilts: FloatArray | None = None
    """[frame, (RTK's out-of-plane angle in rad, its in-plane angle, the source's offset along u in mm)]. With them
    `geometry` holds RTK's other parameters, and is not yet upright."""
    finest_pixel_mm: float = 0.0
    """Finer pixels are binned by default."""
    times_s: FloatArray | None = None
    provenance: Provenance = field(default_factory=Provenance)
    stated: dict[str, Any] = field(default_factory=dict)
    """Further fields of the `Scan`."""

    def cropped(self, rows: slice, columns: slice) -> "Recording":
        frames, geometry = self.frames.cropped(rows, columns), self.geometry
        centres_mm = [geometry.columns_mm()[:, columns].mean(axis=1), geometry.rows_mm()[:, rows].mean(axis=1)]
        return replace(
            self,
            frames=frames,
            air=self.air.cropped(rows, columns) if self.air else None,
            geometry=replace(geometry, centres_mm=np.column_stack(centres_mm), shape=frames.shape),
        )

    def noted(self, *notes: str) -> "Recording":
        return replace(self, provenance=replace(self.provenance, notes=(*self.provenance.notes, *notes)))


def files_in(folder: Path, name: str) -> list[Path]:
    """Those whose whole name matches the expression, in any letter case. Hidden ones are macOS's or a copy tool's."""
    entries = folder.iterdir() if folder.is_dir() else ()
    return sorted(e for e in entries if re.fullmatch(name, e.name, re.IGNORECASE) and not e.name.startswith("."))


def numbered(files: Iterable[Path]) -> dict[int, Path]:
    """By the first number in their names, in its order."""
    found: dict[int, Path] = {}
    for file in files:
        if (digits := re.search(r"\d+", file.name)) and found.setdefault(int(digits[0]), file) != file:
            raise InputError(
                f'"{file.parent}" holds two files for one frame, {found[int(digits[0])].name} and {file.name}. '
                "Keep one scan in a folder, and no copies."
            )
        require_at_most(len(found), MOST_FRAMES, "frames", file.parent)
    return dict(sorted(found.items()))


def lost_frames(source: Path, lost: int, total: int, why: str) -> tuple[str, ...]:
    """The note on a few, and the refusal of many."""
    if not total:
        raise InputError(f'"{source}" holds no exposed frame. Copy or export the whole scan again.')
    if lost > MOST_LOST_FRAMES * total:
        raise InputError(f'Of the {total} frames of "{source}", {lost} {why}. Copy or export the whole scan again.')
    return (f"Frames that {why} are left out: {lost} of {total}.",) if lost else ()


def damaged(path: Path, kind: str) -> InputError:
    return InputError(f'"{path}" is truncated or damaged, or is not {kind}. Copy or export it again.')


def shared_shape(shapes: dict[Path, tuple[int, int]]) -> tuple[int, int]:
    (first, shape), *_ = shapes.items()
    for path, other in shapes.items():
        if other != shape:
            raise InputError(
                f'"{path}" has {other[1]} × {other[0]} pixels, but {first.name} has {shape[1]} × {shape[0]}. '
                "Keep one scan in a folder."
            )
    return shape


def readings(values: Iterable[float | None]) -> FloatArray | None:
    """Of tube output, with 0 for a frame that lacks one. None if most do."""
    found = np.array([value if value and 0 < value < 1e30 else 0.0 for value in values])
    return found if np.median(found) > 0 else None
