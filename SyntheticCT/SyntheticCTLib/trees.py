"""Regression trees as plain arrays, so that they are stored without pickling and run without scikit-learn."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from DoseReadyLib.arrays import FloatArray, IntArray


class Trees(NamedTuple):
    """A link is a node's number or, if negative, the complement of a leaf's. Links lead only to later nodes."""

    roots: IntArray
    feature: IntArray
    threshold: FloatArray
    links: IntArray
    """For each node, the links for a value at most and above the threshold."""
    leaves: IntArray

    @classmethod
    def from_estimators(cls, estimators: Sequence[Any]) -> "Trees":
        """From scikit-learn's trees, whose outputs are rounded to 16-bit integers."""
        roots, features, thresholds, links, leaves = [], [], [], [], []
        nodes_so_far = leaves_so_far = 0
        for tree in (estimator.tree_ for estimator in estimators):
            splits = tree.children_left >= 0
            link = np.where(splits, nodes_so_far + np.cumsum(splits) - 1, ~(leaves_so_far + np.cumsum(~splits) - 1))
            roots.append(link[0])
            features.append(tree.feature[splits])
            thresholds.append(tree.threshold[splits])
            links.append(link[np.c_[tree.children_left[splits], tree.children_right[splits]]])
            leaves.append(np.rint(tree.value[~splits, :, 0]).clip(-32768, 32767))
            nodes_so_far, leaves_so_far = nodes_so_far + splits.sum(), leaves_so_far + (~splits).sum()
        return cls(
            np.array(roots, np.int32),
            np.concatenate(features).astype(np.uint16),
            np.concatenate(thresholds).astype(np.float32),
            np.concatenate(links).astype(np.int32),
            np.concatenate(leaves).astype(np.int16),
        )

    def is_sound(self, feature_count: int, output_count: int) -> bool:
        """Whether every walk ends, and stays inside the arrays. The compiled walk checks nothing."""
        nodes, targets = len(self.feature), np.r_[self.roots.ravel(), self.links.ravel()]
        return bool(
            [array.dtype.name for array in self] == ["int32", "uint16", "float32", "int32", "int16"]
            and [array.shape for array in self[1:4]] == [(nodes,), (nodes,), (nodes, 2)]
            and self.roots.ndim == 1
            and len(self.roots) > 0
            and self.leaves.shape[1:] == (output_count,)
            and (self.feature < feature_count).all()
            and ((targets >= -len(self.leaves)) & (targets < nodes)).all()
            and ((self.links < 0) | (self.links > np.arange(nodes)[:, None])).all()
        )

    def mean_output(self, values: FloatArray, trim: float = 0.0) -> FloatArray:
        """The mean over the trees, without the share `trim` of them at either end by their middle output."""
        return self._mean(_walk(values, self.roots, self.feature, self.threshold, self.links), trim)

    def mean_and_spread(self, values: FloatArray, trim: float) -> tuple[FloatArray, FloatArray]:
        """Also the trees' mean distance from that mean, in the middle output."""
        reached, middle = _walk(values, self.roots, self.feature, self.threshold, self.links), self.leaves.shape[1] // 2
        mean = self._mean(reached, trim)
        return mean, np.abs(self.leaves[:, middle][reached] - mean[:, middle, None]).mean(axis=1)

    def _mean(self, reached: IntArray, trim: float) -> FloatArray:
        if left_out := int(trim * len(self.roots)):
            ranked = np.sort(
                self.leaves[:, self.leaves.shape[1] // 2][reached].astype(np.int64) << 32 | reached, axis=1
            )
            reached = ranked[:, left_out:-left_out].astype(np.int32)
        return _mean_of_leaves(reached, self.leaves)


@njit(cache=True, nogil=True)
def _walk(values: FloatArray, roots: IntArray, feature: IntArray, threshold: FloatArray, links: IntArray) -> IntArray:
    """The leaf that each sample reaches in each tree."""
    count = len(values)
    reached = np.empty((count, len(roots)), np.int32)
    at, walking = np.empty(count, np.int32), np.empty(count, np.uint32)
    for tree, root in enumerate(roots):
        for n in range(count):
            at[n], walking[n] = root, n
        left = count if root >= 0 else 0
        # One level for all samples at a time: the steps do not wait for each other, and nothing branches.
        while left:
            still = 0
            for position in range(left):
                sample = walking[position]
                node = np.uint32(at[sample])
                link = links[node, np.uint32(values[sample, feature[node]] > threshold[node])]
                at[sample] = link
                walking[np.uint32(still)] = sample
                still += link >= 0
            left = still
        for n in range(count):
            reached[n, tree] = ~at[n]
    return reached


@njit(cache=True, nogil=True)
def _mean_of_leaves(reached: IntArray, leaves: IntArray) -> FloatArray:
    means = np.zeros((len(reached), leaves.shape[1]), np.float32)
    share = np.float32(1 / reached.shape[1])
    for n in range(len(reached)):
        for leaf in reached[n]:
            for output in range(leaves.shape[1]):
                means[n, output] += share * leaves[np.uint32(leaf), output]
    return means
