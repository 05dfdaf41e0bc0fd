"""Dose-volume histograms, from the structures' own solids and the interpolated dose."""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.coverage_text import percent_text
from DoseEvaluationLib.dose_checks import finite_gy
from DoseEvaluationLib.dvh_results import Dvh
from DoseEvaluationLib.dvh_sampling import extremes_on_edges, extremes_with_voxels, sample_evenly
from DoseEvaluationLib.solids import Solid, solid_of, solid_of_mask
from DoseReadyLib import devices, progress
from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from DoseReadyLib.frames import require_same_frame
from DoseReadyLib.images import bounding_box, image_like, index_to_patient, transform_points, voxel_volume_cc
from DoseReadyLib.morphology import grown
from DoseReadyLib.provenance import named, provenance_of
from DoseReadyLib.structures import StructureSet

SAMPLES_PER_VOXEL = 4
FEWEST_SAMPLES, MOST_SAMPLES = 2**17, 2**23


def dose_volume_histograms(
    dose: sitk.Image,
    structures: StructureSet,
    prescription_gy: float | None = None,
    smooth: bool = False,
    isodose_percent: float = 100,
) -> dict[str, Dvh]:
    """A DVH for every structure, by name. Show `dvh_notes` beside the figures. Conformity needs the prescription."""
    require_same_frame(provenance_of(dose), "dose", structures.provenance, "structure set")
    if min(dose.GetSize()) < 2:
        raise InputError(f"The {named(dose, 'dose')} is a single plane, and a DVH needs a volume. Export the 3D dose.")
    dose_gy = finite_gy(dose, "dose")
    histograms = {
        structure.name: _histogram(dose, dose_gy, solid_of(structure, smooth))
        for structure in progress.each(structures.structures, "Dose-volume histograms")
    }
    if not any(histogram.covered_fraction for histogram in histograms.values()):
        source = f' of "{structures.provenance.source}"' if structures.provenance.source else ""
        raise InputError(
            f"The {named(dose, 'dose')} and the structures{source} do not overlap. "
            "Check that they belong to the same patient and the same CT."
        )
    if prescription_gy is None:
        return histograms
    isodose_gy = isodose_percent / 100 * prescription_gy
    isodose_cc = _isodose_cc(dose, dose_gy, isodose_gy)
    return {
        name: replace(dvh, prescription_gy=prescription_gy, isodose_gy=isodose_gy, isodose_cc=isodose_cc)
        for name, dvh in histograms.items()
    }


def dvh_notes(histograms: Mapping[str, Dvh]) -> tuple[str, ...]:
    """A sentence for each structure whose figures do not describe all of it."""
    notes = []
    for name, histogram in histograms.items():
        if histogram.volume_cc == 0:
            notes.append(f'"{name}" encloses no volume, so it has no dose figures.')
        elif histogram.covered_fraction == 0:
            notes.append(f'"{name}" lies outside the dose grid, so it has no dose figures.')
        elif histogram.covered_fraction < 1:
            covered = percent_text(histogram.covered_fraction)
            notes.append(f'Only {covered} of "{name}" lies inside the dose grid. Its dose figures are for that part.')
    if any(dvh.prescription_gy and dvh.isodose_cc is None for dvh in histograms.values()):
        notes.append("The prescribed dose reaches the edge of the dose grid, so conformity is undefined.")
    return tuple(notes)


def doses_in(dose: sitk.Image, dose_gy: FloatArray, solid: Solid, count: int) -> FloatArray:
    """The dose at points that fill the solid evenly, NaN off the grid. The points do not depend on the dose."""
    samples_gy = np.empty(count, np.float32)
    if count:
        to_dose, ends = np.linalg.solve(index_to_patient(dose), solid.to_patient), np.cumsum(solid.volumes())
        devices.run_on_cpu(sample_evenly, count, dose_gy, to_dose, solid.prisms, ends, samples_gy)
    return samples_gy


def sample_count(dose: sitk.Image, volume_cc: float) -> int:
    return int(np.clip(SAMPLES_PER_VOXEL * volume_cc / voxel_volume_cc(dose), FEWEST_SAMPLES, MOST_SAMPLES))


def _isodose_cc(dose: sitk.Image, dose_gy: FloatArray, level_gy: float) -> float | None:
    """The interpolated dose can reach a level only next to a voxel that does."""
    reached = dose_gy >= np.float32(level_gy)
    if not reached.any():
        return 0.0
    if any(part.start == 0 or part.stop == n for part, n in zip(bounding_box(reached), reached.shape, strict=True)):
        return None
    solid = solid_of_mask(image_like(grown(reached, (1, 1, 1)), dose))
    samples_gy = doses_in(dose, dose_gy, solid, sample_count(dose, solid.volume_cc))
    return solid.volume_cc * float(np.mean(samples_gy >= np.float32(level_gy)))


def _histogram(dose: sitk.Image, dose_gy: FloatArray, solid: Solid) -> Dvh:
    volume_cc = solid.volume_cc
    nothing = Dvh(volume_cc, 0.0, np.empty(0, np.float32), None, None, None)
    if volume_cc == 0:
        return nothing
    to_dose = np.linalg.solve(index_to_patient(dose), solid.to_patient)
    count = sample_count(dose, volume_cc)
    samples_gy = doses_in(dose, dose_gy, solid, count)
    samples_gy = samples_gy[~np.isnan(samples_gy)]
    if len(samples_gy) == 0:
        return nothing
    samples_gy.sort()

    least_gy, greatest_gy = extremes_on_edges(dose_gy, to_dose, solid.prisms)
    least_gy, greatest_gy = min(least_gy, float(samples_gy[0])), max(greatest_gy, float(samples_gy[-1]))
    corners = transform_points(to_dose, list(itertools.product(*solid.bounds())))
    box = np.clip([np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0)) + 1], 0, dose.GetSize()).astype(int)
    least_gy, greatest_gy = extremes_with_voxels(
        dose_gy, np.linalg.inv(to_dose), solid.prisms, box, least_gy, greatest_gy
    )
    return Dvh(
        volume_cc, len(samples_gy) / count, samples_gy, least_gy, greatest_gy, float(samples_gy.mean(dtype=float))
    )
