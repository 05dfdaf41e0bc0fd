"""The day's anatomy from a scan's projections."""

from DoseReadyLib.images import AIR_HU
from ScatterCorrectionLib.reconstruction.coverage import default_grid, field_of_view
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scatter.kernel import correct_by_kernels
from ScatterCorrectionLib.scatter.removal import scan_name
from ScatterCorrectionLib.virtual.day import Day, grid_round, without_rim
from ScatterCorrectionLib.virtual.volumes import Volume, box_mm

PIXELS_PER_VOXEL = 1.3


def day_of_scan(scan: Scan, spacing_mm: float) -> tuple[Day, Scan]:
    """A 3D reconstruction, and the binned, roughly corrected scan that it was made from."""
    scan = binned_for(scan, spacing_mm)
    if scan.state == "raw":
        scan = correct_by_kernels(scan)
    grid = grid_round(box_mm(default_grid(scan.geometry, spacing_mm)), spacing_mm)
    hu = (fdk(scan, grid) / scan.assumed_water_mu_per_mm - 1) * -AIR_HU
    seen = without_rim(field_of_view(scan.geometry, grid), grid)
    return Day(Volume(hu, grid), seen, scan.placement, scan.provenance, scan_name(scan)), scan


def binned_for(scan: Scan, voxel_mm: float) -> Scan:
    pixel_mm = max(scan.geometry.pixel_mm) / scan.geometry.magnification()
    return scan.binned(max(int(voxel_mm / pixel_mm / PIXELS_PER_VOXEL), 1))
