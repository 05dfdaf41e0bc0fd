"""One image and a displacement for each phase, fitted together to the projections.

All the frames then count towards the image, so it has no streaks. The displacements follow the optical flow between
the image and each phase's back-projected residual. Arrays are in the projector's own layout.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from DoseReadyLib.arrays import FloatArray
from ScatterCorrectionLib.reconstruction.frame_fit import FrameFit, best_step
from ScatterCorrectionLib.reconstruction.warping import inverted, resized, warped

FLATNESS = 0.3
"""Of the mean squared gradient. Where the image has less, it says little about motion, and the flow is damped."""
MOMENTUM = 0.6
NEIGHBOURS_SHARE = 0.2
"""Of each neighbouring phase in a phase's flow. They are seen from other directions, and breathing is smooth."""


class MovingImage:
    """Phase p is `warped(image, fields[p])`."""

    def __init__(self, image: FloatArray, fields: FloatArray, box_mm: FloatArray) -> None:
        self.image, self.fields, self._box_mm = image, fields, box_mm
        self.inverses = [inverted(field) for field in fields]
        self._last_move = np.zeros_like(fields)

    def phase(self, index: int) -> FloatArray:
        return warped(self.image, self.fields[index])

    def improve(self, fits: Sequence[FrameFit], motion_smoothing_mm: float | None = None) -> None:
        """One step of descent in the image, and in the motion if a smoothing is given for it."""
        change, residuals, flows, gradients = np.zeros_like(self.image), [], [], []
        for index, fit in enumerate(fits):
            phase = self.phase(index)
            own, residual = fit.descent(phase)
            change += warped(own, self.inverses[index])
            residuals.append(residual)
            if motion_smoothing_mm:
                gradients.append(np.array(np.gradient(phase, *(self._box_mm / phase.shape).tolist())))
                flows.append(self._flow(own, gradients[-1], motion_smoothing_mm))
        self.image += best_step(fits, (warped(change, field) for field in self.fields), residuals) * change
        if flows:
            self._move(np.array(flows), gradients, fits, residuals)

    def _flow(self, change: FloatArray, gradient: FloatArray, smoothing_mm: float) -> FloatArray:
        shape = self.fields.shape[2:]
        parts = [resized(part, shape) for part in (*(gradient * change), np.einsum("a...,a...", gradient, gradient))]
        smooth = ndimage.gaussian_filter(parts, (0, *(smoothing_mm * np.array(shape) / self._box_mm)), truncate=2.5)
        return smooth[:3] / (smooth[3] + FLATNESS * smooth[3].mean() + np.finfo(np.float32).tiny)

    def _move(
        self, flows: FloatArray, gradients: list[FloatArray], fits: Sequence[FrameFit], residuals: list[FloatArray]
    ) -> None:
        # What all phases share is an error of the image, or scatter, and not motion.
        flows -= flows.mean(axis=0)
        flows += NEIGHBOURS_SHARE * (np.roll(flows, 1, axis=0) + np.roll(flows, -1, axis=0) - 2 * flows)
        changes = (
            np.add.reduce([slope * resized(part, slope.shape) for slope, part in zip(gradient, flow, strict=True)])
            for gradient, flow in zip(gradients, flows, strict=True)
        )
        step = best_step(fits, changes, residuals) / self._box_mm.astype(np.float32)
        self._last_move = MOMENTUM * self._last_move + step[:, None, None, None] * flows
        self.fields += self._last_move
        self.inverses = [
            inverted(field, inverse - move, steps=2)
            for field, inverse, move in zip(self.fields, self.inverses, self._last_move, strict=True)
        ]
