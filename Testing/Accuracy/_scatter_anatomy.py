"""Edits of a thorax for the cone-beam cases. Images are upright, in HU, of a patient who lies supine."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.images import AIR_HU, grid_with_spacing, hu_of, image_like, mask_of, spacing_zyx_mm
from DoseReadyLib.phantoms.repositioning import draw_repositioning
from DoseReadyLib.phantoms.shapes import ellipsoid
from DoseReadyLib.provenance import provenance_of, with_provenance

TUMOUR_HU = 30
FLUID_HU = 10
LESION_MM = 20
EFFUSION_MM = 25
WEIGHT_LOSS_MM = 10


def axes_mm(image):
    return [
        o + s * np.arange(n) for o, s, n in zip(image.GetOrigin(), image.GetSpacing(), image.GetSize(), strict=True)
    ]


def like(values, image):
    return with_provenance(image_like(values, image), provenance_of(image))


def covered(shapes, image):
    """The share of each voxel that the solids fill."""
    shares, axes, step_mm = np.zeros(image.GetSize()[::-1], np.float32), axes_mm(image), np.mean(image.GetSpacing())
    for shape in shapes:
        limits = zip(axes, shape.low_mm - step_mm, shape.high_mm + step_mm, strict=True)
        box = [slice(*np.searchsorted(axis, [low, high])) for axis, low, high in limits]
        z, y, x = np.meshgrid(*[axis[part] for axis, part in zip(axes, box, strict=True)][::-1], indexing="ij")
        near = shares[*box[::-1]]
        np.maximum(near, np.clip(0.5 - shape.distance_mm(x, y, z) / step_mm, 0, 1), out=near)
    return shares


def filled_with(ct, shares, value_hu):
    hu = hu_of(ct)
    return like(hu + shares * np.maximum(value_hu - hu, 0), ct)


def centre_mm(shares, image):
    profiles = (shares.sum(axis=others, dtype=float) for others in ((0, 1), (0, 2), (1, 2)))
    return np.array([np.average(axis, weights=profile) for axis, profile in zip(axes_mm(image), profiles, strict=True)])


def separably(values, matrices):
    """Applies a matrix along each of x, y and z."""
    along_x, along_y, along_z = (matrix.astype(np.float32) for matrix in matrices)
    return np.tensordot(along_z, along_y @ (values @ along_x.T), 1)


def averaged(image, grid):
    """The mean over each voxel of the grid."""
    matrices = []
    for old, new, step, width in zip(axes_mm(image), axes_mm(grid), image.GetSpacing(), grid.GetSpacing(), strict=True):
        overlaps = np.clip((step + width) / 2 - np.abs(new[:, None] - old), 0, min(step, width))
        matrices.append(overlaps / overlaps.sum(axis=1, keepdims=True))
    values = sitk.GetArrayViewFromImage(image).astype(np.float32)
    return with_provenance(image_like(separably(values, matrices), grid), provenance_of(image))


def grid_about(image, point_mm, spacing_mm):
    """Within the image, with a corner of eight voxels at the point, as a reconstruction of even size has."""
    ends = [
        (np.ceil((a[0] - p) / spacing_mm), (a[-1] - p) // spacing_mm)
        for a, p in zip(axes_mm(image), point_mm, strict=True)
    ]
    grid = sitk.Image([int(last - first) for first, last in ends], sitk.sitkUInt8)
    grid.SetSpacing([spacing_mm] * 3)
    grid.SetOrigin([p + (first + 0.5) * spacing_mm for p, (first, _) in zip(point_mm, ends, strict=True)])
    return grid


def scaled(image, factors):
    larger = sitk.Image(image)
    larger.SetSpacing(np.multiply(image.GetSpacing(), factors).tolist())
    larger.SetOrigin(np.multiply(image.GetOrigin(), factors).tolist())
    return larger


def other_pose(ct, seed):
    """From a prior's points to the CT's: 4 to 10 mm and 1 to 2.5° on each axis, and up to 6 mm in soft tissue."""
    return draw_repositioning(image_like(hu_of(ct) > 300, ct), np.random.default_rng(seed)).transform()


def moved(ct, transform, grid):
    """The end slices are carried on, as in the simulator."""
    coarse = sitk.ConstantPad(grid_with_spacing(grid, 5.0), [1] * 3, [1] * 3)
    field = sitk.TransformToDisplacementField(
        transform, sitk.sitkVectorFloat64, coarse.GetSize(), coarse.GetOrigin(), coarse.GetSpacing()
    )
    longer = sitk.ZeroFluxNeumannPad(ct, [0, 0, 20], [0, 0, 20])
    return sitk.Resample(
        longer, grid, sitk.DisplacementFieldTransform(field), sitk.sitkLinear, AIR_HU, sitk.sitkFloat32
    )


def lungs_of(ct, body):
    return morphology.large_parts(mask_of(body) & (hu_of(ct) < -500), 0.3)


def changed(ct, body, lesion_mm):
    """With a lesion, an effusion behind the right lung, and a layer lost from the front and sides.

    Returns the CT and, for each change, an image of the share of each voxel that it takes up.
    """
    (x_mm, y_mm, _), spacing, hu = axes_mm(ct), spacing_zyx_mm(ct), hu_of(ct)
    inside, lungs = mask_of(body), lungs_of(ct, body)
    right = lungs & (x_mm < x_mm[lungs.any(axis=(0, 1))].mean())
    level_mm = y_mm[right.any(axis=(0, 2))][-1] - EFFUSION_MM
    # The pleura's blurred edge is flooded too, or a dark line would be left.
    pleura = morphology.grown(right, np.ceil(4 / spacing).astype(int)) & inside
    effusion = pleura * np.clip((y_mm - level_mm) / spacing[1] + 0.5, 0, 1).astype(np.float32)[:, None]
    lesion = covered([ellipsoid(lesion_mm, (LESION_MM / 2,) * 3)], ct)
    wet = hu_of(filled_with(filled_with(ct, lesion, TUMOUR_HU), effusion, FLUID_HU))

    depth_mm = np.array([ndimage.distance_transform_edt(plane, spacing[1:]) for plane in inside], np.float32)
    towards_front = np.clip((y_mm[inside.any(axis=(0, 2))][-1] - 15 - y_mm) / 40, 0, 1).astype(np.float32)[:, None]
    lost = np.clip((WEIGHT_LOSS_MM * towards_front - depth_mm) / spacing[1] + 1, 0, 1) * (towards_front > 0)
    lost = lost.astype(np.float32)
    parts = {"lesion": lesion, "effusion": effusion * (hu < -500), "weight_loss": lost * inside}
    return like(wet + lost * (AIR_HU - wet), ct), {name: image_like(part, ct) for name, part in parts.items()}
