"""The grid of a PET, from an image file or its DICOM series."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom.uid import PositronEmissionTomographyImageStorage

from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import parsing
from DoseReadyLib.dicom.identity import provenance_from
from DoseReadyLib.dicom.stacking import PlaneGeometry, is_even, position_mm, stacked
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image
from DoseReadyLib.image_checks import require_size_within_limit
from DoseReadyLib.image_files import image_suffix


def read_pet_grid(path: Path) -> sitk.Image:
    """Time frames and reconstructions in one folder may share it. A series' values are not read."""
    if image_suffix(path):
        return read_image(path)
    search.require_readable(path)
    headers = search.beside(path) if path.is_file() else search.scan(path)
    slices = [one.dataset for one in search.find(path, [PositronEmissionTomographyImageStorage], "PET series", headers)]
    with parsing(path):
        first, geometry = slices[0], PlaneGeometry.of(slices[0], slices[0])
        keywords = ("Rows", "Columns", "PixelSpacing", "ImageOrientationPatient", "FrameOfReferenceUID")
        is_one_grid = all(one.get(keyword) == first.get(keyword) for one in slices for keyword in keywords)
        positions_mm = np.unique(np.round([position_mm(one) for one in slices], 3), axis=0)
        size = (int(first.Columns), int(first.Rows), len(positions_mm))
    positions_mm = positions_mm[np.argsort(positions_mm @ geometry.normal)]
    if not (is_one_grid and len(positions_mm) > 1 and is_even(positions_mm @ geometry.normal)):
        raise InputError(f'The PET slices in "{path}" do not make one even grid. Give a folder with one whole series.')
    require_size_within_limit(size, str(path))
    return stacked(np.zeros(size[::-1], np.uint8), positions_mm, geometry, 0.0, provenance_from(first, path))
