"""Simulated patients for the benchmarks of whole commands. They are made once, from seeds that nothing was tuned on."""

import itertools
import shutil
from dataclasses import dataclass, replace

import numpy as np

from DoseReadyLib.files import read_image, write_image, write_structures
from DoseReadyLib.images import hu_of, image_like
from DoseReadyLib.phantoms import generate
from DoseReadyLib.phantoms.breathing import breathe
from DoseReadyLib.provenance import provenance_of, with_provenance
from Testing.Benchmarks._commands import command_line
from Testing.figures import real_data

FIRST_SEED = 701
BREATH_MM = 12.0
ONE_FIELD = "photon-6mv-elekta-pymedphys/06MV 10x10 Open.mcc"
COARSE_PRIOR = "--virtual-spacing-mm=6 --registration-spacing-mm=6"
QUICK_SCAN = "--photons=20000 --scatter-step-deg=30 --duration-s=60"


@dataclass(frozen=True)
class Size:
    pelvis_mm: tuple[float, ...]
    patients: int
    cohort_mm: float
    phases: int
    thorax_mm: float
    frames: int
    columns: int


def once(folder, command):
    """Runs a command in the folder unless its output, the last word, is there."""
    if not (folder / command.split()[-1]).exists():
        command_line(*command.split(), folder=folder)


def write_patient(folder, seed, spacing_mm, site="pelvis"):
    """With `sct.mha`, a CT that reads 2% too dense, and `posed.mha`, a planning CT in another pose."""
    if (folder / "structures.dcm").exists():
        return
    patient = generate(site, seed, spacing_mm=spacing_mm)
    denser = with_provenance(
        image_like((hu_of(patient.ct) + 1000) * 1.02 - 1000, patient.ct), provenance_of(patient.ct)
    )
    for name, image in {"mr": patient.mr, "ct": patient.ct, "sct": denser, "posed": patient.planning_ct}.items():
        write_image(image, folder / f"{name}.mha", True)
    write_structures(patient.structures, folder / "structures.dcm", drawn_on=patient.ct)


def write_cohort(folder, patients, spacing_mm):
    """A ball of dose stands in for each patient's plan."""
    for number in range(1, patients + 1):
        if (own := folder / str(number)).joinpath("test_dose.mha").exists():
            continue
        write_patient(own, FIRST_SEED + number, spacing_mm)
        ct = read_image(own / "ct.mha")
        offsets_mm = spacing_mm * (np.indices(ct.GetSize()[::-1]).T - np.divide(ct.GetSize()[::-1], 2)).T
        dose_gy = (60 / (1 + (np.linalg.norm(offsets_mm, axis=0) / 60) ** 6)).astype(np.float32)
        for role, scale in (("reference", 1), ("test", 1.01)):
            write_image(image_like(scale * dose_gy, ct), own / f"{role}_dose.mha", True)


def write_scan_cohort(folder, patients, scan, ct):
    """Copies of one patient, which take as long as different ones."""
    for own in (folder / str(number) for number in range(patients)):
        if not (own / "ct.mha").exists():
            shutil.copytree(scan, own / "scan", dirs_exist_ok=True)
            shutil.copyfile(ct, own / "ct.mha")


def write_thorax(folder, phases, spacing_mm):
    """The folder `4dct`, and its first phase as `chest.mha` with its tumour in `chest.dcm`."""
    if (folder / "chest.dcm").exists():
        return
    depths_mm = BREATH_MM * (1 + np.cos(2 * np.pi * np.arange(phases) / phases)) / 2
    states = list(breathe(FIRST_SEED, depths_mm.tolist(), spacing_mm))
    for number, state in enumerate(states):
        write_image(state.ct, folder / "4dct" / f"ct_phase{number:02d}.mha", True)
    write_image(states[0].ct, folder / "chest.mha", True)
    tumour = tuple(map(states[0].structures.named, ("PTV", "GTV")))
    write_structures(replace(states[0].structures, structures=tumour), folder / "chest.dcm", drawn_on=states[0].ct)


def write_markers(path):
    """A grid phantom in a magnet whose gradients stretch it by 3 mm at its corners."""
    true_mm = np.array(list(itertools.product(np.arange(-250.0, 251, 50), repeat=3)))
    measured_mm = true_mm * (1 + 4e-8 * np.square(true_mm).sum(axis=1, keepdims=True))
    header = ",".join(f"{kind}_{axis}" for kind in ("true", "measured") for axis in "xyz")
    np.savetxt(path, np.hstack([true_mm, measured_mm]), "%.3f", ",", header=header, comments="")


def write_all(folder, size):
    """What the jobs of `_jobs.py` read."""
    write_patient(folder, FIRST_SEED, size.pelvis_mm)
    write_cohort(folder / "cohort", size.patients, size.cohort_mm)
    write_thorax(folder, size.phases, size.thorax_mm)
    write_markers(folder / "markers.csv")
    (folder / "tank").mkdir(exist_ok=True)
    shutil.copyfile(real_data("reference-tables") / ONE_FIELD, folder / "tank" / "scans.mcc")
    scanner = f"{QUICK_SCAN} --frames {size.frames} --columns {size.columns} --voxel-mm {size.thorax_mm}"
    for command in (
        "convert ct.mha dicom",
        "plan ct.mha --structures structures.dcm --modality proton --out proton.dcm",
        "plan ct.mha --structures structures.dcm --modality photon --out photon.dcm",
        "plan chest.mha --structures chest.dcm --proton-engine pencil-beam --dose-spacing-mm 3 --out lung.dcm",
        "recalculate proton.dcm ct.mha --out dose.mha",
        "recalculate proton.dcm sct.mha --out sdose.mha",
        "train cohort --steps 2 --no-deformable --out unet.doseready",
        f"simulate chest.mha {scanner} --out scan",
        f"simulate 4dct {scanner} --out 4dscan",
        "reconstruct scan --out cbct.mha",
    ):
        once(folder, command)
    write_scan_cohort(folder / "scans", 2, folder / "scan", folder / "chest.mha")
    once(folder, f"train-scatter scans --steps 2 {COARSE_PRIOR} --out net.scatternet")
