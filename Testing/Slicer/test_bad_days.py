"""What users do to a scene that a job could misread, and names that a file system or report must not get."""

import errno

import numpy as np
import pytest
import SimpleITK as sitk
import slicer

from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import provenance_of
from DoseReadyLib.scene import jobs
from DoseReadyLib.scene.export import free_path
from DoseReadyLib.scene.frame import Frame
from DoseReadyLib.scene.results import add_volume
from DoseReadyLib.scene.sample_data import generated_patient
from DoseReadyLib.scene.segments import own_structures
from DoseReadyLib.scene.sequences import add_sequence, phases_of
from Testing.Common.test_phase_output import phases as marked_phases


@pytest.fixture
def shown_and_whole():
    phases = marked_phases(2)
    shownNode = add_volume(phases[0], "4D CT")
    return shownNode, add_sequence(shownNode, phases)


def test_a_transform_hardened_on_the_phase_that_shows_is_not_passed_over(shown_and_whole, scene):
    shownNode, sequenceNode = shown_and_whole
    shift = np.eye(4)
    shift[0, 3] = 5
    transformNode = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    transformNode.SetMatrixTransformToParent(slicer.util.vtkMatrixFromArray(shift))
    shownNode.SetAndObserveTransformNodeID(transformNode.GetID())
    assert len(phases_of(sequenceNode, Frame(shownNode), "CT")) == 2
    shownNode.HardenTransform()
    with pytest.raises(InputError, match="was moved or cropped"):
        phases_of(sequenceNode, Frame(shownNode), "CT")


def test_one_phase_taken_for_a_4d_ct_is_noted(shown_and_whole):
    (image,) = phases_of(shown_and_whole[0], Frame(shown_and_whole[0]), "prior").values()
    assert "only the phase" in provenance_of(image).notes[-1]


def test_a_job_on_a_full_disk_says_so_and_leaves_nothing(job_folders, monkeypatch):
    def write_value(value, stem):
        stem.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(jobs, "write_value", write_value)
    with pytest.raises(InputError, match=r"No space left.*temporary files"):
        jobs.Job(generated_patient()).wait()
    assert not job_folders()


def test_a_label_map_does_not_pass_the_patients_name_to_its_structure():
    labelMapNode = add_volume(sitk.Image([3, 3, 3], sitk.sitkUInt8) + 1, "Doe_Jane_GTV", "vtkMRMLLabelMapVolumeNode")
    assert [structure.name for structure in own_structures(labelMapNode, "mask").structures] == ["GTV"]


@pytest.mark.parametrize(("name", "file"), [("AUX", "AUX_"), ("com1", "com1_"), ("", "_"), ('a:b/"c"?.', "a_b_c_")])
def test_an_export_gets_a_name_that_windows_allows(scene, tmp_path, name, file):
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    node.SetName(name)
    assert free_path(node, tmp_path) == tmp_path / file
