"""Numbers that parse, but that no patient or machine has."""

import math

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_dose, read_image
from Testing.Inputs.samples import SAMPLES


@pytest.mark.parametrize(
    ("sample", "keyword", "value", "cause"),
    [
        ("deformable registration", "GridResolution", [math.nan, 100.0, 100.0], "no volume"),
        ("deformable registration", "GridResolution", [100.0, math.nan, 100.0], "no volume"),
        ("dose", "PixelSpacing", ["1e-99", "2"], "voxel size in mm"),
        ("dose", "DoseGridScaling", "2147483647", "scaling is far too large"),
        ("ion_plan", "VirtualSourceAxisDistances", [2000.0, 1e38], "source distance is far too large"),
    ],
)
def test_a_dicom_object_with_one_is_refused(tmp_path, sample, keyword, value, cause):
    read = SAMPLES[sample](tmp_path)
    (path,) = tmp_path.iterdir()
    dataset = pydicom.dcmread(path)
    next(element for element in dataset.iterall() if element.keyword == keyword).value = value
    dataset.save_as(path)
    with pytest.raises(InputError, match=cause):
        read()


@pytest.mark.parametrize(("kind", "least"), [("CT", -1000), ("MR", 0), ("dose", 0)])
def test_voxel_sizes_in_other_units_are_refused_and_a_whole_body_is_not(tmp_path, kind, least):
    def read(*spacing_mm):
        image = sitk.GetImageFromArray(np.linspace(least, 70, 400 * 16, dtype=np.float32).reshape(400, 4, 4))
        image.SetSpacing(spacing_mm)
        sitk.WriteImage(image, path := tmp_path / "image.mha")
        return read_dose(path) if kind == "dose" else read_image(path, kind)

    assert read(0.1, 0.1, 6).GetSpacing() == (0.1, 0.1, 6)
    for spacing in ((400, 400, 20), (1, 1, 12.6), (0.002, 0.002, 0.0025)):
        with pytest.raises(InputError, match=r"image\.mha.*voxel size in mm"):
            read(*spacing)
