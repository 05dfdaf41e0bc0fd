"""Proton dose by Monte Carlo, to a stated uncertainty.

A batch is summed by one thread and batches are added in order, so the dose does not depend on the number of cores.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.monte_carlo.history import histories_on_cpu, histories_on_cuda
from DoseEvaluationLib.engines.monte_carlo.lattice import Lattice, lattice_for
from DoseEvaluationLib.engines.monte_carlo.random_numbers import batch_keys
from DoseEvaluationLib.engines.monte_carlo.source import source_tables, total_protons
from DoseEvaluationLib.engines.monte_carlo.tables import water_tables
from DoseEvaluationLib.engines.monte_carlo.tally import Tally
from DoseEvaluationLib.engines.pencil_beam import GY_PER_MEV_PER_MM3
from DoseEvaluationLib.engines.proton_machine import ProtonMachine
from DoseEvaluationLib.engines.traced_beam import COARSEST_RAYS_MM, fan_for, trace
from DoseEvaluationLib.ion_plan import RBE, IonBeam
from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import arrays_on, on_host, placed_on, run_on_cuda
from DoseReadyLib.threads import in_threads

FIRST_PAIRS = 4
EXPECTED_BATCHES = 16
SMALLEST_BATCH, LARGEST_BATCH = 500, 1_000_000
FIELD_RIM_MM = 15.0
BATCH_MEMORY_BYTES = 1_500_000_000
"""For the batches that are under way at one time. A large grid uses fewer cores to keep within it."""


@dataclass(frozen=True, eq=False)
class MonteCarloDose:
    halves_gy: tuple[FloatArray, FloatArray]
    """Two estimates of `dose_gy` from independent seeds."""
    uncertainty_percent: float
    """The mean relative standard error of the tissue that gets over half the highest dose."""
    protons: int
    """How many were simulated."""

    @property
    def dose_gy(self) -> FloatArray:
        """One fraction's RBE-weighted dose, indexed [z, y, x]."""
        return (self.halves_gy[0] + self.halves_gy[1]) / 2


def proton_dose(
    beams: Sequence[IonBeam],
    medium: Medium,
    machine: ProtonMachine,
    grid: sitk.Image,
    settings: DoseSettings,
    protons: int | None = None,
) -> MonteCarloDose:
    """Weights are in protons. Given the `protons` of these beams on another CT, it repeats that run's histories."""
    with progress.stage("", 0.0, 0.05):
        for beam in beams:
            trace(beam, fan_for(beam, medium.corners_mm, COARSEST_RAYS_MM), medium)
        lattice = lattice_for(beams, medium, grid)
    run = _Run(beams, machine, lattice, medium.device, (settings.dose_seed,), _batch_size(beams, grid, settings))
    with progress.stage("", 0.05, 1.0):
        if protons:
            run.extend_to(max(round(protons / (2 * run.batch_size)), 1))
        else:
            run.reach(settings.uncertainty_percent)
    return run.dose(grid, settings.dose_to)


def partial_dose_gy(
    beams: Sequence[IonBeam],
    lattice: Lattice,
    device: str,
    grid: sitk.Image,
    settings: DoseSettings,
    protons: float,
    stream: tuple[int, ...],
) -> FloatArray:
    """Of some spots of the lattice's beams, from about so many histories. Each `stream` has noise of its own."""
    pairs = math.ceil(4 * protons / LARGEST_BATCH)
    batch_size = max(round(protons / (2 * pairs)), SMALLEST_BATCH)
    run = _Run(beams, beams[0].machine, lattice, device, (settings.dose_seed, *stream), batch_size)
    run.extend_to(pairs)
    return run.dose(grid, settings.dose_to).dose_gy


class _Run:
    """Pairs of equal batches of some beams through one lattice."""

    def __init__(
        self,
        beams: Sequence[IonBeam],
        machine: ProtonMachine,
        lattice: Lattice,
        device: str,
        seed: tuple[int, ...],
        batch_size: int,
    ) -> None:
        self.batch_size, self._lattice, self._device, self._seed = batch_size, lattice, device, seed
        source = source_tables(beams, machine, lattice.patient_to_lattice)
        self._tables = placed_on(device, (source, lattice.cells, water_tables()))
        self._planned_protons = total_protons(beams)
        self._tally = Tally(placed_on(device, lattice.in_tissue))

    def reach(self, uncertainty_percent: float) -> None:
        done = 0.0
        wanted = FIRST_PAIRS
        while wanted > self._tally.pairs:
            share = (1 - done) * (0.9 if self._tally.pairs else 0.3)
            with progress.stage("", done, done + share):
                self.extend_to(wanted)
            done += share
            wanted = math.ceil(wanted * (self._tally.uncertainty_percent() / uncertainty_percent) ** 2)

    def extend_to(self, pairs: int) -> None:
        fitting = BATCH_MEMORY_BYTES // (2 * self._lattice.cells.powers.nbytes)
        threads = 1 if self._device == "cuda" else max(min(numba.config.NUMBA_NUM_THREADS, fitting), 1)
        first = self._tally.pairs
        batches = in_threads(self._batch, range(2 * first, 2 * pairs), threads)
        for one, other in zip(batches, batches, strict=True):
            self._tally.add(one, other)
            progress.report((self._tally.pairs - first) / (pairs - first))

    def dose(self, grid: sitk.Image, dose_to: str) -> MonteCarloDose:
        lattice, in_half = self._lattice, self._tally.pairs * self.batch_size
        gy_per_score = RBE * GY_PER_MEV_PER_MM3 * float(lattice.cells.per_mm.prod()) * self._planned_protons / in_half
        scale = gy_per_score * lattice.water_to_medium if dose_to == "medium" else gy_per_score
        one, other = (lattice.on_grid(half * scale, grid) for half in on_host(self._tally.halves))
        return MonteCarloDose((one, other), self._tally.uncertainty_percent(), 2 * in_half)

    def _batch(self, number: int) -> FloatArray:
        scores = arrays_on(self._device).zeros(len(self._lattice.cells.powers), np.float32)
        arguments = self.batch_size, batch_keys(*self._seed, number), *self._tables, scores
        if self._device == "cuda":
            run_on_cuda(histories_on_cuda, self.batch_size, *arguments, outputs=[scores])
        else:
            histories_on_cpu(*arguments)
        return self._lattice.by_voxel(scores)


def _batch_size(beams: Sequence[IonBeam], grid: sitk.Image, settings: DoseSettings) -> int:
    """From a guess of the protons needed. It knows nothing of the CT, so that two CTs get the same batches."""
    field_mm2 = np.mean([np.prod(np.ptp(beam.spots_mm, axis=0) + FIELD_RIM_MM) for beam in beams])
    protons = field_mm2 / math.prod(grid.GetSpacing()) ** (2 / 3) * (100 / settings.uncertainty_percent) ** 2
    return int(np.clip(protons / EXPECTED_BATCHES, SMALLEST_BATCH, LARGEST_BATCH))
