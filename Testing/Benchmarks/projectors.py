"""FDK and forward projection, beside RTK's and plastimatch's."""

import shutil
import subprocess

import numpy as np
import SimpleITK as sitk

from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.reconstruction.coverage import field_of_view
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.projectors import back_project, project
from ScatterCorrectionLib.scan import WATER_MU_PER_MM
from ScatterCorrectionLib.scanners.reading import read_scan
from ScatterCorrectionLib.scanners.rtk import write_scan
from Testing.Benchmarks._peers import timed
from Testing.Benchmarks._rtk import RTK_VERSION
from Testing.Benchmarks._rtk_projectors import prepare, rtk_projections, rtk_volume, run_rtk
from Testing.figures import markdown_table
from Testing.ScatterCorrection.ellipsoids import exact_projections, exact_scan, phantom, voxelised

FRAMES, RTK_STRIDE = 640, 16
GRID = Grid((256,) * 3, (1.0,) * 3)
GEOMETRY = Geometry.circular((np.arange(FRAMES) + 0.3) * 360 / FRAMES, (512, 512), 0.8, source_detector_mm=1500.0)
PHANTOM = phantom(length_mm=250.0)


def measure(work, repeats=2):
    scratch = work / "scratch"
    scratch.mkdir(exist_ok=True)
    # Columns of exact zeros would be skipped, which RTK does not do.
    mu, scan = voxelised(PHANTOM, GRID) + np.float32(1e-9), exact_scan(PHANTOM, GEOMETRY, rays_per_side=1)
    few = scan.of_frames(slice(None, None, RTK_STRIDE))
    rtk_fdk, rtk_forward = run_rtk(
        [
            ["fdk", prepare(scratch / "fdk", GRID, few.geometry, projections=few.line_integrals)],
            ["project", prepare(scratch / "forward", GRID, few.geometry, mu=mu)],
        ]
    )
    seen = field_of_view(GEOMETRY, GRID)
    body = seen & (mu > 1e-6)
    exact = exact_projections(PHANTOM, few.geometry, rays_per_side=3)

    def in_hu(volume):
        return f"{np.abs(volume - mu)[body].mean() * 1000 / WATER_MU_PER_MM:.1f} HU"

    def in_mm(projections):
        return f"{np.sqrt(np.mean((projections - exact) ** 2)) / WATER_MU_PER_MM:.3f} mm"

    def with_files():
        volume = fdk(read_scan(scratch / "scan"), GRID)
        sitk.WriteImage(sitk.GetImageFromArray(volume), scratch / "ours.mha")
        return volume

    write_scan(scan, scratch / "scan", overwrite=True)
    of_few = fdk(few, GRID)
    back_project(project(mu, GRID, few.geometry.of_frames(slice(1))), GRID, few.geometry.of_frames(slice(1)))
    volume, our_fdk = timed(lambda: fdk(scan, GRID), repeats)
    from_files, our_files = timed(with_files, 1)
    projections, our_forward = timed(lambda: project(mu, GRID, GEOMETRY), repeats)
    our_back = timed(lambda: back_project(projections, GRID, GEOMETRY), 1)[1]
    theirs, plastimatch = plastimatch_fdk(scan, scratch / "plastimatch")
    version = subprocess.run(["plastimatch", "--version"], capture_output=True, text=True).stdout.split()[-1]
    # plastimatch's values are on a scale of its own.
    theirs = np.polyval(np.polyfit(theirs[body][::97], mu[body][::97], 1), theirs)

    def row(job, tool, took, ours, error, scale=1):
        wall_s, cpu_s = took.wall_s * scale, took.cpu_s * scale
        return [job, tool, f"{wall_s:.1f}", f"{cpu_s:.1f}", f"{wall_s / ours.wall_s:.1f}", error]

    rtk, count = f"RTK {RTK_VERSION}", len(few.geometry)
    rows = [
        row("FDK", "DoseReady", our_fdk, our_fdk, f"{in_hu(volume)}; {in_hu(of_few)} from {count} frames"),
        row("FDK", rtk, rtk_fdk, our_fdk, f"{in_hu(rtk_volume(scratch / 'fdk'))} from {count} frames", RTK_STRIDE),
        row("FDK, file to file", "DoseReady", our_files, our_files, in_hu(from_files)),
        row("FDK, file to file", f"plastimatch {version}", plastimatch, our_files, f"{in_hu(theirs)}, once rescaled"),
        row("Projection", "DoseReady", our_forward, our_forward, in_mm(projections[::RTK_STRIDE])),
        row(
            "Projection",
            f"{rtk}, Joseph",
            rtk_forward,
            our_forward,
            in_mm(rtk_projections(scratch / "forward")),
            RTK_STRIDE,
        ),
        row("Back projection", "DoseReady", our_back, our_back, ""),
    ]
    shutil.rmtree(scratch)
    return (
        f"{FRAMES} frames of 512² pixels of 0.8 mm, and 256³ voxels of 1 mm, of a phantom of ellipsoids. RTK is timed "
        f"on {count} frames, and its times are multiplied by {RTK_STRIDE}. Imports and compiling are left out. "
        f"DoseReady's FDK skips the {1 - seen[128].mean():.0%} of the voxels that lie outside the field's circle. A "
        "volume's error is the mean absolute one in the body; a projection's is the root mean square against the "
        "closed form, in mm of water.\n\n"
    ) + markdown_table(["Job", "Tool", "Wall (s)", "CPU (s)", "Wall over ours", "Error"], rows)


def plastimatch_fdk(scan, folder):
    """It reads a picture and a projection matrix for each frame. Its rows run from head to foot."""
    (folder / "frames").mkdir(parents=True, exist_ok=True)
    (rows, columns), axis_mm, detector_mm = GEOMETRY.shape, GEOMETRY.source_axis_mm[0], GEOMETRY.source_detector_mm[0]
    for index, (frame, angle) in enumerate(zip(scan.line_integrals, GEOMETRY.angles_rad, strict=True)):
        path, sine, cosine = folder / "frames" / f"{index:04}.pfm", np.sin(angle), np.cos(angle)
        path.write_bytes(f"Pf\n{columns} {rows}\n-1\n".encode() + frame[::-1].tobytes())
        matrix = np.array([[cosine, sine, 0, 0], [0, 0, -1, 0], [-sine, cosine, 0, axis_mm]])
        matrix /= np.array([*GEOMETRY.pixel_mm, detector_mm])[:, None]
        numbers = [(columns - 1) / 2, (rows - 1) / 2, *matrix.ravel(), axis_mm, detector_mm, -sine, cosine, 0]
        path.with_suffix(".txt").write_text("\n".join(f"{number:.10e}" for number in numbers) + "\n")
    sizes = " ".join(map(str, GRID.size))
    command = ["plastimatch", "fdk", "-I", "frames", "-O", "volume.mha", "-r", sizes, "-z", sizes]
    took = timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True), 1)[1]
    return sitk.GetArrayFromImage(sitk.ReadImage(folder / "volume.mha")), took
