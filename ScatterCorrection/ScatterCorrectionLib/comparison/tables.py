"""A comparison's summary as rows, for the terminal, the panel and the CSV files."""

from collections.abc import Mapping
from typing import Any

REFERENCE = "reference"
TITLES = {
    REFERENCE: "Reference",
    "virtual": "Virtual CT",
    "prior": "Prior-based",
    "model": "ScatterNet",
    "kernels": "Kernels",
}
Summary = Mapping[str, Any]


def pair_title(test: str, reference: str) -> str:
    return f"{TITLES[test]} − {TITLES[reference]}"


def pair_rows(summary: Summary) -> list[dict[str, Any]]:
    """ME and MAE are means over the phases, and the dose's figures those of the worst phase."""
    rows = []
    for pair in summary["pairs"]:
        row = {"Pair": pair_title(pair["test"], pair["reference"])}
        row |= {"ME (HU)": pair["me_hu"]["mean"], "MAE (HU)": pair["mae_hu"]["mean"]}
        row |= {f"Least gamma {criterion} (%)": rates["min"] for criterion, rates in pair["gamma_percent"].items()}
        if d98 := pair["d98_difference_gy"]:
            row["Largest D98 difference (Gy)"] = max(d98["phases"], key=abs)
        rows.append(row)
    return rows


def phase_rows(summary: Summary) -> list[dict[str, Any]]:
    rows = []
    for pair in summary["pairs"]:
        columns = {"ME (HU)": pair["me_hu"], "MAE (HU)": pair["mae_hu"]}
        columns |= {f"Gamma {criterion} (%)": rates for criterion, rates in pair["gamma_percent"].items()}
        columns |= {
            f"{side.title()} D98 (Gy)": summary["series"][pair[side]]["d98_gy"] for side in ("test", "reference")
        }
        for phase in range(len(pair["me_hu"]["phases"])):
            names = {"Test": TITLES[pair["test"]], "Reference": TITLES[pair["reference"]], "Phase": phase}
            rows.append(names | {title: column["phases"][phase] for title, column in columns.items() if column})
    return rows
