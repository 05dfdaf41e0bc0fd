"""Where a test CT has data: not where it is marked as having none, nor beyond an edge that is padded with air.

A wrong outline also leaves air where the reference has tissue, and must count as an error. So only the shapes that
scanners make are taken for such an edge: the faces of one box and the wall of one cylinder, which cut deep
into the reference's body and clean through it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.body import SKIN_HU
from DoseReadyLib.circles import fitted_circle
from DoseReadyLib.images import image_like, mask_of, resample, spacing_zyx_mm, values_of
from DoseReadyLib.no_data import no_data

DEEP_MM = 15.0
"""An edge of the data must lie this far under the reference's skin somewhere."""
WRONG_SKIN_MM = 7.0
"""Where most of the remaining skin lies deeper than this, the whole outline is wrong and nothing is missing."""
LEAST_CUT_MM2 = 400.0
LEAST_CUT_THROUGH = 0.7
"""Just inside an edge, the test CT shows at least this share of the reference's tissue."""
DARKEST_TISSUE_HU = -900.0
"""Shading can make tissue in a cone-beam scan darker than any outline would take in."""
RADII_MM = (40.0, 300.0)
TRIALS, TRIED_POINTS = 300, 3000


@dataclass(frozen=True, eq=False)
class _Edge:
    """A plane with an outward normal, or else a cylinder along z. Points are [z, y, x] mm along the image's axes."""

    normal: FloatArray | None
    centre_mm: FloatArray
    radius_mm: float = 0.0

    def beyond_mm(self, z: FloatArray, y: FloatArray, x: FloatArray) -> FloatArray:
        z, y, x = (along - np.float32(centre) for along, centre in zip((z, y, x), self.centre_mm, strict=True))
        if self.normal is None:
            return np.hypot(y, x) - self.radius_mm
        return float(self.normal[0]) * z + float(self.normal[1]) * y + float(self.normal[2]) * x

    def roughness_mm(self, spacing_mm: FloatArray) -> float:
        """How far the voxels of a smooth edge lie to either side of it."""
        step_mm = spacing_mm[1:].max() if self.normal is None else np.abs(self.normal) @ spacing_mm
        return float(0.6 * step_mm + 0.5)


def find_field_of_view(
    test: sitk.Image,
    test_body: sitk.Image,
    reference: sitk.Image,
    reference_body: sitk.Image,
    to_reference: sitk.Transform | None = None,
) -> sitk.Image | None:
    """A mask of the test CT's voxels that hold data, or None if all do. `to_reference` maps its points."""
    grid = morphology.upright(test)
    spacing_mm, marked = spacing_zyx_mm(grid), no_data(grid)
    # The next voxels are partly air.
    has_data = ~_with_neighbours(marked) if marked.any() else ~marked
    share_in_body = values_of(resample(reference_body, grid, np.nan, to_reference))
    true_body, unknown = share_in_body >= 0.5, np.isnan(share_in_body)
    del share_in_body
    body = mask_of(morphology.upright(test_body))
    body |= true_body & (sitk.GetArrayViewFromImage(grid) > DARKEST_TISSUE_HU)
    skin = body & ~unknown & _with_neighbours(~(morphology.filled(body) | unknown))
    deep = _under(true_body | unknown, DEEP_MM, spacing_mm)[skin]
    if deep.any():
        true_tissue = true_body & (values_of(resample(reference, grid, SKIN_HU, to_reference)) > SKIN_HU)
        skin_mm = (np.argwhere(skin) * spacing_mm).astype(np.float32)
        edges = _cutting_through(_fitted_edges(skin_mm, deep, spacing_mm), true_tissue, body, spacing_mm)
        is_real = np.ones(len(skin_mm), bool)
        for edge in edges:
            is_real &= edge.beyond_mm(*skin_mm.T) < -2 * edge.roughness_mm(spacing_mm)
        is_wrong = is_real & _under(true_body | unknown, WRONG_SKIN_MM, spacing_mm)[skin]
        if edges and is_wrong.sum() <= max(0.5 * is_real.sum(), 0.1 * len(skin_mm)):
            has_data &= _within(edges, body.shape, spacing_mm)
    return None if has_data.all() else image_like(has_data, grid)


def _with_neighbours(mask: BoolArray) -> BoolArray:
    """Those that share a face with it."""
    return morphology.grown(mask, (1, 0, 0)) | morphology.grown(mask, (0, 1, 0)) | morphology.grown(mask, (0, 0, 1))


def _under(mask: BoolArray, depth_mm: float, spacing_mm: FloatArray) -> BoolArray:
    return ~morphology.grown(~mask, np.rint(depth_mm / spacing_mm).astype(int).tolist())


def _fitted_edges(skin_mm: FloatArray, deep: BoolArray, spacing_mm: FloatArray) -> list[_Edge]:
    """One after another, the edge that holds most of the deep points and has no part of the body beyond it."""
    random = np.random.default_rng(0)
    everywhere_mm, left_mm = random.choice(skin_mm, TRIED_POINTS), skin_mm[deep]
    fewest = max(LEAST_CUT_MM2 / spacing_mm.prod() ** (2 / 3), 10)
    edges: list[_Edge] = []

    def holds(edge: _Edge, points_mm: FloatArray, slack: float = 1.0) -> BoolArray:
        return np.abs(edge.beyond_mm(*points_mm.T)) <= slack * edge.roughness_mm(spacing_mm)

    def bounds_body(edge: _Edge) -> bool:
        return bool(np.mean(edge.beyond_mm(*everywhere_mm.T) > 2 * edge.roughness_mm(spacing_mm)) < 0.002)

    while len(left_mm) >= fewest and len(edges) < 7:
        tried_mm = random.choice(left_mm, TRIED_POINTS)
        trials = (edge for _ in range(TRIALS) for edge in _through(random.choice(tried_mm, 3), everywhere_mm))
        possible = [edge for edge in trials if _belongs_with(edge, edges) and bounds_body(edge)]
        if not possible:
            break
        best = max(possible, key=lambda edge: int(holds(edge, tried_mm).sum()))
        if (held := holds(best, left_mm)).sum() < fewest:
            break
        edges.append(_refined(best, left_mm[held], everywhere_mm, spacing_mm))
        left_mm = left_mm[~held & ~holds(edges[-1], left_mm, slack=2)]
    return edges


def _refined(edge: _Edge, held_mm: FloatArray, body_mm: FloatArray, spacing_mm: FloatArray) -> _Edge:
    """Fitted to all its points. A plane that is one layer of voxels must not be tilted by those round its rim."""
    fitted = next((fit for fit in _through(held_mm, body_mm) if (fit.normal is None) == (edge.normal is None)), edge)
    if fitted.normal is None:
        return fitted
    axis = np.rint(fitted.normal) * (np.abs(fitted.normal) > 0.99)
    layer = _Edge(axis, np.median(held_mm, axis=0))
    is_layer = axis.any() and np.mean(np.abs(layer.beyond_mm(*held_mm.T)) < spacing_mm.min() / 2) > 0.9
    return layer if is_layer else fitted


def _through(points_mm: FloatArray, body_mm: FloatArray) -> Iterator[_Edge]:
    """The plane and the cylinder that fit the points best."""
    middle_mm = points_mm.mean(axis=0, dtype=float)
    offsets_mm = points_mm - middle_mm
    normal = np.linalg.eigh(offsets_mm.T @ offsets_mm)[1][:, 0]
    yield _Edge(normal if normal @ (middle_mm - body_mm.mean(axis=0)) > 0 else -normal, middle_mm)
    (y_mm, x_mm), radius_mm = fitted_circle(offsets_mm[:, 1:])
    if RADII_MM[0] <= radius_mm <= RADII_MM[1]:
        yield _Edge(None, middle_mm + np.array([0, y_mm, x_mm]), radius_mm)


def _belongs_with(edge: _Edge, others: list[_Edge]) -> bool:
    """One cylinder at most, and planes that are opposite or at right angles to each other."""
    if edge.normal is None:
        return all(other.normal is not None for other in others)
    cosines = [edge.normal @ other.normal for other in others if other.normal is not None]
    return all(abs(cosine) < 0.15 or cosine < -0.98 for cosine in cosines)


def _cutting_through(edges: list[_Edge], tissue: BoolArray, body: BoolArray, spacing_mm: FloatArray) -> list[_Edge]:
    """Without those that merely touch a shrunken outline."""
    while edges:
        inside, axes_mm = tissue & _within(edges, body.shape, spacing_mm), _axes_mm(body.shape, spacing_mm)
        rims = (inside & (edge.beyond_mm(*axes_mm) > -3 * edge.roughness_mm(spacing_mm)) for edge in edges)
        shown = [float(body[rim].mean()) if rim.any() else 0.0 for rim in rims]
        if min(shown) >= LEAST_CUT_THROUGH:
            break
        edges = [edge for edge, share in zip(edges, shown, strict=True) if share > min(shown)]
    return edges


def _within(edges: list[_Edge], shape: tuple[int, ...], spacing_mm: FloatArray) -> BoolArray:
    """Short of the outermost voxels, which are partly air."""
    inside, axes_mm = np.ones(shape, bool), _axes_mm(shape, spacing_mm)
    for edge in edges:
        inside &= edge.beyond_mm(*axes_mm) < -edge.roughness_mm(spacing_mm)
    return inside


def _axes_mm(shape: tuple[int, ...], spacing_mm: FloatArray) -> tuple[FloatArray, ...]:
    return np.ix_(*((np.arange(size) * mm).astype(np.float32) for size, mm in zip(shape, spacing_mm, strict=True)))
