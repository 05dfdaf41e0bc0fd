"""How far a test CT is from a reference CT."""

import math

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.coverage_text import percent_text
from DoseEvaluationLib.engines.calibration import GENERIC, STOPPING_POWER_SCALE, Calibration
from DoseEvaluationLib.image_lines import CtPair, middle_mm, path_lengths, profiles
from DoseEvaluationLib.image_results import ImageComparison, SurfaceDistances
from DoseEvaluationLib.image_settings import SYNTHRAD_RANGE_HU, TISSUES, ImageSettings
from DoseEvaluationLib.similarity import BOX, GAUSSIAN, ssim_and_ms_ssim
from DoseEvaluationLib.stopping_power_images import on_one_scale
from DoseEvaluationLib.surface_distances import surface_distances
from DoseEvaluationLib.tissue_metrics import FIVE_CLASSES, THREE_CLASSES, Tally, tissue_of
from DoseReadyLib import progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.body import ct_body
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import (
    AIR_HU,
    bounding_box,
    coverage,
    finite_hu,
    image_like,
    mask_of,
    require_overlap,
    resample,
    resample_mask,
    same_grid,
    spacing_zyx_mm,
    values_of,
    voxel_volume_cc,
)
from DoseReadyLib.provenance import named, provenance_of

_CHUNK_VOXELS = 2**16
LEAST_TISSUE_HU = -500.0
NOTABLY_EMPTY_FRACTION = 0.05
POINT_OUTSIDE = "The point for profiles and path lengths lies outside the CT, so they go through the body's middle."
SYNTHRAD_NEEDS_MASK = (
    "SynthRAD takes its figures in the dilated body mask that comes with each case. These are in the reference's "
    "outline, and cannot be set beside the challenge's. Give that mask."
)


def compare_images(
    reference: sitk.Image,
    test: sitk.Image,
    settings: ImageSettings,
    mask: sitk.Image | None = None,
    *,
    filled: sitk.Image | None = None,
    calibration: Calibration = GENERIC,
) -> ImageComparison:
    """Compare on the reference's grid. The body is the mask, or else the reference's outline: never the test's.

    `filled` marks voxels of the test that were taken from the reference. They count in no figure, and the caller, who
    knows why they were taken, says how much was compared.
    """
    reference, test, scale_notes = on_one_scale(reference, test, calibration)
    calibration = STOPPING_POWER_SCALE if scale_notes else calibration
    pair = _paired(reference, test, filled)
    with progress.stage("Finding the body", 0.0, 0.25):
        region, covered_fraction = _region(reference, test, pair.known, mask)
        point_mm, notes = _point_mm(pair, region, settings)
    with progress.stage("Comparing the images", 0.25, 0.7):
        is_synthrad = settings.image_preset == "synthrad"
        compared = _as_stored(reference, test) if is_synthrad else (pair.reference_hu, pair.test_hu)
        mae_hu, me_hu, _ = _mean_errors_hu(*compared, region)
        psnr_db, ssim, ms_ssim = _similarities(*compared, region, settings)
        fov_mae_hu, fov_me_hu, _ = _mean_errors_hu(pair.reference_hu, pair.test_hu, pair.known)
    with progress.stage("Comparing tissues", 0.7, 0.8):
        reference_hu, test_hu, voxel_cc = pair.reference_hu[region], pair.test_hu[region], voxel_volume_cc(reference)
        tally = Tally.of(reference_hu, test_hu, settings.limits_hu)
    with progress.stage("Measuring distances", 0.8, 1.0):
        surfaces, paths = _surfaces(pair, region, settings), path_lengths(pair, region, point_mm, calibration)
    if covered_fraction < 1 and filled is None:
        covered = percent_text(covered_fraction)
        notes = (f"Only {covered} of the body lies in both CTs. The image figures are for that part.", *notes)
    notes += scale_notes + ((SYNTHRAD_NEEDS_MASK,) if is_synthrad and mask is None else ())
    return ImageComparison(
        mae_hu=mae_hu,
        me_hu=me_hu,
        psnr_db=psnr_db,
        ncc=_correlation(reference_hu, test_hu),
        ssim=ssim,
        ms_ssim=ms_ssim,
        fov_mae_hu=fov_mae_hu,
        fov_me_hu=fov_me_hu,
        correct_percent=tally.match_percent(THREE_CLASSES),
        five_tissue_match_percent=tally.match_percent(FIVE_CLASSES),
        volume_cc=len(reference_hu) * voxel_cc,
        covered_fraction=covered_fraction,
        tissues=tally.tissues(voxel_cc),
        surfaces=surfaces,
        bone=tally.bone(),
        bone_roc=tally.bone_roc(),
        by_threshold=tally.by_threshold(),
        error_by_hu=tally.error_by_hu(voxel_cc),
        joint_histogram=tally.joint,
        point_mm=tuple(point_mm.tolist()),
        profiles=profiles(pair, point_mm),
        path_lengths=paths,
        preset=settings.image_preset,
        region=image_like(region, reference),
        notes=notes + _emptiness_notes(reference_hu, test_hu),
    )


def _paired(reference: sitk.Image, test: sitk.Image, filled: sitk.Image | None) -> CtPair:
    require_same_frame(provenance_of(reference), "reference CT", provenance_of(test), "test CT")
    is_alike = same_grid(reference, test)
    whole = np.ones(reference.GetSize()[::-1], bool)
    known = whole if is_alike else require_overlap(reference, "reference CT", test, "test CT")
    if filled is not None:
        known &= values_of(resample(image_like(mask_of(filled), filled), reference, 0.0)) < 1e-6
    reference_hu, test_hu = finite_hu(reference, "reference CT"), finite_hu(test, "test CT")
    if not is_alike:
        test_hu = values_of(resample(image_like(test_hu, test), reference, AIR_HU))
    return CtPair(reference, reference_hu, test_hu, known)


def _as_stored(reference: sitk.Image, test: sitk.Image) -> tuple[FloatArray, FloatArray]:
    """With values below air left as they are."""
    return values_of(reference), values_of(resample(test, reference, AIR_HU))


def _point_mm(pair: CtPair, region: BoolArray, settings: ImageSettings) -> tuple[FloatArray, tuple[str, ...]]:
    """With a note if it is not the one asked for, as when a target's middle lies beyond the test CT."""
    asked_mm = np.array(settings.profile_point_mm)
    if len(asked_mm) and pair.on_grid(pair.indices(asked_mm)):
        return asked_mm, ()
    return middle_mm(region, pair.grid), (POINT_OUTSIDE,) if len(asked_mm) else ()


def _mean_errors_hu(reference_hu: FloatArray, test_hu: FloatArray, where: BoolArray) -> list[float]:
    """Absolute, signed and squared. Slice by slice, it stays in the processor's cache."""
    sums = np.zeros(3)
    for reference_plane, test_plane, counted in zip(reference_hu, test_hu, where, strict=True):
        error_hu = (test_plane - reference_plane)[counted].astype(float)
        sums += np.abs(error_hu).sum(), error_hu.sum(), np.square(error_hu).sum()
    return (sums / np.count_nonzero(where)).tolist()


def _similarities(
    reference_hu: FloatArray, test_hu: FloatArray, region: BoolArray, settings: ImageSettings
) -> tuple[float | None, float, float]:
    """PSNR, SSIM and MS-SSIM."""
    black_hu, window = AIR_HU, GAUSSIAN
    if settings.image_preset == "synthrad":
        black_hu, window = SYNTHRAD_RANGE_HU[0], BOX
        reference_hu, test_hu = reference_hu.clip(*SYNTHRAD_RANGE_HU), test_hu.clip(*SYNTHRAD_RANGE_HU)
    rms_hu = math.sqrt(_mean_errors_hu(reference_hu, test_hu, region)[2])
    first, second = (hu - np.float32(black_hu) for hu in (reference_hu, test_hu))
    for values in (first, second):
        # Both are air outside the region, so that no window sees a couch or the edge of one field of view.
        values *= region
        values /= settings.data_range_hu
    psnr_db = 20 * math.log10(settings.data_range_hu / rms_hu) if rms_hu else None
    return psnr_db, *ssim_and_ms_ssim(first, second, region, window)


def _surfaces(pair: CtPair, region: BoolArray, settings: ImageSettings) -> dict[str, SurfaceDistances]:
    box, spacing_mm, found = bounding_box(region, 1), spacing_zyx_mm(pair.grid), {}
    first, second = (tissue_of(hu[box], settings.limits_hu) for hu in (pair.reference_hu, pair.test_hu))
    for name in progress.each(TISSUES if settings.surface_distances == "all" else ("bone",)):
        index = TISSUES.index(name)
        found[name] = surface_distances(first == index, second == index, pair.known[box], region[box], spacing_mm)
    if settings.surface_distances == "all":
        reference_body, test_body = pair.bodies((slice(None),) * 3)
        found["body"] = surface_distances(reference_body, test_body, pair.known, pair.known, spacing_mm)
    return {name: distances for name, distances in found.items() if distances}


def _region(
    reference: sitk.Image, test: sitk.Image, shared: BoolArray, mask: sitk.Image | None
) -> tuple[BoolArray, float]:
    """The body's voxels that both images cover, and their share of the whole body."""
    if mask is None:
        body = mask_of(ct_body(reference))
    else:
        require_same_frame(provenance_of(reference), "reference CT", provenance_of(mask), "mask")
        body = resample_mask(mask, reference)
    region = body & shared
    if not region.any():
        raise InputError(
            f"The {named(reference, 'reference CT')} and the {named(test, 'test CT')} do not overlap anywhere in the "
            f"{'body' if mask is None else named(mask, 'mask')}. Check that all show the same patient, in the same "
            "coordinates."
        )
    in_reference = 1.0 if mask is None else coverage(reference, mask)[mask_of(mask)].mean()
    return region, float(in_reference * np.count_nonzero(region) / np.count_nonzero(body))


def _emptiness_notes(reference_hu: FloatArray, test_hu: FloatArray) -> tuple[str, ...]:
    empty_fraction = float(np.mean((test_hu < AIR_HU + 1) & (reference_hu > LEAST_TISSUE_HU)))
    if empty_fraction <= NOTABLY_EMPTY_FRACTION:
        return ()
    return (
        f"In {empty_fraction:.0%} of the compared volume the test CT is empty where the reference has tissue, and "
        "that counts as error. If it lies outside the test's field of view, give that field as the mask.",
    )


def _correlation(first: FloatArray, second: FloatArray) -> float | None:
    if not (np.ptp(first) and np.ptp(second)):
        return None
    means = np.array([[values.mean(dtype=float)] for values in (first, second)])
    products = np.zeros((2, 2))
    for start in range(0, len(first), _CHUNK_VOXELS):
        centred = [values[start : start + _CHUNK_VOXELS] for values in (first, second)] - means
        products += np.einsum("in,jn->ij", centred, centred)
    return float(np.clip(products[0, 1] / np.sqrt(products[0, 0] * products[1, 1]), -1, 1))
