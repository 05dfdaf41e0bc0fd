import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pytest import approx

from DoseReadyLib.errors import InputError
from DoseReadyLib.files import read_image, write_image
from DoseReadyLib.images import grid_with_spacing, same_grid, values_of, voxel_volume_cc
from DoseReadyLib.no_data import NO_DATA_HU
from DoseReadyLib.provenance import with_provenance
from SyntheticCTLib.mr_only.attenuation import attenuation_map, attenuation_per_cm
from SyntheticCTLib.mr_only.settings import AttenuationSettings
from Testing.DoseEvaluation._blocks import X_MM, Z_MM, on_grid, water_hu

WATER = on_grid(water_hu())


def with_slab(value):
    return on_grid(np.where((X_MM == 2) & (water_hu() == 0), value, water_hu()))


@pytest.mark.parametrize(("kv", "a", "b"), [(80, 3.64e-5, 6.26e-2), (120, 5.10e-5, 4.71e-2), (140, 5.64e-5, 4.08e-2)])
def test_air_water_and_bone_lie_on_the_published_lines(kv, a, b):
    assert attenuation_per_cm(np.array([-1000, 0, 1000]), kv) == approx([0, 0.096, a * 2000 + b], abs=5e-5)


def test_the_cts_own_voltage_is_used_and_one_beyond_the_table_is_refused():
    soft, unknown = (with_provenance(with_slab(1000), technique={"tube_voltage_kv": kv}) for kv in (80, 70))
    assert values_of(attenuation_map(soft, AttenuationSettings()).image).max() == approx(0.1354, abs=1e-4)
    with pytest.raises(InputError, match="70 kV"):
        attenuation_map(unknown, AttenuationSettings())


def test_cortical_bone_in_a_stopping_power_image_attenuates_as_nist_says():
    """0.0894 cm²/g at 511 keV and 1.92 g/cm³. Taken for HU, its 690 would give 0.133."""
    image = with_provenance(with_slab(690), is_stopping_power=True)
    assert values_of(attenuation_map(image, AttenuationSettings()).image).max() == approx(0.172, rel=0.015)


def test_a_coarse_grid_and_a_blur_keep_the_attenuation_of_a_thin_bone():
    def total(image):
        return values_of(image).sum() * voxel_volume_cc(image)

    settings, grid = AttenuationSettings(smoothing_mm=5), grid_with_spacing(WATER, (16, 10, 6))
    bone, water = (attenuation_map(ct, settings, grid).image for ct in (with_slab(1000), WATER))
    assert same_grid(bone, grid) and total(bone) - total(water) == approx((0.1491 - 0.096) * 0.4 * 12 * 12, rel=0.01)


def test_voxels_without_data_are_zero_and_the_cut_is_reported():
    result = attenuation_map(on_grid(np.where(Z_MM > 20, NO_DATA_HU, water_hu())), AttenuationSettings(smoothing_mm=8))
    assert result.no_data_percent == approx(100 / 3) and result.cut_body_cm2 == approx(144)
    assert not values_of(result.image)[Z_MM > 20].any() and "cut off" in " ".join(result.notes)


@pytest.mark.parametrize("name", ["map.nii.gz", "map.mha"])
def test_a_map_is_never_read_back_as_a_ct(doseready, tmp_path, name):
    write_image(WATER, tmp_path / "ct.mha")
    assert doseready("attenuation-map", tmp_path / "ct.mha", "--out", tmp_path / name, "--json").json["unit"] == "1/cm"
    with pytest.raises(InputError, match="mu-map"):
        read_image(tmp_path / name, "CT")
    assert "pass for a CT" in doseready("attenuation-map", tmp_path / "ct.mha", "--out", tmp_path / "dicom").refusal


def test_a_pet_series_gives_its_grid(doseready, tmp_path):
    grid = sitk.Cast(grid_with_spacing(WATER, (5, 6, 10)), sitk.sitkInt16)
    write_image(with_provenance(grid, modality="MR"), tmp_path / "pet")
    for file in (tmp_path / "pet").iterdir():
        dataset = pydicom.dcmread(file)
        dataset.Modality, dataset.SOPClassUID = "PT", pydicom.uid.PositronEmissionTomographyImageStorage
        dataset.save_as(file, enforce_file_format=True)
    write_image(WATER, tmp_path / "ct.mha")
    run = doseready("attenuation-map", tmp_path / "ct.mha", "--pet", tmp_path / "pet", "--out", tmp_path / "map.mha")
    assert run.code == 0 and same_grid(read_image(tmp_path / "map.mha"), grid)
