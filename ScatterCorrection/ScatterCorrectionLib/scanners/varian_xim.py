"""Varian TrueBeam and its kin: Scan.xml, with .xim frames under Acquisitions and air scans under Calibrations."""

import re
from pathlib import Path

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scanners.recording import (
    VENDORS_PIXEL_MM,
    Frames,
    Recording,
    files_in,
    lost_frames,
    numbered,
    readings,
    shared_shape,
)
from ScatterCorrectionLib.scanners.varian_folders import acquisition_in, acquisitions_in, listing_of
from ScatterCorrectionLib.scanners.xim_files import Xim, read_xim
from ScatterCorrectionLib.scanners.xml_files import Element, read_xml

FRAME_SUFFIX = ".xim"
MM_PER_CM = 10.0
LARGEST_SAG_MM = 2.0
_PROJECTION = r"Proj_\d+.*\.xim"


def recognises(folder: Path) -> bool:
    return bool(acquisitions_in(folder, _PROJECTION))


def read(folder: Path) -> Recording:
    acquisition = acquisition_in(folder, _PROJECTION)
    root, files = read_xml(listing_of(acquisition, "Scan.xml")), numbered(files_in(acquisition, _PROJECTION))
    # The scanner often ends a scan with a file that holds no image.
    found = {number: xim for number, file in files.items() if all((xim := read_xim(file)).shape)}
    total = max(found, default=-1) - min(found, default=0) + 1
    notes = lost_frames(acquisition, total - len(found), total, "are missing or empty")
    images = list(found.values())
    frames, geometry = _frames(images), _geometry(root, images)
    if (along_mm := abs(np.median(geometry.centres_mm[:, 1]))) > LARGEST_SAG_MM:
        notes += (
            f"The detector is shifted by {along_mm:.0f} mm along the axis. The sign of that shift is RTK's, which no "
            "real scan has confirmed: check the image against the scanner's own.",
        )
    seconds, nanoseconds = (
        np.array([xim.optional(name) for xim in images], float) for name in ("StartTime", "StartTimeRemainder")
    )
    air_files = _air_files(root, geometry, frames.kvp)
    return Recording(
        frames,
        geometry,
        air=read_frames(air_files) if air_files else None,
        finest_pixel_mm=VENDORS_PIXEL_MM,
        times_s=seconds - seconds[0] + (nanoseconds - nanoseconds[0]) * 1e-9,
        stated={"scanner": "varian"},
    ).noted(*notes)


def read_frames(files: list[Path]) -> Frames:
    if not (images := [xim for xim in map(read_xim, files) if all(xim.shape)]):
        raise InputError(f'"{files[0]}" holds no image. Export it again.')
    return _frames(images)


def _frames(images: list[Xim]) -> Frames:
    voltages = readings(xim.optional("KVKiloVolts") for xim in images)
    return Frames(
        images[0].path.parent,
        # The first row is the one nearest the gantry.
        lambda index: images[index].pixels()[::-1],
        len(images),
        shared_shape({xim.path: xim.shape for xim in images}),
        angles_rad=_angles_rad(images),
        shift_mm=float(np.median(_lengths_mm(images, "KVDetectorLat"))),
        mas=readings((x.optional("KVMilliAmperes") or 0) * (x.optional("KVMilliSeconds") or 0) / 1000 for x in images),
        chamber=readings(xim.optional("KVNormChamber") for xim in images),
        kvp=None if voltages is None else float(np.median(voltages)),
    )


def _angles_rad(images: list[Xim]) -> FloatArray:
    """Varian's own scale has 180° above the couch, and runs against IEC's."""
    return np.radians([180 - xim.number("KVSourceRtn") for xim in images])


def _lengths_mm(images: list[Xim], name: str) -> FloatArray:
    return np.array([xim.number(name) for xim in images]) * MM_PER_CM


def _geometry(root: Element, images: list[Xim]) -> Geometry:
    each = np.ones(len(images))
    width_mm, height_mm = (float(np.median(_lengths_mm(images, name))) for name in ("PixelWidth", "PixelHeight"))
    return Geometry(
        _angles_rad(images),
        each * root.number("SAD"),
        each * root.number("SID"),
        each * 0,
        np.column_stack([_lengths_mm(images, "KVDetectorLat"), -_lengths_mm(images, "KVDetectorLng")]),
        (width_mm, height_mm),
        images[0].shape,
    )


def _air_files(root: Element, geometry: Geometry, kvp: float | None) -> list[Path]:
    """One frame, or from version 2.7 a set round the circle for each direction, since the bow-tie sags."""
    stem = "Filter" if root.text("Bowtie").lower() == "none" else "FilterBowtie"
    angles_rad = np.unwrap(geometry.angles_rad)
    direction = "CW" if angles_rad[-1] > angles_rad[0] else "CC"
    calibrations = [air for inner in files_in(root.path.parent, "Calibrations") for air in files_in(inner, "AIR-.*")]
    files = sorted(file for air in calibrations for file in air.rglob("*"))
    for name in (rf"{stem}_{direction}.*\.xim", rf"{stem}\.xim"):
        if found := [file for file in files if re.fullmatch(name, file.name, re.IGNORECASE)]:
            newest = max(found, key=lambda file: _fitness(read_xim(file), kvp))
            return [file for file in found if file.parent == newest.parent]
    return []


def _fitness(air: Xim, kvp: float | None) -> tuple[float, float]:
    """Of several calibrations, the newest at the scan's voltage counts."""
    return -round(abs((air.optional("KVKiloVolts") or 0) - (kvp or 0))), air.optional("StartTime") or 0
