"""The connected parts of a [z, y, x] mask, kept as runs along x.

A body has a hundred times fewer runs than voxels, so this takes a tenth of the time of an image of labels.
"""

import numpy as np

from DoseReadyLib.arrays import BoolArray, IntArray


class Parts:
    """Voxels join through their faces. Each figure is an array with one entry a part."""

    def __init__(self, mask: BoolArray, in_plane: bool = False) -> None:
        from scipy.sparse import coo_array, csgraph

        self._shape = _, height, width = mask.shape
        voxels, changes = mask.ravel(), np.empty(mask.size, bool)
        np.not_equal(voxels[1:], voxels[:-1], out=changes[1:])
        changes[::width] = True
        # Stretches of the mask, which are the runs, alternate with stretches of its background.
        self._cuts = np.flatnonzero(changes)
        self._lengths, self._is_run = np.diff(self._cuts, append=mask.size), voxels[self._cuts]
        self._starts = self._cuts[self._is_run]
        self._stops = self._starts + self._lengths[self._is_run]
        links = self._links(width, self._starts // width % height < height - 1)
        if not in_plane:
            links = np.hstack([links, self._links(width * height, np.True_)])
        graph = coo_array((np.ones(links.shape[1]), links), shape=(len(self._starts),) * 2)
        self.count, self._labels = csgraph.connected_components(graph, directed=False)

    def sizes(self) -> IntArray:
        return self._summed(self._stops - self._starts)

    def sizes_in(self, where: BoolArray) -> IntArray:
        before = np.searchsorted(np.flatnonzero(where), [self._starts, self._stops])
        return self._summed(before[1] - before[0])

    def touching(self, where: BoolArray) -> BoolArray:
        """Whether a part has a voxel in `where`."""
        return self._summed(np.logical_or.reduceat(where.ravel(), self._cuts)[self._is_run]) > 0

    def boxes(self) -> tuple[IntArray, IntArray]:
        """The first index, and one past the last, as [z y x, part]."""
        starts, stops = np.full((3, self.count), max(self._shape)), np.zeros((3, self.count), int)
        firsts, lasts = (np.unravel_index(voxels, self._shape) for voxels in (self._starts, self._stops - 1))
        for axis in range(3):
            np.minimum.at(starts[axis], self._labels, firsts[axis])
            np.maximum.at(stops[axis], self._labels, lasts[axis] + 1)
        return starts, stops

    def reaching_sides(self) -> BoolArray:
        """Whether a part reaches the edge of an axial plane."""
        starts, stops = self.boxes()
        return (starts[1:] == 0).any(axis=0) | np.equal(stops[1:].T, self._shape[1:]).any(axis=1)

    def mask(self, chosen: BoolArray) -> BoolArray:
        values = self._is_run.copy()
        values[self._is_run] = chosen[self._labels]
        return np.repeat(values, self._lengths).reshape(self._shape)

    def _links(self, offset: int, has_neighbour: BoolArray | np.bool_) -> IntArray:
        """The pairs of runs that overlap when the first is moved on by `offset` voxels."""
        firsts = np.searchsorted(self._stops, self._starts + offset, "right")
        counts = (np.searchsorted(self._starts, self._stops + offset) - firsts) * has_neighbour
        own = np.repeat(np.arange(len(counts)), counts)
        return np.array([own, (firsts + counts - counts.cumsum())[own] + np.arange(len(own))])

    def _summed(self, of_runs: np.ndarray) -> IntArray:
        return np.bincount(self._labels, of_runs, self.count).astype(int)
