"""The test patient: the OpenTPS lung 4D CT, with a tumour and the fine detail that its 5 mm voxels lack."""

import functools

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.interpolate import CubicSpline

from DoseReadyLib.body import ct_body, without_couch
from DoseReadyLib.images import AIR_HU, bounding_box, hu_of, image_like, mask_of, values_of
from DoseReadyLib.phantoms.branching import tree
from DoseReadyLib.phantoms.shapes import ellipsoid
from DoseReadyLib.phases import read_phases
from DoseReadyLib.provenance import Provenance, with_provenance
from ScatterCorrectionLib.simulation.couch import on_treatment_couch
from Testing.Accuracy import _scatter_anatomy as anatomy
from Testing.figures import real_data

FINE_MM = 1.25
INHALED = 2
"""The CT's phase at the end of inhalation, which becomes phase 0."""
EXHALED = 4
"""Counted from that one."""
TUMOUR_MM = (-88.0, 105.0, -72.0)
"""In the right lower lobe, at the end of exhalation."""
TUMOUR_LOBES_MM = [((0, 0, 0), (12, 11, 12)), ((6, -4, 4), (7, 7, 7)), ((-5, 5, -5), (7, 6, 7))]
HILA_MM = [(-48.0, 62.0, -32.0), (52.0, 76.0, -28.0)]
VESSEL_HU = 40
TEXTURE_HU = 15
PRIOR_TUMOUR_GROWTH_MM = 3.0
PRIOR_BREATH = 0.6
"""The prior's motion, as a share of the day's."""
PRIOR_MM = 2.0
SEED = 7
_FRAME = Provenance(modality="CT", patient_position="HFS")


@functools.cache
def _real_phases():
    phases = read_phases(real_data("lung-4dct"))
    return [with_provenance(image_like(hu_of(phase), phase), _FRAME) for phase in phases[INHALED:] + phases[:INHALED]]


@functools.cache
def _to_exhale(number):
    """Displacements from a phase to the same tissue at the end of exhalation, by SimpleITK's demons."""
    phases = _real_phases()
    box = bounding_box(mask_of(ct_body(phases[0])), 2)[::-1]
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(40)
    demons.SetStandardDeviations(1.3)
    return demons.Execute(phases[number][box], phases[EXHALED][box])


def _transform(number, share=1.0):
    field = sitk.GetImageFromArray(share * sitk.GetArrayFromImage(_to_exhale(number)), isVector=True)
    field.CopyInformation(_to_exhale(number))
    return sitk.DisplacementFieldTransform(field)


def _upsampled(ct):
    grid = anatomy.grid_about(ct, (0, 0, 0), FINE_MM)
    axes = zip(anatomy.axes_mm(ct), anatomy.axes_mm(grid), strict=True)
    hu = anatomy.separably(hu_of(ct), [CubicSpline(old, np.eye(len(old)))(new) for old, new in axes])
    return with_provenance(image_like(np.maximum(hu, AIR_HU), grid), _FRAME)


@functools.cache
def _vessels():
    """Arteries and veins down to a radius of 0.6 mm, as shares of the voxels round the exhaled lungs."""
    ct, random = _real_phases()[EXHALED], np.random.default_rng(SEED)
    lungs = anatomy.lungs_of(ct, ct_body(ct))
    indices = np.argwhere(ndimage.binary_erosion(lungs))[:, ::-1]
    points_mm = ct.GetOrigin() + (indices + random.uniform(-0.5, 0.5, indices.shape)) * ct.GetSpacing()
    shapes = []
    for hilum_mm in np.array(HILA_MM):
        own_mm = random.permutation(points_mm[points_mm[:, 0] * hilum_mm[0] > 0])
        shapes += tree(hilum_mm, 4.0, own_mm[:3000], 9) + tree(hilum_mm - (0, 0, 18), 4.0, own_mm[3000:6000], 9)
    grid = anatomy.grid_about(ct[bounding_box(lungs, 3)[::-1]], (0, 0, 0), FINE_MM)
    return image_like(anatomy.covered(shapes, grid), grid)


def _detailed(fine, number, growth_mm=0.0):
    """The upsampled phase with vessels, texture and tumour, and the tumour's share of each voxel near it."""
    hu, transform = hu_of(fine), _transform(number)
    texture = ndimage.gaussian_filter(
        np.random.default_rng(SEED).standard_normal((64,) * 3, np.float32), 1, mode="wrap"
    )
    texture = np.pad(texture / texture.std(), [(0, count - 64) for count in hu.shape], "wrap")
    hu += TEXTURE_HU * texture * np.clip(hu / 500 + 1, 0, 1)

    def paint(shares, value_hu):
        first = fine.TransformPhysicalPointToIndex(shares.GetOrigin())
        near = hu[*[slice(i, i + n) for i, n in zip(first, shares.GetSize(), strict=True)][::-1]]
        near += values_of(shares) * np.maximum(value_hu - near, 0)

    paint(sitk.Resample(_vessels(), transform), VESSEL_HU)
    centre_mm = np.array(TUMOUR_MM)
    for _ in range(20):
        centre_mm += np.subtract(TUMOUR_MM, transform.TransformPoint(centre_mm.tolist()))
    lobes = [ellipsoid(tuple(centre_mm + at), tuple(np.add(radii, growth_mm))) for at, radii in TUMOUR_LOBES_MM]
    near = fine[*[slice(i - 24, i + 24) for i in fine.TransformPhysicalPointToIndex(centre_mm.tolist())]]
    tumour = image_like(anatomy.covered(lobes, near), near)
    paint(tumour, anatomy.TUMOUR_HU)
    return anatomy.like(np.rint(hu).astype(np.int16), fine), tumour


def day(numbers):
    """Those phases on the treatment couch, and their tumours."""
    bare = [without_couch(phase, ct_body(phase)) for phase in _real_phases()]
    box = bounding_box(np.logical_or.reduce([hu_of(phase) > AIR_HU for phase in bare]), 2)[::-1]
    states, tumours = zip(*(_detailed(_upsampled(bare[number][box]), number) for number in numbers), strict=True)
    return on_treatment_couch(states), list(tumours)


def prior(numbers):
    """On the CT scanner's own couch, in another pose, with a larger tumour and a shallower breath."""
    real = _real_phases()[EXHALED]
    exhaled, _ = _detailed(_upsampled(real), EXHALED, PRIOR_TUMOUR_GROWTH_MM)
    pose, grid = anatomy.other_pose(real, SEED), anatomy.grid_about(exhaled, (0, 0, 0), PRIOR_MM)
    exhaled = anatomy.averaged(exhaled, grid)
    moves = (sitk.CompositeTransform([_transform(number, PRIOR_BREATH), pose]) for number in numbers)
    return [with_provenance(anatomy.moved(exhaled, move, grid), _FRAME) for move in moves]
