"""An evaluation's further figures as rows, for its CSV files and for Slicer's tables. From its JSON alone."""

from collections.abc import Mapping
from typing import Any

Record = Mapping[str, Any]
Rows = list[dict[str, Any]]


def tables_of(results: Record) -> dict[str, Rows]:
    """Those that apply, by name."""
    tables = {
        "beams": beam_rows(results["plan"], results["photon_paths"]) if results["plan"] else [],
        "range": range_rows(results["range"]) if results["range"] else [],
        "noise_floor": _noise_rows(results) if results["noise_floor"] else [],
        "planning_system": _planning_system_rows(results["planning_system"]) if results["planning_system"] else [],
        "robustness": [
            {"ct": side} | row for side, bands in (results["robustness"] or {}).items() for row in band_rows(bands)
        ],
    }
    return {name: rows for name, rows in tables.items() if rows}


def beam_rows(plan: Record, paths: Record | None = None) -> Rows:
    of_paths = paths["beams"] if paths else [None] * len(plan["beams"])
    return [
        {key: value for key, value in beam.items() if key != "isocentre_mm"} | (path or {})
        for beam, path in zip(plan["beams"], of_paths, strict=True)
    ]


def range_rows(ranges: Record) -> Rows:
    return [
        {key: value for key, value in beam.items() if key != "bragg_peaks"}
        | {f"peak_{key}": value for key, value in (beam.get("bragg_peaks") or {}).items()}
        for beam in ranges["beams"]
    ]


def band_rows(bands: Record) -> Rows:
    return [
        {"structure": name, "figure": key} | {f"{edge}_gy": dose_gy for edge, dose_gy in band.items()}
        for name, figures in bands["structures"].items()
        for key, band in figures.items()
    ]


def _noise_rows(results: Record) -> Rows:
    noise = results["noise_floor"]
    return [
        {"structure": name, "figure": key, "difference_gy": results["structures"][name]["difference"][key]}
        | {"noise_floor_gy": floor_gy, "is_below_floor": key in noise["below_floor"][name]}
        for name, floors_gy in noise["structures_gy"].items()
        for key, floor_gy in floors_gy.items()
    ]


def _planning_system_rows(found: Record) -> Rows:
    return [
        {"structure": name, "figure": key, "planning_system_gy": planned_gy, "scaled_gy": doses["scaled"][key]}
        | {"output_factor": found["output_factor"]}
        for name, doses in found["structures"].items()
        for key, planned_gy in doses["planned"].items()
    ]
