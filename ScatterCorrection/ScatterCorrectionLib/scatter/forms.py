"""ScatterNet's two forms: what each is shown, what it learns to give, and how that corrects a scan."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from DoseReadyLib import progress
from DoseReadyLib.arrays import FloatArray, IntArray
from ScatterCorrectionLib.scan import Scan
from ScatterCorrectionLib.scatter import removal
from ScatterCorrectionLib.scatter.coarse import CoarseScan, Resizer, blocks_of, resized
from ScatterCorrectionLib.scatter.hardening import Hardening
from ScatterCorrectionLib.scatter.preview import depths_in
from ScatterCorrectionLib.scatter.settings import KernelSettings
from ScatterCorrectionLib.scatter.superposition import KERNEL_SHAPE, scatter_in
from ScatterCorrectionLib.scatter.tissue_level import calibrated

SMALL_SHAPE, FULL_SHAPE = (64, 64), (512, 512)
REMAINDER_UNIT = 0.2
"""Makes the small form's two outputs alike in size."""
MOST_LEVERAGE = 3.0
"""Rays with more scatter to primary than this would otherwise be all that a network learns from."""
LEAST_SCATTER_RATIO = 0.05

Network = Callable[[FloatArray], FloatArray]
"""From inputs to outputs, both [frame, channel, row, column]."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Each is [frame, channel, row, column]."""

    inputs: FloatArray
    targets: FloatArray
    leverages: FloatArray
    """What an error of 1 in an output does to the corrected line integral."""


class SmallForm:
    """Gives the scatter as a ratio to the kernels' estimate, and what then remains to take off the line integral,
    which is mostly bone's. Both are smooth, and the scan's own pixels keep their detail."""

    inputs, outputs, shape, batch, central_share = 4, 2, SMALL_SHAPE, 16, 1.0
    is_cropped = False
    """It is always shown whole frames, as scatter comes from all of the field."""

    def examples(self, scan: Scan, corrected: Scan, scatter: FloatArray, frames: IntArray) -> Examples:
        coarse, by_kernels, inputs = self._shown(scan)
        scatter = resized(scatter, self.shape)
        measured = removal.primary_line_integrals(coarse, scatter)
        by_water_alone = removal.corrected(scan, scatter, Hardening.of(scan))
        remainder = resized(by_water_alone.line_integrals - corrected.line_integrals, self.shape)
        leverage = np.minimum(by_kernels * np.exp(measured) / coarse.air, MOST_LEVERAGE)
        targets = np.stack([scatter / by_kernels - 1, remainder / REMAINDER_UNIT], axis=1)
        leverages = np.stack([leverage, np.full_like(leverage, REMAINDER_UNIT)], axis=1)
        return Examples(inputs[frames], targets[frames], leverages[frames])

    def corrected(self, scan: Scan, network: Network, is_unlike: bool = False) -> Scan:
        with progress.stage("", 0.0, 0.6):
            _, by_kernels, inputs = self._shown(scan, is_unlike)
            outputs = network(inputs)
        with progress.stage("", 0.6, 1.0):
            scatter = by_kernels * np.maximum(1 + outputs[:, 0], LEAST_SCATTER_RATIO)
            return removal.corrected(scan, scatter, Hardening.of(scan), REMAINDER_UNIT * outputs[:, 1])

    def _shown(self, scan: Scan, is_unlike: bool = False) -> tuple[CoarseScan, FloatArray, FloatArray]:
        coarse = CoarseScan.of(scan, self.shape)
        small = coarse.resized(KERNEL_SHAPE)
        depths_mm = depths_in(small)
        # Another scanner may have a grid, so there the kernels first find their strength.
        tissue_hu = KernelSettings.deep_tissue_hu
        strength = calibrated(coarse, depths_mm, Hardening.of(scan), tissue_hu)[0] if is_unlike else 1.0
        by_kernels = resized(scatter_in(small, depths_mm, strength), self.shape)
        channels = (
            np.log(coarse.air / coarse.signal) / 2 - 1,
            np.broadcast_to(np.log(coarse.air) + 1, by_kernels.shape),
            4 * np.minimum(by_kernels / coarse.signal, 1.5) - 1,
            resized(depths_mm, self.shape) / 80,
        )
        return coarse, by_kernels, np.stack(channels, axis=1)


class FullForm:
    """As Schmitz et al. (2023) have it: from the raw line integrals alone to the corrected ones."""

    inputs, outputs, shape, batch, central_share = 1, 1, FULL_SHAPE, 4, 0.25
    is_cropped = True

    def examples(self, scan: Scan, corrected: Scan, scatter: FloatArray, frames: IntArray) -> Examples:
        raw = scan.line_integrals[frames]
        added = resized(corrected.line_integrals[frames] - raw, self.shape)[:, None]
        return Examples(self._shown(raw), added, np.ones_like(added))

    def corrected(self, scan: Scan, network: Network, is_unlike: bool = False) -> Scan:
        line_integrals, resizer = scan.line_integrals.copy(), Resizer(self.shape, scan.geometry.shape)
        for block in progress.each(blocks_of(len(line_integrals))):
            for frame, (added,) in zip(block, network(self._shown(line_integrals[block])), strict=True):
                line_integrals[frame] += resizer.frame(added)
        return removal.as_corrected(scan, line_integrals)

    def _shown(self, line_integrals: FloatArray) -> FloatArray:
        return resized(line_integrals, self.shape)[:, None] / 2 - 1


FORMS: dict[str, SmallForm | FullForm] = {"small": SmallForm(), "full": FullForm()}
