"""The user's own segments, each filled with a tissue of ICRU Report 46 or with a CT number."""

import math

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.engines.contour_tissues import LUNG, TUMOUR, tissue_of
from DoseEvaluationLib.engines.densities import GENERIC_DENSITIES, GENERIC_HU
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import AIR_HU
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.rasterize import structure_mask
from DoseReadyLib.structures import Structure, StructureSet
from DoseReadyLib.text_tables import number_in

DENSITIES_G_CM3 = {
    "air": 0.0012,
    "lung": 0.26,
    "fat": 0.95,
    "yellow marrow": 0.98,
    "water": 1.0,
    "breast": 1.02,
    "red marrow": 1.03,
    "soft tissue": 1.03,
    "brain": 1.04,
    "muscle": 1.05,
    "liver": 1.06,
    "blood": 1.06,
    "cartilage": 1.10,
    "spongy bone": 1.18,
    "bone": 1.33,
    "rib": 1.41,
    "skull": 1.61,
    "mandible": 1.68,
    "cortical bone": 1.92,
}
"""Adults, ICRU 46. "bone" is a whole femur with its marrow."""
HIGHEST_HU = 30_000
UNASSIGNED = "none"


def with_segments(
    hu: FloatArray, grid: sitk.Image, structures: StructureSet, tissues: str
) -> tuple[FloatArray, tuple[str, ...]]:
    """The CT and a note. `tissues` has lines of NAME=tissue or NAME=HU. Where segments overlap, the smaller wins."""
    require_same_frame(provenance_of(grid), "MR", structures.provenance, "structure set")
    stated = dict(_stated(line, structures) for line in tissues.replace(";", "\n").splitlines() if line.strip())
    values_hu = {one: value for one, value in (_by_name(structures) | stated).items() if value is not None}
    if not values_hu:
        raise InputError(
            f'No name in structure set "{structures.provenance.source}" tells a tissue. '
            f'Assign them, as in --tissue "{structures.structures[0].name}=bone".'
        )
    voxels = {one: np.flatnonzero(structure_mask(one, grid)) for one in values_hu}
    empty = [one for one in voxels if not voxels[one].size]
    if len(empty) == len(voxels) or set(empty) & set(stated):
        name = next((one for one in empty if one in stated), empty[0]).name
        raise InputError(f'Segment "{name}" holds no voxel of the MR. Draw the segments on the MR.')
    filled = hu.copy()
    for one in sorted(voxels, key=lambda one: -voxels[one].size):
        filled.flat[voxels[one]] = values_hu[one]
    listed = ", ".join(f"{one.name} {value:.0f}" for one, value in values_hu.items() if one not in empty)
    return filled, (f"These segments were each filled with one value: {listed} HU.",)


def _by_name(structures: StructureSet) -> dict[Structure, float | None]:
    found = {one: tissue for one in structures.structures if (tissue := tissue_of(one))}
    # A tumour needs a value of its own only where a lung would swallow it.
    has_lung = LUNG in found.values()
    return {one: _hu_of(tissue.density_g_cm3) for one, tissue in found.items() if has_lung or tissue is not TUMOUR}


def _stated(line: str, structures: StructureSet) -> tuple[Structure, float | None]:
    name, _, value = (part.strip() for part in line.rpartition("="))
    tissue = " ".join(value.lower().replace("_", " ").replace("-", " ").split())
    number = number_in(value.lower().removesuffix("hu").strip())
    if name and tissue == UNASSIGNED:
        return structures.named(name), None
    if name and tissue in DENSITIES_G_CM3:
        return structures.named(name), _hu_of(DENSITIES_G_CM3[tissue])
    # A fraction would be a density, which must not pass for a CT number near water's.
    if name and number is not None and AIR_HU - 24 <= number <= HIGHEST_HU and math.isclose(number, round(number)):
        return structures.named(name), number
    raise InputError(
        f'"{line.strip()}" is not NAME=tissue or NAME=HU. Give a whole CT number from {AIR_HU:.0f} to {HIGHEST_HU}, '
        f"or one of: {', '.join(DENSITIES_G_CM3)}, {UNASSIGNED}."
    )


def _hu_of(density_g_cm3: float) -> float:
    """The CT number that the generic calibration reads as this density."""
    return float(np.interp(density_g_cm3, GENERIC_DENSITIES, GENERIC_HU))
