"""The planning 4DCT's breathing on the anatomy of the day."""

import numpy as np

from DoseReadyLib.arrays import BoolArray
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.volumes import Volume, steps_mm

PRIOR_MODES = 2
"""Depth and hysteresis."""
FAINTEST_MODE = 0.05
BLEND_MM = 6.0
EDGE_PERCENTILE = 90


def carried(from_mid: Volume, match: Match, nodes: Grid) -> Volume:
    """A field of the prior, at the same tissue on the day."""
    parts = [
        fields.warped(from_mid.with_values(from_mid.values[..., axis]), nodes, match.field, match.rigid).values
        for axis in range(3)
    ]
    return Volume(np.stack(parts, axis=-1) @ match.rigid[:3, :3].astype(np.float32), nodes)


def best_mixtures(measured: list[Volume], of_prior: list[Volume], observed: Volume) -> list[Volume]:
    """For each measured field, the mixture of the prior's that is most like it where observed, on the prior's nodes."""
    nodes = of_prior[0].grid
    fitted = fields.warped(observed, nodes).mask
    prior = np.array([field.values for field in of_prior])
    samples = prior[:, fitted].reshape(len(prior), -1)
    own = np.array([fields.on_nodes(field, nodes).values[fitted].ravel() for field in measured])
    modes = np.linalg.eigh(samples @ samples.T)[1][:, -PRIOR_MODES:]
    mixtures = np.linalg.lstsq(samples.T @ modes, own.T, rcond=FAINTEST_MODE)[0].T @ modes.T
    return [of_prior[0].with_values(values) for values in np.tensordot(mixtures, prior, 1)]


def extended(measured: list[Volume], of_prior: list[Volume], observed: Volume, seen: Volume) -> list[Volume]:
    """The measured fields where they were seen, and elsewhere the prior's breathing at the day's depth."""
    nodes = of_prior[0].grid
    share = np.clip(2 * fields.warped(seen, nodes).blurred(BLEND_MM).values - 0.9, 0, 1)[..., None]
    return [
        mixed.with_values(mixed.values + share * (fields.on_nodes(own, nodes).values - mixed.values))
        for own, mixed in zip(measured, best_mixtures(measured, of_prior, observed), strict=True)
    ]


def edges_in(image: Volume, seen: BoolArray) -> Volume:
    """A mask of where motion shows."""
    slopes = np.linalg.norm(np.gradient(image.values, *steps_mm(image.grid).tolist()), axis=0)
    return image.with_values(seen & (slopes > np.percentile(slopes[seen], EDGE_PERCENTILE)))
