import numpy as np
import pytest
import scipy.io

from DoseEvaluationLib.proton_fitting import fit_proton_files
from DoseReadyLib.errors import InputError
from Testing.DoseEvaluation.protons.phantoms import fall_off_mm

GY_MM2_PER_MEV_CM2_PER_G = 1.602177e-8


def matrad_entries(folder):
    return scipy.io.loadmat(folder / "proton" / "protons_Generic.mat", squeeze_me=True, struct_as_record=False)[
        "machine"
    ].data


def measurement_files(entries, folder):
    """matRad's curves as if 10⁸ protons made an MU, and Gaussians of its spot sizes in three planes."""
    depths = ["Energy (MeV),Depth (cm),Dose (Gy mm2/MU)"]
    spots = ["Energy (MeV);Plane (mm);Axis;Position (mm);Signal"]
    for one in entries:
        doses = one.Z * 1e8 * GY_MM2_PER_MEV_CM2_PER_G
        depths += [f"{one.energy},{mm / 10},{dose}" for mm, dose in zip(one.depths, doses, strict=True)]
        for plane_mm, sigma_mm in zip((-250, 0, 250), one.initFocus.sigma[3:6], strict=True):
            for axis in "xy":
                spots += [
                    f"{one.energy};{plane_mm};{axis};{mm};{np.exp(-0.5 * ((mm - 0.3) / sigma_mm) ** 2):.5f}"
                    for mm in range(-30, 31)
                ]
    for name, lines in (("depths.csv", depths), ("spots.csv", spots)):
        (folder / name).write_text("\n".join(lines))
    return [folder / "depths.csv", folder / "spots.csv"]


def test_a_machine_fitted_to_two_energies_predicts_the_one_between(real_data, tmp_path):
    low, between, high = matrad_entries(real_data("reference-tables"))[30:41:5]
    source = fit_proton_files(measurement_files([low, high], tmp_path), "Room").machine.source(between.energy)
    assert source.range_mm == pytest.approx(fall_off_mm(between.depths, between.Z), abs=0.2)
    assert source.spread_mev == pytest.approx(between.energySpectrum.sigma / 100 * between.energy, rel=0.1)
    assert source.protons_per_mu == pytest.approx(1e8, rel=0.01)
    assert source.components[0].y.moments(250)[0] ** 0.5 == pytest.approx(between.initFocus.sigma[5], abs=0.05)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("Depth (cm)", "Depth (mm)", "fit no proton machine"), ("Depth (cm)", "Depth", "lacks a heading")],
)
def test_depths_in_a_wrong_or_unknown_unit_are_refused(real_data, tmp_path, old, new, cause):
    paths = measurement_files(matrad_entries(real_data("reference-tables"))[30:31], tmp_path)
    paths[0].write_text(paths[0].read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        fit_proton_files(paths, "Room")
