import dataclasses

import numpy as np
import pytest

from DoseEvaluationLib.commissioning.beam_fit import fit_beam
from DoseEvaluationLib.commissioning.beam_parameters import FURTHEST, BeamParameters
from DoseEvaluationLib.commissioning.comparison import calculated_curves, compare_outputs, compared, line_mm
from DoseEvaluationLib.commissioning.scans import OutputFactor, Scan, SetUp
from DoseEvaluationLib.engines.photon.generic import GENERIC
from DoseEvaluationLib.engines.photon.machine_file import read_machine
from DoseEvaluationLib.engines.proton_machine_file import read_machine as read_proton_machine
from DoseEvaluationLib.tasks import fit_machine
from Testing.DoseEvaluation.photons.beams import water_dose
from Testing.DoseEvaluation.protons.phantoms import fall_off_mm
from Testing.DoseEvaluation.protons.test_fitting import matrad_entries, measurement_files

CALIBRATION = ("--cgy-per-mu", 1, "--calibration-ssd", 1000)
DOWN, ACROSS = np.array([0, 0, 1.0]), np.array([1.0, 0, 0])


def set_up(side_mm):
    return SetUp(6.0, False, (side_mm, side_mm), 900.0)


@pytest.fixture
def varian(real_data):
    return real_data("reference-tables") / "photon-varian-pymcc"


def test_a_fitted_machine_gives_the_measured_depth_dose_in_gy(doseready, varian, tmp_path):
    options = ("--cgy-per-mu", 0.8, "--calibration-ssd", 1000, "--calibration-depth", 100, "--name", "Linac 2")
    leaves = ("--leaf-transmission", 1.5, "--leaf-gap", 1.6)
    scans = (varian / "10x10PDD.mcc", varian / "10x10xy.mcc")
    values = doseready("fit-machine", *scans, "--out", tmp_path / "m.json", *options, *leaves, "--json").json
    assert values["beams"]["6 MV"]["pass_percent"] > 99
    assert (tmp_path / "m.png").read_bytes().startswith(b"\x89PNG")
    machine = read_machine(tmp_path / "m.json")
    (model,) = machine.beams
    assert (machine.name, model.leaves.transmission, model.leaves.offset_mm) == ("Linac 2", 0.015, 0.8)
    dose_gy = water_dose(model, (100, 100), 1000, np.outer([15, 100, 200], DOWN))
    assert dose_gy == pytest.approx(0.008 * np.array([100, 67.1, 38.5]) / 67.1, rel=0.01)
    # With no output factors to go by, it keeps those of the generic beam.
    large_gy, typical_large_gy, typical_gy = (
        water_dose(one, (side, side), 1000, [100 * DOWN], 4)[0]
        for one, side in ((model, 300), (GENERIC.beams[0], 300), (GENERIC.beams[0], 100))
    )
    assert large_gy / 0.008 == pytest.approx(typical_large_gy / typical_gy, rel=0.01)


def test_the_workers_task_fits_protons_to_a_folder(real_data, tmp_path):
    entries = matrad_entries(real_data("reference-tables"))[30:36:5]
    measurement_files(entries, tmp_path)
    result = fit_machine.run(tmp_path, [tmp_path], {"radiation": "proton"})
    source = read_proton_machine(result["machine"]).source(entries[0].energy)
    assert source.range_mm == pytest.approx(fall_off_mm(entries[0].depths, entries[0].Z), abs=0.2)
    assert result["plot"].read_bytes().startswith(b"\x89PNG")


def test_output_factors_set_the_head_scatter():
    generic = GENERIC.model_for(6, False)
    truth = dataclasses.replace(generic, head_scatter=tuple((2 * share, mm) for share, mm in generic.head_scatter))
    depths_mm = np.arange(5.0, 200, 5)
    scan = Scan(set_up(40.0), np.zeros(3), DOWN, depths_mm, water_dose(truth, (40, 40), 900, np.outer(depths_mm, DOWN)))
    factors = [OutputFactor(set_up(s), 100.0, water_dose(truth, (s, s), 900, [100 * DOWN])[0]) for s in (30, 50, 100)]
    assert compare_outputs(generic, factors)[0].difference_percent > 2
    fitted = fit_beam([scan], factors[::2])
    assert [one.difference_percent for one in compare_outputs(fitted, factors)] == pytest.approx([0] * 3, abs=0.5)


@pytest.mark.parametrize(("energy_mv", "is_unflattened"), [(4, False), (6, False), (25, False), (7, True), (10, True)])
def test_every_beam_that_a_fit_can_reach_is_valid(energy_mv, is_unflattened):
    beam = BeamParameters(energy_mv, is_unflattened, 300)
    for sign in (-1, 1):
        model = beam.model(np.full(len(beam), sign * FURTHEST))
        assert (model.energy_mv, model.is_unflattened) == (energy_mv, is_unflattened)
        assert 0.1 * energy_mv < np.dot(model.energies_mev, model.energy_fluence) < 0.8 * energy_mv


def test_gamma_along_a_scan_is_the_dose_error_where_flat_and_the_shift_where_steep():
    def curve(x_mm):
        return np.clip((40 - x_mm) / 5, 0, 1)

    x_mm = np.arange(-5.0, 60)
    scan = Scan(set_up(75.0), 100 * DOWN, ACROSS, x_mm, curve(x_mm))
    gamma = compared(scan, 7 * (curve(line_mm(scan) - 1) + 0.03 * (line_mm(scan) > 48))).gamma
    assert gamma[np.isin(x_mm, [10, 37, 58])] == pytest.approx([0, 0.5, 1.5], abs=0.01)


def test_a_chamber_widens_an_edge_by_the_variance_of_a_disc():
    x_mm, variances = np.arange(5.0, 45, 0.1), []
    for radius_mm in (0, 4):
        scan = Scan(set_up(50.0), 100 * DOWN, ACROSS, x_mm, x_mm, radius_mm)
        slopes = -np.diff(calculated_curves(GENERIC.model_for(6, False), [scan], [x_mm])[0])
        variances.append(np.cov(x_mm[1:], aweights=np.abs(slopes), ddof=0))
    assert variances[1] - variances[0] == pytest.approx(4**2 / 4, rel=0.15)


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        (["10x10PDD.mcc"], (), "--cgy-per-mu"),
        (["10x10xy.mcc"], CALIBRATION, "no depth dose"),
        (["10x10PDD.mcc"], ("--cgy-per-mu", "1,1", "--calibration-ssd", 1000), "one for each of 6 MV"),
        (["10x10PDD.mcc"], (*CALIBRATION, "--leaf-gap", 1), "--leaf-transmission"),
        (["10x10PDD.mcc"], (*CALIBRATION, "--name", ""), "name"),
        (["missing.mcc"], CALIBRATION, "missing.mcc"),
    ],
)
def test_a_fit_that_lacks_something_is_refused_and_writes_nothing(doseready, varian, tmp_path, files, options, cause):
    run = doseready("fit-machine", *(varian / file for file in files), "--out", tmp_path / "m.json", *options)
    assert cause in run.refusal
    assert not any(tmp_path.iterdir())


def test_an_unflattened_beam_that_is_not_marked_as_one_is_refused(doseready, varian, tmp_path):
    text = (varian / "30x30FFFxy.mcc").read_text().replace("FILTER=FFF", "").replace("ENERGY=10", "ENERGY=6")
    (tmp_path / "large.mcc").write_text(text)
    scans = (varian / "10x10PDD.mcc", tmp_path / "large.mcc")
    assert "--unflattened" in doseready("fit-machine", *scans, "--out", tmp_path / "m.json", *CALIBRATION).refusal
