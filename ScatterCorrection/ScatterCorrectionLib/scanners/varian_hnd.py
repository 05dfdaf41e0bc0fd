"""Varian On-Board Imager: ProjectionInfo.xml, with .hnd frames under Scan0."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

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
from ScatterCorrectionLib.scanners.varian_folders import acquisition_in, acquisitions_in, listing_of
from ScatterCorrectionLib.scanners.xml_files import read_xml

FRAME_SUFFIX = ".hnd"
_PROJECTION = r"Proj_\d+.*\.hnd"
_KIND = "a Varian .hnd frame"
_HEADER = np.dtype(
    {
        "names": ["columns", "rows", "width_mm", "height_mm", "kvp", "source_deg", "chamber"],
        "formats": ["<u4", "<u4", "<f8", "<f8", "<f8", "<f8", "<f8"],
        "offsets": [120, 124, 352, 360, 400, 432, 440],
        "itemsize": 1024,
    }
)


def recognises(folder: Path) -> bool:
    return bool(acquisitions_in(folder, _PROJECTION))


def read(folder: Path) -> Recording:
    acquisition = acquisition_in(folder, _PROJECTION)
    root, files = read_xml(listing_of(acquisition, "ProjectionInfo.xml")), numbered(files_in(acquisition, _PROJECTION))
    total = max(files) - min(files) + 1
    notes = lost_frames(acquisition, total - len(files), total, "are missing")
    frames, headers = read_frames(list(files.values())), _headers(list(files.values()))
    shift_mm = root.number("DetectorPosLat") if root.text("FanType").lower() == "halffan" else 0.0
    centre_mm = (root.number("CalibratedDetectorOffsetX") + shift_mm, -root.number("CalibratedDetectorOffsetY"))
    each = np.ones(len(files))
    geometry = Geometry(
        np.radians(headers["source_deg"]),
        each * root.number("CalibratedSAD"),
        each * root.number("CalibratedSID"),
        each * 0,
        each[:, None] * centre_mm,
        (float(np.median(headers["width_mm"])), float(np.median(headers["height_mm"]))),
        frames.shape,
    )
    return Recording(frames, geometry, finest_pixel_mm=VENDORS_PIXEL_MM, stated={"scanner": "varian"}).noted(*notes)


def read_frames(files: list[Path]) -> Frames:
    from ScatterCorrectionLib.scanners.varian_compression import decompressed

    headers = _headers(files)
    shape = shared_shape({file: (int(h["rows"]), int(h["columns"])) for file, h in zip(files, headers, strict=True)})
    stream_start = _HEADER.itemsize + (shape[0] - 1) * shape[1] // 4

    def read_frame(index: int) -> NDArray[np.int32]:
        data = files[index].read_bytes()
        try:
            # The first row is the one nearest the gantry.
            return decompressed(data[_HEADER.itemsize : stream_start], data[stream_start:], shape)[::-1]
        except ValueError as error:
            raise damaged(files[index], _KIND) from error

    voltages = readings(headers["kvp"])
    return Frames(
        files[0].parent,
        read_frame,
        len(files),
        shape,
        angles_rad=np.radians(headers["source_deg"]),
        chamber=readings(headers["chamber"]),
        kvp=None if voltages is None else float(np.median(voltages)),
    )


def _headers(files: list[Path]) -> NDArray[np.void]:
    headers = np.zeros(len(files), _HEADER)
    for index, file in enumerate(files):
        found = np.fromfile(file, _HEADER, 1)
        is_frame = len(found) and all(1 < found[0][side] <= LONGEST_SIDE for side in ("rows", "columns"))
        if not (is_frame and abs(found[0]["source_deg"]) <= 720):
            raise damaged(file, _KIND)
        headers[index] = found[0]
    return headers
