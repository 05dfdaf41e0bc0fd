"""A reconstructed cone-beam CT in the MR's place, in the form that every method sees."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import images, morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.body import ct_body
from DoseReadyLib.circles import fitted_circle
from DoseReadyLib.errors import InputError
from DoseReadyLib.no_data import no_data
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from DoseReadyLib.registration.shading import without_shading
from SyntheticCTLib.preparation import CONE_BEAM, PreparedMr, given_outline
from SyntheticCTLib.settings import PreparationSettings

SCALE = ((-1000, -200, 100, 400, 3000), (0.0, 1.0, 3.0, 4.0, 8.0))
"""From HU to the prepared scale, which gives fat and muscle as much room as they have in an MR."""
RADII_MM = (40.0, 400.0)
TRIALS = 400


def prepare_cone_beam(scan: sitk.Image, settings: PreparationSettings, body: sitk.Image | None = None) -> PreparedMr:
    if provenance_of(scan).is_stopping_power:
        raise InputError(f"The {named(scan, 'cone-beam CT')} holds stopping power. Give the scan itself, in HU.")
    grid = morphology.upright(scan)
    unscanned = beyond_field_of_view(grid)
    hu = np.where(unscanned, np.float32(images.AIR_HU), images.finite_hu(grid, "cone-beam CT"))
    level = with_provenance(images.image_like(hu, grid), provenance_of(grid))
    found = ct_body(level)
    if settings.correct_bias and (unshaded := without_shading(level, found)) is not None:
        hu, found = images.hu_of(unshaded), ct_body(unshaded)
    inside = images.mask_of(found) if body is None else given_outline(grid, body)
    if not (inside := inside & ~unscanned).any():
        raise InputError(f"The {named(scan, 'cone-beam CT')} has no data in the body. Check the image and its mask.")
    return PreparedMr(grid, (np.interp(hu, *SCALE).astype(np.float32),), inside, unscanned, (CONE_BEAM,))


def beyond_field_of_view(scan: sitk.Image) -> BoolArray:
    """In an upright scan: its padding, its empty end slices, and all that lies outside the reconstructed cylinder."""
    values, spacing = sitk.GetArrayViewFromImage(scan), images.spacing_zyx_mm(scan)
    beyond = no_data(scan)
    data = (values != np.sort(values[:: len(values) - 1, :: values.shape[1] - 1, [0, -1]], axis=None)[3]) & ~beyond
    if not (used := np.flatnonzero(data.any(axis=(1, 2)))).size:
        return ~data
    # Where a scan was resampled into a longer box, the slice next to the padding is partly padding.
    first, last = used[0] + (used[0] > 0), used[-1] - (used[-1] < len(data) - 1)
    beyond[:first] = beyond[last + 1 :] = True
    if (circle := _circle_round(data.any(axis=0), spacing[1:])) is None:
        return beyond
    (centre_y, centre_x, radius_mm), step_mm = circle, spacing[1:].max()
    y, x = np.ix_(*(np.arange(size) * mm for size, mm in zip(values.shape[1:], spacing[1:], strict=True)))
    distance_mm = np.hypot(y - centre_y, x - centre_x)
    for k in used:
        # The cylinder narrows towards its ends, where a slice is a smaller, full disc.
        reach_mm = distance_mm[data[k]].max()
        is_full = data[k][distance_mm <= reach_mm].mean() > 0.9
        beyond[k] |= distance_mm > (min(reach_mm, radius_mm) if is_full else radius_mm) - step_mm
    return beyond


def _circle_round(data: BoolArray, spacing_mm: FloatArray) -> tuple[float, float, float] | None:
    """The y, x and radius of a circle that holds all the data and makes much of its rim. A body's outline does not."""
    data = ndimage.binary_fill_holes(data)
    rim_mm, step_mm = np.argwhere(data & ~ndimage.binary_erosion(data, border_value=1)) * spacing_mm, spacing_mm.max()
    random, best, most = np.random.default_rng(0), None, 0
    for _ in range(TRIALS if len(rim_mm) > 20 else 0):
        on_it = random.choice(rim_mm, 3)
        for _ in range(3):
            centre, radius_mm = fitted_circle(on_it)
            outside_mm = np.linalg.norm(rim_mm - centre, axis=1) - radius_mm
            on_it = rim_mm[np.abs(outside_mm) < 0.75 * step_mm]
        if len(on_it) < 3 or outside_mm.max() > 1.5 * step_mm or not RADII_MM[0] <= radius_mm <= RADII_MM[1]:
            continue
        directions = (on_it - centre) / radius_mm
        cuts_both_sides = (directions @ directions[0]).min() < -0.7 and len(on_it) * step_mm > np.pi * radius_mm / 2
        if len(on_it) > most and (cuts_both_sides or len(on_it) > 0.45 * len(rim_mm)):
            best, most = (float(centre[0]), float(centre[1]), radius_mm), len(on_it)
    return best
