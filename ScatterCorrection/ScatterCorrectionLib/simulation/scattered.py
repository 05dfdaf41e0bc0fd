"""The scatter in every frame, from photon transport at fewer angles on a coarser detector."""

import math

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.interpolate import CubicSpline

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.simulation.beam import Beam
from ScatterCorrectionLib.simulation.interactions import interactions
from ScatterCorrectionLib.simulation.machines import SOURCE_AXIS_MM
from ScatterCorrectionLib.simulation.patient import Patient
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.simulation.transport import View, follow_photons

CELLS = 32
DEGREES = (6, 9)
"""Of the polynomials along v and u that take the noise out of a view. Unlike a blur, they keep the edges' slope."""
PHOTONS_PER_BATCH = 1_000_000


def scatter_series(
    patient: Patient, phase: int, beam: Beam, angles_rad: FloatArray, settings: SimulationSettings
) -> FloatArray:
    """[frame, v, u]: coefficients for `on_pixels`. Every phase gets the same random numbers."""
    is_closed = settings.mode != "short"
    arc = 2 * np.pi if is_closed else max(float(np.ptp(angles_rad)), 1e-3)
    nodes = angles_rad[0] + np.linspace(0, arc, math.ceil(np.degrees(arc) / settings.scatter_step_deg - 1e-6) + 1)
    is_sparse = len(angles_rad) > len(nodes)
    angles = nodes[: len(nodes) - is_closed] if is_sparse else angles_rad
    views = scatter_views(patient, phase, beam, angles, settings.photons, settings.seed)
    rows, columns = (np.linalg.pinv(_basis(CELLS, degree)) for degree in DEGREES)
    series = rows @ views @ columns.T
    if not is_sparse:
        return series
    if is_closed:
        return CubicSpline(nodes, np.concatenate([series, series[:1]]), bc_type="periodic")(angles_rad)
    return CubicSpline(nodes, series, bc_type="natural")(angles_rad)


def on_pixels(coefficients: FloatArray, shape: tuple[int, int]) -> FloatArray:
    rows, columns = (_basis(count, degree).astype(np.float32) for count, degree in zip(shape, DEGREES, strict=True))
    return np.maximum(rows @ coefficients.astype(np.float32) @ columns.T, 0)


def scatter_views(
    patient: Patient, phase: int, beam: Beam, angles_rad: FloatArray, photons: int, seed: int
) -> FloatArray:
    """[view, v, u]: the scatter's signal in each cell of the detector, noise and all."""
    matter, corner_mm, voxel_mm = patient.coarse(phase)
    physics, detector = interactions(), beam.detector
    mixtures = matter[matter[..., 1] > 0]
    majorants = np.array([(mixtures @ mu).max(initial=matter[..., 0].max() * mu[0]) for mu in physics.mu_per_mm])
    size_mm = np.multiply(detector.shape[::-1], detector.pixel_mm)
    field_mm = tuple(np.concatenate([detector.centres_mm[0] - size_mm / 2, size_mm]).tolist())
    bow_tie = beam.spectra(field_mm[0] + (np.arange(256) + 0.5) / 256 * size_mm[0]) / np.maximum(beam.spectrum, 1e-300)

    def one(number: int) -> FloatArray:
        sine, cosine = math.sin(angles_rad[number]), math.cos(angles_rad[number])
        source_mm = tuple((SOURCE_AXIS_MM * np.array([sine, -cosine, 0]) - corner_mm).tolist())
        view = View(matter, source_mm, voxel_mm, sine, cosine, float(detector.source_detector_mm[0]), field_mm)
        random, tally = np.random.default_rng([seed, number]), np.zeros((CELLS, CELLS))
        for done in range(0, photons, PHOTONS_PER_BATCH):
            # In order of energy, so that the tables stay in the cache.
            counts = random.multinomial(min(photons - done, PHOTONS_PER_BATCH), beam.spectrum)
            energies = np.repeat(np.arange(len(counts)), counts)
            follow_photons(view, physics, majorants, energies, bow_tie, beam.response, random, tally)
        return tally * tally.size / photons

    numbers = range(len(angles_rad))
    return np.array([view for _, view in zip(progress.each(numbers), in_threads(one, numbers), strict=True)])


def _basis(count: int, degree: int) -> FloatArray:
    return legvander((np.arange(count) + 0.5) / count * 2 - 1, degree)
