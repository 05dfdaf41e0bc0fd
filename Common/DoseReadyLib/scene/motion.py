"""How a node's own coordinates map into a job's, through parent transforms. Slicer's RAS ends here."""

import itertools
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from vtk.util import numpy_support

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.images import index_to_patient, transform_points

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""It is its own inverse."""
SMALL_MASK_VOXELS = 500_000


def _placed(new_image: sitk.Image, index_to_lps: FloatArray) -> sitk.Image:
    """The image itself, with another geometry."""
    spacing = np.linalg.norm(index_to_lps[:3, :3], axis=0)
    new_image.SetSpacing(spacing.tolist())
    new_image.SetDirection((index_to_lps[:3, :3] / spacing).ravel().tolist())
    new_image.SetOrigin(index_to_lps[:3, 3].tolist())
    return new_image


def image_from_vtk(imageData: Any, ijkToRas: Any) -> sitk.Image:
    """A copy, whatever index the data's extent starts at."""
    voxels = numpy_support.vtk_to_numpy(imageData.GetPointData().GetScalars())
    index_to_lps = RAS_TO_LPS @ slicer.util.arrayFromVTKMatrix(ijkToRas)
    index_to_lps[:3, 3] = transform_points(index_to_lps, imageData.GetExtent()[::2])
    return _placed(sitk.GetImageFromArray(voxels.reshape(imageData.GetDimensions()[::-1])), index_to_lps)


def vtk_voxels(image: sitk.Image) -> Any:
    imageData = vtk.vtkImageData()
    imageData.SetDimensions(image.GetSize())
    imageData.GetPointData().SetScalars(numpy_support.numpy_to_vtk(sitk.GetArrayViewFromImage(image).ravel(), True))
    return imageData


def ijk_to_ras(image: sitk.Image) -> Any:
    return slicer.util.vtkMatrixFromArray(RAS_TO_LPS @ index_to_patient(image))


class Motion:
    """From the LPS coordinates under one transform node to those under another. None stands for the world."""

    def __init__(self, sourceTransformNode: Any, targetTransformNode: Any) -> None:
        between = vtk.vtkGeneralTransform()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(sourceTransformNode, targetTransformNode, between)
        self._transform = _chain(RAS_TO_LPS, between, RAS_TO_LPS)
        linear = vtk.vtkTransform()
        self.matrix: FloatArray | None = None
        """None where the motion is not linear."""
        if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(between, linear):
            self.matrix = RAS_TO_LPS @ slicer.util.arrayFromVTKMatrix(linear.GetMatrix()) @ RAS_TO_LPS

    @property
    def is_identity(self) -> bool:
        return self.matrix is not None and np.allclose(self.matrix, np.eye(4), atol=1e-6, rtol=0)

    @property
    def is_rigid(self) -> bool:
        if self.matrix is None:
            return False
        return _is_orthonormal(self.matrix[:3, :3]) and bool(np.linalg.det(self.matrix) > 0)

    def points(self, points_mm: FloatArray) -> FloatArray:
        return _applied(self._transform, points_mm)

    def points_back(self, points_mm: FloatArray) -> FloatArray:
        return _applied(self._transform.GetInverse(), points_mm)

    def keeps_voxels(self, image: sitk.Image) -> bool:
        """Whether the moved voxels still form a rectangular grid, so that nothing is interpolated."""
        if self.matrix is None:
            return False
        axes = (self.matrix @ index_to_patient(image))[:3, :3]
        return _is_orthonormal(axes / np.linalg.norm(axes, axis=0))

    def image(self, image: sitk.Image, outside: float) -> sitk.Image:
        if self.matrix is not None and self.keeps_voxels(image):
            return image if self.is_identity else _placed(sitk.Image(image), self.matrix @ index_to_patient(image))
        return self._resampled(image, outside)

    def mask(self, mask: sitk.Image) -> sitk.Image:
        if self.keeps_voxels(mask):
            return self.image(mask, 0.0)
        # An edge ends up on a voxel face, so a small structure is given finer voxels.
        return self._resampled(mask, 0.0, 3 if mask.GetNumberOfPixels() < SMALL_MASK_VOXELS else 1) >= 0.5

    def _resampled(self, image: sitk.Image, outside: float, fineness: int = 1) -> sitk.Image:
        """Onto a rectangular grid of the image's spacing, or that divided by `fineness`, that holds all of it."""
        to_patient = index_to_patient(image)
        lattice = list(itertools.product(*[np.linspace(0, size - 1, 12) for size in image.GetSize()]))
        grid = to_patient.copy()
        left, _, right = np.linalg.svd(np.reshape(image.GetDirection(), (3, 3)))
        grid[:3, :3] = left @ right * image.GetSpacing() / fineness
        reached = transform_points(np.linalg.inv(grid), self.points(transform_points(to_patient, lattice))).round()
        grid[:3, 3] = transform_points(grid, reached.min(axis=0))

        reslice = vtk.vtkImageReslice()
        reslice.SetInputData(vtk_voxels(sitk.Cast(image, sitk.sitkFloat32)))
        reslice.SetResliceTransform(_chain(grid, self._transform.GetInverse(), np.linalg.inv(to_patient)))
        reslice.SetOutputOrigin(0, 0, 0)
        reslice.SetOutputSpacing(1, 1, 1)
        reslice.SetOutputExtent([index for last in np.ptp(reached, axis=0) for index in (0, int(last))])
        reslice.SetInterpolationModeToLinear()
        reslice.SetBackgroundLevel(outside)
        reslice.Update()
        return image_from_vtk(reslice.GetOutput(), slicer.util.vtkMatrixFromArray(RAS_TO_LPS @ grid))


def _applied(transform: Any, points_mm: FloatArray) -> FloatArray:
    before, after = vtk.vtkPoints(), vtk.vtkPoints()
    before.SetData(numpy_support.numpy_to_vtk(np.asarray(points_mm, float), True))
    after.SetDataTypeToDouble()
    transform.TransformPoints(before, after)
    return numpy_support.vtk_to_numpy(after.GetData()).copy()


def _chain(first: FloatArray, middle: Any, last: FloatArray) -> Any:
    chain = vtk.vtkGeneralTransform()
    chain.PostMultiply()
    for step in (slicer.util.vtkMatrixFromArray(first), middle, slicer.util.vtkMatrixFromArray(last)):
        chain.Concatenate(step)
    return chain


def _is_orthonormal(axes: FloatArray) -> bool:
    return np.allclose(axes.T @ axes, np.eye(3), atol=1e-3, rtol=0)
