"""DVHs against planning systems, the Nelms set and analytic shapes."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openpyxl
from scipy.spatial.transform import Rotation

from DoseEvaluationLib.coverage_text import percent_text
from DoseEvaluationLib.dvh import dose_volume_histograms
from DoseReadyLib.files import read_dose, read_structures
from DoseReadyLib.structures import StructureSet
from Testing.Accuracy._smooth_shapes import SHAPES
from Testing.analytic import field
from Testing.Benchmarks import _metric_peers as peers
from Testing.Benchmarks._peers import remembered
from Testing.figures import markdown_table, real_data
from Testing.planning_system_dvhs import STUDIES

LIMITS_PERCENT = (1, 0.5, 0.5, 0.5)
ERROR_COLUMNS = ["Within limits", "Volume", "Mean", "D95", "D2"]
OURS = {"DoseReady": False, "DoseReady, `--smooth-shapes`": True}


def measure(work):
    return "\n\n".join([_planning_systems(), _nelms(work), _analytic_shapes()])


def _planning_systems():
    rows = []
    for (data_set, read_study), label in zip(STUDIES.items(), ("Breast", "Pelvis"), strict=True):
        study = read_study(real_data(data_set))
        dose, structures = read_dose(study.dose), read_structures(study.structures)
        histograms, smoothed = (dose_volume_histograms(dose, structures, smooth=smooth) for smooth in OURS.values())
        for name in study.curves:
            (volume_cc, mean_gy), ours = study.volume_and_mean(name), histograms[name]
            if volume_cc > 10:
                means_gy = np.array([mean_gy, ours.mean_gy, smoothed[name].mean_gy])
                met = np.all(abs(means_gy - mean_gy) <= max(0.01 * mean_gy, 0.05))
                volumes = f"{volume_cc:.1f}", f"{ours.volume_cc:.1f}", percent_text(ours.covered_fraction)
                rows.append([label, name, *volumes, *(f"{gy:.3f}" for gy in means_gy), "yes" if met else "**no**"])
    header = ["Study", "Structure", "Their cc", "Our cc", "Covered", "Their mean (Gy)", "Our mean (Gy)"]
    header += ["With `--smooth-shapes`", "Met"]
    return (
        "**Against planning systems.** Every structure over 10 cc that has a stored curve. The target is a mean dose "
        "within 1% or 0.05 Gy. Data: dicompyler's breast IMRT study (BSD), and SlicerRT's pelvis phantom from Kingston "
        f"General Hospital with its Eclipse table (MIT).\n\n{markdown_table(header, rows)}"
    )


@dataclass(frozen=True)
class NelmsCase:
    dose: Path
    structures: Path
    slice_mm: float
    gradient_axis: int
    range_gy: float
    smooth: list
    """The published volume, mean, D95 and D2."""


def _nelms_cases():
    folder = real_data("dvh-nelms")
    book = openpyxl.load_workbook(folder / "analytical_data.xlsx", read_only=True, data_only=True)
    sheets = {sheet.title: list(sheet.values) for sheet in book}
    book.close()
    for name, slices, _, voxel_mm, gradient, volume_cc, low, high, mean, _, d95, *_ in sheets["Analytical"][1:]:
        if voxel_mm not in (1, 2, 3):  # The set's finest dose grid is not among the files.
            continue
        short, long, axis = ("AP", "AntPost", 1) if "AP" in gradient else ("SI", "SupInf", 2)
        header, *rows = sheets[name.split("_")[0]]
        curve = np.array(rows, float)[:, [0, header.index(f"{short} {slices.removesuffix('mm')} mm")]]
        d2_gy = peers.figures_of_curve(curve[:, 0] / 100, curve[:, 1])[3]
        paths = folder / "DOSE GRIDS" / f"Linear_{long}_{voxel_mm}mm_Aligned.dcm", folder / "STRUCTURES" / f"{name}.dcm"
        smooth = [volume_cc, mean / 100, d95 / 100, d2_gy]
        yield NelmsCase(*paths, float(slices.removesuffix("mm")), axis, (high - low) / 100, smooth)


def _stacked_slabs(case, structure, dose):
    """The figures of the solid that the contours define, by Green's theorem and without sampling."""
    planes_mm = np.arange(-30, 30, 0.01)
    volumes_cc = np.zeros_like(planes_mm)
    for contour in structure.contours_mm:
        (x, y, z), (next_x, next_y, _) = contour.T, np.roll(contour, -1, axis=0).T
        if case.gradient_axis == 2:
            area_mm2 = abs(np.sum(x * next_y - next_x * y)) / 2
            volumes_cc += area_mm2 * np.clip(z[0] + case.slice_mm / 2 - planes_mm, 0, case.slice_mm) / 1000
        else:
            slope = np.divide(next_x - x, next_y - y, out=np.zeros_like(x), where=next_y != y)
            start, end = np.maximum(y, planes_mm[::5, None]), np.maximum(next_y, planes_mm[::5, None])
            areas_mm2 = abs(np.sum((x + slope * ((start + end) / 2 - y)) * (end - start), axis=1))
            volumes_cc += np.interp(planes_mm, planes_mm[::5], areas_mm2) * case.slice_mm / 1000
    at_0_gy, at_1_gy = (dose.EvaluateAtPhysicalPoint(np.eye(3)[case.gradient_axis] * mm) for mm in (0, 1))
    doses_gy = at_0_gy + (at_1_gy - at_0_gy) * planes_mm
    if at_1_gy < at_0_gy:
        doses_gy, volumes_cc = doses_gy[::-1], volumes_cc[0] - volumes_cc[::-1]
    return peers.figures_of_curve(doses_gy, volumes_cc)


def _nelms(work):
    cases = list(_nelms_cases())
    ours, slabs = {tool: [] for tool in OURS}, []
    for case in cases:
        dose, (structure,) = read_dose(case.dose), read_structures(case.structures).structures
        for tool, smooth_shapes in OURS.items():
            ours[tool].append(_figures(dose, structure, smooth_shapes))
        slabs.append(_stacked_slabs(case, structure, dose))
    studies = [(case.dose, case.structures) for case in cases]
    by_peer = {
        peers.DICOMPYLER: remembered(work / "dicompyler.json", lambda: peers.dicompyler_dvhs(studies)),
        peers.PLASTIMATCH: remembered(
            work / "plastimatch.json", lambda: [peers.plastimatch_dvhs(*study) for study in studies]
        ),
    }
    found = ours | {
        peer: [next(iter(result["structures"].values()), [np.nan] * 4) for result in results]
        for peer, results in by_peer.items()
    }
    ranges_gy, slices_mm = np.array([(case.range_gy, case.slice_mm) for case in cases]).T
    smooth = [case.smooth for case in cases]
    truths = [("Contours' solid, all slices", slabs, slices_mm > 0)]
    truths += [
        (f"Smooth shape, {24 / mm + 1:.0f} planes ({mm:g} mm)", smooth, slices_mm == mm) for mm in np.unique(slices_mm)
    ]
    rows = [
        [label, tool, *_worst(_errors_percent(figures, truth, ranges_gy)[chosen])]
        for label, truth, chosen in truths
        for tool, figures in found.items()
        if tool in OURS or truth is slabs or chosen[slices_mm == 2].all()
    ]
    return (
        "**The Nelms set** (Nelms et al., Med Phys 42 (2015) 4435): spheres, cylinders and cones of 24 mm in linear "
        "gradients, on 1 to 3 mm dose grids. The worst errors, in percent of the volume and of the structure's dose "
        "range. The limits are 1% in volume and 0.5% in dose. The smooth shape is the published truth; the contours' "
        "solid is integrated by Green's theorem. The peers run at their default sampling, without a CT. A structure "
        "that one finds empty is not within the limits, and is left out of its worst errors.\n\n"
        + markdown_table(["Truth", "Tool", *ERROR_COLUMNS], rows)
        + f"\n\n{_between_the_truths(cases, _errors_percent(slabs, smooth, ranges_gy))}"
    )


def _between_the_truths(cases, gaps_percent):
    rows = [
        [case.structures.stem, "xyz"[case.gradient_axis], *(f"{gap:.2f}" for gap in gaps)]
        for case, gaps in zip(cases, gaps_percent, strict=True)
        if case.slice_mm <= 2 and np.any(gaps > np.multiply(2, LIMITS_PERCENT))
    ]
    return (
        "**The target of meeting both truths at once is missed, and no method can meet it.** Below are the cases with "
        "ten or more planes in which the two truths lie more than twice a limit apart, so that no number is within "
        "the limit of both. They are cylinders that lie on their side. The default follows the contours' solid, and "
        "`--smooth-shapes` the smooth shape.\n\n" + markdown_table(["Case", "Gradient", *ERROR_COLUMNS[1:]], rows)
    )


def _analytic_shapes():
    random = np.random.default_rng(0)
    rows = []
    for (label, make), planes in itertools.product(SHAPES.items(), (10, 20)):
        found, truths, ranges_gy = {tool: [] for tool in OURS}, [], []
        for volume_cc, spacing_mm, number in itertools.product((0.2, 2, 200), (1, 2, 3), range(4)):
            direction = Rotation.random(rng=random).apply([1, 0, 0]) if number else np.array([0.0, 0.0, 1.0])
            shape, gradient, levels_gy, range_gy = make(volume_cc, planes, direction, random)
            half_mm = abs(np.concatenate(shape.contours_mm)).max() + shape.slice_thickness_mm
            grid = (int(2 * half_mm / spacing_mm) + 6,) * 3, spacing_mm, random.uniform(-1, 1, 3)
            dose = field(lambda x, y, z, g=gradient: 100 + g[0] * x + g[1] * y + g[2] * z, *grid)
            for tool, smooth in OURS.items():
                found[tool].append(_figures(dose, shape, smooth))
            truths.append([volume_cc, *(100 + levels_gy)])
            ranges_gy.append(range_gy)
        worst = (_worst(_errors_percent(found[tool], truths, ranges_gy)) for tool in OURS)
        rows.append([label, planes, *(" / ".join(pair) for pair in zip(*worst, strict=True))])
    return (
        "**Analytic shapes**, simulated: 0.2, 2 and 200 cc, placed at random among their planes and on 1 to 3 mm "
        "grids. A quarter of the linear gradients run across the planes, which is hardest, and the rest in random "
        "directions (along an axis for cubes). The worst errors from the smooth shape, as above. `--smooth-shapes` was "
        "designed for spheres, cones and cylinders; the last three shapes played no part in that. "
        "Each cell holds the default / `--smooth-shapes`. "
        "**The target is missed wherever fewer than 36 are within.**\n\n"
        + markdown_table(["Shape", "Planes", *ERROR_COLUMNS], rows)
    )


def _figures(dose, structure, smooth):
    (dvh,) = dose_volume_histograms(dose, StructureSet((structure,)), smooth=smooth).values()
    return [dvh.volume_cc, dvh.mean_gy, dvh.dose_at_percent(95), dvh.dose_at_percent(2)]


def _errors_percent(found, truths, ranges_gy):
    truths = np.array(truths)
    return 100 * abs(np.array(found) - truths) / np.column_stack([truths[:, 0], *[ranges_gy] * 3])


def _worst(errors_percent):
    within = np.all(errors_percent <= LIMITS_PERCENT, axis=1)
    return [f"{within.sum()} of {len(within)}", *(f"{error:.2f}" for error in np.nanmax(errors_percent, axis=0))]
