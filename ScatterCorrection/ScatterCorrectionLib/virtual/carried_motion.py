"""The planning 4DCT's breathing on the anatomy of the day."""

import numpy as np

from DoseReadyLib.arrays import BoolArray
from ScatterCorrectionLib.geometry import Grid
from ScatterCorrectionLib.virtual import fields
from ScatterCorrectionLib.virtual.deformation import Match
from ScatterCorrectionLib.virtual.volumes import Volume

PRIOR_MODES = 2
"""Depth and hysteresis."""
BLEND_MM = 6.0


def carried(from_mid: Volume, match: Match, nodes: Grid) -> Volume:
    """A field of the prior, at the same tissue on the day."""
    parts = [
        fields.warped(from_mid.with_values(from_mid.values[..., axis]), nodes, match.field, match.rigid).values
        for axis in range(3)
    ]
    return Volume(np.stack(parts, axis=-1) @ match.rigid[:3, :3].astype(np.float32), nodes)


def extended(measured: list[Volume], of_prior: list[Volume], observed: Volume, seen: Volume) -> list[Volume]:
    """The measured fields where they were seen, and elsewhere the mixture of the prior's that best fits them."""
    nodes = of_prior[0].grid
    own, prior = (np.array([fields.on_nodes(f, nodes).values for f in group]) for group in (measured, of_prior))
    fitted: BoolArray = fields.warped(observed, nodes).mask
    samples = prior[:, fitted].reshape(len(prior), -1)
    modes = np.linalg.eigh(samples @ samples.T)[1][:, -min(PRIOR_MODES, len(prior) - 1) :]
    mixtures = np.linalg.lstsq(samples.T @ modes, own[:, fitted].reshape(len(own), -1).T, rcond=0.05)[0].T @ modes.T
    share = np.minimum(2 * fields.warped(seen, nodes).blurred(BLEND_MM).values, 1)[..., None]
    blended = share * own + (1 - share) * np.tensordot(mixtures, prior, 1)
    return [of_prior[0].with_values(values) for values in blended]
