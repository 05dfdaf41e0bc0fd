"""The patient as photons see it: electrons that scatter them, and nuclei near which they make pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.elements import ELEMENTS
from DoseEvaluationLib.engines.medium import Medium
from DoseEvaluationLib.engines.photon.kernels import Kernels
from DoseEvaluationLib.engines.photon.lattice import Lattice
from DoseEvaluationLib.engines.photon.transport import COARSENESS
from DoseEvaluationLib.engines.tissues import TISSUES, WATER, Tissue
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.devices import placed_on
from DoseReadyLib.images import image_like, resample, values_of


@dataclass(frozen=True, eq=False)
class Patient:
    corners_mm: FloatArray
    densities: dict[float, sitk.Image]
    """Averaged over about a cell, by the lattice's spacing."""
    device: str

    def density(self, lattice: Lattice) -> FloatArray:
        return lattice.sampled(self.densities[lattice.spacing_mm], self._on_device[lattice.spacing_mm], self.device)

    @cached_property
    def _on_device(self) -> dict[float, FloatArray]:
        return {mm: placed_on(self.device, sitk.GetArrayViewFromImage(image)) for mm, image in self.densities.items()}


def patient_in(medium: Medium, kernels: Kernels, spacing_mm: float) -> Patient:
    density = attenuating_density(medium, kernels)
    densities = {cell_mm: averaged(density, cell_mm) for cell_mm in (spacing_mm, COARSENESS * spacing_mm)}
    return Patient(medium.corners_mm, densities, medium.device)


def attenuating_density(medium: Medium, kernels: Kernels) -> sitk.Image:
    """The attenuation coefficient relative to water's."""
    electrons = medium.continued_electron_density
    density = _per_electron(kernels.pair_attenuation)[medium.continued_tissue]
    density *= sitk.GetArrayViewFromImage(electrons)
    return image_like(density, electrons)


def medium_over_water(medium: Medium, kernels: Kernels, grid: sitk.Image) -> FloatArray:
    """The ratio of mass energy-absorption coefficients, on a grid."""
    ratios = _per_electron(kernels.pair_kerma) * np.array([tissue.electrons_per_mass for tissue in TISSUES], np.float32)
    ratios[0] = 1  # Air would lower the dose of the skin next to it.
    return values_of(resample(image_like(ratios[medium.continued_tissue], medium.continued_electron_density), grid, 1))


def averaged(image: sitk.Image, cell_mm: float) -> sitk.Image:
    """In blocks of up to `cell_mm`, with empty ones all round, so that the matter ends as softly at the edges."""
    factors = [max(int(cell_mm / spacing_mm + 0.1), 1) for spacing_mm in image.GetSpacing()]
    after = [2 * factor + -size % factor for size, factor in zip(image.GetSize(), factors, strict=True)]
    return sitk.BinShrink(sitk.ConstantPad(image, factors, after), factors)


def _per_electron(pair_share: float) -> FloatArray:
    """Each tissue's interactions for one electron, relative to water's, of which pairs make the given share."""
    return np.array([1 + pair_share * (_pairs(tissue) / _pairs(WATER) - 1) for tissue in TISSUES], np.float32)


def _pairs(tissue: Tissue) -> float:
    """Z(Z + 1) for one electron."""
    elements = [(ELEMENTS[symbol], share) for symbol, share in tissue.mass_fractions.items()]
    per_mass = sum(share * e.atomic_number * (e.atomic_number + 1) / e.atomic_mass for e, share in elements)
    return per_mass / tissue.z_over_a
