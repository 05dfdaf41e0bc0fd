"""The cone-beam simulator against SpekPy, closed forms and a plain Monte Carlo."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ScatterCorrectionLib.attenuation import ENERGIES_KEV
from ScatterCorrectionLib.simulation.beam import Beam
from ScatterCorrectionLib.simulation.machines import MACHINES
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.simulation.simulate import simulate
from ScatterCorrectionLib.spectrum import tube_spectrum
from Testing.Benchmarks._peers import peer_python, remembered, run_peer
from Testing.figures import markdown_table
from Testing.ScatterCorrection.simulation.cylinders import (
    Cylinder,
    counted_scatter,
    exact_line_integrals,
    scatter_and_primary,
)
from Testing.ScatterCorrection.test_spectrum import half_value_layer_mm

SPEKPY = "spekpy==2.5.4"
BEAMS = [("elekta", 100), ("elekta", 120), ("varian", 80), ("varian", 125), ("varian", 140)]
QUIET = SimulationSettings(frames=1, columns=64, noise=False, voxel_mm=2, isocentre_mm=(0, 0, 0), photons=400_000)
BODY = Cylinder(150, (15, -10), 20, (-30, 40))
SCATTERERS = {
    "16 cm, Elekta, no bow-tie": (Cylinder(80), replace(QUIET, mode="full", bow_tie=False)),
    "30 cm with bone, Elekta, no bow-tie": (BODY, replace(QUIET, mode="full", bow_tie=False)),
    "30 cm with bone, Elekta, shifted": (BODY, QUIET),
    "30 cm with bone, Varian, shifted, grid": (BODY, replace(QUIET, scanner="varian")),
}
BATCHES, BATCH_PHOTONS, STRIPS = 6, 500_000, 4


def measure(work):
    return "\n\n".join([_spectra(work), _primary(), _scatter(work)])


def _spectra(work):
    beams = [(kvp, MACHINES[scanner].filters_mm) for scanner, kvp in BEAMS]
    script = Path(__file__).with_name("_spekpy.py")
    theirs = remembered(
        work / "spekpy.json", lambda: run_peer(peer_python("spekpy", [SPEKPY]), script, json.dumps(beams))
    )
    rows = []
    for (scanner, kvp), beam, (layer_mm, mean_kev, fluence) in zip(BEAMS, beams, theirs, strict=True):
        photons = tube_spectrum(*beam)
        rows.append(
            [
                f"{scanner.title()}, {kvp} kV",
                f"{half_value_layer_mm(photons):.2f} ({layer_mm:.2f})",
                f"{np.average(ENERGIES_KEV, weights=photons):.1f} ({mean_kev:.1f})",
                f"{100 * (photons.sum() / fluence - 1):+.0f}",
            ]
        )
    header = ["Beam", "Half-value layer (mm Al)", "Mean energy (keV)", "Fluence against SpekPy's (%)"]
    return (
        "Spectra, with SpekPy 2.5.4's figures in brackets. The model's three constants were fitted to SpekPy behind "
        "5 mm of aluminium, so this shows how well the fit carries over.\n\n" + markdown_table(header, rows)
    )


def _primary():
    settings = replace(QUIET, frames=6, columns=128, scatter=False, voxel_mm=1)
    scan = simulate([BODY.ct(1.0)], settings).scan
    exact = exact_line_integrals(BODY, Beam(settings), scan.geometry)
    errors = np.abs(scan.line_integrals - exact)[exact > 1]
    return (
        "Without scatter, the line integrals through 30 cm of water with a rod of bone, on voxels of 1 mm, differ from "
        f"Beer's law on the exact chords by {errors.mean():.4f} on average. They reach {exact.max():.1f}."
    )


def _scatter(work):
    rows = []
    for number, (name, (cylinder, settings)) in enumerate(SCATTERERS.items()):
        batches = np.array(remembered(work / f"counted_{number}.json", partial(_counted, cylinder, settings)))
        simulated = simulate([cylinder.ct()], settings, keep_primary=True)
        [scatter], [primary] = scatter_and_primary(simulated)
        strips = scatter.reshape(len(scatter), STRIPS, -1).mean(axis=(0, 2))
        error = batches.mean(axis=1).std(ddof=1) / np.sqrt(BATCHES) / batches.mean()
        centre = len(scatter) // 2, np.abs(simulated.scan.geometry.columns_mm()[0]).argmin()
        rows.append(
            [
                name,
                f"{scatter[centre] / primary[centre]:.2f}",
                f"{100 * (strips.mean() / batches.mean() - 1):+.1f} ± {100 * error:.1f}",
                f"{100 * np.abs(strips / batches.mean(axis=0) - 1).max():.1f}",
            ]
        )
    header = ["Water cylinder", "Scatter / primary, central ray", "Whole detector (%)", "Worst quarter (%)"]
    return (
        f"Scatter, against a plain Monte Carlo that follows {BATCHES * BATCH_PHOTONS / 1e6:.0f} million photons "
        "through the exact shapes and counts the hits (± its standard error). It is part of this project's tests, and "
        "shares the beam and xraylib's data with the simulator. For scale, Siewerdsen and Jaffray (2001) measured a "
        "ratio above 1 behind a pelvis with a cone of 6°; Elekta's is 15°.\n\n" + markdown_table(header, rows)
    )


def _counted(cylinder, settings):
    beam = Beam(settings)
    return [
        counted_scatter(cylinder, beam, -180, BATCH_PHOTONS, (1, STRIPS), seed)[0].tolist() for seed in range(BATCHES)
    ]
