"""Tissue classes by Bayes' rule: each is a range of HU, with a prior and a Gaussian mixture over the MR's features."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from DoseReadyLib.arrays import FloatArray
from SyntheticCTLib.mixtures import Mixture, estimated_hu, tissue_classes, typical_hu
from SyntheticCTLib.settings import TrainingSettings
from SyntheticCTLib.voxelwise import Samples


@dataclass(frozen=True)
class ClassModel:
    arrays: Mapping[str, FloatArray]

    @classmethod
    def fit(cls, values: FloatArray, samples: Samples, settings: TrainingSettings) -> "ClassModel":
        classes = tissue_classes(samples.hu)
        mixture, owners = Mixture.by_class(values, samples.weights, classes, settings.voxels.components, settings.seed)
        each = np.arange(classes.max() + 1)[:, None]
        typical = typical_hu((classes == each) * samples.weights, samples.hu)
        return cls(mixture._asdict() | typical | {"members": (owners == each).astype(np.float32)})

    def posteriors(self, values: FloatArray) -> FloatArray:
        """A row for each class, in the order of HU."""
        return self.arrays["members"] @ Mixture.stored_in(self.arrays).posteriors(values)

    def hu(self, posteriors: FloatArray) -> tuple[FloatArray, FloatArray]:
        return estimated_hu(posteriors, self.arrays["hu"], self.arrays["spread_hu"])

    def shapes(self, columns: int) -> dict[str, tuple[int, ...]]:
        classes, components = self.arrays["members"].shape
        own = {"members": (classes, components), "hu": (classes,), "spread_hu": (classes,)}
        return Mixture.shapes(components, columns) | own

    def is_sound(self) -> bool:
        members = self.arrays["members"]
        return Mixture.stored_in(self.arrays).is_sound() and bool(
            (members >= 0).all() and (members.sum(axis=0) == 1).all()
        )
