import numpy as np
import pytest
from scipy.optimize import brentq

from ScatterCorrectionLib.attenuation import ENERGIES_KEV, WATER, bone_over_water, mu_per_mm
from ScatterCorrectionLib.spectrum import detector_response_kev, tube_spectrum

AIR = "Air, Dry (near sea level)"


def half_value_layer_mm(photons):
    # Air's absorption is summed here, since xraylib's own is a third too low at 20 keV.
    cosines = np.linspace(-1, 1, 201)
    kept = 1 / (1 + np.outer(ENERGIES_KEV / 511, 1 - cosines))
    left_behind = np.average(1 - kept, axis=1, weights=kept**2 * (kept + 1 / kept - 1 + cosines**2))
    absorbed = mu_per_mm(AIR) - mu_per_mm(AIR, "rayleigh") - mu_per_mm(AIR, "compton") * (1 - left_behind)
    kerma = photons * ENERGIES_KEV * absorbed
    return brentq(lambda mm: kerma @ np.exp(-mm * mu_per_mm("Al")) / kerma.sum() - 0.5, 0, 30)


@pytest.mark.parametrize(("energy_kev", "nist_cm2_per_g"), [(30, 0.3756), (60, 0.2059), (100, 0.1707)])
def test_water_attenuates_as_nist_tabulates(energy_kev, nist_cm2_per_g):
    assert 10 * np.interp(energy_kev, ENERGIES_KEV, mu_per_mm(WATER)) == pytest.approx(nist_cm2_per_g, rel=0.002)


def test_cortical_bone_is_near_1400_hu():
    assert 1300 < 1000 * (bone_over_water() - 1) < 1600


def test_the_reference_beam_of_aapm_report_195_has_its_mean_energy_and_half_value_layer():
    photons = tube_spectrum(100, {"Al": 2.708})
    assert np.average(ENERGIES_KEV, weights=photons) == pytest.approx(50.6, abs=1.5)
    # That anode's angle is 11 degrees, which hardens the beam more than our 14.
    assert half_value_layer_mm(photons) == pytest.approx(3.95, abs=0.5)


def test_no_photon_has_more_energy_than_the_voltage_gives():
    photons = tube_spectrum(80, {"Al": 2.5})
    assert photons[ENERGIES_KEV >= 80].sum() == 0 < photons[ENERGIES_KEV == 79].sum()


def test_the_panel_takes_no_more_than_a_photons_energy():
    assert (detector_response_kev() < ENERGIES_KEV).all()
