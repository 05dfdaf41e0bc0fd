"""The tables and plots of doses, of gamma and of the cross-check, as nodes."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from DoseEvaluationLib.metric_settings import Criterion
from DoseEvaluationLib.tasks.curves import Curves
from DoseReadyLib.scene.charts import COLOURS, Chart
from DoseReadyLib.scene.labels import label_for, record_columns
from DoseReadyLib.scene.results import REPORT, Outputs
from DoseReadyLib.structures import StructureSet

Record = Mapping[str, Any]

_DVH_CHARTS = (("dvh_chart", "DVH", "Volume (%)"), ("differential_chart", "Differential DVH", "Volume (cc/Gy)"))
_NESTED = ("histogram", "structures", "planes")


def add_dvh_charts(outputs: Outputs, name: str, doses: Mapping[str, Curves], structures: StructureSet) -> None:
    """`doses` has the curves of one dose or two, by what the legend adds to a name. The second's are dashed."""
    # SlicerRT gives no differential curve.
    rows = min(len(curve) for curves in doses.values() for curve in curves.values())
    for row, (role, title, y_title) in zip(range(1, rows), _DVH_CHARTS, strict=False):
        _add_curves(Chart(outputs, role, f"{title} of {name}", "Dose (Gy)", y_title), doses, row, structures)


def add_band_chart(
    outputs: Outputs, role: str, name: str, edges: Mapping[str, Curves], structures: StructureSet
) -> None:
    """`edges` has the nominal curves first. The bands' edges are dashed."""
    _add_curves(Chart(outputs, role, name, "Dose (Gy)", "Volume (%)"), edges, 1, structures)


def _add_curves(chart: Chart, doses: Mapping[str, Curves], row: int, structures: StructureSet) -> None:
    colours = {one.name: one.colour_rgb or COLOURS[n % len(COLOURS)] for n, one in enumerate(structures.structures)}
    for index, (suffix, curves) in enumerate(doses.items()):
        named = {f"{structure}{suffix}": curve[row] for structure, curve in curves.items()}
        doses_gy = next(iter(curves.values()))[0]
        chart.add(doses_gy, named, [colours[structure] for structure in curves], [index > 0] * len(curves))


def add_records(outputs: Outputs, role: str, name: str, records: Sequence[Record]) -> None:
    """A table, if there is anything to put in it."""
    if records:
        outputs.table(role, name, record_columns(records))


def add_report(outputs: Outputs, name: str, report: Path) -> None:
    outputs.text(REPORT, f"Report of {name}", report.read_text(encoding="utf-8"), REPORT)


def add_checks(outputs: Outputs, name: str, summary: Record) -> None:
    checks = [
        {"check": check["name"], "measured": check["measured"], "tolerance": check["tolerance"]}
        | {"result": check["outcome"]}
        | ({"below_noise_floor": check["is_below_noise"]} if summary["noise_floor"] else {})
        for check in summary["checks"]
    ]
    add_records(outputs, "checks", f"Checks of {name}", checks)


def add_dose_figures(outputs: Outputs, name: str, measures: Record) -> None:
    """Of a DVH job: of one dose or of two, or SlicerRT's, which has only the structures' figures."""
    if "comparison" in measures:
        return add_dose_differences(outputs, "figures", name, measures["comparison"])
    rows = [{"structure": structure} | row for structure, row in measures["structures"].items()]
    add_records(outputs, "figures", f"DVH figures of {name}", rows)
    if "goals" in measures:
        _add_dose_measures(outputs, name, measures)


def _add_dose_measures(outputs: Outputs, name: str, measures: Record) -> None:
    add_records(outputs, "goals", f"Goals of {name}", measures["goals"])
    targets = [{"target": target} | indices for target, indices in measures["targets"].items()]
    add_records(outputs, "targets", f"Target indices of {name}", targets)
    add_records(outputs, "points", f"Point doses of {name}", [_with_axes(point) for point in measures["points"]])
    if measures["profiles"]:
        chart = _profile_chart(outputs, name)
        for number, line in enumerate(measures["profiles"], 1):
            chart.add(line["distance_mm"], {f"Line {number}": line["dose_gy"]})


def add_dose_differences(outputs: Outputs, role: str, name: str, comparison: Record) -> None:
    """The table of DVH figures gets `role`. In an evaluation the first three profiles run along the axes."""
    structures, dose = comparison["structures"], comparison["dose"]
    add_records(outputs, role, f"DVH figures of {name}", _by_dose("structure", structures))
    voxels = [("Above the cutoff", dose["voxels"]), *((key, of["voxels"]) for key, of in structures.items())]
    differences = [{"region": region} | figures for region, figures in voxels]
    add_records(outputs, "voxel_differences", f"Voxel dose differences of {name}", differences)
    goals = [{"dose": which} | goal for both in dose["goals"] for which, goal in both.items()]
    add_records(outputs, "goals", f"Goals of {name}", goals)
    add_records(outputs, "targets", f"Target indices of {name}", _by_dose("target", dose["targets"]))
    add_records(outputs, "points", f"Point doses of {name}", [_with_axes(point) for point in dose["points"]])
    if dose["profiles"]:
        chart = _profile_chart(outputs, name)
        axes = [f"Along {axis}" for axis in "xyz" if "centre" in dose]
        labels = itertools.chain(axes, (f"Line {number}" for number in itertools.count(1)))
        for line, label in zip(dose["profiles"], labels, strict=False):
            chart.add_pair(line["distance_mm"], line["reference_gy"], line["test_gy"], label)


def add_gamma_figures(outputs: Outputs, role: str, name: str, results: Sequence[Record]) -> None:
    """The table of whole results gets `role`. SlicerRT's have no parts and no histogram."""
    wholes = [{key: value for key, value in result.items() if key not in _NESTED} for result in results]
    add_records(outputs, role, f"Gamma figures of {name}", wholes)
    by_criterion = {str(Criterion(one["dose_percent"], one["distance_mm"])): one for one in results}
    parts = [
        {"criterion": criterion, "region": f"{part}{suffix}"} | figures
        for criterion, result in by_criterion.items()
        for kind, suffix in (("structures", ""), ("planes", " plane, 2D"))
        for part, figures in result.get(kind, {}).items()
    ]
    add_records(outputs, "gamma_parts", f"Gamma by region of {name}", parts)
    if histograms := {criterion: one["histogram"] for criterion, one in by_criterion.items() if "histogram" in one}:
        chart = Chart(outputs, "gamma_histogram", f"Gamma histogram of {name}", "Gamma, up to", "Points")
        for criterion, histogram in histograms.items():
            chart.add(histogram["edges"][1:], {criterion: histogram["points"]})


def _by_dose(title: str, figures: Mapping[str, Record]) -> list[Record]:
    rows = {"difference_percent": "difference (%)"}
    return [
        {title: name, "dose": rows.get(which, which)} | of[which]
        for name, of in figures.items()
        for which in ("reference", "test", "difference", *rows)
        if of[which]
    ]


def _with_axes(point: Record) -> Record:
    axes = dict(zip(("left_mm", "posterior_mm", "superior_mm"), point["point_mm"], strict=True))
    return axes | {key: value for key, value in point.items() if key != "point_mm"}


def _profile_chart(outputs: Outputs, name: str) -> Chart:
    return Chart(outputs, "dose_profiles", f"Dose profiles of {name}", "Distance (mm)", "Dose (Gy)")


def cross_check_notes(comparison: Mapping[str, Any] | None) -> list[str]:
    if comparison is None:
        return []
    count, disagreements = len(comparison["rows"]), comparison["disagreements"]
    outcome = f"disagrees on {disagreements} of" if disagreements else "agrees on all"
    verdict = f"Cross-check: SlicerRT {outcome} {count} figures." if count else "Cross-check: SlicerRT gave no figure."
    return [verdict, *comparison["notes"]]


def add_cross_check_table(outputs: Outputs, name: str, comparison: Mapping[str, Any] | None) -> None:
    if comparison and (rows := comparison["rows"]):
        columns = {
            "Structure": [row["structure"] for row in rows],
            "Dose": [row["dose"] for row in rows],
            "Figure": [label_for(row["figure"]) for row in rows],
            "DoseReady": [row["ours"] for row in rows],
            "SlicerRT": [row["theirs"] for row in rows],
            "Flag": ["disagrees" if row["disagrees"] else "" for row in rows],
        }
        outputs.table("cross_check", f"{name} cross-check", columns)
