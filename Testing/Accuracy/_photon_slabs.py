"""The photon engine against pyRadMC in slabs, in absolute dose."""

import json

import numpy as np

from Testing.Accuracy import _pyradmc
from Testing.Accuracy._pyradmc import CACHE, CASES, VOXEL_MM, Case
from Testing.Benchmarks._peers import peer_python, run_peer

HELD_OUT, HELD_OUT_BATCHES = "10mv-lung", 3
ALL_CASES = CASES | {HELD_OUT: Case("varian-10mv", 20.0, "lung", 0.26, (30.0, 110.0))}
"""The last was first run after the engine's transport was settled."""


def compared(name):
    """The Monte Carlo's error on the axis, the gamma pass rate, and the largest difference on the axis, in percent."""
    from DoseEvaluationLib.gamma import GammaSettings, gamma
    from DoseReadyLib.images import image_like
    from Testing.DoseEvaluation.photons.slabs import slab_dose
    from Testing.DoseEvaluation.protons.phantoms import grid

    if name == HELD_OUT and len(list((CACHE / name).glob("batch*.npy"))) < HELD_OUT_BATCHES:
        run_peer(peer_python("pyradmc", ["pyradmc[warp]==0.2.1"]), __file__)
    case, reference = ALL_CASES[name], _pyradmc.reference(name, run_missing=name != HELD_OUT)
    ours = slab_dose(reference.energies_mev, reference.energy_fluences, case.field_mm, case.material, case.slab_mm)
    axis, error = reference.mean_and_error(_on_axis)
    beyond_peak = np.arange(len(axis)) >= axis.argmax()
    box = grid((0, 0, 0), np.multiply(ours.shape[::-1], VOXEL_MM), VOXEL_MM)
    doses = (image_like((100 * dose).astype(np.float32), box) for dose in (reference.batches.mean(axis=0), ours))
    (found,) = gamma(*doses, GammaSettings(criteria=("3/2",), normalisation_gy=100 * float(axis.max())))
    differences = (_on_axis(ours) - axis)[beyond_peak] / axis.max()
    return 100 * np.mean(error / axis), found.pass_percent, 100 * differences[np.abs(differences).argmax()]


def _on_axis(dose):
    return dose[:, :2, :2].mean(axis=(1, 2))


if __name__ == "__main__":
    CASES.update(ALL_CASES)
    simulate = _pyradmc._simulation(HELD_OUT)
    for batch in range(HELD_OUT_BATCHES):
        np.save(_pyradmc._batch_file(HELD_OUT, batch), simulate(batch))
    print(json.dumps(HELD_OUT))
