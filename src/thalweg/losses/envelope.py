"""The Moreau envelope: a smooth approximation of a loss with a kink."""

from contextlib import suppress
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses.base import Loss
from thalweg.losses.envelope_formula import smoothed

_WORTH_COMPILING = 10_000  # rows in a block


class Envelope(Loss):
    """Moreau's envelope, min over u of loss(u) + (u − z)²/(2 smoothing)."""

    is_piecewise = True

    def __init__(self, loss: Loss, smoothing: float) -> None:
        self.loss, self.smoothing = loss, smoothing
        self.loop: Any = None

    def along(
        self, y: Array, z: Array, change: Array, weights: Array, step: float
    ) -> tuple[tuple[Array, Array, Array], tuple[Array, Array, Array]]:
        if len(z) >= _WORTH_COMPILING and z.shape[1] == 1 and isinstance(z, np.ndarray):
            from thalweg.losses.envelope_loops import NotCompilable, loop_for

            with suppress(NotCompilable):
                self.loop = self.loop or loop_for(self.loss)
                out, sums = self.loop(y[:, 0], z[:, 0], change[:, 0], weights[:, 0], step, self.smoothing)
                return tuple(out[:, :, None]), sums
        return super().along(y, z, change, weights, step)

    def expand(self, y: Array, z: Array) -> tuple[Array, Array, Array]:
        kind = type(self.loss)
        return smoothed(
            self.loss, kind.value, kind.curvature, kind.prox, kind.slope_range, y, z, self.smoothing
        )
