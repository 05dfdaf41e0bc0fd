"""What 50 HU more in every voxel does to photon dose and proton range, beside what physics predicts."""

import numpy as np

from DoseEvaluationLib.dose_settings import DoseSettings
from Testing.DoseEvaluation.materials import cases
from Testing.figures import markdown_table, real_data

DEPTHS_MM = (100, 150, 200, 250)
THORAX = ((20, 40), (10, 800), (60, -740))
PROTON_CASES = (("water", 100, ()), ("water", 200, ()), ("muscle, bone, lung, water", 150, THORAX))


def measure(work):
    tables = real_data("reference-tables")
    path = tables / "hu" / "matRad_default.hlut"
    hu, values = np.loadtxt(path).T
    curves = {"that table": str(path), "generic": ""}
    return "\n\n".join(
        [
            f"Simulated phantoms are recalculated with {cases.SHIFT_HU} HU added to every voxel. The predictions take "
            "electron density and stopping power from matRad's default table; our engines use that table, and then "
            "the generic curve. The target is a miss of at most 10% of the predicted change.",
            _photons(tables, curves, np.interp(cases.SHIFT_HU, hu, values)),
            _protons(tables, curves, lambda number: np.interp(number, hu, values)),
        ]
    )


def _photons(tables, curves, density):
    predicted = cases.predicted_photon_changes(DEPTHS_MM, density, tables / "photon-10mv-pydosert")
    found = [cases.photon_changes(DEPTHS_MM, DoseSettings(calibration=path)) for path in curves.values()]
    rows = [
        [depth_mm, f"{100 * expected:+.2f}", *(_beside(100 * one, 100 * expected) for one in ours)]
        for depth_mm, expected, *ours in zip(DEPTHS_MM, predicted, *found, strict=True)
    ]
    return (
        "**Photon dose** on the axis of a 7 cm field of the generic 10 MV beam in water, change in percent. The "
        "prediction scales measured depth doses and phantom scatter factors (from PyDoseRT, MIT licence) by "
        "O'Connor's theorem.\n\n"
    ) + markdown_table(["depth, mm", "predicted", *(f"{name} (miss)" for name in curves)], rows)


def _protons(tables, curves, stopping_power_at):
    pstar = np.loadtxt(tables / "nist" / "pstar_water_liquid.csv", delimiter=",", skiprows=1)
    rows = []
    for name, mev, layers in PROTON_CASES:
        water_mm = 10 * np.exp(np.interp(np.log(mev), np.log(pstar[:, 0]), np.log(pstar[:, 3])))
        before_mm, after_mm = (
            cases.predicted_range_mm(water_mm, layers, lambda hu, shift=shift: stopping_power_at(hu + shift))
            for shift in (0, cases.SHIFT_HU)
        )
        ct, body = cases.layered_tank(layers, 2 * round(before_mm / 2) + 24)
        for engine in ("pencil-beam", "monte-carlo"):
            cells = []
            for path in curves.values():
                settings = DoseSettings(calibration=path, proton_engine=engine, uncertainty_percent=2)
                first_mm, second_mm = (cases.range_mm(mev, one, body, settings) for one in (ct, ct + cases.SHIFT_HU))
                cells.append(_beside(second_mm - first_mm, after_mm - before_mm))
            rows.append([name, mev, engine, f"{after_mm - before_mm:+.2f}", *cells])
    return (
        "**Proton range**, change of R80 in mm. The prediction is where the water-equivalent path reaches the range "
        "of NIST PSTAR.\n\n"
    ) + markdown_table(["phantom", "MeV", "engine", "predicted", *(f"{name} (miss)" for name in curves)], rows)


def _beside(found, predicted):
    return f"{found:+.2f} ({100 * abs(found / predicted - 1):.0f}%)"
