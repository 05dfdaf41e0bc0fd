import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import Dataset

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.image_metrics import compare_images
from DoseEvaluationLib.image_settings import ImageSettings
from DoseReadyLib import files
from DoseReadyLib.dicom.identity import provenance_from
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import values_of
from DoseReadyLib.provenance import provenance_of, with_provenance
from Testing.DoseEvaluation.materials.cases import range_mm
from Testing.DoseEvaluation.protons.phantoms import BONE_HU, limb, tank


@pytest.mark.parametrize(
    ("description", "is_one"),
    [
        *((text, True) for text in ("SPR_map", "Head DirectSPR 1.5", "Stopping power ratio", "RSP map")),
        *((text, False) for text in ("4D RSP 50%", "SPR calibration", "CT for SPR", "Spread 120 kV", "")),
    ],
)
def test_a_series_is_told_by_its_description(description, is_one):
    dataset = Dataset()
    dataset.Modality, dataset.SeriesDescription = "CT", description
    assert provenance_from(dataset, "slice.dcm").is_stopping_power == is_one


def test_the_real_head_phantom_is_recognised_although_it_states_hu(real_data):
    assert provenance_of(files.read_image(real_data("proton-head-phantom"), "CT")).is_stopping_power


def test_no_curve_touches_a_stopping_power_image(tmp_path):
    (tmp_path / "curve.csv").write_text("HU,RSP\n-1000,0\n0,1.05\n1500,1.6")
    ct, body = tank(80, 30, lambda x, y, z: 500)
    table = {"calibration": str(tmp_path / "curve.csv")}
    marked = with_provenance(ct, is_stopping_power=True)
    for image, settings in ((marked, table), (ct, table | {"ct_values": "stopping-power"})):
        assert range_mm(100, image, body, DoseSettings(**settings)) == pytest.approx(77.18 / 1.5, abs=0.5)
    as_hu = medium_of(marked, body, DoseSettings(ct_values="hu", **table))
    assert values_of(as_hu.stopping_power).max() == pytest.approx(1.05 + 0.55 / 3)


@pytest.mark.parametrize("name", ["series", "spr.mha", "spr.nrrd", "spr.nii.gz"])
def test_plain_ratios_are_converted_and_stay_marked_in_every_format(doseready, tmp_path, name):
    sitk.WriteImage(limb() / 1000 + 1, tmp_path / "ratios.mha")
    assert doseready("convert", tmp_path / "ratios.mha", tmp_path / name, "--modality", "stopping-power").code == 0
    image = files.read_image(tmp_path / name, "CT")
    assert provenance_of(image).is_stopping_power
    assert np.abs(values_of(image) - values_of(limb())).max() < 0.51


def test_plain_ratios_are_not_taken_for_water():
    with pytest.raises(InputError, match="--modality stopping-power"):
        medium_of(limb() / 1000 + 1, None, DoseSettings())


def test_a_ct_and_its_true_stopping_power_agree_in_the_image_figures():
    # Cortical bone has a stopping power of 1.69.
    ct, image = (tank(80, 30, lambda x, y, z, bone=bone: bone * (abs(y - 30) < 10))[0] for bone in (BONE_HU, 690))
    comparison = compare_images(ct, with_provenance(image, is_stopping_power=True), ImageSettings())
    assert comparison.mae_hu < 0.5
    assert "compared as stopping power" in " ".join(comparison.notes)
