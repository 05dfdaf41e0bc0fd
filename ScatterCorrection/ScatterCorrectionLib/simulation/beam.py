"""The beam from the tube to the panel's signal, without a patient."""

import numpy as np

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.attenuation import ENERGIES_KEV, WATER, mu_per_mm
from ScatterCorrectionLib.simulation.machines import MACHINES, SOURCE_AXIS_MM, AntiScatterGrid, geometry_of
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.spectrum import detected_share, detector_response_kev, tube_spectrum

SLOPES = np.linspace(0, 2, 801)
"""Tangents of the angle across the grid's strips at which a photon arrives."""
TYPICAL_PATIENT_MM = 200.0
ELECTRONIC_NOISE_PHOTONS = 5.0
"""The standard deviation in a pixel of 1 mm², as a number of detected photons."""


class Beam:
    """Signals are shares of the signal on the central ray in air."""

    def __init__(self, settings: SimulationSettings) -> None:
        machine = MACHINES[settings.scanner]
        self.kvp = settings.kvp or machine.kvp
        self.detector = geometry_of(settings, np.zeros(1))
        self._bow_tie_mm = machine.bow_tie_mm * settings.bow_tie
        magnification = self.detector.magnification()
        self._bow_tie_width_mm = machine.bow_tie_widths_mm[settings.mode == "shifted"] * magnification

        photons, response_kev = tube_spectrum(self.kvp, machine.filters_mm), detector_response_kev()
        passed = grid_transmission(machine.grid) if machine.grid else np.ones((len(ENERGIES_KEV), len(SLOPES)))
        central_kev = photons @ (response_kev * passed[:, 0])
        self.spectrum = photons / photons.sum()
        self.response = response_kev[:, None] * passed * photons.sum() / central_kev
        """[energy, slope]: a photon's signal."""

        # Photons of unequal signal are as noisy as fewer photons of one larger signal.
        behind_patient = photons * np.exp(-TYPICAL_PATIENT_MM * mu_per_mm(WATER)) * passed[:, 0] * response_kev
        quantum_kev = np.average(response_kev / detected_share(), weights=behind_patient)
        area_at_1m_mm2 = (self.detector.pixel_mm[0] / magnification * 1000 / SOURCE_AXIS_MM) ** 2
        self.quanta_per_pixel = float(central_kev / quantum_kev * area_at_1m_mm2 * settings.mas_per_frame)

    def spectra(self, columns_mm: FloatArray) -> FloatArray:
        """[column, energy]: what the bow-tie leaves of the spectrum."""
        aluminium_mm = -self._bow_tie_mm * np.expm1(-((columns_mm / self._bow_tie_width_mm) ** 2))
        return self.spectrum * np.exp(-np.outer(aluminium_mm, mu_per_mm("Al")))

    def air(self) -> FloatArray:
        """[row, column]. Distance and obliquity take the cube of a ray's cosine."""
        u_mm, v_mm = self.detector.columns_mm()[0], self.detector.rows_mm()[0, :, None]
        falloff = (1 + (u_mm**2 + v_mm**2) / self.detector.source_detector_mm[0] ** 2) ** -1.5
        return (falloff * (self.spectra(u_mm) @ self.response[:, 0])).astype(np.float32)

    def with_noise(self, signal: FloatArray, random: np.random.Generator) -> FloatArray:
        """Never less than one photon's signal, which keeps the logarithm finite."""
        electronic = ELECTRONIC_NOISE_PHOTONS * self.detector.pixel_mm[0]
        quanta = random.poisson(signal * self.quanta_per_pixel).astype(np.float32)
        quanta += electronic * random.standard_normal(signal.shape, np.float32)
        return np.maximum(quanta, 1) / self.quanta_per_pixel


def grid_transmission(grid: AntiScatterGrid) -> FloatArray:
    """[energy, slope]: the mean over where a photon enters, from its exact path in lead."""

    def lead_before_mm(across_mm: FloatArray) -> FloatArray:
        strips, rest_mm = np.divmod(across_mm, grid.pitch_mm)
        return strips * grid.lead_mm + np.minimum(rest_mm, grid.lead_mm)

    entries_mm = (np.arange(60) + 0.5) / 60 * grid.pitch_mm
    sideways_mm = np.maximum(SLOPES, 1e-6)[:, None] * grid.height_mm
    in_lead = (lead_before_mm(entries_mm + sideways_mm) - lead_before_mm(entries_mm)) / sideways_mm
    paths_mm = in_lead * np.hypot(grid.height_mm, sideways_mm)
    return np.array([np.exp(-mu * paths_mm).mean(axis=1) for mu in mu_per_mm("Pb")])
