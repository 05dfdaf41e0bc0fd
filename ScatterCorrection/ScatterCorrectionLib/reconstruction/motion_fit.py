"""One image and a displacement for each phase, fitted together to the projections.

All the frames then count towards the image, so it has no streaks. The displacements follow the optical flow between
the image and each phase's back-projected residual. Arrays are in the projector's own layout.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from DoseReadyLib.arrays import FloatArray
from DoseReadyLib.separable import along_axes
from DoseReadyLib.threads import in_threads
from ScatterCorrectionLib.reconstruction.frame_fit import FrameFit, best_step
from ScatterCorrectionLib.reconstruction.phase_threads import each_phase
from ScatterCorrectionLib.reconstruction.warping import inverted, resized, smoothing, warped

FLATNESS = 0.3
"""Of the mean squared gradient. Where the image has less, it says little about motion, and the flow is damped."""
MOMENTUM = 0.6
NEIGHBOURS_SHARE = 0.2
"""Of each neighbouring phase in a phase's flow. They are seen from other directions, and breathing is smooth."""


class MovingImage:
    """Phase p is `warped(image, fields[p])`."""

    def __init__(self, image: FloatArray, fields: FloatArray, box_mm: FloatArray) -> None:
        self.image, self.fields, self._box_mm = image, fields, box_mm
        self.inverses = list(in_threads(inverted, list(fields)))
        self._last_move = np.zeros_like(fields)

    def phase(self, index: int) -> FloatArray:
        return warped(self.image, self.fields[index])

    def improve(self, fits: Sequence[FrameFit], motion_smoothing_mm: float | None = None) -> None:
        """One step of descent in the image, and in the motion if a smoothing is given for it."""
        in_phases = partial(each_phase, fits[0].projector, len(fits))
        residuals: dict[int, FloatArray] = {}
        gradients: dict[int, FloatArray] = {}
        flows = np.empty_like(self.fields)
        blur = (
            smoothing(self.image.shape, flows.shape[2:], motion_smoothing_mm / self._box_mm)
            if motion_smoothing_mm
            else []
        )

        def descend(index: int) -> FloatArray:
            phase = self.phase(index)
            own, residuals[index] = fits[index].descent(phase)
            if blur:
                gradients[index] = np.array(np.gradient(phase, *(self._box_mm / phase.shape).tolist()))
                flows[index] = _flow(own, gradients[index], blur)
            return warped(own, self.inverses[index])

        def along_change(index: int) -> tuple[float, float]:
            return fits[index].parabola(warped(change, self.fields[index]), residuals[index])

        def along_flow(index: int) -> tuple[float, float]:
            moved = np.einsum("a...,a...", gradients[index], resized(flows[index], self.image.shape))
            return fits[index].parabola(moved, residuals[index])

        change = np.zeros_like(self.image)
        for own in in_phases(descend):
            change += own
        self.image += best_step(in_phases(along_change)) * change
        if blur:
            flows = np.tensordot(_mixing(len(fits)), flows, 1)
            step = best_step(in_phases(along_flow)) / self._box_mm.astype(np.float32)
            list(in_phases(partial(self._move, flows, step)))

    def _move(self, flows: FloatArray, step: FloatArray, index: int) -> None:
        move = self._last_move[index]
        move *= MOMENTUM
        move += step[:, None, None, None] * flows[index]
        self.fields[index] += move
        self.inverses[index] = inverted(self.fields[index], self.inverses[index] - move, steps=2)


def _flow(change: FloatArray, gradient: FloatArray, blur: list[FloatArray]) -> FloatArray:
    contrast = along_axes(blur, np.einsum("a...,a...", gradient, gradient))
    contrast += FLATNESS * contrast.mean() + np.finfo(np.float32).tiny
    return along_axes(blur, gradient * change) / contrast


def _mixing(count: int) -> FloatArray:
    """[phase, phase]. What all phases share is an error of the image, or scatter, and not motion."""
    own = np.eye(count, dtype=np.float32)
    return own - 1 / count + NEIGHBOURS_SHARE * (np.roll(own, 1, axis=0) + np.roll(own, -1, axis=0) - 2 * own)
