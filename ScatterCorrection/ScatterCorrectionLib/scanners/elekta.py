"""Elekta XVI: Heimann .his frames beside _Frames.xml."""

import re
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from DoseReadyLib.errors import InputError
from DoseReadyLib.limits import MOST_FRAMES, require_at_most
from DoseReadyLib.text_tables import LARGEST_TABLE_BYTES, number_in
from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scanners.recording import (
    LONGEST_SIDE,
    VENDORS_PIXEL_MM,
    Frames,
    Recording,
    damaged,
    files_in,
    lost_frames,
    numbered,
    readings,
    shared_shape,
)
from ScatterCorrectionLib.scanners.xml_files import Element, read_xml

FRAME_SUFFIX = ".his"
SOURCE_AXIS_MM, SOURCE_DETECTOR_MM, PANEL_MM = 1000.0, 1536.0, 409.6
SOURCE_AFTER_GANTRY_DEG = 90.0
"""The file gives the angle of the treatment head."""
BORDER_PIXELS = 4
FULL_SCALE = 65536
CUSTOMARY_FULL_SCALE_MAS = 2.56
LEAST_READING = 0.01
"""Of counts, mA or ms. Anything less stands for none."""
_HEADER = struct.Struct("<4s6x6H10xH34x")
_MAGIC, _UNSIGNED_SHORT = b"\x00\x70\x44\x00", 4


def recognises(folder: Path) -> bool:
    return bool(files_in(folder, r"_Frames\.xml|\d+\..*his"))


def read(folder: Path) -> Recording:
    if not (listings := files_in(folder, r"_Frames\.xml")):
        raise InputError(
            f'"{folder}" holds Elekta frames, but not the _Frames.xml with their angles, which XVI writes from '
            "version 5. Copy it too, or convert an older scan with RTK."
        )
    root, files = read_xml(listings[0]), numbered(files_in(folder, r".*\.his"))
    require_at_most(len(listed := root.all("Frame")), MOST_FRAMES, "frames", root.path)
    entries = {int(entry.number("Seq")): entry for entry in listed}
    if len(files) == len(entries):
        # Anonymisers may number the files anew.
        files = dict(zip(sorted(entries), files.values(), strict=True))
    if len(entries) != len(listed) or not files.keys() <= entries.keys():
        raise InputError(
            f'"{root.path}" does not list each of the {len(files)} frames beside it once. Give the files of one scan.'
        )
    exposed = [number for number, entry in sorted(entries.items()) if _is_exposed(entry)]
    present = [number for number in exposed if number in files]
    notes = lost_frames(folder, len(exposed) - len(present), len(exposed), "are missing")
    kept = [entries[number] for number in present]
    if any(entry.text("HasPixelFactor").lower() == "true" for entry in kept):
        notes += ("Some frames have a PixelFactor, which is not applied. Check the HU against the scanner's image.",)
    frames = read_frames([files[number] for number in present])
    geometry = _geometry(kept, frames.shape)
    mas = round((root.optional_number("mA") or 0) * (root.optional_number("ms") or 0) / 1000, 9)
    frames = replace(
        frames,
        angles_rad=geometry.angles_rad,
        shift_mm=float(np.median(geometry.centres_mm[:, 0])),
        mas=readings([mas] * len(kept)),
        kvp=root.optional_number("kV"),
    )
    times_ms = np.array([entry.optional_number("DeltaMs") for entry in kept], float)
    if treated := sum(entry.text("MVOn").lower() == "true" for entry in kept):
        notes += (f"The treatment beam was on in {treated} frames, and adds scatter that no correction here models.",)
    filter_name, air_counts_per_mas = _calibration(folder)
    return Recording(
        frames,
        geometry,
        air_counts_per_mas=air_counts_per_mas,
        elekta_filter=filter_name,
        customary_air_counts_per_mas=FULL_SCALE / CUSTOMARY_FULL_SCALE_MAS,
        border_pixels=BORDER_PIXELS,
        finest_pixel_mm=VENDORS_PIXEL_MM,
        times_s=times_ms / 1000,
        stated={"scanner": "elekta"},
    ).noted(*notes)


def read_frames(files: list[Path]) -> Frames:
    layouts = {file: _layout(file) for file in files}
    shape = shared_shape({file: layout[0] for file, layout in layouts.items()})

    def read_frame(index: int) -> NDArray[np.uint16]:
        stored = np.fromfile(files[index], "<u2", shape[0] * shape[1], offset=layouts[files[index]][1]).reshape(shape)
        # In 16 bits, the negative is FULL_SCALE − stored. The first row is the one nearest the gantry.
        stored[stored == 0] = 1
        return np.negative(stored, out=stored)[::-1]

    return Frames(files[0].parent, read_frame, len(files), shape, saturation=FULL_SCALE - 1)


def _layout(path: Path) -> tuple[tuple[int, int], int]:
    """The frame's shape, and the byte at which its pixels start."""
    with path.open("rb") as file:
        header = file.read(_HEADER.size).ljust(_HEADER.size)
    magic, further_bytes, left, top, right, bottom, count, kind = _HEADER.unpack(header)
    rows, columns, start = bottom - top + 1, right - left + 1, _HEADER.size + further_bytes
    is_frame = (magic, count, kind) == (_MAGIC, 1, _UNSIGNED_SHORT) and 0 < rows == columns <= LONGEST_SIDE
    if not is_frame or path.stat().st_size != start + 2 * rows * columns:
        raise damaged(path, "one square 16-bit Elekta frame")
    return (rows, columns), start


def _is_exposed(entry: Element) -> bool:
    return entry.text("Exposed").lower() != "false" and entry.text("Inactive").lower() != "true"


def _geometry(entries: list[Element], shape: tuple[int, int]) -> Geometry:
    # Some anonymisers strike a letter out of the tags.
    gantry_deg = np.array([entry.number("GantryAngle", "Angle", "antryAngle", "Gantryngle") for entry in entries])
    # The file says where the central ray meets the panel, counted from its middle along its columns and rows.
    centres_mm = [(-entry.number("UCentre", "Uentre"), entry.number("VCentre", "Ventre")) for entry in entries]
    angles_deg = gantry_deg + SOURCE_AFTER_GANTRY_DEG
    return Geometry.circular(angles_deg, shape, PANEL_MM / shape[1], SOURCE_AXIS_MM, SOURCE_DETECTOR_MM, centres_mm)


def _calibration(folder: Path) -> tuple[str | None, float | None]:
    """From XVI's reconstruction settings: the filter, and the counts per mAs of its flood field."""
    filter_name = None
    for file in (file for inner in files_in(folder, "Reconstruction") for file in files_in(inner, r".*\.INI(\.XVI)?")):
        with file.open(encoding="latin-1") as settings:
            values = dict(re.findall(r"^ *(\w+) *= *(\S+)", settings.read(LARGEST_TABLE_BYTES).lower(), re.MULTILINE))
        if not (flood := {"f0": "floodimageopen", "f1": "floodimagefilter"}.get(values.get("kvfilter", ""))):
            continue
        filter_name = values["kvfilter"].upper()
        counts, current_ma, pulse_ms = (number_in(values.get(f"{flood}{n}", "")) or 0 for n in ("norm", "ma", "ms"))
        if min(counts, current_ma, pulse_ms) >= LEAST_READING:
            return filter_name, counts / (current_ma * pulse_ms / 1000)
    return filter_name, None
