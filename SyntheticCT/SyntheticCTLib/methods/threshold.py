"""Rules from the physics of Dixon and dual-UTE images. Nothing is learned."""

import numpy as np
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.contrasts import FAT, IN_PHASE, UTE1, UTE2, WATER
from DoseReadyLib.errors import InputError
from DoseReadyLib.images import AIR_HU
from SyntheticCTLib.methods.protocol import Fitted, Prediction
from SyntheticCTLib.preparation import BRIGHTER_TISSUE, DARKER_TISSUE, PreparedMr, soft_level
from SyntheticCTLib.tissues import LUNG_HU, TISSUE_HU, Tissue, classify, lungs, tissue_hu

FAT_FRACTIONS = (0.05, 0.9)
"""Of muscle and of adipose tissue."""
CORTEX_HU = 1500.0
CORTEX_SIGNAL = 0.5
"""Pure cortex at the ultrashort echo, as a share of soft tissue: a quarter of the protons, but a short T1."""
BONE_DECAY = 0.08
"""R2* above soft tissue's at which bone begins, times the gap between the echoes: 0.035/ms for 2.3 ms, as at 3 T."""
AIR_SIGNAL = 0.22
"""Below this share of soft tissue at the ultrashort echo, a voxel is mostly air."""
SMOOTHING_MM = 0.6


def predict(mr: PreparedMr, fitted: Fitted) -> Prediction:
    fat_fraction, has_ute = _fat_fraction(mr), {UTE1, UTE2} <= set(mr.names)
    if fat_fraction is None and not has_ute:
        raise InputError(
            f"The threshold method needs Dixon images ({FAT} and {WATER}), dual-UTE images ({UTE1} and {UTE2}) "
            f"or both, but has {', '.join(name or 'an unnamed MR' for name in mr.names)}. "
            "Name them with --contrasts, or use bulk."
        )
    notes = ["The threshold method cannot know this patient's densities, and does not recognise metal."]
    soft_and_fat_hu = (TISSUE_HU[Tissue.SOFT], TISSUE_HU[Tissue.FAT])
    if fat_fraction is None:
        hu: FloatArray = np.interp(mr.anatomy, (1.3 * DARKER_TISSUE, BRIGHTER_TISSUE), soft_and_fat_hu)
        notes.append("Without Dixon images, bright tissue was taken as fat.")
    else:
        hu = np.interp(fat_fraction, FAT_FRACTIONS, soft_and_fat_hu)
    if has_ute:
        hu = _with_bone_and_air(hu, mr)
        notes.append("Teeth give little signal even in UTE images, and are written too light.")
    else:
        tissues = classify(mr)
        hu = np.where(np.isin(tissues, (Tissue.SOFT, Tissue.FAT)), hu, tissue_hu(tissues))
        hu[lungs(mr)] = LUNG_HU
        notes.append(
            "Without UTE images, bone and gas were told apart by shape alone. The skull, and thin or spongy bone, "
            "are often written as soft tissue or fat."
        )
    return Prediction(np.where(mr.body, hu, AIR_HU).astype(np.float32), tuple(notes))


def _fat_fraction(mr: PreparedMr) -> FloatArray | None:
    signals = {name: _denoised(mr, name) for name in (FAT, WATER, IN_PHASE) if name in mr.names}
    if len(signals) < 2:
        return None
    whole = signals[FAT] + signals[WATER] if FAT in signals and WATER in signals else signals[IN_PHASE]
    # Where there is hardly any signal, noise alone would give a half.
    return (signals[FAT] if FAT in signals else whole - signals[WATER]) / np.maximum(whole, DARKER_TISSUE)


def _with_bone_and_air(soft_hu: FloatArray, mr: PreparedMr) -> FloatArray:
    """What the first echo has beyond the second comes from bone. What neither has is air."""
    first, second = _denoised(mr, UTE1), _denoised(mr, UTE2)
    is_soft = mr.body & (np.abs(second / soft_level(second[mr.body]) - 1) < 0.2)
    # Scaling each echo to its own soft tissue takes out that tissue's slow decay.
    first, second = (echo / np.median(echo[is_soft if is_soft.any() else mr.body]) for echo in (first, second))
    lost = np.maximum(first - second * np.exp(BONE_DECAY), 0) / CORTEX_SIGNAL
    # Where the two parts add up to more than a voxel, the slow one is bright marrow.
    bone = lost / np.maximum(lost + second, 1)
    lung = lungs(mr)
    # Lung decays as quickly as bone does.
    bone[morphology.grown(lung, (1, 1, 1))] = 0
    is_air = lung | (first < AIR_SIGNAL) | ~mr.body
    first = _without_noise(first, mr.body)
    bone[is_air] = 0
    tissue = np.where(bone > 0, second + bone, first)
    air = np.clip(1 - tissue, 0, 1) * morphology.grown(is_air, (1, 1, 1))
    return soft_hu + bone * (CORTEX_HU - soft_hu) + air * (AIR_HU - soft_hu)


def _without_noise(magnitude: FloatArray, body: BoolArray) -> FloatArray:
    """Noise adds to a magnitude image in squares, and the air round the patient shows how much."""
    air = magnitude[~body]
    return np.sqrt(np.maximum(magnitude**2 - (np.median(air) ** 2 if air.size else 0), 0))


def _denoised(mr: PreparedMr, name: str) -> FloatArray:
    return ndimage.gaussian_filter(mr.contrast(name), SMOOTHING_MM / mr.spacing_zyx_mm)
