"""A full VMAT arc beside pydosert's, on the same grid. Each runs in a process of its own, for its peak memory."""

import json
import resource
import sys

import numpy as np

from Testing.Benchmarks._peers import peer_python, run_peer, timed
from Testing.figures import markdown_table

CONTROL_POINTS, VOXELS, SPACING_MM, FIELD_MM = 180, 128, 2.5, 100.0
GANTRY_DEG = np.arange(CONTROL_POINTS) * 2.0


def measure(work):
    python = peer_python("pydosert", ["torch==2.13.0", "pydosert==1.5.0"])
    ours, theirs = run_peer(sys.executable, __file__, "ours"), run_peer(python, __file__, "theirs")
    rows = [
        [name, f"{wall_s:.1f} ({cpu_s:.1f})", f"{peak_gb:.2f}"]
        for name, (wall_s, cpu_s, peak_gb) in (("DoseReady", ours), ("pydosert 1.5.0, with FFT", theirs))
    ]
    rows.append(["times as fast", f"{theirs[0] / ours[0]:.1f} ({theirs[1] / ours[1]:.1f})", ""])
    return "\n\n".join(
        [
            f"One 10 MV arc of {CONTROL_POINTS} control points on {VOXELS}³ voxels of water, {SPACING_MM} mm each, "
            f"with a {FIELD_MM:g} mm field, after a short arc to warm up. DoseReady's leaves move within the field; "
            "pydosert's stand still, which does not change its time.",
            markdown_table(["engine", "seconds: wall (CPU)", "peak memory, GB"], rows),
        ]
    )


def arc_plan(gantry_deg):
    from DoseEvaluationLib.photon_plan import ControlPoints, LeafLayer, PhotonBeam, PhotonPlan

    count, still = len(gantry_deg), np.zeros(len(gantry_deg))
    waves = np.sin(gantry_deg[:, None, None] / [[20], [17]] + np.arange(60) / 3)
    boundaries_mm = np.r_[-200:-100:10, -100:100:5, 100:201:10].astype(float)
    layer = LeafLayer("x", boundaries_mm, FIELD_MM * (0.2 * waves + [[-0.3], [0.3]]))
    points = ControlPoints(np.linspace(0, 1, count), gantry_deg, still, still, np.zeros((count, 3)))
    jaws_mm = np.tile([-FIELD_MM / 2, FIELD_MM / 2], (count, 1))
    return PhotonPlan((PhotonBeam("Arc", 10.0, 300.0, points, jaws_mm, jaws_mm, (layer,)),))


def _ours(gantry_deg):
    from DoseEvaluationLib.dose_settings import DoseSettings
    from DoseEvaluationLib.engines.medium import medium_of
    from DoseEvaluationLib.recalculation import calculate, dose_grid
    from Testing.DoseEvaluation.protons.phantoms import grid, painted

    half_mm = np.full(3, VOXELS * SPACING_MM / 2)
    box = grid(-half_mm, half_mm, SPACING_MM)
    ct, body = painted(box, lambda x, y, z: 0), painted(box, lambda x, y, z: 1)
    settings = DoseSettings(dose_spacing_mm=SPACING_MM, dose_device="cpu")
    return calculate(arc_plan(gantry_deg), medium_of(ct, body, settings), settings, dose_grid(ct, settings)).dose


def _theirs(gantry_deg):
    import pydosert
    import torch

    torch.set_grad_enabled(False)
    machine, shape = pydosert.MachineConfig(preset="varian_10MV"), (VOXELS,) * 3
    isocentre_mm = (VOXELS * SPACING_MM / 2,) * 3
    beams = pydosert.BeamSequence.create(
        gantry_deg.tolist(),
        machine.number_of_leaf_pairs,
        (400, 400),
        isocentre_mm,
        open_field_size=FIELD_MM,
        device="cpu",
        requires_grad=False,
    )
    engine = pydosert.DoseEngine(
        machine,
        51,
        (SPACING_MM,) * 3,
        shape,
        beam_template=beams,
        device="cpu",
        dtype=torch.float32,
        beam_chunk_size=4,
        conv_backend="fft",
    )
    return engine.compute_dose(beams, density_image=torch.ones(1, *shape))


if __name__ == "__main__":
    arc = {"ours": _ours, "theirs": _theirs}[sys.argv[1]]
    arc(GANTRY_DEG[:2])
    timing = timed(lambda: arc(GANTRY_DEG), 1)[1]
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    print(json.dumps([timing.wall_s, timing.cpu_s, peak_gb]))
