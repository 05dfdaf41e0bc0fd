"""Training examples that wait on disk, so that a cohort's size does not set the memory needed."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ScatterCorrectionLib.scatter.forms import Examples

MAPPED_PATIENTS = 4


class StoredExamples(Sequence[Examples]):
    """Each patient's, mapped from a new folder when they are asked for."""

    def __init__(self, patients: Iterable[Examples], folder: Path) -> None:
        folder.mkdir()
        self._stored: list[tuple[Path, np.dtype[Any]]] = []
        self._mapped = functools.lru_cache(MAPPED_PATIENTS)(_mapped)
        for number, examples in enumerate(patients):
            arrays = vars(examples)
            frame = np.dtype([(name, values.dtype, values.shape[1:]) for name, values in arrays.items()])
            np.rec.fromarrays(list(arrays.values()), frame).tofile(path := folder / str(number))
            self._stored.append((path, frame))

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: Any) -> Any:
        return self._mapped(*self._stored[index])


def _mapped(path: Path, frame: np.dtype[Any]) -> Examples:
    frames = np.asarray(np.memmap(path, frame, "c"))
    return Examples(*(frames[name] for name in frame.names or ()))
