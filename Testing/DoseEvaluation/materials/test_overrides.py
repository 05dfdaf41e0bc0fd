import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.medium import medium_of
from DoseEvaluationLib.engines.override_materials import material_of
from DoseEvaluationLib.engines.tissues import TISSUES
from DoseEvaluationLib.photon_plan import PhotonPlan
from DoseEvaluationLib.recalculation import calculate
from DoseReadyLib import files
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import values_of
from DoseReadyLib.structures import Override, StructureSet
from DoseReadyLib.worker.exchange import read_value, write_value
from Testing.DoseEvaluation.materials.cases import range_mm, slab, square_beam
from Testing.DoseEvaluation.protons.phantoms import axes_mm, grid, painted, tank

RANGE_100_MEV_MM = 77.18  # NIST PSTAR
CT, BODY = tank(100)


def medium(*structures, ct=CT, **settings):
    return medium_of(ct, BODY, DoseSettings(**settings), structures=StructureSet(structures))


def thickness_mm(image):
    """The integral along y at x = z = 0, less the tank's 100 mm of water."""
    x_mm, _, z_mm = (np.abs(axis).argmin() for axis in axes_mm(image))
    return values_of(image)[z_mm, :, x_mm].sum() * image.GetSpacing()[1] - 100


@pytest.mark.parametrize(
    ("material", "stopping_power"),
    # Density times the ratio of NIST PSTAR's mass stopping powers at 100 MeV.
    [("Perspex", 1.19 * 7.093 / 7.289), ("Aluminum", 2.699 * 5.678 / 7.289), ("titanium", 4.54 * 5.141 / 7.289)],
)
def test_a_named_material_has_its_published_stopping_power(material, stopping_power):
    values = material_of("Implant", Override(material=material)).values
    assert values["stopping_power"] == pytest.approx(stopping_power, rel=0.006)


def test_a_composition_gives_the_electron_density_that_raystation_states_for_it(real_data):
    (file,) = (real_data("proton-water-raystation") / "plan03_sobp_raystation").glob("RS*")
    for name, tissue in (("External", "solid water"), ("PMMA", "PMMA")):
        stated = files.read_structures(file).named(name).override
        material = material_of(name, dataclasses.replace(stated, electron_density=None, material=""))
        assert material.values["electron_density"] == pytest.approx(stated.electron_density, rel=1e-3)
        assert TISSUES[material.tissue].name == tissue


@given(st.floats(-150, -10), st.floats(0.5, 3))
def test_a_couch_skin_thinner_than_a_voxel_keeps_its_mass_even_beyond_the_image(top_mm, skin_mm):
    shell = slab("CouchSurface", (top_mm - 30, top_mm), 90, kind="SUPPORT", override=Override(electron_density=0.7))
    core = slab(
        "CouchInterior", (top_mm - 30 + skin_mm, top_mm - skin_mm), 88, kind="SUPPORT", override=Override(None, 0.05)
    )
    found = medium(core, shell)
    expected_mm = 0.7 * 2 * skin_mm + 0.05 * (30 - 2 * skin_mm)
    assert thickness_mm(found.continued_electron_density) == pytest.approx(expected_mm, abs=0.35)
    assert found.has_matter_outside_body


@pytest.mark.parametrize("engine", ["pencil-beam", "monte-carlo"])
def test_a_couch_and_an_override_shorten_the_range_by_their_extra_water_thickness(engine):
    couch = slab("Top", (-61, -50), kind="SUPPORT", override=Override(stopping_power=0.5))
    plate = slab("Plate", (21, 31), override=Override(material="PMMA"))
    settings = DoseSettings(proton_engine=engine, uncertainty_percent=5, dose_spacing_mm=1)
    found_mm = range_mm(100, CT, BODY, settings, StructureSet((couch, plate)))
    assert found_mm == pytest.approx(RANGE_100_MEV_MM - 5.5 - 1.58, abs=0.4)


def test_the_smaller_structure_wins_and_the_user_wins_over_both():
    large, small = slab("Large", (10, 50), override=Override(1.5)), slab("Small", (20, 30), override=Override(0.5))
    for structures in ((large, small), (small, large)):
        assert thickness_mm(medium(*structures).mass_density) == pytest.approx(15 - 5)
    assert thickness_mm(medium(large, small, overrides="large = 1,25").mass_density) == pytest.approx(10)
    assert thickness_mm(medium(large, small, overrides="Large=CT\r\n\r\nSmall=2 RSP").continued) == pytest.approx(10)


def test_outside_the_body_only_equipment_counts_and_it_never_replaces_the_patient():
    across = slab("Flash", (-12, 4), override=Override(2.0))
    assert thickness_mm(medium(across).mass_density) == pytest.approx(4)
    assert "does not count" in " ".join(medium(across).notes)
    assert thickness_mm(medium(dataclasses.replace(across, kind="FIXATION")).mass_density) == pytest.approx(24)
    assert thickness_mm(medium(across, overrides="Flash=2").mass_density) == pytest.approx(28)


def test_fixation_without_an_override_keeps_the_cts_values():
    ct = painted(CT, lambda x, y, z: np.where((y > 0) | (abs(y + 10) < 2), 0, -1000))
    assert thickness_mm(medium(ct=ct).mass_density) == pytest.approx(0)
    assert thickness_mm(medium(slab("Mask", (-12, -8), kind="FIXATION"), ct=ct).mass_density) == pytest.approx(4, 0.01)


def test_overridden_metal_is_neither_bone_nor_a_cause_for_warning():
    ct = painted(CT, lambda x, y, z: np.where(y < 0, -1000, np.where((abs(y - 24) < 4) & (abs(x) < 20), 3071, 0)))
    assert "metal" in " ".join(medium(ct=ct).notes)
    found = medium(slab("Hip", (20, 28), 20), ct=ct, overrides="Hip=titanium")
    assert "metal" not in " ".join(found.notes)
    assert not found.bone.any()
    assert {TISSUES[index].name for index in found.tissue[found.overridden]} == {"titanium"}


def test_a_bolus_counts_only_for_the_beams_that_refer_to_it():
    found, line = medium(slab("Bolus", (-16, 0), kind="BOLUS", number=7)), grid((-1, 60, -1), (1, 80, 1), 2)

    def dose(patient, *numbers):
        beams = tuple(square_beam(f"Beam {n}", 6.0, bolus_roi_numbers=own) for n, own in enumerate(numbers))
        return values_of(calculate(PhotonPlan(beams), patient, DoseSettings(), line).dose).ravel()

    bare, covered = dose(medium(), ()), dose(found, (7,))
    per_100_mm = 38.5 / 67.1 * (1200 / 1100) ** 2  # A measured 6 MV depth dose, without the inverse square
    assert covered / bare == pytest.approx(per_100_mm**0.16, abs=0.01)
    assert dose(found, (), (7,)) == pytest.approx(bare + covered, rel=1e-4)
    with pytest.raises(InputError, match="has a bolus, structure number 7"):
        dose(medium(), (7,))


def test_a_wholly_overridden_body_supports_no_verdict():
    found = medium(slab("Body", (0, 100), 72, kind="EXTERNAL", override=Override(1.1)), ct=CT + 300)
    assert thickness_mm(found.mass_density) == pytest.approx(10, abs=0.01)
    assert found.has_assumed_densities


@pytest.mark.parametrize(
    ("override", "overrides", "cause"),
    [
        (Override(-1.0), "", "mass density -1"),
        (Override(electron_density=float("nan")), "", "electron density nan"),
        (Override(material="Brand X"), "", "without a density"),
        (None, "Plate=1190", "not from 0 to 25"),
        (None, "Plate=40 HU", "is not understood"),
        (None, "Plate", "is not understood"),
        (None, "Slab=1", 'no structure "Slab"'),
        (None, "Plate=1\nplate=2", "two different"),
    ],
)
def test_a_doubtful_override_is_refused(override, overrides, cause):
    with pytest.raises(InputError, match=cause):
        medium(slab("Plate", (10, 20), override=override), overrides=overrides)


def test_overrides_without_structures_are_refused():
    with pytest.raises(InputError, match="Give --structures"):
        medium_of(CT, BODY, DoseSettings(overrides="Plate=1"))


def test_overrides_and_numbers_survive_our_structure_set_and_the_worker(tmp_path):
    override = Override(1.19, 1.156, 1.16, 74.0, (1, 6, 8), (0.125, 0.5, 0.375), "PMMA")
    given = StructureSet((slab("Drawn", (0, 9)), slab("Bolus", (-5, 0), kind="BOLUS", number=1, override=override)))
    files.write_structures(given, tmp_path / "rs.dcm")
    write_value(files.read_structures(tmp_path / "rs.dcm"), tmp_path / "sent")
    found = [(one.kind, one.number, one.override) for one in read_value(tmp_path / "sent").structures]
    assert found == [("", 2, None), ("BOLUS", 1, override)]
