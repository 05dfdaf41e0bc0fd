"""Beam hardening: between the line integrals that a detector measures and those of a CT's attenuation.

The beam is a tungsten tube's behind typical filters, and behind as much bow-tie as the air scan shows in each column.
"""

from dataclasses import dataclass, replace

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.attenuation import BONE, DENSEST_SOFT_TISSUE_HU, WATER, bone_over_water, mu_per_mm
from ScatterCorrectionLib.scan import WATER_MU_PER_MM, Scan
from ScatterCorrectionLib.scatter.coarse import air_of, resizing_matrix
from ScatterCorrectionLib.spectrum import detector_response_kev, tube_spectrum

USUAL_KVP, KVP_RANGE = 120.0, (40.0, 150.0)
FILTERS_MM = {"Al": 9.5}
"""Tube, and copper or titanium sheet, as aluminium: a half-value layer near 7 mm at 120 kV."""
BOW_TIES_MM = np.linspace(0, 40, 11)
WATERS_MM = np.linspace(5, 500, 34)
SOFT_TISSUE = 1 + DENSEST_SOFT_TISSUE_HU / 1000
LONGEST_LINE_INTEGRAL = 10.0
NEWTON_STEPS = 3


@dataclass(frozen=True, eq=False)
class Hardening:
    water: FloatArray
    """[power, column]: the CT's line integral as a polynomial of the measured one, with powers 1 to 3."""
    bone: FloatArray
    """[power, column]: `bone_excess` as such a polynomial, from power 0."""
    scale: float = 1.0
    degree: float = 1.0
    """How much of the modelled hardening there is. At 0 the beam has one energy."""

    @classmethod
    def of(cls, scan: Scan) -> "Hardening":
        kvp = scan.kvp or USUAL_KVP
        if not KVP_RANGE[0] <= kvp <= KVP_RANGE[1]:
            raise InputError(
                f"The scan's tube voltage is {kvp:g} kV, and only beams of {KVP_RANGE[0]:g} to {KVP_RANGE[1]:g} kV can "
                "be corrected. Check the scan's files, or reconstruct it without a correction."
            )
        signal = tube_spectrum(kvp, FILTERS_MM) * detector_response_kev()
        filtered = signal * np.exp(-np.outer(BOW_TIES_MM, mu_per_mm("Al")))
        bow_ties, columns = np.log(signal.sum() / filtered.sum(axis=1)), bow_tie_line_integrals(scan)
        table = np.array([_polynomials(spectrum / spectrum.sum()) for spectrum in filtered])
        by_column = np.array([np.interp(columns, bow_ties, values) for values in table.T], np.float32)
        return cls(by_column[:3], by_column[3:])

    def resized(self, columns: int) -> "Hardening":
        matrix = resizing_matrix(self.water.shape[1], columns).T
        return replace(self, water=self.water @ matrix, bone=self.bone @ matrix)

    def linearised(self, measured: FloatArray, out: FloatArray | None = None) -> FloatArray:
        """Right for water of any density."""
        first, second, third = self._water()
        out = np.multiply(measured, third, out=out)
        out += second
        out *= measured
        out += first
        out *= measured
        return out

    def bone_excess(self, measured: FloatArray) -> FloatArray:
        """By what share the linearised line integral overstates a ray's `bone_in`."""
        constant, first, second, third = self.degree * self.bone
        measured = np.clip(measured, 0, LONGEST_LINE_INTEGRAL)
        return constant + measured * (first + measured * (second + measured * third))

    def measured(self, line_integrals: FloatArray, bone: FloatArray) -> FloatArray:
        """Of rays with these line integrals of a CT's attenuation and of its `bone_in`."""
        first, second, third = self._water()
        measured = line_integrals / self.scale
        as_water = np.minimum(line_integrals + bone * self.bone_excess(measured), 1.5 * LONGEST_LINE_INTEGRAL)
        for _ in range(NEWTON_STEPS):
            slopes = np.maximum(first + measured * (2 * second + 3 * third * measured), 0.3 * self.scale)
            measured = measured - (self.linearised(measured) - as_water) / slopes
        return measured

    def _water(self) -> FloatArray:
        unhardened = np.array([[1], [0], [0]], np.float32)
        return self.scale * (unhardened + self.degree * (self.water - unhardened))


def _polynomials(spectrum: FloatArray) -> FloatArray:
    """`water` and then `bone`, for one spectrum of the detector's signal."""
    water, bone = mu_per_mm(WATER), mu_per_mm(BONE)
    passed = spectrum * np.exp(-np.outer(WATERS_MM, water))
    measured = -np.log(passed.sum(axis=1))
    excess = passed @ (bone - SOFT_TISSUE * water) / (passed @ water) / (bone_over_water() - SOFT_TISSUE) - 1
    fit = np.polynomial.polynomial.polyfit
    return np.concatenate([fit(measured, WATER_MU_PER_MM * WATERS_MM / measured, 2), fit(measured, excess, 3)])


def bow_tie_line_integrals(scan: Scan) -> FloatArray:
    """For each column, over the bow-tie's thinnest."""
    if scan.air is None:
        return np.zeros(scan.geometry.shape[1])
    geometry = scan.geometry
    slopes = np.median(geometry.columns_mm() / geometry.source_detector_mm[:, None], axis=0)
    profile = np.median(air_of(scan), axis=0) * (1 + slopes**2) ** 1.5
    return np.log(profile.max() / profile)


def bone_in(mu: FloatArray) -> FloatArray:
    """The attenuation above the densest soft tissue's."""
    return np.maximum(mu - SOFT_TISSUE * WATER_MU_PER_MM, 0)


def beam_notes(scan: Scan) -> list[str]:
    return [] if scan.kvp else [f"The scan states no tube voltage, so {USUAL_KVP:g} kV was assumed."]
