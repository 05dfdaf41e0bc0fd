"""The breathing signal of simulated raw scans, and 4D reconstruction of a chest whose projections are exact."""

from dataclasses import replace

import numpy as np

from DoseReadyLib.errors import InputError
from DoseReadyLib.phases import read_phases
from ScatterCorrectionLib.breathing.bins import bin_weights
from ScatterCorrectionLib.breathing.signal import find_breathing
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.reconstruction.coverage import field_of_view
from ScatterCorrectionLib.reconstruction.fdk import fdk
from ScatterCorrectionLib.reconstruction.rooster import rooster
from ScatterCorrectionLib.reconstruction.rooster_settings import RoosterSettings
from ScatterCorrectionLib.simulation.settings import SimulationSettings
from ScatterCorrectionLib.simulation.simulate import simulate
from Testing.Accuracy import _scatter_cases as cases
from Testing.Benchmarks._peers import remembered
from Testing.figures import markdown_table, real_data
from Testing.ScatterCorrection.breathing_phantom import DESCENT_MM, breathing_scan, errors_hu, motion_for

FRAMES, PIXELS, BREATHS = 400, 88, 30
GRID = Grid((108, 74, 72), (3.0,) * 3)
PRIOR_DEPTH = 0.6
LUNG = SimulationSettings(
    frames=300, columns=64, duration_s=90, isocentre_mm=(-16, 60, -36), voxel_mm=5, photons=10_000, scatter_step_deg=30
)
LUNG_SCANS = {"shifted detector": {}, "short scan, 8 cm higher": {"mode": "short", "isocentre_mm": (-70, 60, 44)}}


def measure(work):
    return "\n\n".join(remembered(work / f"{part.__name__}.json", part) for part in (signals, reconstructions))


def signals():
    lung = read_phases(real_data("lung-4dct"))
    scans, rows = {"Generated thorax, shifted detector": (cases.small_4d().scan(), cases.small_4d().breathing())}, []
    for name, changes in LUNG_SCANS.items():
        simulated = simulate(lung, replace(LUNG, **changes))
        scans[f"Real lung 4DCT, {name}"] = simulated.scan, simulated.breathing
    for name, (scan, true) in scans.items():
        found = find_breathing(scan)
        errors = 100 * ((found.phase - true.phase + 0.5) % 1 - 0.5)
        breaths = f"{found.cycles():.1f} of {np.ptp(np.unwrap(true.phase, period=1)):.1f}"
        correlation = np.corrcoef(found.depth, true.depth)[0, 1]
        rows.append([name, breaths, f"{errors.mean():+.1f} ± {errors.std():.1f}", f"{correlation:.3f}"])
    still = [case().scan() for case in (cases.small_3d, cases.small_varian)] + [simulate(lung[:1], LUNG).scan]
    still += [replace(scan, times_s=times_s) for scan in still for times_s in (None, 3 * scan.times_s)]
    return (
        "The signal found in simulated raw scans with scatter, noise and irregular breaths.\n\n"
        + markdown_table(["Scan", "Breaths found", "Phase error (% of a cycle)", "Correlation of depth"], rows)
        + f"\n\nOf {len(still)} trials without breathing (three scans, each with its own times, none, and times three "
        f"times as long), {sum(map(_is_refused, still))} were refused."
    )


def _is_refused(scan):
    try:
        find_breathing(scan)
    except InputError:
        return True
    return False


def reconstructions():
    case = breathing_scan(FRAMES, PIXELS, BREATHS, shift_mm=115, length_mm=900, detector_mm=410)
    scan, weights = case.scan, bin_weights(find_breathing(case.scan))
    truth, seen = case.truth(GRID, weights), field_of_view(scan.geometry, GRID)
    prior = motion_for(PRIOR_DEPTH * np.array(case.bin_depths(weights)), case.length_mm)
    as_given, bins = RoosterSettings(motion_iterations=0), weights.argmax(axis=1)
    methods = {
        "FDK of all frames": lambda: [fdk(scan, GRID)] * 10,
        "FDK of each phase": lambda: [fdk(scan.of_frames(np.flatnonzero(bins == p)), GRID) for p in range(10)],
        "ROOSTER without motion": lambda: rooster(scan, GRID, weights, as_given),
        "ROOSTER, motion fitted (default)": lambda: rooster(scan, GRID, weights),
        "MA-ROOSTER, the prior's motion as it is": lambda: rooster(scan, GRID, weights, as_given, prior),
        "MA-ROOSTER, motion fitted (default)": lambda: rooster(scan, GRID, weights, motion=prior),
    }
    rows = []
    for name, method in methods.items():
        phases = method()
        errors = errors_hu(phases, truth, seen), case.tumour_errors_mm(phases, GRID, weights)
        rows.append([name, *(f"{summary(values):.1f}" for values in errors for summary in (np.mean, max))])
    return (
        f"Ten phases of {GRID.spacing_mm[0]:g} mm voxels from a simulated chest of ellipsoids: {FRAMES} exact, noisy "
        f"frames of {PIXELS}² pixels without scatter, a shifted detector, and {BREATHS} irregular breaths of about "
        f"{DESCENT_MM:g} mm, found from the projections. The prior breathes {PRIOR_DEPTH:.0%} as deeply. The truth is "
        "the chest at the mean depth of each bin, and MAE is in the body within the field of view.\n\n"
    ) + markdown_table(["Method", "MAE (HU)", "Worst phase", "Tumour error (mm)", "Worst phase"], rows)
