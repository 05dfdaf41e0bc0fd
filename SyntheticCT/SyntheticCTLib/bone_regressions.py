"""A small forest that outlines bone, and a sum of curves, one for each feature, on either side of that outline."""

import numpy as np

from DoseReadyLib.arrays import BoolArray, FloatArray
from DoseReadyLib.threads import one_blas_thread
from SyntheticCTLib.methods.protocol import Fitted
from SyntheticCTLib.trees import Trees
from SyntheticCTLib.voxelwise import Rule, Samples, columns_of, has_arrays

TREES = 16
CERTAIN = 1000.0
"""Trees store whole numbers."""
KNOTS = 8
REWEIGHTINGS = 6
NOISE_HU = 10.0
REGRESSION_SAMPLES = 20_000


@one_blas_thread()
def fit(samples: Samples, seed: int) -> Fitted:
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(TREES, min_samples_leaf=5, max_features=0.4, n_jobs=-1, random_state=seed)
    forest.fit(samples.values, CERTAIN * samples.in_bone, samples.weights)
    sides = []
    for side in (~samples.in_bone, samples.in_bone):
        some = np.random.default_rng(seed).permutation(np.flatnonzero(side if side.any() else ~side))[
            :REGRESSION_SAMPLES
        ]
        sides.append(_regression(samples.values[some], samples.hu[some], samples.weights[some]))
    stacked = {name: np.array([side[name] for side in sides], np.float32) for name in sides[0]}
    return samples.fitted(Trees.from_estimators(forest.estimators_)._asdict() | stacked)


def rule_of(fitted: Fitted) -> Rule:
    trees, arrays = _trees(fitted), fitted.arrays

    def rule(values: FloatArray, where: BoolArray) -> tuple[FloatArray, FloatArray]:
        chance = trees.mean_output(np.ascontiguousarray(values))[:, 0] / CERTAIN
        outside, inside = (
            np.clip(_hinges(values, arrays["knots"][side]) @ arrays["slopes"][side], *arrays["limits_hu"][side])
            for side in (0, 1)
        )
        share = np.clip(3 * chance - 1, 0, 1)
        doubt_hu = np.clip(np.minimum(chance, 1 - chance), 0, 1) * np.abs(inside - outside)
        return outside + share * (inside - outside), doubt_hu + np.interp(chance, (0, 1), arrays["spread_hu"])

    return rule


def is_sound(fitted: Fitted, contrasts: int) -> bool:
    columns = columns_of(fitted)
    shapes = {
        "knots": (2, KNOTS, columns),
        "slopes": (2, (KNOTS + 1) * columns + 1),
        "limits_hu": (2, 2),
        "spread_hu": (2,),
    }
    return has_arrays(fitted, contrasts, shapes) and _trees(fitted).is_sound(columns, 1)


def _trees(fitted: Fitted) -> Trees:
    return Trees(*(fitted.arrays[name] for name in Trees._fields))


def _regression(values: FloatArray, hu: FloatArray, weights: FloatArray) -> dict[str, FloatArray]:
    """Least absolute error, by reweighted least squares."""
    knots = np.quantile(values, np.linspace(0, 1, KNOTS + 2)[1:-1], axis=0)
    terms, errors = _hinges(values, knots), np.ones(len(hu))
    for _ in range(REWEIGHTINGS):
        robust = weights / np.maximum(errors, NOISE_HU)
        weighted = terms.T * (robust / robust.sum())
        slopes = np.linalg.solve(weighted @ terms + 1e-4 * np.eye(len(weighted)), weighted @ hu)
        errors = np.abs(terms @ slopes - hu)
    limits_hu, spread_hu = np.array([hu.min(), hu.max()]), np.asarray(np.average(errors, weights=weights))
    return {"knots": knots, "slopes": slopes, "limits_hu": limits_hu, "spread_hu": spread_hu}


def _hinges(values: FloatArray, knots: FloatArray) -> FloatArray:
    columns = np.ascontiguousarray(values.T)
    return np.concatenate(
        [columns, *(np.maximum(columns - knot[:, None], 0) for knot in knots), np.ones_like(columns[:1])]
    ).T
