"""PET attenuation maps at 511 keV, by the bilinear scaling of Carney et al., Med Phys 33 (2006) 976."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseEvaluationLib.engines.densities import converted
from DoseReadyLib import images, morphology, progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.body import SKIN_HU
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.no_data import no_data
from DoseReadyLib.provenance import named, provenance_of, with_provenance
from SyntheticCTLib.mr_only.settings import AttenuationSettings

MODALITY = "mu-map"
WATER_PER_CM = 0.096
BONE_LINES = {80: (50, 3.64e-5), 100: (52, 4.43e-5), 110: (43, 4.92e-5), 120: (47, 5.10e-5)}
BONE_LINES |= {130: (37, 5.51e-5), 140: (30, 5.64e-5)}
"""By tube voltage: the HU at which bone's line leaves water's, and its slope in 1/cm for each HU."""
USUAL_VOLTAGE_KV = 120.0
FWHM_IN_SIGMAS = 2 * math.sqrt(2 * math.log(2))
METAL_HU = 3000.0
UNITS = "The values are linear attenuation coefficients at 511 keV, in 1/cm."
NO_HARDWARE = "A synthetic CT shows no table, coils or other hardware. Add their own maps before reconstructing."


@dataclass(frozen=True, eq=False)
class AttenuationMap:
    image: sitk.Image
    tube_voltage_kv: float | None
    """None for a stopping-power image."""
    no_data_percent: float
    """Of the map's voxels. They hold zero."""
    cut_body_cm2: float
    """The area over which tissue ends at voxels without data or at the CT's edge, within the map."""

    @property
    def notes(self) -> tuple[str, ...]:
        return provenance_of(self.image).notes

    def summary(self) -> dict[str, Any]:
        figures = ("tube_voltage_kv", "no_data_percent", "cut_body_cm2")
        return {"unit": "1/cm"} | {name: getattr(self, name) for name in figures}


def attenuation_per_cm(hu: FloatArray, tube_voltage_kv: float) -> FloatArray:
    """Between the published voltages, bone's line is interpolated."""
    knee_hu, slope = (
        float(np.interp(tube_voltage_kv, list(BONE_LINES), column)) for column in zip(*BONE_LINES.values(), strict=True)
    )
    return WATER_PER_CM * (1 + np.minimum(hu, knee_hu) / 1000) + slope * np.maximum(hu - knee_hu, 0)


def attenuation_map(ct: sitk.Image, settings: AttenuationSettings, grid: sitk.Image | None = None) -> AttenuationMap:
    """On the CT's grid or, averaged over each voxel, on that of a PET. A real CT keeps its couch."""
    known, hu = provenance_of(ct), images.finite_hu(ct, "CT")
    if grid is not None:
        require_same_frame(known, "CT", provenance_of(grid), "PET")
    if known.is_stopping_power:
        # Compton scattering is all but the whole of attenuation at 511 keV, and goes with the electrons.
        values = WATER_PER_CM * converted(1 + hu / 1000, "stopping_power", "electron_density").astype(np.float32)
        voltage_kv, notes = None, ["Stopping power was turned into electron density for standard tissues."]
    else:
        voltage_kv, notes = _voltage_kv(ct, settings)
        values = attenuation_per_cm(hu, voltage_kv)
    progress.report(0.3)
    if settings.smoothing_mm:
        sigmas = settings.smoothing_mm / FWHM_IN_SIGMAS / images.spacing_zyx_mm(ct)
        values = ndimage.gaussian_filter(values, sigmas, mode="nearest")
    missing = no_data(ct)
    values[missing] = 0
    image, share = images.image_like(values, ct), float(missing.mean())
    if grid is not None:
        has_data = images.require_overlap(grid, "PET", ct, "CT")
        share = 1 - float((has_data & ~images.resample_mask(images.image_like(missing, ct), grid)).mean())
        image = _averaged_onto(image, grid)
    cut_cm2 = _cut_cm2(ct, hu, missing, ct if grid is None else grid)
    if cut_cm2 > 1:
        notes.append(
            f"The CT has no data for {100 * share:.3g}% of the map, which is zero there, and the body is cut off over "
            f"{cut_cm2:.0f} cm². Activity is underestimated wherever photons cross what is missing."
        )
    elif share:
        notes.append(f"The CT has no data for {100 * share:.3g}% of the map, which is zero there.")
    notes += ["The CT shows metal, for which the scaling does not hold."] * bool(hu.max() > METAL_HU)
    notes += [NO_HARDWARE] * bool(known.synthetic_method)
    labels = known.derived(modality=MODALITY, notes=(UNITS, *known.notes, *notes))
    return AttenuationMap(with_provenance(image, labels), voltage_kv, 100 * share, cut_cm2)


def _voltage_kv(ct: sitk.Image, settings: AttenuationSettings) -> tuple[float, list[str]]:
    voltage_kv = settings.tube_voltage_kv or provenance_of(ct).technique.get("tube_voltage_kv")
    if not voltage_kv:
        return USUAL_VOLTAGE_KV, [f"The CT states no tube voltage, so {USUAL_VOLTAGE_KV:g} kV is assumed."]
    if not min(BONE_LINES) <= voltage_kv <= max(BONE_LINES):
        raise InputError(
            f"The {named(ct, 'CT')} was scanned at {voltage_kv:g} kV, and the scaling is known from "
            f"{min(BONE_LINES)} to {max(BONE_LINES)} kV. To use the nearest, give it with --tube-voltage-kv."
        )
    return voltage_kv, []


def _averaged_onto(image: sitk.Image, grid: sitk.Image) -> sitk.Image:
    """Sampling a coarse voxel only at its centre would hit or miss a thin bone."""
    cosines = np.abs(np.reshape(grid.GetDirection(), (3, 3)).T @ np.reshape(image.GetDirection(), (3, 3)))
    parts = np.ceil(np.divide(grid.GetSpacing(), cosines @ image.GetSpacing()) - 1e-3)
    step_to_patient, total = images.index_to_patient(grid)[:3, :3], np.zeros(grid.GetSize()[::-1], np.float32)
    for part in progress.each(list(np.ndindex(*parts.astype(int)))):
        shift = sitk.TranslationTransform(3, (step_to_patient @ ((np.add(part, 0.5) / parts) - 0.5)).tolist())
        total += images.values_of(images.resample(image, grid, 0.0, shift))
    return images.image_like(total / np.float32(parts.prod()), grid)


def _cut_cm2(ct: sitk.Image, hu: FloatArray, missing: np.ndarray, grid: sitk.Image) -> float:
    wider = sitk.ConstantPad(images.image_like(missing, ct), [1] * 3, [1] * 3, 1)
    unknown = images.mask_of(wider) & images.coverage(grid, wider)
    # A PET's photons also come from beside the map, though hardly from beyond its ends.
    head_to_foot = 2 - int(np.abs(np.reshape(ct.GetDirection(), (3, 3))[2]).argmax())
    area_mm2, tissue, spacing_mm = 0.0, np.pad(hu > SKIN_HU, 1), images.spacing_zyx_mm(ct)
    for axis, reach in enumerate(np.eye(3, dtype=int).tolist()):
        beside = morphology.grown(unknown if axis == head_to_foot else images.mask_of(wider), reach)
        area_mm2 += np.count_nonzero(beside & tissue) * spacing_mm.prod() / spacing_mm[axis]
    return float(area_mm2 / 100)
