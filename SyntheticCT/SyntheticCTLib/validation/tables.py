"""A cross-validation's JSON as rows, for spreadsheets, the terminal and Slicer's tables."""

from collections.abc import Mapping
from typing import Any


def method_rows(results: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"method": method}
        | {key: value for key, value in found.items() if not (isinstance(value, dict) or key.startswith("against"))}
        | {f"p_{test}": found[test] and found[test]["p"] for test in ("against_best", "against_water")}
        for method, found in results["methods"].items()
    ]


def case_rows(results: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"method": method, "patient": name, "flags": "; ".join(results["patients"][name]["flags"])} | figures
        for method, found in results["methods"].items()
        for name, figures in found["cases"].items()
    ]


def headline(results: Mapping[str, Any]) -> str:
    best = results["methods"][results["best"]]
    return f"{results['best']} ranks first, with an MAE of {best['mae_hu']:.1f} HU in {best['patients']} patient(s)."
