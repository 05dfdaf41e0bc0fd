"""A measured distortion on a lattice of its own: fitted to markers, or read from an image of vectors."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import linalg, ndimage
from scipy.spatial import ConvexHull, QhullError

from DoseReadyLib import images, progress
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.image_files import image_suffix, read_image_file
from DoseReadyLib.provenance import provenance_of
from SyntheticCTLib.mr_only.markers import Markers, read_markers
from SyntheticCTLib.mr_only.settings import DIRECTIONS, UNSTATED, DistortionSettings

LATTICE_MM = 5.0
MOST_DEGREE = 7
MARKERS_PER_TERM = 2
STRAY_MM, STRAY_MEDIANS = 2.0, 8.0
WORST_FIT_MM = 1.5
INVERSE_TOLERANCE_MM = 0.01
NIFTI_DISPLACEMENTS = "1006"


@dataclass(frozen=True, eq=False)
class MeasuredField:
    """The MR shows a point at its true position plus the vector there. Both are along LPS axes."""

    vectors_mm: FloatArray
    """[z, y, x, component]."""
    measured: sitk.Image
    """A mask, on the vectors' lattice, of where they rest on a measurement."""
    figures: dict[str, float] = field(default_factory=dict)


def read_field(path: Path, settings: DistortionSettings) -> MeasuredField:
    """An image file of vectors, or else a table of markers."""
    if settings.field_frame == UNSTATED or not settings.field_axes:
        raise InputError(
            f'Field "{path}" does not say what its coordinates are, and a wrong guess would distort the image '
            "further. State them with --field-frame and --field-axes."
        )
    to_lps = np.transpose([DIRECTIONS[letter] for letter in settings.field_axes.upper()]).astype(float)
    return _from_image(path, to_lps, settings) if image_suffix(path) else fit_markers(read_markers(path), to_lps)


def fit_markers(markers: Markers, to_lps: FloatArray) -> MeasuredField:
    """The polynomial that best predicts a marker left out. It counts as measured within the markers' hull."""
    true_mm, shifts_mm = markers.true_mm @ to_lps.T, (markers.measured_mm - markers.true_mm) @ to_lps.T
    try:
        faces = np.unique(ConvexHull(true_mm).equations.round(6), axis=0)
    except QhullError:
        raise InputError(f'The markers in "{markers.source}" lie in one plane. A fit needs a volume.') from None
    middle_mm, radius_mm = true_mm.mean(axis=0), np.ptp(true_mm, axis=0).max() / 2
    polynomial, left_out_mm, scaled_mm = _best_polynomial((true_mm - middle_mm) / radius_mm, shifts_mm)
    if scaled_mm.max() > max(STRAY_MM, STRAY_MEDIANS * np.median(scaled_mm)):
        raise InputError(
            f'The marker on line {markers.lines[scaled_mm.argmax()]} of "{markers.source}" lies '
            f"{left_out_mm[scaled_mm.argmax()]:.1f} mm from where the others put it. Mend it or delete it."
        )
    if not (error_mm := float(np.sqrt(np.mean(left_out_mm**2)))) <= WORST_FIT_MM:
        raise InputError(
            f'No smooth field fits the markers in "{markers.source}": one left out is missed by {error_mm:.1f} mm. '
            "Check that each row is one marker, and that there are enough of them."
        )
    first_mm, last_mm = true_mm.min(axis=0) - LATTICE_MM, true_mm.max(axis=0) + 2 * LATTICE_MM
    axes_mm = [np.arange(first, last, LATTICE_MM) for first, last in zip(first_mm, last_mm, strict=True)]
    powers = [
        np.vander((axis - middle) / radius_mm, len(polynomial), increasing=True)
        for axis, middle in zip(axes_mm, middle_mm, strict=True)
    ]
    z, y, x = np.ix_(*axes_mm[::-1])
    inside = np.ones((z.size, y.size, x.size), bool)
    for face in progress.each(faces):
        inside &= face[0] * x + face[1] * y <= LATTICE_MM / 2 - face[3] - face[2] * z
    measured = sitk.GetImageFromArray(inside.view(np.uint8))
    measured.SetOrigin(first_mm.tolist())
    measured.SetSpacing([LATTICE_MM] * 3)
    figures = {"markers": len(true_mm), "fit_degree": len(polynomial) - 1, "fit_error_mm": error_mm}
    return MeasuredField(np.einsum("abcv,xa,yb,zc->zyxv", polynomial, *powers, optimize=True), measured, figures)


def _best_polynomial(points: FloatArray, shifts_mm: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Its coefficients [x power, y power, z power, component], and each marker's miss: left out, and studentised.

    A coil's field is harmonic, which needs far fewer terms; what a scanner's own correction leaves need not be.
    """
    fits = []
    for degree in progress.each(range(1, MOST_DEGREE + 1)):
        orders = [order for order in itertools.product(range(degree + 1), repeat=3) if sum(order) <= degree]
        monomials = np.prod(points[:, None] ** np.array(orders), axis=2)
        for family in (_harmonics(orders), np.eye(len(orders))):
            if MARKERS_PER_TERM * family.shape[1] > len(points):
                continue
            left, sizes, right = np.linalg.svd(monomials @ family, full_matrices=False)
            # With too few planes of markers, some terms are unseen at them and wild between them.
            if degree > 1 and sizes[-1] < 1e-4 * sizes[0]:
                continue
            freedom = np.maximum(1 - np.square(left).sum(axis=1), 1e-9)
            misses_mm = np.linalg.norm(shifts_mm - left @ (left.T @ shifts_mm), axis=1)
            polynomial = np.zeros((degree + 1,) * 3 + (3,))
            polynomial[tuple(np.transpose(orders))] = family @ (right.T / sizes) @ left.T @ shifts_mm
            fits.append((polynomial, misses_mm / freedom, misses_mm / np.sqrt(freedom)))
    return min(fits, key=lambda fit: np.square(fit[1]).sum())


def _harmonics(orders: list[tuple[int, ...]]) -> FloatArray:
    """Columns of the monomials' coefficients in polynomials whose Laplacian is zero."""
    laplacian = np.zeros((len(orders),) * 2)
    for (column, order), axis in itertools.product(enumerate(orders), range(3)):
        if order[axis] >= 2:
            lower = tuple(power - 2 * (n == axis) for n, power in enumerate(order))
            laplacian[orders.index(lower), column] = order[axis] * (order[axis] - 1)
    return linalg.null_space(laplacian)


def _from_image(path: Path, to_lps: FloatArray, settings: DistortionSettings) -> MeasuredField:
    if settings.field_direction == UNSTATED:
        raise InputError(
            f'Field "{path}" does not say which way its vectors point, and the wrong way doubles the distortion. '
            "State it with --field-direction."
        )
    image = read_image_file(path, components=3)
    vectors_mm = sitk.GetArrayFromImage(image).astype(float)
    if image.HasMetaDataKey("intent_code") and image.GetMetaData("intent_code") == NIFTI_DISPLACEMENTS:
        if settings.field_axes.upper() != "RAS":
            raise InputError(f'Field "{path}" is marked as NIfTI displacements, which are RAS. Give --field-axes RAS.')
        to_lps = np.eye(3)  # ITK has turned them already.
    vectors_mm, measured = vectors_mm @ to_lps.T, np.ones(vectors_mm.shape[:3], bool)
    if settings.field_direction == "mr-to-true":
        vectors_mm, measured = inverted(vectors_mm, image, provenance_of(image).source)
    return MeasuredField(vectors_mm, images.image_like(measured, image))


def as_transform(vectors_mm: FloatArray, grid: sitk.Image) -> sitk.Transform:
    return sitk.DisplacementFieldTransform(images.image_like(np.ascontiguousarray(vectors_mm, float), grid))


def inverted(vectors_mm: FloatArray, grid: sitk.Image, source: str) -> tuple[FloatArray, BoolArray]:
    """The vectors that lead back, on the same grid, and which of them end within it."""
    to_steps = images.patient_to_index(grid)[2::-1, :3]
    components_mm = np.ascontiguousarray(np.moveaxis(vectors_mm, -1, 0))
    back_mm, unsettled = -components_mm.reshape(3, -1), np.arange(components_mm[0].size)
    for _ in range(100):
        progress.report(0.0)
        ends = np.unravel_index(unsettled, vectors_mm.shape[:3]) + to_steps @ back_mm[:, unsettled]
        better_mm = -np.array([ndimage.map_coordinates(one, ends, order=1, mode="nearest") for one in components_mm])
        has_moved = np.abs(better_mm - back_mm[:, unsettled]).max(axis=0) > INVERSE_TOLERANCE_MM
        back_mm[:, unsettled] = better_mm
        if not (unsettled := unsettled[has_moved]).size:
            inverse_mm = back_mm.T.reshape(vectors_mm.shape)
            return inverse_mm, images.coverage(grid, grid, as_transform(inverse_mm, grid))
    raise InputError(f'Field "{source}" is too steep to have an inverse. Check its units, and smooth its edges.')
