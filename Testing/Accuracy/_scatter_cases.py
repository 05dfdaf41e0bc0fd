"""Seeded, simulated cone-beam cases. Each is made once and kept.

The small cases and the cohort are for development and training. The lung cases are the test, of another patient.
"""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib.body import ct_body
from DoseReadyLib.images import hu_of, image_like, mask_of
from DoseReadyLib.phantoms import generate
from DoseReadyLib.phantoms.breathing import breathe
from DoseReadyLib.phantoms.scanners import add_couch
from DoseReadyLib.provenance import SIMULATED, Provenance, with_provenance
from ScatterCorrectionLib.simulation.couch import on_treatment_couch
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from Testing.Accuracy import _scatter_anatomy as anatomy
from Testing.Accuracy import _scatter_lung as lung
from Testing.Accuracy._scatter_case_files import Case, write_case
from Testing.Accuracy._scatter_cohort import write_cohort
from Testing.figures import WORK

FOLDER = WORK / "Accuracy" / "scatter_cases"
SMALL = SimulationSettings(
    frames=360, columns=128, isocentre_mm=(-10, 4, -20), voxel_mm=1.5, photons=100_000, scatter_step_deg=15
)
SMALL_3D_SEED, SMALL_4D_SEED = 101, 102
SMALL_3D_SCALE = (1.15, 1.15, 1.0)
FULL = SimulationSettings(frames=700, isocentre_mm=(-16, 60, -36), voxel_mm=lung.FINE_MM, photons=200_000, seed=11)
LUNG_LESION_MM = (74.0, 112.0, -14.0)


def small_3d():
    """A generated thorax at rest. The prior is its planning CT: another pose, another couch."""
    return _kept("small_3d", lambda folder: _write_small_3d(folder, SMALL))


def small_varian():
    settings = replace(SMALL, scanner="varian", kvp=110, seed=2)
    return _kept("small_varian", lambda folder: _write_small_3d(folder, settings))


def small_changed():
    """The patient of `small_3d` with a lesion, an effusion and weight loss that the prior lacks."""
    return _kept("small_changed", lambda folder: _write_small_3d(folder, replace(SMALL, seed=3), is_changed=True))


def small_4d():
    """A generated thorax whose diaphragm moves 18 mm. The prior has 11 mm, another pose and a larger tumour."""
    return _kept("small_4d", _write_small_4d)


def training_cohort():
    """The folder, with `scan` and `ct` for each patient."""
    write_cohort(FOLDER / "cohort")
    return FOLDER / "cohort"


def lung_4d():
    """Ten real phases, breathed irregularly for two minutes."""
    return _kept("lung_4d", lambda folder: write_case(folder, *lung.day(range(10)), lung.prior(range(10)), FULL))


def lung_3d():
    """The exhaled phase at rest. The prior is its own 4D CT's inhaled phase."""
    return _kept("lung_3d", lambda folder: _write_lung_3d(folder, replace(FULL, seed=12)))


def lung_varian():
    """As `lung_3d`, with a scanner, a spectrum and an anti-scatter grid that no training scan has."""
    settings = replace(FULL, scanner="varian", kvp=100, duration_s=60, seed=13)
    return _kept("lung_varian", lambda folder: _write_lung_3d(folder, settings))


def lung_changed():
    """As `lung_3d`, with a lesion, an effusion and weight loss that the prior lacks."""
    return _kept("lung_changed", lambda folder: _write_lung_3d(folder, replace(FULL, seed=14), LUNG_LESION_MM))


def _kept(name, write):
    if not (FOLDER / name).exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write(FOLDER / name)
    return Case(FOLDER / name)


def _write_lung_3d(folder, settings, lesion_mm=None):
    ([day], tumours), changes, unchanged = lung.day([lung.EXHALED]), None, None
    if lesion_mm:
        unchanged, (day, changes) = day, anatomy.changed(day, ct_body(day), lesion_mm)
    write_case(folder, [day], tumours, lung.prior([0]), settings, changes, unchanged)


def _write_small_3d(folder, settings, is_changed=False):
    patient = generate("thorax", SMALL_3D_SEED, spacing_mm=2.0)
    ct, prior, tumour = (
        anatomy.scaled(image, SMALL_3D_SCALE)
        for image in (patient.ct, patient.planning_ct, patient.structures.named("GTV").mask)
    )
    [day], changes, unchanged = on_treatment_couch([ct]), None, None
    if is_changed:
        unchanged, body = day, ct_body(day)
        left = anatomy.lungs_of(day, body) & (anatomy.axes_mm(day)[0] > 0)
        roomiest = np.unravel_index(ndimage.distance_transform_edt(left).argmax(), left.shape)
        day, changes = anatomy.changed(day, body, day.TransformIndexToPhysicalPoint([int(i) for i in roomiest[::-1]]))
    write_case(folder, [day], [tumour], [prior], settings, changes, unchanged, keep_primary=True)


def _write_small_4d(folder):
    def cycle(depth_mm, spacing_mm):
        states = list(breathe(SMALL_4D_SEED, depth_mm * np.cos(np.arange(6) * np.pi / 10) ** 2, spacing_mm))
        return [state.ct for state in states], [state.structures.named("GTV").mask for state in states]

    def there_and_back(items):
        return items + items[-2:0:-1]

    (cts, tumours), (others, other_tumours) = cycle(18, 2.5), cycle(11, 3.0)
    pose, grid = anatomy.other_pose(others[-1], SMALL_4D_SEED), sitk.ConstantPad(others[0], [4, 4, 0], [4, 12, 0])
    prior = []
    for ct, tumour in zip(others, other_tumours, strict=True):
        larger = anatomy.filled_with(ct, ndimage.binary_dilation(mask_of(tumour)), anatomy.TUMOUR_HU)
        prior.append(hu_of(anatomy.moved(larger, pose, grid)))
        add_couch(prior[-1], grid)
    frame = Provenance(modality="CT", patient_position="HFS", notes=(SIMULATED,))
    prior = [with_provenance(image_like(hu, grid), frame) for hu in prior]
    day, settings = on_treatment_couch(cts), replace(SMALL, duration_s=90, seed=4)
    write_case(folder, there_and_back(day), there_and_back(tumours), there_and_back(prior), settings, keep_primary=True)
