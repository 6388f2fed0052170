"""Minimise a quadratic plus any function with a prox, by the alternating direction method of multipliers.

This is the inner solver of the general proximal route. With a diagonal metric ρ it repeats

    z = prox(s),    x = argmin quadratic(x) + ½ Σ ρ (x − 2z + s)²,    s ← s + x − z,

which is ADMM in Douglas and Rachford's form (Boyd and others, 2011), under Anderson acceleration.
Vectors are flat, as for the active-set method: output by output, each with its intercept last.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import checkpoint
from thalweg.linalg.anderson import fixed_point_steps
from thalweg.objectives.smooth import Smooth
from thalweg.solvers.proximal.active_set import QuadraticForm

_STEPS_PER_METRIC = 60  # after which ρ is balanced anew, at the price of a factorisation
_MOST_METRICS = 12  # in one solve
_MOST_CHANGE = 30.0  # of ρ at a time
_ACCURACY = 1e-14  # of the squared first residual, for an exact quadratic


class _Split(NamedTuple):
    """The two estimates of the move from the origin, and the subgradient that belongs to the first."""

    proximal: Array
    smooth: Array
    subgradient: Array


class ADMM:
    """Offers what `ActiveSet` does. It keeps the size of ρ from one call to the next."""

    def __init__(self, objective: Smooth) -> None:
        rows, self.regularizer = objective.rows, objective.regularizer
        self.shape = rows.n_features + 1, rows.n_outputs
        self.variances = np.square(rows.deviations(objective.fit_intercept))[:, None]
        self.free = self._flat(np.ones((rows.n_features, 1), bool), objective.fit_intercept)
        self.stiffness = 0.3  # ρ over a typical column's curvature

    def _flat(self, coefficients: Array, intercept: float) -> Array:
        w = np.full(self.shape, intercept, coefficients.dtype)
        w[:-1] = coefficients
        return w.T.ravel()

    def _coefficients(self, flat: Array) -> Array:
        return flat.reshape(self.shape[::-1]).T[:-1]

    def minimise(
        self,
        quadratic: QuadraticForm,
        origin: Array,
        gradient: Array,
        share: float,
        rounds: int,
        guess: Array | None = None,
    ) -> Array:
        """The move from a feasible `origin` that cuts the squared residual to `share` of the first."""
        w = self._coefficients(origin)
        curvatures = self._coefficients(quadratic.diagonal).mean(axis=1, keepdims=True)
        typical = np.median(curvatures / self.variances)
        unit_steps = self.regularizer.steps(1 / np.minimum(curvatures, 10 * typical * self.variances))
        split, target = _Split(np.zeros_like(origin), np.zeros_like(origin), -gradient), None
        for _ in range(_MOST_METRICS):
            steps = unit_steps / self.stiffness
            rounding = (
                4
                * EPSILON
                * np.linalg.norm(w / np.sqrt(steps) - self._coefficients(gradient) * np.sqrt(steps))
            )
            iterates = self._iterates(quadratic, w, gradient, steps, split)
            for _, residual, split in islice(iterates, _STEPS_PER_METRIC):
                if target is None:
                    target = np.sqrt(max(share, _ACCURACY)) * residual
                if residual <= rounding or (
                    residual <= target and self._gains(quadratic, w, gradient, split)
                ):
                    return split.proximal
            self._balance(split, gradient, steps)
        return split.proximal

    def _iterates(
        self, quadratic: QuadraticForm, w: Array, gradient: Array, steps: Array, start: _Split
    ) -> Iterator[tuple[Array, float, _Split]]:
        """For one ρ = 1/steps, in which the intercepts have no part. The fixed point is that of √ρ s."""
        rho, roots = self._flat(1 / steps, 0.0), np.sqrt(self._flat(1 / steps, 1.0))
        solve = quadratic.solver(self.free, rho, np.zeros_like(rho))
        x, slope = start.smooth, gradient + quadratic.times(start.smooth)

        def step(scaled: Array) -> tuple[Array, _Split]:
            nonlocal x, slope
            checkpoint()
            s = scaled / roots
            z = self._flat(self.regularizer.prox(w + self._coefficients(s), steps) - w, 0.0)
            change = solve((rho * (2 * z - s - x) - slope)[:, None])[:, 0]  # so a rough solve does no harm
            x, slope = x + change, slope + quadratic.times(change)
            z = np.where(rho > 0, z, x)
            return scaled + roots * (x - z), _Split(z, x, rho * (s - z))

        return fixed_point_steps(step, (rho > 0) * (roots * start.proximal + start.subgradient / roots))

    def _gains(self, quadratic: QuadraticForm, w: Array, gradient: Array, split: _Split) -> bool:
        """Whether the move lowers the quadratic model, as far as rounding can show."""
        move = split.proximal
        change = move @ (gradient + 0.5 * quadratic.times(move))
        change += self.regularizer.rise(w, self._coefficients(move))
        return bool(change <= 16 * EPSILON * self.regularizer.value(w))

    def _balance(self, split: _Split, gradient: Array, steps: Array) -> None:
        """Set ρ to how far the subgradient has moved over how far the point has, both in its metric."""
        primal = np.linalg.norm(self._coefficients(split.proximal) / np.sqrt(steps))
        dual = np.linalg.norm(self._coefficients(split.subgradient + gradient) * np.sqrt(steps))
        if primal > 0 and dual > 0:
            self.stiffness *= float(np.clip(dual / primal, 1 / _MOST_CHANGE, _MOST_CHANGE))
