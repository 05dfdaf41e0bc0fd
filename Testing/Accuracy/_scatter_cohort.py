"""The patients that ScatterNet is trained on. The lung 4D CT is never among them."""

import numpy as np

from DoseReadyLib import files
from DoseReadyLib.outputs import new_output
from DoseReadyLib.phantoms import generate
from ScatterCorrectionLib.scanners.rtk import write_scan
from ScatterCorrectionLib.simulation.patient import centre_of_mass_mm
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.simulation.simulate import simulate
from Testing.Accuracy import _scatter_anatomy as anatomy
from Testing.Accuracy._scatter_case_files import write_ct
from Testing.figures import real_data

THORAXES = 20
WIDTH_FACTORS = (0.92, 1.38)
"""Generated thoraxes are all slim; these make them about 30 to 45 cm wide."""
ISOCENTRE_REACH_MM = (45, 25, 40)
REAL_CTS = {
    "pancreas": ("pancreas-cbct", "ct.mha"),
    "pelvis_002": ("sarcoma-pelvis", "STS_002/ct.mha"),
    "pelvis_007": ("sarcoma-pelvis", "STS_007/ct.mha"),
    "pelvis_018": ("sarcoma-pelvis", "STS_018/ct.mha"),
    "leg_009": ("sarcoma-leg", "STS_009/ct.mha"),
    "leg_010": ("sarcoma-leg", "STS_010/ct.mha"),
}


def write_cohort(folder, columns=128):
    for seed in range(1, THORAXES + 1):
        if not (folder / f"thorax_{seed:02}").exists():
            _write_thorax(folder / f"thorax_{seed:02}", seed, columns)
    for seed, name in enumerate(REAL_CTS, start=THORAXES + 1):
        if not (folder / name).exists():
            _write_real(folder / name, seed, columns)


def _write_thorax(folder, seed, columns):
    random, patient = np.random.default_rng(seed), generate("thorax", seed, spacing_mm=2.5)
    # Multiples of the golden ratio spread the sizes evenly over any run of patients.
    width = np.interp(seed * 0.618034 % 1, (0, 1), WIDTH_FACTORS)
    factors = (width, width * random.uniform(0.93, 1.07), random.uniform(0.95, 1.1))
    day, prior = (anatomy.scaled(ct, factors) for ct in (patient.ct, patient.planning_ct))
    _write_patient(folder, day, prior, random.uniform(-1, 1, 3) * ISOCENTRE_REACH_MM, seed, columns)


def _write_real(folder, seed, columns):
    """There is one CT, so it is its own prior."""
    data_set, path = REAL_CTS[folder.name]
    ct = files.read_image(real_data(data_set) / path, "CT")
    ct = anatomy.averaged(ct, anatomy.grid_about(ct, ct.GetOrigin(), 2.0))
    _write_patient(folder, ct, ct, np.zeros(3), seed, columns)


def _write_patient(folder, day, prior, off_centre_mm, seed, columns):
    settings = SimulationSettings(
        frames=180,
        columns=columns,
        isocentre_mm=tuple(centre_of_mass_mm(day) + off_centre_mm),
        treatment_couch=True,
        voxel_mm=2.0,
        photons=100_000,
        scatter_step_deg=15,
        seed=seed,
    )
    with new_output(folder) as draft:
        draft.mkdir()
        write_scan(simulate([day], settings).scan, draft / "scan")
        write_ct(prior, draft / "ct.mha")
