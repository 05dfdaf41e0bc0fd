import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from DoseReadyLib.errors import InputError
from DoseReadyLib.images import corners_mm, values_of
from DoseReadyLib.phase_output import check_phases_output, write_phases
from DoseReadyLib.phases import read_phases
from DoseReadyLib.provenance import Provenance, provenance_of, with_provenance

NOTE = 'Of a "simulated" 2 × 2 scan, in C:\\new.'
FORMS = ["ct.mha", "ct.nii.gz", "ct.seq.nrrd", "ct"]


def phases(count):
    """Each has its number in a voxel of its own."""
    made = []
    for number in range(count):
        hu = np.full((4, 5, 6), -1000, np.float32)
        hu[1, 2, number] = 100 + number
        image = sitk.GetImageFromArray(hu)
        image.SetOrigin((-1.25, 20, 3))
        image.SetSpacing((1.5, 1.5, 3))
        known = Provenance(modality="CT", patient_position="HFS", synthetic_method="cone-beam fdk", notes=(NOTE,))
        made.append(with_provenance(image, known))
    return made


@pytest.mark.parametrize("name", FORMS)
def test_phases_come_back_in_order_and_in_place(tmp_path, name):
    write_phases(phases(3), tmp_path / name)
    for written, read in zip(phases(3), read_phases(tmp_path / name), strict=True):
        assert np.array_equal(values_of(read), values_of(written))
        assert corners_mm(read) == pytest.approx(corners_mm(written))
        assert name.endswith(".gz") or provenance_of(read).notes == (NOTE,)


@pytest.mark.parametrize("name", FORMS)
def test_no_phase_of_an_earlier_ct_outlives_its_replacement(tmp_path, name):
    write_phases(phases(4), tmp_path / name)
    with pytest.raises(InputError, match="already exists"):
        write_phases(phases(1), tmp_path / name)
    for count in (2, 1, 3):
        write_phases(phases(count), tmp_path / name, overwrite=True)
        assert [values_of(one).max() for one in read_phases(tmp_path / name)] == [100 + n for n in range(count)]


def test_dicom_phases_share_a_frame_and_a_study_and_state_their_percentage(tmp_path):
    write_phases(phases(4), tmp_path / "ct")
    firsts = [pydicom.dcmread(file) for file in sorted(tmp_path.glob("ct/*/CT0001.dcm"))]
    assert len({(one.FrameOfReferenceUID, one.StudyInstanceUID, one.PatientID) for one in firsts}) == 1
    assert len({one.SeriesInstanceUID for one in firsts}) == 4 and "75%" in firsts[3].SeriesDescription


def test_neither_an_input_phase_nor_a_users_file_is_replaced(tmp_path):
    write_phases(phases(2), tmp_path / "ct.mha")
    with pytest.raises(InputError, match="would replace the input"):
        check_phases_output(tmp_path / "ct.mha", True, [tmp_path / "ct_phase01.mha"])
    write_phases(phases(2), tmp_path / "dicom")
    (tmp_path / "dicom" / "phase01" / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt"):
        write_phases(phases(2), tmp_path / "dicom", overwrite=True)
