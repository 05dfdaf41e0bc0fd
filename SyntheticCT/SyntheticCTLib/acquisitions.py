"""What the names of MR contrasts mean: which images belong together, and what physics says they must show."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from DoseReadyLib import morphology
from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.cohort_files import stem
from DoseReadyLib.contrasts import ACQUISITIONS, CONTRASTS, FAT, IN_PHASE, OPPOSED_PHASE, T1, T2, UTE1, UTE2, WATER
from DoseReadyLib.errors import InputError
from DoseReadyLib.provenance import named, provenance_of

_SPELLINGS = {name.replace("-", ""): name for name in CONTRASTS} | {
    "t1w": T1,
    "t2w": T2,
    "in": IN_PHASE,
    "opp": OPPOSED_PHASE,
    "outofphase": OPPOSED_PHASE,
}
_SHOW_ANATOMY = ({T1}, {""}, {IN_PHASE}, {FAT, WATER}, {UTE2}, {UTE1}, {T2}, {WATER}, {OPPOSED_PHASE})
"""Best first: muscle and fat both well above the noise, and different from each other."""
_NEVER_BRIGHTER = ((UTE2, UTE1), (OPPOSED_PHASE, IN_PHASE), (FAT, IN_PHASE), (WATER, IN_PHASE))
SAMPLES = 20_000
NOISE_MISFIT = 0.015
MOST_MISFIT = 0.35
"""Real Dixon images keep their sums only roughly, because fat has several peaks and the echoes decay."""


def contrast_called(title: str) -> str:
    """The contrast that a file stem or a column such as "MR_in_phase" names, or nothing."""
    match = re.fullmatch(rf"mri?(?:dixon)?({'|'.join(_SPELLINGS)})", re.sub(r"[\W_]", "", title.lower()))
    return _SPELLINGS[match[1]] if match else ""


def contrast_names(mrs: Sequence[sitk.Image], stated: Sequence[str], trained: Sequence[str] | None) -> tuple[str, ...]:
    """What each MR is: as stated, or as its file is called, or else by its place among a model's `trained` names."""
    called = [contrast_called(stem(Path(provenance_of(mr).source))) for mr in mrs]
    given = checked_names(stated, len(mrs)) if stated else tuple(called)
    if trained is None:
        if len(given) > 1 and not all(given):
            raise InputError(
                "Without a model, several MRs need names. Give them in order, as in --contrasts fat,water."
            )
        return given
    # A name that the model does not know may stand for one of its unnamed contrasts.
    known = [name if name in trained else "" for name in given]
    if sum(bool(name) and name not in trained for name in given) > trained.count(""):
        raise InputError(
            f"The model was trained on {', '.join(name or 'an unnamed MR' for name in trained)}, but was given "
            f"{', '.join(name or 'an unnamed MR' for name in given)}. Give the contrasts that it was trained on."
        )
    left = [name for name in trained if not name or name not in known]
    for _ in range(sum(bool(name) and name not in trained for name in given)):
        left.remove("")
    names = tuple(name or ("" if its_own else left.pop(0)) for name, its_own in zip(known, given, strict=True))
    for mr, name, its_own in zip(mrs, names, given, strict=True):
        if name and not its_own:
            _require_no_other_name(mr, name, trained)
    return names


def _require_no_other_name(mr: sitk.Image, name: str, trained: Sequence[str]) -> None:
    """A word in a file's name is too weak to reorder by, as t2 may be a second visit, but not to go against."""
    words = re.split(r"[\W_]+", stem(Path(provenance_of(mr).source)))
    runs = {*words, *map("".join, itertools.pairwise(words))} - {"in"}
    hints = {_SPELLINGS[run] for run in runs if run in _SPELLINGS}
    if hints and name not in hints and (len(words) == 1 or hints & set(trained)):
        raise InputError(
            f"By its place the {named(mr, 'MR')} is the model's {name}, but its name says {min(hints)}. Give "
            f"{', '.join(one or 'an unnamed MR' for one in trained)}, or say what each MR is with --contrasts."
        )


def checked_names(names: Sequence[str], count: int) -> tuple[str, ...]:
    """One name for each of `count` images, empty where it is unknown."""
    if names and len(names) != count:
        raise InputError(f"There are {count} MR image(s) but {len(names)} contrast name(s). Name each image once.")
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"Two MR images are both called {repeated[0]}. Name each contrast once.")
    if [FAT] in ([names[n] for n in members] for members in acquisitions_in(names)):
        raise InputError("A Dixon fat image alone shows no muscle. Give its water or in-phase image with it.")
    return tuple(names) or ("",) * count


def acquisitions_in(names: Sequence[str]) -> list[list[int]]:
    """The positions of each acquisition's images, beginning with the acquisition that shows the anatomy best."""
    groups = [[n for n, name in enumerate(names) if name in acquisition] for acquisition in ACQUISITIONS]
    groups += [[n] for n, name in enumerate(names) if name not in CONTRASTS]

    def rank(members: list[int]) -> int:
        present = {names[n] for n in members}
        return next((n for n, needed in enumerate(_SHOW_ANATOMY) if needed <= present), len(_SHOW_ANATOMY))

    return sorted(filter(None, groups), key=rank)


def whole_signal(signals: Mapping[str, FloatArray]) -> FloatArray:
    """From one acquisition's images: fat and water together, with bone dark."""
    for name in (IN_PHASE, UTE2):
        if name in signals:
            return signals[name]
    if FAT in signals and WATER in signals:
        return signals[FAT] + signals[WATER]
    return functools.reduce(np.maximum, signals.values())


def share_of_acquisition(contrasts: Sequence[FloatArray], names: Sequence[str], number: int) -> FloatArray:
    """A Dixon image's fat fraction, or what is left of a UTE signal."""
    members = next(group for group in acquisitions_in(names) if number in group)
    return (contrasts[number] + 0.05) / (sum(contrasts[member] for member in members) + 0.1)


def require_true_names(signals: Mapping[str, FloatArray], body: BoolArray, spacing_zyx_mm: FloatArray) -> None:
    """Refuses one acquisition's images if they obey its physics far better under other names, or under none."""
    names = list(signals)
    slices = np.flatnonzero(body.any(axis=(1, 2)))
    slices = slices[:: max(len(slices) // 12, 1)]
    inner, deep = (morphology.eroded(body[slices], depth_mm, spacing_zyx_mm) for depth_mm in (2.0, 12.0))
    some = np.flatnonzero(inner)[:: max(int(inner.sum()) // SAMPLES, 1)]
    if not some.size:
        return
    values = [ndimage.uniform_filter(signals[name][slices], (1, 3, 3)).ravel()[some] for name in names]
    if any(np.array_equal(first, second) for first, second in itertools.combinations(values, 2)):
        raise InputError(f"Two of the MR images called {', '.join(names)} are the same. Give each contrast once.")
    misfits = {
        order: _misfit(dict(zip(order, values, strict=True)), deep.ravel()[some])
        for order in itertools.permutations(names)
    }
    best = min(misfits, key=misfits.__getitem__)
    if misfits[best] > MOST_MISFIT:
        raise InputError(
            f"The MR images called {', '.join(names)} do not fit together as those contrasts. Check their names and "
            "order, and that they come from one acquisition and were exported on one intensity scale."
        )
    if misfits[tuple(names)] > 1.5 * misfits[best] + NOISE_MISFIT:
        raise InputError(
            f"The MR images given as {', '.join(names)} look like {', '.join(best)}: they are in the wrong order, or "
            "not on one intensity scale. Reorder them, or name each one with --contrasts or in its file's name."
        )


def _misfit(values: Mapping[str, FloatArray], is_deep: BoolArray) -> float:
    """How far the images are from what their names imply, as a share of the signal."""
    brightest = functools.reduce(np.maximum, values.values())
    excesses = [np.maximum(values[a] - values[b], 0) for a, b in _NEVER_BRIGHTER if a in values and b in values]
    if FAT in values and WATER in values:
        sums = {IN_PHASE: values[WATER] + values[FAT], OPPOSED_PHASE: np.abs(values[WATER] - values[FAT])}
        excesses += [np.abs(values[name] - expected) for name, expected in sums.items() if name in values]
    misfit = sum(excess.mean() for excess in excesses) / brightest.mean()
    # There is more fat under the skin than deep in the body.
    for name, sign in ((FAT, 1), (WATER, -1)):
        if name in values and is_deep.any() and not is_deep.all():
            deep, shallow = (values[name][part].sum() / brightest[part].sum() for part in (is_deep, ~is_deep))
            misfit += max(sign * (deep - shallow), 0) / 2
    return float(misfit)
