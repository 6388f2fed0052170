"""A convex problem: rows, a loss and a regularizer.

Solvers hold all parameters in one array `w` of shape (features + 1, outputs), whose last row is the
intercepts. Without an intercept that row stays 0.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg._runtime.caching import cached_property
from thalweg.losses import LOG_LINK, Loss
from thalweg.objectives.baseline import Baseline
from thalweg.objectives.origin import Origin
from thalweg.objectives.rows import Block, Rows, State
from thalweg.regularizers import Regularizer

if TYPE_CHECKING:
    from thalweg.objectives.squares import Squares

_NEARLY_KINKED = 10.0  # a smooth loss whose curved zone is this much narrower than the residuals
_HARMLESS = 1e-10  # share of the largest change in a score that is put down to rounding
_AMPLE = 10.0  # in the logarithm, by which one row's rate may start above the sum of all counts


def _extremes(block: Block, loss: Loss, direction: Array) -> tuple[None, tuple[tuple[Array], ...]]:
    """Each in a tuple, since adding those strings them together."""
    change = block.change(direction)
    return None, ((to_host(loss.recession(block.y, change).max()),), (to_host(np.abs(change).max()),))


def _highest(block: Block, w: Array) -> tuple[None, tuple[tuple[Array]]]:
    return None, ((to_host(block.change(w).max()),),)


@dataclass
class WarmStart:
    """What routes leave for the next route, or for the next alpha of a path, besides the coefficients."""

    slopes: State | None = None  # the latest guess at the dual point
    smoothing: float | None = None  # the width of a kink's first envelope, as a share of the usual one
    squares: "Squares | None" = None  # the Gram matrix of a quadratic loss, with its last factor
    working_set: "tuple[Array, Problem] | None" = None  # some columns, and the problem on those alone
    row_spaces: "dict[bool, Problem]" = field(default_factory=dict)  # the problem there: by QR, or not
    w: Array | None = None  # the last point that is known to lie in the span of the rows


@dataclass(frozen=True)
class Problem:
    rows: Rows
    loss: Loss
    regularizer: Regularizer
    fit_intercept: bool
    baseline: Baseline
    origin: Origin
    uses: int = 1  # how many regularizers will be tried on these rows, which makes preparation worth more
    refine: bool = False  # whether routes that factor the Hessian go past `tol`, for the coefficients' sake
    warm: WarmStart = field(default_factory=WarmStart)

    @classmethod
    def of(
        cls, rows: Rows, loss: Loss, regularizer: Regularizer, fit_intercept: bool, origin: Origin
    ) -> "Problem":
        return cls(rows, loss, regularizer, fit_intercept, Baseline(rows, loss, fit_intercept), origin)

    def on(self, rows: Rows, regularizer: Regularizer) -> "Problem":
        """The same targets with other features."""
        return replace(self, rows=rows, regularizer=regularizer, origin=Origin(), warm=WarmStart())

    def with_loss(self, loss: Loss) -> "Problem":
        return Problem.of(self.rows, loss, self.regularizer, self.fit_intercept, self.origin)

    def with_regularizer(self, regularizer: Regularizer) -> "Problem":
        return replace(self, regularizer=regularizer)

    @property
    def deviations(self) -> Array:
        """How much the scores spread with each coefficient; positive."""
        return self.rows.deviations(centred=self.fit_intercept)

    def start(self, guess: Array | None = None) -> Array:
        """A feasible point near `guess`, or near the intercept-only model."""
        if guess is None:
            guess = np.zeros((self.rows.n_features + 1, self.rows.n_outputs))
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
        if self.fit_intercept and self.loss.link == LOG_LINK and coefficients.any():
            _, (highest,) = self.rows.run_in_place(_highest, w=w)  # the constraint may have forced it up
            w[-1] -= np.maximum(
                max(highest) - self.baseline.intercept - np.log(self.rows.n_samples) - _AMPLE, 0
            )
        return w

    @property
    def has_kink(self) -> bool:
        """Whether Newton's method needs a smooth envelope of the loss."""
        return not self.loss.smooth or (
            self.loss.has_prox and self.baseline.inverse_curvature > _NEARLY_KINKED
        )

    @cached_property
    def may_escape(self) -> bool:
        return not self.loss.attains_minimum and bool(np.count_nonzero(self.regularizer.unpenalised))

    def escapes_along(self, direction: Array) -> bool:
        """Whether the objective falls for ever in this direction, so that it has no minimiser."""
        direction = np.vstack([self.regularizer.recession(direction[:-1]), direction[-1]])
        _, extremes = self.rows.run_in_place(_extremes, loss=self.loss, direction=direction)
        harm, size = np.max(extremes, axis=1)
        return bool(size > 1e-3 and harm <= _HARMLESS * size)
