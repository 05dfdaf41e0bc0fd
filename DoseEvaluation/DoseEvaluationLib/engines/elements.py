"""The elements of tissue, phantoms and implants."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Element:
    atomic_number: int
    atomic_mass: float
    mean_excitation_ev: float
    """Within a liquid or solid compound, by the rule of ICRU Report 37."""

    @property
    def scattering_per_mass(self) -> float:
        """In proportion to the inverse of Gottschalk's scattering length (arXiv:0908.1413)."""
        z, a = self.atomic_number, self.atomic_mass
        return z**2 / a * (2 * math.log(33219 * (a * z) ** (-1 / 3)) - 1)


ELEMENTS = {
    "H": Element(1, 1.00794, 19.2),
    "C": Element(6, 12.011, 81.0),
    "N": Element(7, 14.0067, 82.0),
    "O": Element(8, 15.9994, 106.0),
    "F": Element(9, 18.9984, 112.0),
    "Na": Element(11, 22.9898, 1.13 * 149),
    "Mg": Element(12, 24.305, 1.13 * 156),
    "Al": Element(13, 26.9815, 1.13 * 166),
    "Si": Element(14, 28.0855, 1.13 * 173),
    "P": Element(15, 30.9738, 1.13 * 173),
    "S": Element(16, 32.066, 1.13 * 180),
    "Cl": Element(17, 35.4527, 180.0),
    "Ar": Element(18, 39.948, 1.13 * 188),
    "K": Element(19, 39.0983, 1.13 * 190),
    "Ca": Element(20, 40.078, 1.13 * 191),
    "Ti": Element(22, 47.867, 1.13 * 233),
    "Cr": Element(24, 51.9961, 1.13 * 257),
    "Fe": Element(26, 55.845, 1.13 * 286),
    "Ni": Element(28, 58.6934, 1.13 * 311),
    "Au": Element(79, 196.967, 1.13 * 790),
}
