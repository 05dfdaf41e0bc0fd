"""Scans read by RTK and by us, and RTK's projections on a tilted detector."""

import json
import shutil

import numpy as np

from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.scanners.reading import read_recording, read_scan
from ScatterCorrectionLib.scanners.rtk import write_scan
from Testing.Benchmarks._peers import run_peer
from Testing.Benchmarks._rtk import RTK_VERSION, rtk_python
from Testing.figures import ROOT, markdown_table, real_data
from Testing.ScatterCorrection.ellipsoids import Ellipsoid, exact_projections
from Testing.ScatterCorrection.scanners import exports

SCRIPT = ROOT / "Testing/Benchmarks/_rtk_scans_script.py"
# From the scanner's frame to the one in which RTK reconstructs each kind of scan.
AXES = {
    "rtk": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "varian": [[1, 0, 0], [0, 0, -1], [0, -1, 0]],
    "elekta": [[0, 1, 0], [0, 0, -1], [1, 0, 0]],
}
BALLS = [Ellipsoid("", centre, (9, 9, 9), 1000) for centre in [(55, -20, -45), (-30, 50, 0), (-40, -45, 45)]]
# Out-of-plane and in-plane angles in degrees, and the source's offsets in mm.
TILTS = {
    "Upright, with the source above the plane": (0, 0, 0, 6),
    "Tilted by 3° and turned by 2°, source 25 mm aside": (3, 2, 25, -4),
    "On its side": (0, 90, 0, 0),
}


def measure(work):
    shutil.rmtree(work)
    vendors = exports.examples(work, count=12, side=256)
    cases = {f"{name}, written from the description": folder for name, (folder, _) in vendors.items()}
    cases |= _real_cases(work)
    write_scan(read_scan(vendors["TrueBeam"][0]), work / "ours")
    cases["RTK's format, written by DoseReady"] = work / "ours"
    tilted = {name: _scene(work / f"tilted{index}", *tilt) for index, (name, tilt) in enumerate(TILTS.items())}
    jobs = [("read", str(one)) for one in cases.values()] + [("project", str(one)) for one in tilted.values()]
    run_peer(rtk_python(), SCRIPT, json.dumps(jobs))
    return "\n\n".join(
        [
            f"The same files, read by RTK {RTK_VERSION} and by DoseReady: the largest difference in any pixel, and in "
            "where 100 points of the patient fall on any frame. RTK's axes are turned as in "
            "[the table of conventions](scatter-correction.md#conventions). The real frame is from TIGRE, and the "
            "real _Frames.xml from RTK's test data; its frames are generated. No whole real scan was available.",
            markdown_table(
                ["Files", "Pixels", "Counts", "Position (mm)"], [[name, *_beside_rtk(f)] for name, f in cases.items()]
            ),
            "Three balls, projected by RTK in 12 views on pixels of 1.2 × 1.5 mm. The largest error of a shadow's "
            "centre and of its sum, after reading, against the closed form on the upright detector:",
            markdown_table(
                ["Detector", "Centre (mm)", "Sum (%)"], [[name, *_shadow_errors(f)] for name, f in tilted.items()]
            ),
        ]
    )


def _real_cases(work):
    data = real_data("cbct")
    geometry = exports.flexing(np.arange(6), (256, 256), 1.6, 1500)
    varian = exports.write_truebeam(work / "real-varian", geometry, [])
    shutil.copyfile(data / "FilterBowtie.xim", varian / "Acquisitions/1/Proj_00000.xim")
    elekta = exports.write_elekta(work / "real-elekta", geometry, 50_000 * np.exp(-exports.shadows(geometry)))
    shutil.copyfile(data / "elekta_Frames_first6.xml", elekta / "_Frames.xml")
    return {"A real TrueBeam frame": varian, "A real _Frames.xml": elekta}


def _beside_rtk(folder):
    recording, theirs = read_recording(folder), np.load(folder / "rtk.npz")
    kind = "rtk" if (folder / "geometry.xml").exists() else recording.stated["scanner"]
    if border := recording.border_pixels:
        recording = recording.cropped(slice(border, -border), slice(border, -border))
    frames, geometry = recording.frames, recording.geometry
    values = np.array([frames.read(index) for index in range(frames.count)])
    points_mm = np.random.default_rng(0).uniform(-120, 120, (3, 100))
    found = theirs["matrices"] @ np.vstack([AXES[kind] @ points_mm, np.ones(100)])
    columns, rows = (found[:, :2] / found[:, 2:]).transpose(1, 0, 2)
    if kind != "rtk":
        values, rows = values[:, ::-1], geometry.shape[0] - 1 - rows
    u_mm, v_mm = _falls_at(geometry, points_mm)
    gaps_mm = np.hypot(
        geometry.columns_mm()[:, :1] + columns * geometry.pixel_mm[0] - u_mm,
        geometry.rows_mm()[:, :1] + rows * geometry.pixel_mm[1] - v_mm,
    )
    return f"{values.size:,}", f"{np.abs(values - theirs['values']).max():g}", f"{gaps_mm.max():.4f}"


def _falls_at(geometry, points_mm):
    """u and v as [frame, point]."""
    x, y, z = (points_mm - geometry.sources_mm()[:, :, None]).transpose(1, 0, 2)
    cos, sin = np.cos(geometry.angles_rad)[:, None], np.sin(geometry.angles_rad)[:, None]
    scale = geometry.source_detector_mm[:, None] / (y * cos - x * sin)
    return (x * cos + y * sin) * scale, z * scale


def _scene(folder, *tilt):
    folder.mkdir()
    scene = {
        "projections": [[1000, 1500, angle, 7 + np.sin(angle), -3, *tilt] for angle in range(5, 360, 30)],
        "shape": [240, 300],
        "pixel_mm": [1.2, 1.5],
        "origin_mm": [-175, -182],
        "ellipsoids": [[np.dot(AXES["rtk"], b.centre_mm).tolist(), b.radii_mm, WATER_MU_PER_MM] for b in BALLS],
    }
    (folder / "scene.json").write_text(json.dumps(scene))
    return folder


def _shadow_errors(folder):
    scan = read_scan(folder)
    geometry, gaps_mm, ratios = scan.geometry, [], []
    u_mm, v_mm = geometry.columns_mm()[:, None], geometry.rows_mm()[:, :, None]
    for ball in BALLS:
        u_centre, v_centre = (at[:, :, None] for at in _falls_at(geometry, np.array(ball.centre_mm)[:, None]))
        near = np.hypot(u_mm - u_centre, v_mm - v_centre) < 20
        found, exact = (
            np.array([(values * near * weight).sum(axis=(1, 2)) for weight in (1, u_mm, v_mm)])
            for values in (scan.line_integrals, exact_projections([ball], geometry, rays_per_side=3))
        )
        gaps_mm.append(np.hypot(*(found[1:] / found[0] - exact[1:] / exact[0])))
        ratios.append(found[0] / exact[0])
    return f"{np.max(gaps_mm):.2f}", f"{100 * np.abs(np.array(ratios) - 1).max():.1f}"
