"""A simulated patient of any site, in MR and CT."""

import itertools
import math
import uuid
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from DoseReadyLib import progress
from DoseReadyLib.contrasts import ACQUISITIONS, T1
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import empty_grid, image_like
from DoseReadyLib.phantoms import scanners
from DoseReadyLib.phantoms.mr_signal import echoes_for
from DoseReadyLib.phantoms.repositioning import draw_repositioning, voxel_centres_mm
from DoseReadyLib.phantoms.shapes import Triple
from DoseReadyLib.phantoms.site import Individual, Painting, Site
from DoseReadyLib.provenance import SIMULATED, Provenance, with_provenance
from DoseReadyLib.structures import Structure, StructureSet

MOST_VOXELS = 60_000_000
_NOT_ORGANS = {"PTV": ("PTV", (220, 40, 40)), "GTV": ("GTV", (250, 130, 110)), "Body": ("EXTERNAL", (40, 160, 90))}
_ORGAN_COLOURS = [(230, 170, 0), (150, 90, 40), (40, 120, 220), (150, 90, 210), (0, 180, 190), (220, 110, 180)]


@dataclass(frozen=True, eq=False)
class GeneratedPatient:
    mrs: dict[str, sitk.Image]
    """By contrast, in the order asked for, all on one grid."""
    ct: sitk.Image
    """The true CT, on the MR's grid and in its frame of reference, without a couch."""
    planning_ct: sitk.Image
    """The same patient in another pose and frame of reference, on a couch."""
    structures: StructureSet
    """On the MR's grid: PTV, Body and the site's organs."""
    mr_to_planning_ct: sitk.Transform
    """From MR points to the same tissue in `planning_ct`: resampling that with it gives `ct`, noise apart."""

    @property
    def mr(self) -> sitk.Image:
        return next(iter(self.mrs.values()))


def scan_patient(site: Site[Any], seed: int, contrasts: tuple[str, ...], spacing_mm: ArrayLike) -> GeneratedPatient:
    random, pose_random, noise, *other_acquisitions = np.random.default_rng(seed).spawn(2 + len(ACQUISITIONS))
    individual = Individual(site, seed, random)
    grid, planning_grid = (centred_grid(extent, spacing_mm) for extent in (site.mr_extent_mm, site.planning_extent_mm))
    in_mr_frame = simulated_frame(site, seed, "MR")

    with progress.stage("", 0.0, 0.6):
        points_mm = np.ascontiguousarray(np.moveaxis(voxel_centres_mm(grid), -1, 0))
        # T1 shares its random numbers with the CTs. It is always scanned, so that they never depend on the contrasts.
        echoes = echoes_for((T1, *contrasts))
        canvas = individual.canvas(points_mm, grid, tuple(echoes))
        painting = site.paint(canvas, individual.anatomy)
        shading = scanners.coil_shading(points_mm, site.mr_extent_mm, random)
        mrs = {}
        for group, own_noise in zip(ACQUISITIONS, [noise, *other_acquisitions], strict=True):
            gain = random.uniform(400, 2500)
            received = {
                echo: scanners.received(canvas, echo, shading, grid.GetSpacing()[0], site.mr_noise, own_noise)
                for echo in group
                if echo in echoes
            }
            for name in set(group) & set(contrasts):
                mrs[name] = image_like(scanners.magnitude(name, received) * gain, grid)
        ct = scanners.as_scanned_by_ct(canvas.hu, grid, noise)
        del canvas

    with progress.stage("", 0.6, 1.0):
        repositioning = draw_repositioning(image_like(painting.rigid, grid), pose_random)
        planning = individual.canvas(repositioning.first_scan_points_mm(planning_grid), planning_grid)
        site.paint(planning, individual.anatomy)
        scanners.add_couch(planning.hu, planning_grid)
        planning_ct = scanners.as_scanned_by_ct(planning.hu, planning_grid, noise)

    return GeneratedPatient(
        mrs={name: with_provenance(mrs[name], in_mr_frame, modality="MR") for name in contrasts},
        ct=with_provenance(ct, in_mr_frame, modality="CT"),
        planning_ct=with_provenance(planning_ct, simulated_frame(site, seed, "CT"), modality="CT"),
        structures=structures_of(painting, grid, in_mr_frame),
        mr_to_planning_ct=repositioning.transform(),
    )


def centred_grid(extent_mm: Triple, spacing_mm: ArrayLike) -> sitk.Image:
    spacing = np.broadcast_to(np.asarray(spacing_mm, float), 3)
    size = np.ceil(np.asarray(extent_mm) / spacing)
    if math.prod(size) > MOST_VOXELS:
        raise InputError(
            f"That spacing gives {math.prod(size) / 1e6:.0f} million voxels, and a generated patient may have "
            f"{MOST_VOXELS / 1e6:.0f} million. Choose larger voxels."
        )
    return empty_grid(size, (1 - size) * spacing / 2, spacing)


def simulated_frame(site: Site[Any], seed: int, scanner: str) -> Provenance:
    frame = uuid.uuid5(uuid.NAMESPACE_OID, f"DoseReady {site.name} {seed} {scanner}")
    return Provenance(frame_of_reference_uid=f"2.25.{frame.int}", patient_position="HFS", notes=(SIMULATED,))


def structures_of(painting: Painting, grid: sitk.Image, frame: Provenance) -> StructureSet:
    colours = itertools.cycle(_ORGAN_COLOURS)
    structures = []
    for name, mask in painting.masks.items():
        kind, colour = _NOT_ORGANS.get(name) or ("ORGAN", next(colours))
        structures.append(Structure(name, mask=image_like(mask, grid), kind=kind, colour_rgb=colour))
    return StructureSet(tuple(structures), frame.derived(modality="RTSTRUCT"))
