"""From an MR to a report with a clinical plan, in three commands."""

import os

import numpy as np
import SimpleITK as sitk

from DoseEvaluationLib.plans import read_plan
from DoseReadyLib.files import write_image, write_structures
from DoseReadyLib.images import index_to_patient, mask_of, transform_points
from DoseReadyLib.phantoms import generate
from DoseReadyLib.provenance import with_provenance
from DoseReadyLib.structures import Structure, StructureSet
from Testing.Benchmarks._commands import command_line, empty_output
from Testing.Benchmarks._inputs import FIRST_SEED, once
from Testing.figures import markdown_table, real_data

SPACING_MM = (1.0, 1.0, 1.5)
TRAINING_SLICES = slice(110, 126)
TARGET_S = 120
PLANS = {
    "photons": ("photon-brain-raystation", "vmat/RP*", ""),
    "protons": ("proton-head-phantom", "RN*", "--protons-per-mu 1e7"),
}
"""The data set, the plan in it, and what else `evaluate` needs."""
STEPS = (
    "synthesize mr --model ../unet.doseready --accept-unfit --out out/sct",
    "align mr ct --out out/reference.mha",
    "evaluate --reference out/reference.mha --test out/sct --structures structures.dcm --plan plan.dcm "
    "{options} --out out/report",
)


def measure(work, plans=tuple(PLANS)):
    _write_inputs(work)
    rows = []
    for name in plans:
        empty_output(work / name)
        costs = [command_line(*step.format(options=PLANS[name][2]).split(), folder=work / name) for step in STEPS]
        wall_s, cpu_s = (sum(cost[key] for cost in costs) for key in ("wall_s", "cpu_s"))
        times = [*(f"{cost['wall_s']:.1f}" for cost in costs), f"{wall_s:.0f} ({cpu_s:.0f})"]
        rows.append(
            [name, *times, f"{max(cost['peak_gb'] for cost in costs):.1f}", "yes" if wall_s < TARGET_S else "**no**"]
        )
    header = ["plan", *(f"`{step.split()[0]}`" for step in STEPS), "in all: wall (CPU)", "peak memory (GB)"]
    voxels = " × ".join(map(str, sitk.ReadImage(work / plans[0] / "out" / "reference.mha").GetSize()))
    return (
        f"Seconds on {os.cpu_count()} cores, at the default settings, from a DICOM MR of {voxels} voxels and a "
        "planning CT in another pose to a DICOM synthetic CT and the report. The head is simulated, and placed with "
        "its target at the plan's isocentre. The `unet` has the default size but is hardly trained, which does not "
        "change its time. The plans are real: eight RayStation arcs (Radiation Knowledge 2018, through PyPlanScoring), "
        "and three Eclipse proton fields with a range shifter (EURADOS and the Danish Centre for Particle Therapy, "
        "MIT). Each is calculated on both CTs.\n\n" + markdown_table([*header, f"under {TARGET_S} s"], rows)
    )


def _write_inputs(work):
    if not (work / "cohort" / "1" / "ct.mha").exists():
        patient = generate("head", FIRST_SEED, spacing_mm=SPACING_MM)
        for name, (data_set, pattern, _) in PLANS.items():
            _write_under(next(real_data(data_set).glob(pattern)), patient, work / name)
        for name, image in {"mr": patient.mr, "ct": patient.ct}.items():
            write_image(image[:, :, TRAINING_SLICES], work / "cohort" / "1" / f"{name}.mha", True)
    once(work, "train cohort --steps 2 --no-deformable --out unet.doseready")


def _write_under(plan_path, patient, folder):
    """The patient, as the one whom the plan was made for."""
    plan, target = read_plan(plan_path), patient.structures.named("PTV").mask
    middle_mm = transform_points(index_to_patient(target), np.argwhere(mask_of(target)).mean(axis=0)[::-1])
    owner = {"identity": plan.provenance.identity, "frame_of_reference_uid": plan.provenance.frame_of_reference_uid}

    def placed(image):
        moved = with_provenance(image, **owner)
        moved.SetOrigin((image.GetOrigin() - middle_mm + plan.beams[0].geometry.isocentre_mm).tolist())
        return moved

    drawn = tuple(Structure(one.name, mask=placed(one.mask), kind=one.kind) for one in patient.structures.structures)
    write_image(placed(patient.mr), folder / "mr", True)
    write_image(with_provenance(patient.planning_ct, identity=owner["identity"]), folder / "ct", True)
    write_structures(StructureSet(drawn), folder / "structures.dcm", drawn_on=placed(patient.ct), overwrite=True)
    (folder / "plan.dcm").write_bytes(plan_path.read_bytes())
