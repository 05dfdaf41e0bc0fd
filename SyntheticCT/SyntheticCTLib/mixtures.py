"""Gaussian mixtures as plain arrays, and the step from probabilities to a CT number."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numba import njit

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray, IntArray

CLASS_BORDERS_HU = (-900, -650, -350, -160, -85, -40, 10, 42, 100, 220, 450, 750, 1100, 1450)
"""Air, lung, their edges, fat, soft tissues, and bone from marrow to the densest cortex."""
LEAST_CLASS_SAMPLES = 30
SAMPLES_PER_COMPONENT = 600
VARIANCE_FLOOR = 0.06
"""In standardised features. It keeps a component from fitting one patient's own tissue."""
TRIM = 0.3
"""The share of probability left out at either end. A small chance of bone would otherwise raise all soft tissue."""


class Mixture(NamedTuple):
    log_weights: FloatArray
    means: FloatArray
    covariances: FloatArray

    @classmethod
    def by_class(
        cls, values: FloatArray, weights: FloatArray, classes: IntArray, most_per_class: int, seed: int
    ) -> tuple["Mixture", IntArray]:
        """Some components for each class, so that rare tissues get their share, and the class of each component."""
        random, parts, owners = np.random.default_rng(seed), [], []
        for one in progress.each(range(classes.max() + 1)):
            members = np.flatnonzero(classes == one)
            some = random.permutation(members)[: SAMPLES_PER_COMPONENT * most_per_class]
            count = min(most_per_class, len(some) // 100 + 1)
            shares = _memberships(values[some], count, seed) * weights[some]
            parts.append(cls.of_members(values[some], shares * (weights[members].sum() / shares.sum())))
            owners += [one] * count
        return cls(*map(np.concatenate, zip(*parts, strict=True))), np.array(owners, np.int32)

    @classmethod
    def of_members(cls, values: FloatArray, memberships: FloatArray) -> "Mixture":
        """The maximisation step for weighted samples, which scikit-learn's mixtures do not take."""
        totals = memberships.sum(axis=1, dtype=float) + 1e-6
        means = memberships @ values / totals[:, None]
        columns = values.shape[1]
        first, second = np.triu_indices(columns)
        moments = np.empty((len(totals), columns, columns))
        moments[:, first, second] = moments[:, second, first] = memberships @ (values[:, first] * values[:, second])
        covariances = moments / totals[:, None, None] - means[:, :, None] * means[:, None]
        return cls(np.log(totals), means, covariances + VARIANCE_FLOOR * np.eye(columns))

    @classmethod
    def stored_in(cls, arrays: Mapping[str, FloatArray]) -> "Mixture":
        return cls(*(arrays[name] for name in cls._fields))

    def posteriors(self, values: FloatArray) -> FloatArray:
        """A row for each component and a column for each voxel. All exponents come from one matrix product."""
        precisions = np.linalg.inv(self.covariances.astype(float))
        linear = np.einsum("kij,kj->ki", precisions, self.means)
        constant = self.log_weights - ((linear * self.means).sum(axis=1) - np.linalg.slogdet(precisions)[1]) / 2
        first, second = np.triu_indices(values.shape[1])
        quadratic = precisions[:, first, second] * np.where(first == second, -0.5, -1.0)
        columns = np.ascontiguousarray(values.T, np.float32)
        terms = np.concatenate([*(row * columns[n:] for n, row in enumerate(columns)), columns])
        return normalised(np.c_[quadratic, linear].astype(np.float32) @ terms + constant.astype(np.float32)[:, None])

    def is_sound(self) -> bool:
        return bool((np.linalg.eigvalsh(self.covariances) > 0).all())

    @staticmethod
    def shapes(components: int, columns: int) -> dict[str, tuple[int, ...]]:
        return {
            "log_weights": (components,),
            "means": (components, columns),
            "covariances": (components, columns, columns),
        }


def _memberships(values: FloatArray, components: int, seed: int) -> FloatArray:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    with warnings.catch_warnings():
        # Later steps only polish the likelihood, and do not lower the CT's error.
        warnings.simplefilter("ignore", ConvergenceWarning)
        mixture = GaussianMixture(components, reg_covar=VARIANCE_FLOOR, max_iter=12, tol=0.01, random_state=seed)
        return mixture.fit(values).predict_proba(values).T


def normalised(exponents: FloatArray) -> FloatArray:
    """Probabilities down each column, none so small that it slows the processor's arithmetic."""
    odds = np.exp(np.maximum(exponents - exponents.max(axis=0), -30))
    return odds / odds.sum(axis=0)


def tissue_classes(hu: FloatArray) -> IntArray:
    """Numbered from 0 in the order of HU. A class that hardly occurs joins the nearest that does."""
    classes = np.digitize(hu, CLASS_BORDERS_HU)
    counts = np.bincount(classes)
    kept = np.flatnonzero(counts >= min(LEAST_CLASS_SAMPLES, counts.max()))
    return np.abs(classes[:, None] - kept).argmin(axis=1)


def typical_hu(memberships: FloatArray, hu: FloatArray) -> dict[str, FloatArray]:
    """For each row of weights over the samples, their median HU and mean distance from it."""
    order = np.argsort(hu)
    shares = memberships[:, order] / memberships.sum(axis=1, keepdims=True)
    medians = hu[order][(np.cumsum(shares, axis=1) >= 0.5).argmax(axis=1)]
    return {"hu": medians, "spread_hu": (shares * np.abs(hu[order] - medians[:, None])).sum(axis=1)}


def estimated_hu(probabilities: FloatArray, hu: FloatArray, spread_hu: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The trimmed mean over the classes, and its expected error. `hu` has a value, or a row, for each class."""
    values = np.broadcast_to(hu.astype(np.float32).reshape(len(hu), -1), probabilities.shape)
    estimate = _trimmed_means(probabilities.astype(np.float32), values)
    return estimate, (
        probabilities * np.sqrt((values - estimate) ** 2 + spread_hu.astype(np.float32)[:, None] ** 2)
    ).sum(axis=0)


@njit(cache=True, nogil=True)
def _trimmed_means(probabilities: FloatArray, values: FloatArray) -> FloatArray:
    classes, voxels = probabilities.shape
    means, order = np.empty(voxels, np.float32), np.empty(classes, np.int64)
    for voxel in range(voxels):
        count = 0
        for one in range(classes):
            if probabilities[one, voxel] > 1e-3:
                at = count
                while at and values[order[at - 1], voxel] > values[one, voxel]:
                    order[at] = order[at - 1]
                    at -= 1
                order[at] = one
                count += 1
        below = total = kept = 0.0
        for position in range(count):
            above = below + probabilities[order[position], voxel]
            share = max(min(above, 1 - TRIM) - max(below, TRIM), 0.0)
            below, total, kept = above, total + share * values[order[position], voxel], kept + share
        means[voxel] = total / kept
    return means
