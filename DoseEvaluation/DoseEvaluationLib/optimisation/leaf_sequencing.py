"""From a map of fluence to a sliding window that delivers it."""

import numpy as np

from DoseEvaluationLib.photon_plan import LeafLayer
from DoseReadyLib.arrays import FloatArray

LEAF_WIDTH_MM = 5.0
LEAF_BOUNDARIES_MM = np.arange(-40, 41) * LEAF_WIDTH_MM
CONTROL_POINTS = 101
LEAST_GAP_MM = 0.6
"""Moving leaves must not touch."""
BEHIND_JAW_MM = 5.0
RAMP_MM = 1.0
"""On either side of a bixel's edge, over which the fluence changes."""
TRANSIT = 0.5
"""The MU that leaves at full speed take to cross the field, against the highest fluence."""


def sliding_window(fluence_mu: FloatArray, x_edges_mm: FloatArray, first_leaf: int) -> tuple[float, LeafLayer]:
    """The beam's MU, and its leaves at evenly spaced control points. Rows of the fluence are pairs of leaves.

    Both leaves of a pair sweep towards +x, one of them always at full speed, and a place gets the MU that pass between
    the two. Pairs wait behind the jaws before and after their sweep, for as long as keeps neighbours in step.
    """
    start_mm, end_mm = x_edges_mm[0] - BEHIND_JAW_MM, x_edges_mm[-1] + BEHIND_JAW_MM
    places_mm = np.concatenate([[start_mm], np.add.outer(x_edges_mm, (-RAMP_MM, RAMP_MM)).ravel(), [end_mm]])
    wanted_mu = np.pad(np.repeat(fluence_mu, 2, axis=1), ((0, 0), (2, 2)))
    falls_mu = np.maximum(-np.diff(wanted_mu, axis=1, prepend=0), 0)
    opened_mu = np.cumsum(falls_mu, axis=1) + TRANSIT * fluence_mu.max() * (places_mm - start_mm) / (end_mm - start_mm)
    total_mu = float(opened_mu.max())
    opened_mu += (total_mu - opened_mu[:, -1:]) / 2
    times_mu = np.linspace(0, total_mu, CONTROL_POINTS)
    positions_mm = np.full((CONTROL_POINTS, 2, len(LEAF_BOUNDARIES_MM) - 1), start_mm)
    for row in np.flatnonzero(fluence_mu.any(axis=1)):
        for bank, passing_mu in enumerate((opened_mu[row] + wanted_mu[row], opened_mu[row])):
            positions_mm[:, bank, first_leaf + row] = np.interp(times_mu, passing_mu, places_mm)
    lacking_mm = np.maximum(LEAST_GAP_MM - np.diff(positions_mm, axis=1), 0)
    positions_mm += lacking_mm * np.array([-0.5, 0.5])[:, None]
    return total_mu, LeafLayer("x", LEAF_BOUNDARIES_MM, positions_mm.round(2))
