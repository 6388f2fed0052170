"""The smooth oracle for partitioned rows, where rounds cost more than arithmetic.

Any trial may become the next point, so its round also brings the gradient there, and the Hessian if one will
be wanted. Every point is computed from its coefficients, so that its state does not depend on the one before.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Loss
from thalweg.objectives.hessians import grams
from thalweg.objectives.rows import Block, State
from thalweg.objectives.smooth import Line, Local, Point, Smooth, Trial, locate, loss_gradient

Companion = Callable[[State], None]  # schedules a pass on a point's state, to share the point's round

_LADDER = np.array([0.003, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8, 1.25, 2, 5])  # multiples of a step that has failed


def _slopes_along(
    block: Block, local: Local, loss: Loss, direction: Array, steps: Array
) -> tuple[None, tuple[Array]]:
    change = block.change(direction)
    slopes = [loss.along(block.y, local.scores, change, block.weights, step)[1][1] for step in steps]
    return None, (np.array(slopes),)


@dataclass(frozen=True)
class _Fused(Smooth):
    companions: tuple[Companion, ...] = ()

    def _state(self, w: Array) -> State:
        return self.rows.derive(locate, self.dual_shift, loss=self.loss, w=w)

    def _evaluate(self, w: Array) -> tuple[Point, list[Array]]:
        """The point, and the loss's own part of its gradient."""
        self.rows.schedule(loss_gradient, self._state(w))
        for schedule in self.companions:
            schedule(self._state(w))
        state, (value,) = self.rows.run(locate, self.dual_shift, loss=self.loss, w=w)
        sums = self.rows.total(loss_gradient, state)
        return self._point(w, value + self._penalty(w), sums, state), sums

    def at(self, w: Array) -> Point:
        return self._evaluate(w)[0]

    def trial(self, line: Line, step: float) -> Trial:
        start, direction, move = line.point, line.direction, line.direction[:-1]
        w, steps = start.w + step * direction, step * _LADDER
        ladder = {"loss": self.loss, "direction": direction, "steps": steps - step}
        if self.loss.is_piecewise:  # where most first trials fail
            self.rows.schedule(_slopes_along, self._state(w), **ladder)
        point, (gradient, intercept_gradient) = self._evaluate(w)
        slope = self._with_penalty(np.vdot(gradient, move) + intercept_gradient @ direction[-1], line, step)

        def advice() -> float:
            """Where the slope crosses 0."""
            (slopes,) = self.rows.total(_slopes_along, point.state, **ladder)
            known = {0.0: self.first_slope(start, direction), step: slope}
            for other, own in zip(steps, slopes, strict=True):
                known[other] = self._with_penalty(own, line, other)
            lengths, slopes = np.nan_to_num(sorted(known.items()), nan=np.inf).T
            return float(np.interp(0.0, np.maximum.accumulate(slopes), lengths))

        w = self.regularizer.clipped(w)
        return Trial(w, point.value, slope, np.nan, point.state, point.gradient, advice)


def fused(objective: Smooth, hessians: bool, *companions: Companion) -> Smooth:
    """The same objective, in as few rounds as possible if its rows are partitioned."""
    if objective.rows.in_memory:
        return objective
    if hessians and not objective.loss.quadratic:
        companions += (partial(objective.rows.schedule, grams, coupled=objective.loss.coupled),)
    return _Fused(**vars(objective), companions=companions)
