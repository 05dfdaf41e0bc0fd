"""A cohort's report, tables and JSON."""

from functools import partial
from pathlib import Path
from typing import Any

from DoseEvaluationLib.cohort_cases import PATIENTS_TABLE
from DoseEvaluationLib.cohort_patients import Patient
from DoseEvaluationLib.cohort_results import MAE, Cohort
from DoseEvaluationLib.headline_figures import RANGE, REPRODUCED
from DoseEvaluationLib.report.cohort_plots import bland_altman_figure, box_figure, correlation_figure
from DoseEvaluationLib.report.overview import write_overview
from DoseReadyLib.spreadsheets import write_rows


def write_cohort_report(cohort: Cohort, folder: Path) -> None:
    """Into a folder that exists."""
    results = cohort.summary()
    plots = {"boxes": partial(box_figure, cohort), "correlation": partial(correlation_figure, cohort)}
    plots |= {"bland_altman": partial(bland_altman_figure, cohort)} if cohort.target_doses else {}
    names = list(dict.fromkeys(name for patient in cohort.patients for name in patient.figures))
    judged_gamma = next(name for name in names if name.startswith("Gamma"))
    columns = [name for name in (MAE, RANGE, judged_gamma, REPRODUCED) if name in names]
    write_overview("cohort.html", results, plots, folder, columns=columns)

    rows = {patient.number: _patient_row(patient) for patient in cohort.patients}
    rows |= {one.number: {"patient": one.name, "verdict": "left out", "reasons": one.cause} for one in cohort.left_out}
    write_rows((rows[number] for number in sorted(rows)), folder / PATIENTS_TABLE)
    doses = [row | {"quantity": f"{row['quantity']} difference (%)"} for row in results["doses"]]
    others = [{"quantity": name} | spread for name, spread in results["statistics"].items()]
    write_rows(doses + others, folder / "statistics.csv")
    write_rows(results["correlations"], folder / "correlations.csv")


def _patient_row(patient: Patient) -> dict[str, Any]:
    row: dict[str, Any] = {"patient": patient.name, "verdict": patient.verdict, "reasons": " ".join(patient.reasons)}
    row |= {"radiation": patient.radiation, "calculation": patient.calculation, **patient.figures}
    for dose in patient.doses:
        name = f"Organ {dose.name}" if dose.organ else dose.name
        row[f"{name} reference (Gy)"], row[f"{name} test (Gy)"] = dose.reference_gy, dose.test_gy
        row[f"{name} difference (%)"] = dose.percent
    return row
