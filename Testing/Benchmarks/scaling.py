"""Time and memory at a usual size, and at ten times as many voxels, projections, structures, spots and patients."""

import os
from dataclasses import replace
from functools import partial

import numpy as np

from DoseEvaluationLib.plans import read_plan, write_plan
from DoseReadyLib.files import read_image, read_structures, write_image, write_structures
from DoseReadyLib.images import grid_with_spacing, resample
from DoseReadyLib.structures import Structure
from Testing.Benchmarks import _inputs as inputs
from Testing.Benchmarks._commands import run_in
from Testing.Benchmarks._peers import remembered
from Testing.figures import markdown_table

FACTOR = 10
PELVIS_MM, COHORT_MM, THORAX_MM = (2.0, 2.0, 2.5), 4.0, 6.0
FRAMES, COLUMNS, STRUCTURES, PATIENTS = 360, 96, 20, 2
COMMANDS = {
    "voxels": (
        "synthesize mr{n}.mha --out out/ct.mha",
        "compare-images ct{n}.mha sct{n}.mha",
        "evaluate --reference ct{n}.mha --test sct{n}.mha --plan plan1.dcm --structures structures.dcm "
        "--out out/report",
    ),
    "projections": ("reconstruct scan{n} --out out/ct.mha",),
    "structures": (
        "dvh dose.mha structures{n}.dcm",
        "evaluate --reference ct.mha --test sct.mha --doses dose.mha sdose.mha --structures structures{n}.dcm "
        "--out out/report",
    ),
    "spots": ("recalculate plan{n}.dcm ct.mha --out out/dose.mha", "range plan{n}.dcm ct.mha sct.mha"),
    "patients": (
        "train cohort{n} --steps 2 --no-deformable --out out/model",
        "validate cohort{n} --method fuzzy --folds 2 --dose none --no-deformable --out out/report",
        "evaluate-cohort cohort{n} --out out/report",
        f"train-scatter scans{{n}} --steps 2 {inputs.COARSE_PRIOR} --out out/model",
    ),
}


def measure(work, kinds=tuple(COMMANDS)):
    folder = work.parent / "inputs" / "scaling"
    counts, rows = _write_inputs(folder), []
    for kind, command in ((one, command) for one in kinds for command in COMMANDS[one]):
        name = command.split()[0]
        usual, large = (
            remembered(work / f"{kind} {name} {n}.json", partial(run_in, folder, command.format(n=n)))
            for n in (1, FACTOR)
        )
        times = (f"{cost['wall_s']:.1f} ({cost['cpu_s']:.1f})" for cost in (usual, large))
        memories = (f"{cost['peak_gb']:.2f}" for cost in (usual, large))
        rows.append([f"{counts[kind]:,} {kind}", f"`{name}`", *times, *memories])
    header = ["usual size", "command", "seconds", "at ten times", "peak memory (GB)", "at ten times"]
    return (
        f"Whole commands on {os.cpu_count()} cores, on simulated patients. Seconds are wall (CPU), and memory is that "
        f"of the largest process. Plans are of protons, and frames have {COLUMNS}² pixels. The cohorts' patients have "
        f"voxels of {COHORT_MM:g} mm and ready doses, are aligned rigidly, and train a network for two steps or "
        "`fuzzy` in two folds; ScatterNet's priors have voxels of 6 mm.\n\n" + markdown_table(header, rows)
    )


def _write_inputs(folder):
    """Returns the usual counts."""
    inputs.write_patient(folder, inputs.FIRST_SEED, PELVIS_MM)
    inputs.write_thorax(folder, 1, THORAX_MM)
    inputs.once(folder, "plan ct.mha --structures structures.dcm --out plan.dcm")
    inputs.once(folder, "recalculate plan.dcm ct.mha --out dose.mha")
    inputs.once(folder, "recalculate plan.dcm sct.mha --out sdose.mha")
    plan = read_plan(folder / "plan.dcm")
    for n in (1, FACTOR):
        scanner = f"{inputs.QUICK_SCAN} --frames {n * FRAMES} --columns {COLUMNS} --voxel-mm {THORAX_MM}"
        inputs.once(folder, f"simulate chest.mha {scanner} --out scan{n}")
        inputs.write_scan_cohort(folder / f"scans{n}", n * PATIENTS, folder / "scan1", folder / "chest.mha")
        if not (folder / f"plan{n}.dcm").exists():
            inputs.write_cohort(folder / f"cohort{n}", n * PATIENTS, COHORT_MM)
            _write_finer(folder, n)
            _write_spheres(folder, n)
            write_plan(replace(plan, beams=tuple(_split(beam, n) for beam in plan.beams)), folder / f"plan{n}.dcm")
    voxels, spots = read_image(folder / "ct.mha").GetNumberOfPixels(), sum(beam.spot_count for beam in plan.beams)
    return dict(zip(COMMANDS, (voxels, FRAMES, STRUCTURES, spots, PATIENTS), strict=True))


def _write_finer(folder, factor):
    for name, outside in (("mr", 0), ("ct", -1000), ("sct", -1000)):
        image = read_image(folder / f"{name}.mha")
        grid = grid_with_spacing(image, np.divide(image.GetSpacing(), np.cbrt(factor)))
        write_image(resample(image, grid, outside), folder / f"{name}{factor}.mha", True)


def _write_spheres(folder, factor):
    """The target, and spheres of 10 to 30 mm radius round it."""
    drawn, ct = read_structures(folder / "structures.dcm"), read_image(folder / "ct.mha")
    random, step_mm = np.random.default_rng(0), PELVIS_MM[2]
    turn = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    planes_mm = ct.GetOrigin()[2] + step_mm * np.arange(ct.GetDepth())
    structures = [drawn.named("PTV")]
    for number in range(1, factor * STRUCTURES):
        (x, y, z), radius_mm = random.uniform(-40, 40, 3), random.uniform(10, 30)
        rings = ((np.sqrt(radius_mm**2 - (at - z) ** 2), at) for at in planes_mm if abs(at - z) < radius_mm - 1)
        contours = tuple(np.c_[x + r * np.cos(turn), y + r * np.sin(turn), np.full(len(turn), at)] for r, at in rings)
        structures.append(Structure(f"Sphere {number}", contours, step_mm, kind="ORGAN"))
    path = folder / f"structures{factor}.dcm"
    write_structures(replace(drawn, structures=tuple(structures)), path, drawn_on=ct, overwrite=True)


def _split(beam, factor):
    """Each spot as several, up to 2 mm from it."""
    random = np.random.default_rng(0)
    layers = []
    for layer in beam.layers:
        spots_mm, weights = (np.repeat(values, factor, axis=0) for values in (layer.spots_mm, layer.weights))
        layers.append(
            replace(layer, spots_mm=spots_mm + random.uniform(-2, 2, spots_mm.shape), weights=weights / factor)
        )
    return replace(beam, layers=tuple(layers))
