"""Slices that are read against the one before them give what pydicom gives for each file alone."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid

from DoseReadyLib.dicom import search
from DoseReadyLib.dicom.datasets import quietly, read_dataset
from DoseReadyLib.dicom.pixels import stored_values
from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image
from Testing.Common.dicom_builders import hu_error, item, save, series, set_pixels, slice_at

SYNTAXES = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian]


def vendors_series(folder, syntax, change=lambda number, dataset: None):
    """With a name that is not ASCII, and a sequence and a private block that differ from slice to slice."""
    for number in range(5):
        dataset = slice_at((0, 0, 2 * number), SpecificCharacterSet="ISO_IR 192", PatientName="Müller^Ø")
        dataset.ImageComments = "é" * (number + 1)
        dataset.SourceImageSequence = [item(ReferencedSOPInstanceUID=f"1.2.{10**number}")]
        dataset["SourceImageSequence"].is_undefined_length = True
        dataset.private_block(0x0029, "VENDOR", create=True).add_new(0x10, "OB", bytes(200 * number + 2))
        dataset.file_meta.TransferSyntaxUID = syntax
        change(number, dataset)
        save(dataset, folder / f"IM{number}")
    return folder


def rescaled_by_pydicom(folder):
    slices = [pydicom.dcmread(file) for file in sorted(folder.iterdir())]
    return np.array([one.pixel_array * float(one.RescaleSlope) + float(one.RescaleIntercept) for one in slices])


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_header_read_against_the_last_is_the_header_read_alone(tmp_path, syntax):
    headers = search.scan(vendors_series(tmp_path, syntax))
    assert all(header.pixels for header in headers[1:])
    for header in headers:
        assert list(header.dataset) == list(pydicom.dcmread(header.path)[:0x00290000])
    assert headers[3].dataset.ImageComments == "éééé"
    assert hu_error(read_image(tmp_path, "CT")).max() == 0


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(
    "changes",
    [
        {"RescaleIntercept": -1000},
        {"RescaleIntercept": -1000.5},
        {"RescaleIntercept": 32700},
        {"RescaleSlope": 2},
        {"BitsStored": 8, "HighBit": 7},
        {"BitsStored": 9, "HighBit": 8, "PixelRepresentation": 1},
        {"WindowCenter": 40},
    ],
)
def test_one_slice_that_is_stored_otherwise_keeps_its_own_values(tmp_path, syntax, changes):
    vendors_series(tmp_path, syntax, lambda number, dataset: dataset.update(changes if number == 2 else {}))
    assert np.array_equal(sitk.GetArrayFromImage(read_image(tmp_path)), rescaled_by_pydicom(tmp_path))


@pytest.mark.parametrize(("dtype", "bits", "intercept"), [("<u2", 12, -1024), ("<i2", 12, 0), ("<u2", 16, -32768)])
def test_unused_bits_are_ignored_and_the_whole_range_is_kept(tmp_path, dtype, bits, intercept):
    def fill(number, dataset):
        set_pixels(dataset, np.random.default_rng(number).integers(0, 2**16, (8, 10)).astype(dtype))
        dataset.update({"BitsStored": bits, "HighBit": bits - 1, "RescaleIntercept": intercept})

    image = read_image(vendors_series(tmp_path, SYNTAXES[1], fill))
    assert image.GetPixelID() == sitk.sitkInt16
    assert np.array_equal(sitk.GetArrayFromImage(image), rescaled_by_pydicom(tmp_path))


def test_a_middle_slice_that_lacks_its_last_pixel_is_refused(tmp_path):
    file = series(tmp_path)[3]
    file.write_bytes(file.read_bytes()[:-2])
    with pytest.raises(InputError, match="truncated"):
        read_image(tmp_path, "CT")


@pytest.fixture(scope="module", params=SYNTAXES)
def sound(request, tmp_path_factory):
    folder = vendors_series(tmp_path_factory.mktemp("series"), request.param)
    for number in (2, 3, 4):
        (folder / f"IM{number}").unlink()
    return folder, (folder / "IM1").read_bytes()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(place=st.integers(128, 1200), byte=st.integers(0, 255))
def test_a_changed_byte_is_read_as_in_the_file_alone(sound, place, byte):
    folder, content = sound
    place %= len(content)
    (file := folder / "IM1").write_bytes(content[:place] + bytes([byte]) + content[place + 1 :])
    if (header := search.scan(folder)[-1]).pixels:
        with quietly():
            alone = search.read_header(file)
            assert (alone.sop_class_uid, alone.is_whole) == (header.sop_class_uid, True)
            assert list(alone.dataset.keys()) == list(header.dataset.keys())
            assert [value_of(alone.dataset, tag) for tag in alone.dataset.keys()] == [  # noqa: SIM118
                value_of(header.dataset, tag)
                for tag in header.dataset.keys()  # noqa: SIM118
            ]
            assert np.array_equal(header.pixels.read(), stored_values(read_dataset(file), file)[0])


def value_of(dataset, tag):
    try:
        return str(dataset[tag].value)
    except Exception as error:
        return type(error)
