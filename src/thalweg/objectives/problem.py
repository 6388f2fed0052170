"""A convex problem: rows, a loss and a regularizer.

Solvers hold all parameters in one array `w` of shape (features + 1, outputs), whose last row is the
intercepts. Without an intercept that row stays 0.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.losses import Loss, Poisson
from thalweg.objectives.baseline import Baseline
from thalweg.objectives.origin import Origin
from thalweg.objectives.rows import Block, Rows
from thalweg.regularizers import Regularizer

_HARMLESS = 1e-10  # share of the largest change in a score that is put down to rounding
_AMPLE = 10.0  # in the logarithm, by which one row's rate may start above the sum of all counts


def _extremes(block: Block, loss: Loss, direction: Array) -> tuple[None, tuple[tuple[float], ...]]:
    """Each in a tuple, since adding those strings them together."""
    change = block.scores(direction)
    return None, ((to_host(loss.harm(block.y, change).max()),), (to_host(np.abs(change).max()),))


def _highest(block: Block, w: Array) -> tuple[None, tuple[tuple[float]]]:
    return None, ((to_host(block.scores(w).max()),),)


@dataclass(frozen=True)
class Problem:
    rows: Rows
    loss: Loss
    regularizer: Regularizer
    fit_intercept: bool
    baseline: Baseline
    origin: Origin
    uses: int = 1  # how many regularizers will be tried on these rows, which makes preparation worth more
    refine: bool = (
        False  # whether routes that factor the Hessian go on past `tol`, for the coefficients' sake
    )
    memory: dict[str, Any] = field(default_factory=dict)  # what routes keep from one of them to the next

    @classmethod
    def of(
        cls, rows: Rows, loss: Loss, regularizer: Regularizer, fit_intercept: bool, origin: Origin
    ) -> "Problem":
        return cls(rows, loss, regularizer, fit_intercept, Baseline(rows, loss, fit_intercept), origin)

    def on(self, rows: Rows, regularizer: Regularizer) -> "Problem":
        """The same targets with other features."""
        return replace(self, rows=rows, regularizer=regularizer, origin=Origin(), memory={})

    def with_regularizer(self, regularizer: Regularizer) -> "Problem":
        return replace(self, regularizer=regularizer)

    @property
    def deviations(self) -> Array:
        """How much the scores spread with each coefficient; positive."""
        if "deviations" not in self.memory:
            mean, square = self.rows.moments
            variances = np.maximum(square - mean * mean, 1e-6 * square) if self.fit_intercept else square
            least = variances[variances > 0].min(initial=1.0)
            self.memory["deviations"] = np.sqrt(np.where(variances > 0, variances, least))
        return self.memory["deviations"]

    def start(self, guess: Array | None = None) -> Array:
        """A feasible point near `guess`, or near the intercept-only model."""
        if guess is None:
            guess = np.zeros((self.rows.width + 1, self.rows.outputs))
            guess[-1] = self.baseline.intercept
            if (
                budget := self.regularizer.region.budget
            ) and budget.spent:  # a corner, since most will stay 0
                guess[self.deviations.argmin()] = budget.radius
        elif self.loss.coupled and self.regularizer.smooth:
            guess = guess - guess.mean(axis=1, keepdims=True)  # as at the optimum; steps keep it so
        if self.regularizer.constraint is None:
            return guess
        coefficients = self.regularizer.project(guess[:-1], self.deviations**2)
        moved = self.rows.moments[0] @ (guess[:-1] - coefficients) if self.fit_intercept else 0.0
        w = np.vstack([coefficients, guess[-1] + moved])  # with the same mean score
        if self.fit_intercept and isinstance(self.loss, Poisson) and coefficients.any():
            _, (highest,) = self.rows.run_in_place(_highest, w=w)  # the constraint may have forced it up
            w[-1] -= np.maximum(max(highest) - self.baseline.intercept - np.log(self.rows.height) - _AMPLE, 0)
        return w

    @property
    def may_escape(self) -> bool:
        return not (self.loss.attains_minimum or self.regularizer.l1 or self.regularizer.l2)

    def escapes_along(self, direction: Array) -> bool:
        """Whether the objective falls for ever in this direction, so that it has no minimiser."""
        direction = np.vstack([self.regularizer.unhindered(direction[:-1]), direction[-1]])
        _, extremes = self.rows.run_in_place(_extremes, loss=self.loss, direction=direction)
        harm, size = np.max(extremes, axis=1)
        return bool(size > 1e-3 and harm <= _HARMLESS * size)
