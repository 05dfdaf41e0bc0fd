"""The scale of the counts, checked or found where rays pass beside the patient."""

from dataclasses import dataclass

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.errors import InputError
from ScatterCorrectionLib.scan import square_means
from ScatterCorrectionLib.scanners.recording import Recording

BLOCKS_A_SIDE = 48
THIN_BOW_TIE = 0.3
"""Of the air scan's maximum. Behind more of the bow-tie scatter weighs more, so those rays come second."""
MOST_SATURATED = 0.002
SCATTER_BESIDE_PATIENT = 0.05
DOUBTFUL_GAP, IMPOSSIBLE_LEVEL = 0.2, 1.5

_GIVE_AIR = "Give an air scan, or correct with a prior CT, before trusting the HU."


@dataclass(frozen=True)
class Brightest:
    level: float
    """Over the assumed air counts."""
    is_open_beam: bool
    """Many rays share it, as those beside the patient do. Few of those through the patient are near their brightest."""


def blocks_of(frame: FloatArray) -> FloatArray:
    return square_means(frame, max(min(frame.shape) // BLOCKS_A_SIDE, 1))


def brightest_of(blocks: FloatArray, saturated_share: float, air: FloatArray) -> Brightest:
    """From the `blocks_of` each frame's transmission."""
    thin, whole = _brightest(blocks[:, blocks_of(air) >= THIN_BOW_TIE * air.max()]), _brightest(blocks)
    if saturated_share > MOST_SATURATED:
        return Brightest(thin.level, False)
    return whole if whole.is_open_beam and not thin.is_open_beam else thin


def _brightest(values: FloatArray) -> Brightest:
    top = float(np.percentile(values, 99.5))
    plateau, slope = values[values >= 0.92 * top], values[(values >= 0.76 * top) & (values < 0.92 * top)]
    is_open_beam = len(plateau) >= max(0.01 * values.size, len(slope))
    return Brightest(float(np.median(plateau)) if is_open_beam else top, is_open_beam)


def checked_level(recording: Recording, found: Brightest) -> tuple[float, tuple[str, ...]]:
    """The factor on the air counts, and notes, where the files give the exposures."""
    if recording.air and found.level > IMPOSSIBLE_LEVEL:
        raise InputError(
            f'Parts of "{recording.frames.source}" are {found.level:.1f} times as bright as the air scan '
            f'"{recording.air.source}" allows. Give one with the same filter, and with nothing in the beam.'
        )
    if found.level > 1 + DOUBTFUL_GAP or (found.is_open_beam and found.level < 1 - DOUBTFUL_GAP):
        return 1.0, (f"The brightest rays have {found.level:.0%} of the air calibration's signal. Check that it fits.",)
    return 1.0, ()


def matched_level(found: Brightest) -> tuple[float, tuple[str, ...]]:
    """With an air scan of unknown exposure."""
    unknown = "The air scan's exposure cannot be set against the scan's, so"
    if found.is_open_beam and abs(found.level - 1) <= SCATTER_BESIDE_PATIENT:
        return 1.0, ()
    if found.is_open_beam:
        return found.level, (f"{unknown} it is scaled by {found.level:.3g}, to match the rays beside the patient.",)
    if found.level > 1 + DOUBTFUL_GAP:
        return found.level, (
            f"{unknown} it is scaled by {found.level:.3g}, to match the brightest rays. HU may be low.",
        )
    return 1.0, (f"{unknown} the two are taken as equal. If they are not, the HU are wrong.",)


def estimated_level(recording: Recording, found: Brightest) -> tuple[float, tuple[str, ...]]:
    """Without any air scan, in counts."""
    if found.is_open_beam:
        return found.level, (
            "There is no air scan, so the scale comes from the rays beside the patient. A bow-tie that the scanner "
            "has not divided out stays in the image.",
        )
    mas = recording.frames.mas
    customary = 0.0 if mas is None else recording.customary_air_counts_per_mas * float(np.median(mas))
    basis = "the customary counts per mAs" if customary > found.level else "the brightest rays"
    return max(customary, found.level), (
        f"There is no air scan and no even, unsaturated beam beside the patient, so the scale is a guess from {basis}. "
        + _GIVE_AIR,
    )
