"""Scanners' export folders, written from the formats' descriptions. Testing/Accuracy/scanners.py has RTK read them too.

Frames are given as the files order them: seen from the source, with the gantry at the top.
"""

import struct
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from ScatterCorrectionLib.geometry import Geometry
from ScatterCorrectionLib.scanners.rtk_geometry import write_geometry
from Testing.ScatterCorrection.ellipsoids import exact_projections, phantom

UID = "2.25.1"


def flexing(angles_deg, shape, pixel_mm, distance_mm=1536.0, shift_mm=0.0, flex_mm=1.0):
    angles_rad = np.radians(angles_deg)
    centres_mm = np.column_stack([shift_mm + flex_mm * np.sin(angles_rad), flex_mm * (0.5 + np.cos(angles_rad))])
    return Geometry.circular(angles_deg, shape, pixel_mm, 1000.0, distance_mm, centres_mm)


def shadows(geometry, width_mm=180.0):
    """The phantom's line integrals."""
    return exact_projections(phantom(width_mm), geometry, rays_per_side=1)


def bow_tie(geometry):
    return np.broadcast_to(0.15 + 0.85 * np.exp(-((geometry.columns_mm()[0] / 130) ** 2)), geometry.shape)


def his_bytes(counts):
    rows, columns = counts.shape
    header = bytearray(100)
    struct.pack_into("<3HI6H", header, 0, 0x7000, 68, 100, 100 + 2 * counts.size, 32, 1, 1, columns, rows, 1)
    struct.pack_into("<H", header, 32, 4)
    return bytes(header) + (65536 - np.clip(np.rint(counts), 1, 65536)).astype("<u2").tobytes()


def write_elekta(folder, geometry, frames, current_ma=40, pulse_ms=40, kvp=120, flood_counts=None, changes=None):
    """`flood_counts` are those of the calibration, at 25 mA and 20 ms. `changes` maps a frame's index to tags."""
    folder.mkdir(parents=True)
    entries = []
    for index, counts in enumerate(frames):
        (folder / f"{index + 1:05}.{UID}.his").write_bytes(his_bytes(counts))
        tags = {"Seq": index + 1, "DeltaMs": 182 * index, "HasPixelFactor": False, "PixelFactor": 0}
        tags |= {"GantryAngle": (np.degrees(geometry.angles_rad[index]) - 90 + 180) % 360 - 180}
        tags |= {"Exposed": True, "MVOn": False, "UCentre": -geometry.centres_mm[index, 0]}
        tags |= {"VCentre": geometry.centres_mm[index, 1], "Inactive": False} | (changes or {}).get(index, {})
        entries.append(f"<Frame>{_tags(tags)}</Frame>\n")
    image = _tags({"kV": kvp, "mA": current_ma, "ms": pulse_ms})
    (folder / "_Frames.xml").write_text(
        '<?xml version="1.0" encoding="utf-8"?>\n<ProjectionSet><Patient><ID>PATIENT-ID</ID></Patient>'
        f"<Image>{image}</Image><Frames>\n{''.join(entries)}</Frames></ProjectionSet>"
    )
    if flood_counts:
        (folder / "Reconstruction").mkdir()
        (folder / "Reconstruction" / f"{UID}.INI").write_text(
            "[RECONSTRUCTION]\nKVFilter=F1\nFloodImageOpenNorm=43302.0000\nFloodImageOpenMA=20\nFloodImageOpenMS=20\n"
            f"FloodImageFilterNorm={flood_counts:.4f}\nFloodImageFilterMA=25\nFloodImageFilterMS=20\n"
        )
    return folder


def compressed(counts):
    """Varian's table of sizes, and its stream."""
    width, flat = counts.shape[1], np.rint(counts).astype(np.int64).ravel()
    differences = flat[width + 1 :] - flat[width:-1] - flat[1:-width] + flat[: -width - 1]
    codes = (np.abs(differences) > 127).astype(np.uint8) + (np.abs(differences) > 32767)
    words = differences.astype("<i4").view(np.uint8).reshape(-1, 4)
    stream = flat[: width + 1].astype("<i4").tobytes() + words[np.arange(4) < (1 << codes)[:, None]].tobytes()
    table = np.append(codes, [0] * (-len(codes) % 4)).reshape(-1, 4) @ [1, 4, 16, 64]
    return table.astype(np.uint8).tobytes(), stream


def xim_bytes(counts, properties, is_compressed=True):
    def counted(data):
        return struct.pack("<i", len(data)) + data

    data = b"\0VMS.XI\0" + struct.pack("<6i", 0, *counts.shape[::-1], 20, 4, is_compressed)
    if is_compressed:
        data += b"".join(map(counted, compressed(counts))) + struct.pack("<i", 4 * counts.size)
    else:
        data += counted(np.rint(counts).astype("<i4").tobytes())
    data += struct.pack("<4i", 2, 0, 0, len(properties))
    for name, value in properties.items():
        data += counted(name.encode())
        if isinstance(value, str):
            data += struct.pack("<i", 2) + counted(value.encode())
        else:
            data += struct.pack("<ii", 0, value) if isinstance(value, int) else struct.pack("<id", 1, value)
    return data


def xim_properties(geometry, index, chamber=100_000, current_ma=20.0, pulse_ms=20.0, kvp=125.0):
    seconds, part = divmod(1000.9 + index / 15, 1)
    return {
        "KVCollimatorShape": "Half Fan V1",
        "KVSourceRtn": (180 - np.degrees(geometry.angles_rad[index])) % 360,
        "KVDetectorLat": geometry.centres_mm[index, 0] / 10,
        "KVDetectorLng": -geometry.centres_mm[index, 1] / 10,
        "PixelWidth": geometry.pixel_mm[0] / 10,
        "PixelHeight": geometry.pixel_mm[1] / 10,
        "KVKiloVolts": kvp,
        "KVMilliAmperes": float(current_ma),
        "KVMilliSeconds": pulse_ms,
        "KVNormChamber": int(chamber),
        "StartTime": int(seconds),
        "StartTimeRemainder": round(part * 1e9),
    }


def write_truebeam(folder, geometry, frames, air=None, **per_frame):
    """`air` maps names to files' bytes. `per_frame` are lists of arguments of `xim_properties`."""
    acquisition = folder / "Acquisitions" / "1"
    acquisition.mkdir(parents=True)
    for index, counts in enumerate(frames):
        properties = xim_properties(geometry, index, **{name: values[index] for name, values in per_frame.items()})
        (acquisition / f"Proj_{index:05}.xim").write_bytes(xim_bytes(counts, properties))
    for name, data in (air or {}).items():
        calibration = folder / "Calibrations" / "AIR-Half-Bowtie-125KV" / "Current"
        calibration.mkdir(parents=True, exist_ok=True)
        (calibration / name).write_bytes(data)
    tags = {"SAD": geometry.source_axis_mm[0], "SID": geometry.source_detector_mm[0], "Bowtie": "Half"}
    (folder / "Scan.xml").write_text(
        f'<?xml version="1.0"?>\n<Scan xmlns="urn:scan"><Acquisitions>{_tags(tags)}</Acquisitions></Scan>'
    )
    return folder


def hnd_bytes(counts, geometry, index, chamber=1000.0):
    numbers = np.zeros(41)
    numbers[[23, 24, 29, 33, 34]] = *geometry.pixel_mm, 125, np.degrees(geometry.angles_rad[index]), chamber
    header = struct.pack("<120s2I8x16x12x4x41d", b"VARIAN_VA_INTERNAL_HND_1.0", *counts.shape[::-1], *numbers)
    return header.ljust(1024, b"\0") + b"".join(compressed(counts))


def write_obi(folder, geometry, frames, chambers=None):
    """It states one shift for all frames."""
    (folder / "Scan0").mkdir(parents=True)
    for index, counts in enumerate(frames):
        chamber = 1000.0 if chambers is None else chambers[index]
        (folder / "Scan0" / f"Proj_{index:05}.hnd").write_bytes(hnd_bytes(counts, geometry, index, chamber))
    u_mm, v_mm = geometry.centres_mm[0]
    is_half = abs(u_mm) > 50
    tags = {"CalibratedSAD": geometry.source_axis_mm[0], "CalibratedSID": geometry.source_detector_mm[0]}
    tags |= {"CalibratedDetectorOffsetX": u_mm + 148 * is_half, "CalibratedDetectorOffsetY": -v_mm}
    tags |= {"DetectorPosLat": -148, "FanType": "HalfFan" if is_half else "FullFan"}
    (folder / "ProjectionInfo.xml").write_text(f'<?xml version="1.0"?>\n<ProjectionInfo>{_tags(tags)}</ProjectionInfo>')
    return folder


def write_stack(path, values, pixel_mm):
    """Centred, with the rows as `Geometry` counts them."""
    image = sitk.GetImageFromArray(values)
    image.SetSpacing([*pixel_mm, 1])
    image.SetOrigin([*(-(np.array(values.shape[:0:-1]) - 1) / 2 * pixel_mm), 0])
    sitk.WriteImage(image, path)
    return path


def write_plain_rtk(folder, geometry, values):
    folder.mkdir(parents=True)
    write_geometry(geometry, folder / "geometry.xml")
    write_stack(folder / "projections.mha", values, geometry.pixel_mm)
    return folder


def examples(folder, count=24, side=48):
    """One of each vendor's, with a shifted detector, by name: the folder and the geometry that it was made with."""
    angles_deg = np.linspace(-100, 260, count, endpoint=False)
    elekta = flexing(angles_deg, (side, side), 409.6 / side, shift_mm=-115)
    truebeam = flexing(angles_deg[::-1], (side * 3 // 4, side), 397.312 / side, 1500, shift_mm=-160)
    obi = replace(truebeam, centres_mm=np.tile([-147.4, 1.3], (count, 1)))
    air = 60_000 * bow_tie(truebeam)
    calibration = {"FilterBowtie.xim": xim_bytes(air / 4, xim_properties(truebeam, 0, chamber=25_000))}

    def counts(geometry, air):
        return air * np.exp(-shadows(geometry)[:, ::-1])

    return {
        "Elekta": (write_elekta(folder / "elekta", elekta, counts(elekta, 60_000), flood_counts=18_750), elekta),
        "TrueBeam": (write_truebeam(folder / "truebeam", truebeam, counts(truebeam, air), calibration), truebeam),
        "OBI": (write_obi(folder / "obi", obi, counts(obi, 200_000)), obi),
    }


def _tags(values):
    return "".join(f"<{name}>{value}</{name}>" for name, value in values.items())
