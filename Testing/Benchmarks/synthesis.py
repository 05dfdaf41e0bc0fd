"""A large MR through the command line, with the two most accurate kinds of model."""

import os

from DoseReadyLib.files import write_image
from DoseReadyLib.phantoms.pelvis import MR_EXTENT_MM, generate_pelvis
from Testing.Benchmarks._commands import command_line
from Testing.figures import markdown_table

SIZE = (256, 256, 120)
TRAINING_SLICES = slice(48, 72)
# A network's speed does not depend on how long it trained.
TRAINING = {"unet": ("--steps", 20), "forest": ()}


def measure(work):
    spacing_mm = [extent_mm / voxels for extent_mm, voxels in zip(MR_EXTENT_MM, SIZE, strict=True)]
    if not (work / "mr.mha").exists():
        seen = generate_pelvis(1, spacing_mm)
        for name, image in {"mr": seen.mr, "ct": seen.ct}.items():
            write_image(image[:, :, TRAINING_SLICES], work / "cohort" / "1" / f"{name}.mha", True)
        write_image(generate_pelvis(3, spacing_mm).mr, work / "mr.mha")
    rows = []
    for method, options in TRAINING.items():
        model = work / method
        if not model.exists():
            command_line("train", work / "cohort", "--method", method, *options, "--no-deformable", "--out", model)
        words = ["synthesize", work / "mr.mha", "--model", model, "--accept-unfit", "--out", work / "ct.mha"]
        cost = command_line(*words, "--overwrite")
        rows.append([f"`{method}`", f"{cost['wall_s']:.1f}", f"{cost['peak_gb']:.1f}"])
    return f"""
`doseready synthesize` on a simulated pelvis of {" × ".join(map(str, SIZE))} voxels, on {os.cpu_count()} cores,
from start to written file. The models have the default size and work at the MR's own voxel size. The
target is 30 s and 4 GB.

{markdown_table(["method", "wall time (s)", "peak memory (GB)"], rows)}
"""
