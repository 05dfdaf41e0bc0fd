"""Slab phantoms in pyRadMC, a Monte Carlo code that shares nothing with our photon engine.

A point source 1000 mm above the phantom, in vacuum, sends photons of one spectrum evenly through a square on its
surface: no head scatter, no electrons, no transmission. The phantom is 200 mm wide and 250 mm deep. Dose is to medium.
Batches are kept one by one, so a run resumes. `python -m Testing.Accuracy._pyradmc` runs all that are missing.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from Testing.Benchmarks._peers import peer_python, run_peer
from Testing.figures import WORK

CACHE = WORK / "pyradmc"
SSD_MM, VOXEL_MM, WIDTH_MM, DEPTH_MM = 1000.0, 2.5, 200.0, 250.0
BATCHES, PHOTONS_PER_BATCH = 16, 10_000_000
CREDIT = "pyRadMC 0.2.1 (Wahl; Apache-2.0) with the spectra of Ali and Rogers (2012)"


@dataclass(frozen=True)
class Case:
    spectrum: str
    field_mm: float
    material: str = "water"
    """Of the slab: water, or ICRP's lung or cortical bone."""
    density: float = 1.0
    slab_mm: tuple[float, float] = (0.0, 0.0)


CASES = {
    "6mv-lung": Case("varian-6mv", 50.0, "lung", 0.26, (50.0, 150.0)),
    "6mv-bone": Case("varian-6mv", 50.0, "bone", 1.85, (50.0, 80.0)),
    "6mv-water": Case("varian-6mv", 50.0),
    "15mv-lung": Case("varian-15mv", 30.0, "lung", 0.26, (50.0, 150.0)),
}


@dataclass(frozen=True)
class Reference:
    batches: np.ndarray
    """[batch, depth, y, x] of the quadrant x, y > 0, averaged over the square's eight symmetries. In MeV/g per MeV/cm2
    of energy fluence at the surface. Voxel i is centred at (i + 0.5) VOXEL_MM along every axis."""
    energies_mev: np.ndarray
    energy_fluences: np.ndarray
    """The share of the energy fluence in each of the spectrum's bins."""

    def mean_and_error(self, score):
        """What `score` makes of a [depth, y, x] dose, and its standard error."""
        scores = np.array([score(batch) for batch in self.batches])
        return scores.mean(axis=0), scores.std(axis=0, ddof=1) / np.sqrt(len(scores))


def reference(name, run_missing=True):
    if run_missing and not all(_batch_file(name, batch).exists() for batch in range(BATCHES)):
        _run(name)
    batches = np.array([np.load(file) for file in sorted((CACHE / name).glob("batch*.npy"))])
    return Reference(batches, *np.load(CACHE / name / "spectrum.npy"))


def _run(*names):
    run_peer(peer_python("pyradmc", ["pyradmc[warp]==0.2.1"]), __file__, *names)


def _batch_file(name, batch):
    return CACHE / name / f"batch{batch:02}.npy"


def _cross_sections(grid):
    """pyRadMC's own tables need a download, and its closed forms are offered for water alone.

    Its Compton and electron formulae hold for any of its materials. Pair production is scaled here from water's by
    Z (Z + 1) / A, and the photoelectric effect by Z^4.6 / A.
    """
    from pyradmc import AnalyticCrossSections
    from pyradmc.data import berger_seltzer, materials
    from pyradmc.data.interface import PhotonProcess

    def per_gram(material, law):
        composition = materials.MATERIALS[material].composition
        return sum(share * law(z) / materials.STANDARD_ATOMIC_WEIGHT[z] for z, share in composition)

    laws = {PhotonProcess.PAIR: lambda z: z * (z + 1), PhotonProcess.PHOTOELECTRIC: lambda z: z**4.6}
    tissues = materials.MATERIALS[: materials.CORTICAL_BONE + 1]
    radiative = [berger_seltzer.radiative_fit_coefficients(tissue.radiative_anchors) for tissue in tissues]
    ranges = [berger_seltzer.csda_range_table(tissue) for tissue in tissues]

    class Tissues(AnalyticCrossSections):
        n_materials = len(tissues)

        def mu_over_rho(self, energy, material, process):
            law = laws.get(process)
            scale = per_gram(material, law) / per_gram(materials.WATER, law) if law else 1.0
            return scale * super().mu_over_rho(energy, material, process)

        def radiative_stopping_power(self, energy, material):
            return berger_seltzer.radiative_stopping(energy, radiative[material])

        def csda_range(self, energy, material):
            return float(np.interp(np.log(energy), *ranges[material]))

    return Tissues(grid.max_density_by_material())


def _simulation(name):
    """A function from a batch's number to its dose. Runs in the peer's environment, whose lengths are in cm."""
    import pyradmc
    from pyradmc.data import materials

    case, half = CASES[name], round(WIDTH_MM / VOXEL_MM / 2)
    shape = (2 * half, 2 * half, round(DEPTH_MM / VOXEL_MM))
    density, material = np.ones(shape), np.full(shape, materials.WATER, dtype=np.int32)
    slab = np.s_[:, :, round(case.slab_mm[0] / VOXEL_MM) : round(case.slab_mm[1] / VOXEL_MM)]
    density[slab] = case.density
    material[slab] = {"water": materials.WATER, "lung": materials.LUNG, "bone": materials.CORTICAL_BONE}[case.material]
    grid = pyradmc.VoxelGrid(shape, (VOXEL_MM / 10,) * 3, density, material, (-WIDTH_MM / 20, -WIDTH_MM / 20, 0.0))
    engine = pyradmc.WarpEngine(grid=grid, cross_sections=_cross_sections(grid), device="cpu")
    spectrum, side_cm = pyradmc.ali_rogers_mv(case.spectrum), case.field_mm / 10
    source = pyradmc.SpectralBeamSource(spectrum, (0, 0, -SSD_MM / 10), (0, 0, 0), side_cm, side_cm)
    energies_mev = (spectrum.edges[1:] + spectrum.edges[:-1]) / 2
    (CACHE / name).mkdir(parents=True, exist_ok=True)
    shares = spectrum.bin_probabilities * energies_mev / spectrum.mean_energy
    np.save(CACHE / name / "spectrum.npy", [energies_mev, shares])

    def simulate(batch):
        seed = 1000 * list(CASES).index(name) + batch + 1
        dose = np.asarray(engine.run(source, n_histories=PHOTONS_PER_BATCH, n_batches=2, seed=seed).dose).T
        for axis in (1, 2):
            dose = (dose + np.flip(dose, axis)) / 2
        quadrant = (dose + dose.transpose(0, 2, 1))[:, half:, half:] / 2
        return (quadrant * side_cm**2 / spectrum.mean_energy).astype(np.float32)

    return simulate


def _simulate_missing(names):
    simulations = {}
    for batch in range(BATCHES):
        for name in names:
            if not (file := _batch_file(name, batch)).exists():
                if name not in simulations:
                    simulations[name] = _simulation(name)
                np.save(draft := Path(file.parent, "draft.npy"), simulations[name](batch))
                draft.replace(file)
    print(json.dumps(names))


if __name__ == "__main__":
    if sys.argv[1:]:
        _simulate_missing(sys.argv[1:])
    else:
        _run(*CASES)
