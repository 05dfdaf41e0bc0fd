"""Figures of slices: one row a quantity, one column a plane."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from DoseEvaluationLib.evaluation_results import Evaluation
from DoseEvaluationLib.gamma_results import GammaResult
from DoseEvaluationLib.report.style import WIDTH_INCHES
from DoseEvaluationLib.report.views import PLANES, View, points_mm, view_of
from DoseEvaluationLib.reproduction import Reproduction
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import corners_mm, image_like, mask_of, resample, values_of
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure

LEFT_INCHES, RIGHT_INCHES, TOP_INCHES, GAP_INCHES = 0.3, 0.95, 0.28, 0.08
LOWEST_ROW_INCHES, TALLEST_ROW_INCHES = 1.5, 2.5
CT_WINDOW_HU = (-300, 700)
CT_DIFFERENCE_HU = 300
DOSE_DIFFERENCE_PERCENT = 10
SHOWN_FROM_PERCENT = 5
TISSUE_HU = -500
TARGET_COLOUR = "#00d455"
FILLED_RGB = (0.95, 0.65, 0.1)
BEYOND_IMAGE_RGB = np.array([0.16, 0.21, 0.29])


@dataclass(frozen=True)
class Row:
    label: str
    unit: str
    image: sitk.Image
    colours: Colormap
    limits: tuple[float, float]
    over_ct: sitk.Image | None = None
    opacity: float = 1.0
    smooth: bool = True
    hatched: sitk.Image | None = None


def ct_figure(evaluation: Evaluation) -> Figure:
    reference, test = evaluation.reference, evaluation.test
    tissue = points_mm(np.maximum(values_of(reference), values_of(test)) > TISSUE_HU, reference)
    limits_hu = (-CT_DIFFERENCE_HU, CT_DIFFERENCE_HU)
    filled = evaluation.like_for_like.filled
    label = "Test CT (hatched: filled)" if mask_of(filled).any() else "Test CT"
    rows = [
        Row("Reference CT", "HU", reference, colormaps["gray"], CT_WINDOW_HU),
        Row(label, "HU", test, colormaps["gray"], CT_WINDOW_HU, hatched=filled),
        Row("Test − reference", "HU", evaluation.ct_difference, colormaps["RdBu_r"], limits_hu, hatched=filled),
    ]
    return _figure(rows, evaluation, tissue, margin_mm=10)


def dose_figure(evaluation: Evaluation) -> Figure:
    doses, labels = (evaluation.reference_dose, evaluation.test_dose), ("Dose on reference", "Dose on test")
    return _two_doses(evaluation, doses, (*labels, "Test − reference"), evaluation.gammas[0], evaluation.test)


def planning_system_figure(evaluation: Evaluation, found: Reproduction) -> Figure:
    labels = "Planning system", "DoseReady, scaled", "Difference"
    return _two_doses(evaluation, (found.planned, found.scaled), labels, found.gammas[0], evaluation.reference)


def _two_doses(
    evaluation: Evaluation, doses: Sequence[sitk.Image], labels: Sequence[str], result: GammaResult, test_ct: sitk.Image
) -> Figure:
    reference, test = doses
    reference_gy = values_of(reference)
    difference_gy = values_of(resample(test, reference, np.nan)) - reference_gy
    maximum_gy = float(reference_gy.max(where=np.isfinite(values_of(result.map)), initial=0))
    least_gy = SHOWN_FROM_PERCENT / 100 * maximum_gy
    in_either = np.maximum(reference_gy, reference_gy + difference_gy) >= least_gy
    percent = image_like(np.where(in_either, 100 * difference_gy / result.normalisation_gy, np.nan), reference)
    dose_colours = colormaps["turbo"].with_extremes(under=(0, 0, 0, 0))
    cap = result.cap
    # A step at 1, from blues to reds, so that passing and failing are told apart at a glance and in grey.
    stops = [(0, "#f4f8fc"), (1 / cap, "#6aa7d4"), (1 / cap, "#f4772e"), (1, "#8c0b1c")]
    gamma_colours = LinearSegmentedColormap.from_list("gamma", stops, N=1024)
    limits_percent = (-DOSE_DIFFERENCE_PERCENT, DOSE_DIFFERENCE_PERCENT)
    ct, of_what = evaluation.reference, f"% of {result.normalisation_gy:.3g} Gy"
    rows = [
        Row(labels[0], "Gy", reference, dose_colours, (least_gy, maximum_gy), ct, 0.55),
        Row(labels[1], "Gy", test, dose_colours, (least_gy, maximum_gy), test_ct, 0.55),
        Row(labels[2], of_what, percent, colormaps["RdBu_r"], limits_percent, ct, 0.8, smooth=False),
        Row(f"Gamma {result.criterion}", "gamma", result.map, gamma_colours, (0, cap), ct, 0.8, smooth=False),
    ]
    return _figure(rows, evaluation, points_mm(np.isfinite(values_of(result.map)), reference), margin_mm=25)


def _figure(rows: Sequence[Row], evaluation: Evaluation, shown_mm: FloatArray, margin_mm: float) -> Figure:
    return rows_figure(rows, evaluation.reference, evaluation.target.structure, shown_mm, margin_mm)


def rows_figure(
    rows: Sequence[Row], grid: sitk.Image, target: Structure | None, shown_mm: FloatArray, margin_mm: float
) -> Figure:
    """Through the target, or else through the middle of the points that are to be shown."""
    in_target = structure_mask(target, grid) if target else np.zeros(grid.GetSize()[::-1], bool)
    centre_mm = _middle_mm(points_mm(in_target, grid) if in_target.any() else shown_mm)
    shown_mm, corners = np.vstack([shown_mm, centre_mm]), corners_mm(grid)
    low_mm = np.maximum(shown_mm.min(axis=0) - margin_mm, corners.min(axis=0))
    high_mm = np.minimum(shown_mm.max(axis=0) + margin_mm, corners.max(axis=0))
    extent_mm = np.maximum(high_mm - low_mm, margin_mm)

    sizes_mm = np.array([extent_mm[[right, down]] for right, down, _ in PLANES.values()])
    room_inches = WIDTH_INCHES - LEFT_INCHES - RIGHT_INCHES - 2 * GAP_INCHES
    inches_per_mm = min(room_inches / sizes_mm[:, 0].sum(), TALLEST_ROW_INCHES / sizes_mm[:, 1].max())
    widths = sizes_mm[:, 0] * inches_per_mm + (room_inches - sizes_mm[:, 0].sum() * inches_per_mm) / 3
    height = max(sizes_mm[:, 1].max() * inches_per_mm, LOWEST_ROW_INCHES)
    views = [
        view_of(plane, centre_mm, (low_mm + high_mm) / 2, np.array([width, height]) / inches_per_mm)
        for plane, width in zip(PLANES, widths, strict=True)
    ]
    outlines = [np.nan_to_num(view.sample(image_like(in_target, grid))) for view in views]
    figure = Figure(figsize=(WIDTH_INCHES, TOP_INCHES + len(rows) * (height + GAP_INCHES)))
    for number, row in enumerate(rows):
        left, bottom = LEFT_INCHES, GAP_INCHES + (len(rows) - 1 - number) * (height + GAP_INCHES)
        for view, outline, width in zip(views, outlines, widths, strict=True):
            axes = _axes_at(figure, left, bottom, width, height)
            _draw(axes, row, view, outline)
            axes.set_title(view.title if number == 0 else "", fontsize=10, pad=4)
            axes.set_ylabel(row.label if view is views[0] else "", fontweight="bold")
            left += width + GAP_INCHES
        scale = ScalarMappable(Normalize(*row.limits), row.colours)
        figure.colorbar(scale, _axes_at(figure, left, bottom + 0.08, 0.11, height - 0.16), label=row.unit)
    return figure


def _middle_mm(points: FloatArray) -> FloatArray:
    """The point nearest the centroid, which itself can lie outside a hollow or divided target."""
    return points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]


def _axes_at(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    across, tall = figure.get_size_inches()
    return figure.add_axes((left / across, bottom / tall, width / across, height / tall))


def _draw(axes: Axes, row: Row, view: View, target: FloatArray) -> None:
    colours = row.colours(Normalize(*row.limits)(view.sample(row.image, row.smooth)))
    under = BEYOND_IMAGE_RGB if row.over_ct is None else _greys(view.sample(row.over_ct))
    opacity = row.opacity * colours[..., 3:]
    pixels = opacity * colours[..., :3] + (1 - opacity) * under
    if row.hatched is not None:
        stripes = np.indices(pixels.shape[:2]).sum(axis=0) % 12 < 2
        pixels[stripes & (view.sample(row.hatched) >= 0.5)] = FILLED_RGB
    axes.imshow((255 * pixels).astype(np.uint8), aspect="auto", interpolation="bilinear")
    if target.min() < 0.5 < target.max():
        axes.contour(target, [0.5], colors=TARGET_COLOUR, linewidths=0.9)
    axes.set(xticks=[], yticks=[])
    places = [
        (0, 0.5, "left", "center"),
        (1, 0.5, "right", "center"),
        (0.5, 1, "center", "top"),
        (0.5, 0, "center", "bottom"),
    ]
    for letter, (x, y, across, upright) in zip(view.edge_labels, places, strict=True):
        axes.annotate(
            letter,
            (x, y),
            (6 * (0.5 - x), 6 * (0.5 - y)),
            xycoords="axes fraction",
            textcoords="offset points",
            ha=across,
            va=upright,
            fontsize=8,
            fontweight="bold",
            color="#ffe066",
            path_effects=[withStroke(linewidth=2, foreground="black")],
        )


def _greys(hu: FloatArray) -> FloatArray:
    greys = np.interp(hu, CT_WINDOW_HU, (0, 1))[..., None]
    return np.where(np.isnan(greys), BEYOND_IMAGE_RGB, greys)
