import dataclasses
import json
import math

import numpy as np
import pytest

from DoseEvaluationLib.dose_settings import DoseSettings
from DoseEvaluationLib.engines.bragg_curve import bragg_curve
from DoseEvaluationLib.engines.proton_machine import GENERIC, read_machine
from DoseEvaluationLib.engines.proton_machine_file import write_machine
from DoseEvaluationLib.ion_plan import RangeShifter, StatedDose
from DoseEvaluationLib.meterset import in_protons
from DoseEvaluationLib.recalculation import recalculate
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import values_of
from Testing.Accuracy import _proton_clinic
from Testing.DoseEvaluation.protons import phantoms
from Testing.DoseEvaluation.protons.phantoms import depth_dose, fall_off_mm, field, tank

TABLE = """# BMODPOS 500 mm
Energy nominal [MeV],E real [MeV],E real sigma [MeV],protons/MU,sigma x [mm],sigma y [mm],sigma x' [rad],\
sigma y' [rad],cor(x x'),cor(y y')
100,100.5,0.8,2000000,3,5,0.008,0.002,0,-0.5
200,200.5,0.6,4000000,3,5,0.008,0.002,0,-0.5
"""
SHIFTER = {"id": "RS_3CM", "material": "Lexan", "thickness_mm": 30, "behind_snout_mm": 43}


def with_machine(tmp_path, table=TABLE, **entries):
    (tmp_path / "model.csv").write_text(table, encoding="utf-8")
    contents = {"format_version": 1, "radiation": "proton", "name": "Room 1", "beam_model": "model.csv"} | entries
    (tmp_path / "machine.json").write_text(json.dumps(contents))
    return DoseSettings(machine=str(tmp_path / "machine.json"), proton_engine="pencil-beam")


def test_an_elliptical_spot_arrives_as_beam_optics_predict(tmp_path):
    ct, body = tank(20)
    plane = phantoms.grid((-30, 0.5, -30), (30, 1.5, 30), 1)
    dose = values_of(recalculate(field(200, 0), ct, with_machine(tmp_path), body, plane))[:, 0]
    at_mm = phantoms.axes_mm(plane)[0].ravel()
    found_mm = [phantoms.peak_width_mm(at_mm, dose.sum(axis)) / (2 * math.sqrt(-2 * math.log(0.8))) for axis in (0, 1)]
    assert found_mm == pytest.approx([math.hypot(3, 4), math.sqrt(25 - 5 + 1)], abs=0.25)


def test_the_air_after_the_tables_plane_takes_a_tenth_of_a_millimetre_in_a_hundred(tmp_path):
    # PSTAR: 157.75 mm at 150 MeV, and 1.84 mm more for each MeV.
    source = read_machine(with_machine(tmp_path).machine).source(150)
    assert (source.range_mm, source.protons_per_mu) == (pytest.approx(157.75 + 0.92 - 0.43, abs=0.15), 3e6)


def test_a_machine_comes_back_as_it_was_written(tmp_path):
    machine = read_machine(with_machine(tmp_path, range_shifters=[SHIFTER]).machine)
    write_machine(machine, tmp_path / "copy.json")
    assert read_machine(tmp_path / "copy.json") == machine


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TABLE.replace(",", ";").replace(".", ",").replace("\n", ";;\r\n"),
        TABLE.replace(",", "\t").replace("2000000", "2.00E+06").replace("BMODPOS 500 mm", "valid at -50 cm from ISO"),
        "\n".join(TABLE.splitlines()[line] for line in (0, 1, 3, 2)),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, saved):
    assert read_machine(with_machine(tmp_path, saved).machine) == read_machine(with_machine(tmp_path).machine)


@pytest.mark.parametrize(
    ("table", "entries", "cause"),
    [
        (TABLE.replace("BMODPOS", "at"), {}, "where its spots are defined"),
        (TABLE.replace("x' [rad]", "x' [mrad]"), {}, "one column headed"),
        (TABLE.replace("2000000", "2,000,000"), {}, "line 3"),
        (TABLE.replace("\n200,", "\n#REF!,"), {}, "line 4"),
        (TABLE.replace("0.008", "8"), {}, "divergence"),
        (TABLE, {"range_shifter": []}, "not one of the entries"),
        (TABLE, {"range_shifters": [SHIFTER | {"material": "cheese"}]}, "cheese"),
        (TABLE, {"radiation": "photon"}, "describes a photon machine"),
        (TABLE, {"format_version": 2}, "Update DoseReady"),
    ],
    ids=range(9),
)
def test_a_machine_that_is_unclear_is_refused_with_the_cause(tmp_path, table, entries, cause):
    with pytest.raises(InputError, match=f"Machine file.*{cause}"):
        read_machine(with_machine(tmp_path, table, **entries).machine)


def test_a_range_shifter_that_the_plan_only_names_is_taken_from_the_machine(tmp_path):
    """The Danish centre's planning system has 34.3 mm of water for 30 mm of Lexan."""
    plan = field(120, 4, shifter=RangeShifter(math.nan, 100, "rs_3cm", distance_is_snout=True))
    shifter = in_protons(plan, with_machine(tmp_path, range_shifters=[SHIFTER]))[0][0].range_shifter
    assert (shifter.water_thickness_mm, shifter.distance_mm) == (pytest.approx(34.3, abs=0.1), 143)
    with pytest.raises(InputError, match=r"rs_3cm.*range_shifters"):
        in_protons(plan, with_machine(tmp_path))


def test_monitor_units_are_the_machines_unless_the_plans_stated_dose_contradicts_them(tmp_path):
    plan = dataclasses.replace(field(150, 8, protons=10), meterset_unit="MU")
    assert in_protons(plan, with_machine(tmp_path))[0][0].layers[0].weights == pytest.approx(3e7)
    stating = dataclasses.replace(plan, beams=(dataclasses.replace(plan.beams[0], stated_dose=StatedDose(50)),))
    with pytest.raises(InputError, match="states 50 Gy"):
        in_protons(stating, with_machine(tmp_path))


def test_dose_to_bone_is_lower_than_dose_to_water_by_the_ratio_of_mass_stopping_powers():
    """PSTAR at 100 MeV: 6.49 MeV cm²/g in cortical bone, and 7.29 in water."""
    ct, body = tank(60, 30, inside=lambda x, y, z: phantoms.BONE_HU * (y > 20))
    (y_mm, water), (_, medium) = (
        depth_dose(field(120, 8), ct, body, settings=DoseSettings(dose_to=to, proton_engine="pencil-beam"))
        for to in ("water", "medium")
    )
    assert np.interp([10, 30], y_mm, medium / water) == pytest.approx([1, 6.49 / 7.29], abs=0.015)


@pytest.mark.parametrize("mev", [70, 150, 230])
def test_the_halo_is_nowhere_negative_and_neutrons_take_under_a_tenth_of_the_energy(mev):
    curve = bragg_curve(GENERIC.source(mev))
    assert curve.halo_mev_per_mm.min() >= 0
    assert 0.9 < np.trapezoid(curve.total_mev_per_mm, curve.depths_mm) / mev < 0.99


def test_mcsquares_library_gives_its_range_shifter_and_a_double_gaussian_that_keeps_every_proton(real_data):
    path = real_data("reference-tables") / "proton" / "BDL_default_DN_RangeShifter.txt"
    machine, settings = read_machine(path), DoseSettings(machine=str(path))
    assert (machine.range_shifter("RS_Block").water_thickness_mm, machine.source_distances_mm) == (
        74.1,
        (2234.8, 1859.1),
    )
    assert machine.source(200).spread_mev == pytest.approx(0.00441133 * 200)
    own, generic = (depth_dose(field(200, 60), *tank(20, 90), settings=one)[1][2] for one in (settings, DoseSettings()))
    assert own == pytest.approx(generic, rel=0.005)


def test_the_clinics_beam_model_gives_topass_depth_dose_per_proton(real_data):
    real_data("proton-water-raystation")
    found = _proton_clinic.against_topas("plan02_mono")
    assert found.pass_percent == 100
    assert fall_off_mm(*found.curves[:2]) == pytest.approx(fall_off_mm(*found.curves[::2]), abs=0.5)


def test_the_clinics_beam_model_gives_raystations_dose_though_the_plan_counts_in_another_unit(real_data):
    real_data("proton-water-raystation")
    found = _proton_clinic.against_raystation("plan03_sobp_raystation")
    assert found.pass_percent >= 97
    assert (found.r80_mm, found.output_factor) == (pytest.approx(0, abs=1), pytest.approx(1, abs=0.02))
