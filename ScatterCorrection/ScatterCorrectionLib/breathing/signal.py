"""The breathing signal of a scan, from its projections or from a file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.breathing.cycles import (
    Breathing,
    inhalations,
    levelled,
    period_of,
    phases_between,
    scaled_to_breaths,
)
from ScatterCorrectionLib.breathing.shroud import Shroud
from ScatterCorrectionLib.breathing.signal_file import read_signal
from ScatterCorrectionLib.scan import Scan

FEWEST_CYCLES = 6
FEW_CYCLES = 12
FEWEST_FRAMES_A_CYCLE = 4
PERIODS_S = (1.5, 12.0)
LEAST_MOTION_MM = 0.6
"""From exhalation to inhalation, as the shroud shows it, which is less than the diaphragm's travel."""
ROTATION_MM_PER_DEG = 0.055
"""A still chest seems to move up to this much for each degree that the gantry turns in a cycle."""
LEAST_AGREEMENT = 0.6
LARGEST_PHASE_OFFSET = 0.15
UNUSUAL_LENGTH = 1.7
_WAY_OUT = "Reconstruct it in 3D, or give a breathing signal file."
_OUT_OF_TIME = (
    "The signal file does not keep time with the breathing seen in the projections. It was used all the same: check "
    "the breathing plot, and that the file belongs to this scan."
)


def find_breathing(scan: Scan, signal_file: Path | None = None) -> Breathing:
    frames = len(scan.geometry)
    if frames < FEWEST_CYCLES * FEWEST_FRAMES_A_CYCLE:
        raise InputError(f"The scan has {frames} frames, too few to sort by breathing. Reconstruct it in 3D.")
    shroud = Shroud.of(scan)
    breathing = _seen_in(shroud, scan) if signal_file is None else _from_file(Path(signal_file), shroud, scan)
    return replace(breathing, shroud=shroud.slopes, notes=(*breathing.notes, *_remarks(breathing)))


def _seen_in(shroud: Shroud, scan: Scan) -> Breathing:
    shortest, longest = _period_limits(scan)
    period = float(np.sqrt(shortest * longest))
    for _ in range(2):
        period = period_of(shroud.descent_mm(period), shortest, longest)
    travel_mm = np.subtract(*np.percentile(shroud.descent_mm(period), [85, 15]))
    cycle_deg = period * np.degrees(np.abs(np.diff(np.unwrap(scan.geometry.angles_rad))).mean())
    if travel_mm < max(LEAST_MOTION_MM, ROTATION_MM_PER_DEG * cycle_deg):
        raise InputError(f"The projections show no breathing, or too little to tell from the rotation. {_WAY_OUT}")
    # Inhalation moves the anatomy towards the feet, which the rows count away from if the head is at the gantry.
    depth = shroud.course(period) * scan.placement.scanner_to_patient()[2, 2]
    found = _from_depth(depth, scan, "The projections show", _WAY_OUT)
    return replace(found, depth=levelled(found.depth, found.phase))


def _from_file(path: Path, shroud: Shroud, scan: Scan) -> Breathing:
    """Monitors differ in which way is up, and programs in where a cycle starts, so the projections settle both."""
    values, is_phase = read_signal(path, len(scan.geometry), scan.times_s)
    source, way_out = f'The breathing signal "{path}" holds', "Check the file, or reconstruct in 3D."
    if is_phase:
        given = Breathing(np.cos(np.pi * values) ** 2, values, scan.times_s)
        _require_cycles(given.cycles(), source, way_out)
    else:
        given = _from_depth(values, scan, source, way_out)
    try:
        seen = _seen_in(shroud, scan)
    except InputError:
        return replace(given, notes=("The projections show no clear breathing, so the signal file was not checked.",))
    if is_phase:
        return _renumbered(given, seen)
    agreement = np.corrcoef(given.depth, seen.depth)[0, 1]
    if agreement < -LEAST_AGREEMENT:
        note = "The signal file falls when the projections show inhalation, so it was read upside down."
        return replace(_from_depth(-values, scan, source, way_out), notes=(note,))
    return given if agreement > LEAST_AGREEMENT else replace(given, notes=(_OUT_OF_TIME,))


def _renumbered(given: Breathing, seen: Breathing) -> Breathing:
    """The given phases, with the depths that a file of phases lacks."""
    turn = np.mean(np.exp(2j * np.pi * (seen.phase - given.phase)))
    offset = float(np.angle(turn)) / (2 * np.pi)
    if abs(turn) < LEAST_AGREEMENT:
        return replace(given, notes=(_OUT_OF_TIME,))
    if abs(offset) <= LARGEST_PHASE_OFFSET:
        return replace(seen, phase=given.phase)
    note = (
        f"The signal file's phases are {abs(offset):.0%} of a cycle out of step with the projections. They were "
        "renumbered, so that 0 is the end of inhalation."
    )
    return replace(seen, phase=(given.phase + offset) % 1, notes=(note,))


def _from_depth(depth: FloatArray, scan: Scan, source: str, way_out: str) -> Breathing:
    frames = np.arange(len(depth), dtype=float)
    peaks = inhalations(depth, period_of(depth, *_period_limits(scan)))
    _require_cycles(len(peaks), source, way_out)
    clock = frames if scan.times_s is None else scan.times_s
    phase = phases_between(np.interp(peaks, frames, clock), clock)
    return Breathing(scaled_to_breaths(depth, phase), phase, scan.times_s)


def _period_limits(scan: Scan) -> tuple[float, float]:
    """In frames. Periods too long to be of use are allowed, so that they are found and refused."""
    shortest, longest = float(FEWEST_FRAMES_A_CYCLE), len(scan.geometry) / 3
    if scan.times_s is None:
        return shortest, longest
    frame_s = float(np.median(np.diff(scan.times_s)))
    if frame_s <= 0 or np.diff(scan.times_s).min() < 0:
        raise InputError("The scan's frames are not in the order of their times. Export it again.")
    shortest = min(max(shortest, PERIODS_S[0] / frame_s), longest / 1.5)
    return shortest, max(min(longest, PERIODS_S[1] / frame_s), 1.5 * shortest)


def _require_cycles(cycles: float, source: str, way_out: str) -> None:
    if cycles < FEWEST_CYCLES:
        raise InputError(f"{source} {cycles:.0f} breaths, and a 4D image needs at least {FEWEST_CYCLES}. {way_out}")


def _remarks(breathing: Breathing) -> list[str]:
    notes = []
    if breathing.cycles() < FEW_CYCLES:
        notes.append(
            f"The scan holds only {breathing.cycles():.0f} breaths, so each phase is seen from few directions."
        )
    lengths = np.diff(np.flatnonzero(np.diff(breathing.phase) < 0))
    if unusual := np.count_nonzero(np.abs(np.log(lengths / np.median(lengths))) > np.log(UNUSUAL_LENGTH)):
        notes.append(
            f"{unusual} of {len(lengths)} breaths are far longer or shorter than the rest. Check the breathing plot."
        )
    return notes
