"""The projectors and FDK against closed forms, RTK and a real thorax."""

from dataclasses import replace

import numpy as np

from DoseReadyLib import files, images
from ScatterCorrectionLib.geometry import Geometry, Grid
from ScatterCorrectionLib.placement import Placement
from ScatterCorrectionLib.reconstruction.coverage import field_of_view
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.fdk_settings import FdkSettings
from ScatterCorrectionLib.reconstruction.projectors import back_project, project
from ScatterCorrectionLib.reconstruction.second_pass import fdk_in_two_passes
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.scanners.reading import read_scan
from Testing.Benchmarks._peers import remembered
from Testing.Benchmarks._rtk import RTK_VERSION
from Testing.Benchmarks._rtk_projectors import prepare, rtk_volume, run_rtk
from Testing.figures import markdown_table, real_data
from Testing.ScatterCorrection.ellipsoids import exact_scan, phantom, region_errors, voxelised

TURN_DEG, SHORT_DEG = np.arange(360) + 0.3, 137.0 - np.arange(200)
UNEVEN_DEG = 17 - np.cumsum(1 + 0.6 * np.sin(np.arange(365) / 20))
# The angles, the detector's shift and flex, and the body's width.
SCANS = {
    "Whole turn": (TURN_DEG, 0, 0, 220),
    "200°, anticlockwise": (SHORT_DEG, 0, 0, 220),
    "Shifted 115 mm, uneven steps over more than a turn, 2 mm of flex": (UNEVEN_DEG, 115, 2, 320),
    "Shifted −190 mm: 15 mm past the axis": (TURN_DEG, -190, 0, 320),
    "Shifted 200 mm: 5 mm past the axis": (TURN_DEG, 200, 0, 320),
    "Body 60 mm wider than the field": (TURN_DEG, 0, 0, 325),
}


def orbit(angles_deg, shift_mm, flex_mm=0, shape=(128, 256), pixel_mm=1.6):
    angles = np.radians(angles_deg)
    centres_mm = np.column_stack([shift_mm + flex_mm * np.sin(angles + 1), flex_mm * np.cos(2 * angles)])
    return Geometry.circular(angles_deg, shape, pixel_mm, centres_mm=centres_mm)


def measure(work):
    parts = {"adjoint": adjoint, "phantom": lambda: against_phantom(work), "thorax": on_a_thorax}
    return "\n\n".join(remembered(work / f"{name}.json", part) for name, part in parts.items())


def adjoint():
    rng, grid, worst = np.random.default_rng(0), Grid((97, 83, 71), (2.0, 2.5, 3.0), (7.0, -9.0, 4.0)), 0.0
    for pixel_mm, shape in [(0.8, (301, 403)), (3.2, (75, 101)), (12.8, (19, 25))]:
        geometry = orbit(rng.uniform(0, 360, 20), 115, 2, shape, pixel_mm)
        volume, frames = rng.random(grid.shape, np.float32), rng.random((20, *shape), np.float32)
        forward = np.vdot(project(volume, grid, geometry).astype(float), frames)
        worst = max(worst, abs(np.vdot(back_project(frames, grid, geometry).astype(float), volume) / forward - 1))
    return (
        "For random volumes and frames, with pixels from a quarter of a voxel to four voxels wide, the two sides of "
        f"the dot-product test differ by at most {worst * 1e6:.2f} parts in a million."
    )


def against_phantom(work):
    ours, jobs, cases = [], [], []
    for index, (angles_deg, shift_mm, flex_mm, width_mm) in enumerate(SCANS.values()):
        shapes, geometry = phantom(width_mm), orbit(angles_deg, shift_mm, flex_mm)
        grid = Grid((width_mm // 2 + 6, int(width_mm * 0.38) + 6, 56), (2.0,) * 3, (2.0, 1.0, 6.0))
        scan, seen = exact_scan(shapes, geometry), field_of_view(geometry, grid)
        ours.append(worst_errors(fdk(scan, grid), grid, shapes, seen))
        folder = prepare(work / str(index), grid, geometry, projections=scan.line_integrals)
        jobs.append(["fdk", folder, 0.3 if width_mm > 265 and not shift_mm else 0.0])
        cases.append((grid, shapes, seen))
    grid, shapes, seen = cases[2]
    whole = replace(grid, size=(*grid.size[:2], 90))
    geometry = orbit(TURN_DEG, 115, 2, (64, 128), 3.2)
    run_rtk([*jobs, ["project", prepare(work / "sides", whole, geometry, mu=voxelised(shapes, whole))]])
    rows = [
        [name, *own, *worst_errors(rtk_volume(work / str(index)), *case)]
        for index, (name, own, case) in enumerate(zip(SCANS, ours, cases, strict=True))
    ]
    scan = read_scan(work / "sides/scan")
    error_hu, error_mm, _ = worst_errors(fdk(scan, grid), grid, shapes, seen)
    measures = ["Region (HU)", "Position (mm)", "Axis (HU)"]
    return (
        "A body of water with six inserts, from air to bone, projected in closed form on pixels of 1.6 mm at about one "
        "frame a degree, and reconstructed at 2 mm. Each row gives the worst of the seven regions' mean errors, of the "
        "inserts' centroids, and of the voxels of water within 8 mm of the axis, averaged along it. The targets are "
        f"5 HU and 0.2 mm. RTK {RTK_VERSION} had the same frames, and `--pad 0.3` for the wide body.\n\n"
        + markdown_table(["Scan", *measures, *(f"RTK: {name[0].lower()}{name[1:]}" for name in measures)], rows)
        + "\n\nThe same phantom, projected and written by RTK with a shifted, flexing detector, then read and "
        f"reconstructed by DoseReady, has every insert on its own side, within {error_hu} HU and {error_mm} mm."
    )


def worst_errors(mu, grid, shapes, seen):
    errors_hu, errors_mm = region_errors(mu, grid, shapes, seen)
    x_mm, y_mm, z_mm = grid.axes_mm()
    on_axis = mu[z_mm < 0].mean(axis=0)[np.hypot(x_mm, y_mm[:, None]) < 8]
    axis_hu = np.abs(on_axis / WATER_MU_PER_MM - 1).max() * 1000
    return f"{max(map(abs, errors_hu.values())):.1f}", f"{max(errors_mm.values()):.2f}", f"{axis_hu:.0f}"


def on_a_thorax():
    ct, prior = (files.read_image(real_data("lung-4dct") / phase, "CT") for phase in ("60", "20"))
    isocentre_mm = tuple(images.corners_mm(ct).mean(axis=0).tolist())
    placement, fine, grid = Placement(isocentre_mm), Grid((260, 260, 180), (2.0,) * 3), Grid((130, 130, 90), (4.0,) * 3)
    hu = images.regridded(images.hu_of(ct), ct, placement.image_on(fine, np.zeros(fine.shape, np.uint8)))
    mu = (1 + hu / 1000) * WATER_MU_PER_MM * (hu > -990)
    truth, rows = mu.reshape(90, 2, 130, 2, 130, 2).mean(axis=(1, 3, 5)), []
    for name, angles_deg, shift_mm in [
        ("Whole turn", TURN_DEG, 0),
        ("200°", SHORT_DEG, 0),
        ("Shifted 115 mm", TURN_DEG, 115),
    ]:
        geometry = orbit(angles_deg, shift_mm, 0, (128, 128), 3.2)
        scan = Scan(project(mu, fine, geometry), geometry, isocentre_mm=isocentre_mm)
        body = field_of_view(geometry, grid) & (truth > 0.1 * WATER_MU_PER_MM)
        volumes = (
            fdk(scan, grid, FdkSettings(extend_truncated=False)),
            fdk(scan, grid),
            fdk_in_two_passes(scan, grid, prior),
        )
        errors_hu = [(volume - truth)[body] * 1000 / WATER_MU_PER_MM for volume in volumes]
        rows.append([name, *(f"{np.abs(error).mean():.0f} ({error.mean():+.0f})" for error in errors_hu)])
    return (
        "Simulated scans, without scatter or noise, of a real thorax (OpenTPS test data) that is wider than the "
        "centred detector's field. Mean absolute error, and mean error, in HU at 4 mm, over all above −900 HU in "
        "the field of view. The prior is the opposite breathing phase.\n\n"
    ) + markdown_table(["Scan", "Not extended", "Extended (default)", "Second pass with a prior"], rows)
