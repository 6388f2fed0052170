"""Minimise a quadratic plus an L1 term over a constraint set, by an active-set method.

A face fixes some coordinates, at a bound or at 0, and the signs of the others. On a face the problem is a
linear system. So zeros and bounds are met exactly, and the result does not depend on the columns' scales.
Vectors are flat: output by output, each with its intercept last.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import checkpoint
from thalweg.regularizers import Regularizer

_FEWEST_ENTERING = 8
_MOST_MULTIPLIER_STEPS = 40


class Quadratic(Protocol):
    exact: bool  # whether `solver` is direct
    diagonal: Array

    def times(self, v: Array) -> Array: ...

    def solver(self, free: Array, ridge: Array | None, firmness: Array) -> Callable[[Array], Array]:
        """Solves (H + diag(ridge)) x = b on the free coordinates, for a matrix b; x is 0 on the others.

        Coordinates of high `firmness` are the likeliest to stay free.
        """


class _Face(NamedTuple):
    free: Array
    signs: Array
    floor: Array
    ceiling: Array


class _Iterate(NamedTuple):
    x: Array
    gradient: Array  # of the quadratic


class ActiveSet:
    """Keeps the budgets' multipliers from one call to the next."""

    def __init__(self, regularizer: Regularizer, shape: tuple[int, int], fit_intercept: bool) -> None:
        side, outputs = shape
        self.l1, self.budget = regularizer.l1, regularizer.region.budget
        self.lower, self.upper = np.empty((2, outputs, side))
        self.lower[:, :-1], self.upper[:, :-1] = regularizer.region.bounds()
        self.lower[:, -1], self.upper[:, -1] = (-np.inf, np.inf) if fit_intercept else (0.0, 0.0)
        self.lower, self.upper = self.lower.ravel(), self.upper.ravel()
        self.penalised = np.arange(side * outputs) % side < side - 1
        self.kinked = self.penalised & bool(self.l1 or (self.budget and self.budget.power == 1))
        self.multipliers = np.zeros(outputs)
        if self.budget:  # which coordinates draw on each output's budget
            self.members = np.eye(outputs).repeat(side, axis=0) * self.penalised[:, None]

    def minimise(self, quadratic: Quadratic, x: Array, gradient: Array, share: float, rounds: int) -> Array:
        """From a feasible `x`, until the optimality conditions' violation is down to `share` of its first."""
        self.quadratic = quadratic
        self.spreads = np.sqrt(quadratic.diagonal)
        here, first = _Iterate(x, gradient), 0.0
        batch, settled = len(x), False
        for _ in range(rounds):
            checkpoint()
            inside, up, down = self._violations(here)
            pull = np.maximum(np.maximum(up, down), 0.0) / self.spreads
            if quadratic.exact:  # rounding in the gradient is no reason to leave a bound
                pull *= pull > 8 * EPSILON * (
                    np.abs(here.x - x) @ self.spreads + np.abs(gradient) / self.spreads
                )
            first = first or pull @ pull
            entering = np.flatnonzero(pull * ~inside)
            if (settled and not len(entering)) or (pull @ pull <= share * first and here.x is not x):
                break
            most = min(batch, max(_FEWEST_ENTERING, np.count_nonzero(inside))) if quadratic.exact else batch
            entering = entering[np.argsort(-pull[entering])[:most]]
            face = self._face(here.x, inside, entering, rising=up[entering] > down[entering])

            found, bold = self._descend(here, face)
            batch = 2 * most if bold else max(1, len(entering) // 4)
            if found is None and (not quadratic.exact or (settled and len(entering) <= 1)):
                break
            # After a failure, settle on the present face: from there one entering coordinate always gains.
            if found is None and not settled:
                found, _ = self._descend(here, self._face(here.x, inside, entering[:0], entering[:0] > 0))
            here, settled = found or here, quadratic.exact
        return here.x

    def _violations(self, here: _Iterate) -> tuple[Array, Array, Array]:
        """Which coordinates can move both ways, and the rates at which raising or lowering each gains."""
        x, gradient = here
        l1 = self.l1 * self.penalised
        if self.budget:
            prices = self.members @ self.multipliers
            l1, gradient = (l1 + prices, gradient) if self.budget.power == 1 else (l1, gradient + prices * x)
        can_rise, can_fall = x < self.upper, x > self.lower
        up = (-gradient - np.where(x >= 0, l1, -l1)) * can_rise
        down = (gradient + np.where(x > 0, l1, -l1)) * can_fall
        return can_rise & can_fall & ((x != 0) | ~self.kinked), up, down

    def _face(self, x: Array, inside: Array, entering: Array, rising: Array) -> _Face:
        free, signs = inside.copy(), np.sign(x)
        free[entering] = True
        signs[entering] += (x[entering] == 0) * (2 * rising - 1)
        signs *= self.kinked
        floor = np.where(signs > 0, np.maximum(self.lower, 0.0), self.lower)
        return _Face(free, signs, floor, np.where(signs < 0, np.minimum(self.upper, 0.0), self.upper))

    def _at(self, start: _Iterate, x: Array) -> _Iterate:
        move = x - start.x
        return _Iterate(x, start.gradient + self.quadratic.times(move)) if move.any() else start

    def _gains(self, start: _Iterate, end: _Iterate, face: _Face) -> bool:
        return (end.x - start.x) @ (0.5 * (start.gradient + end.gradient) + self.l1 * face.signs) < 0

    def _descend(self, start: _Iterate, face: _Face) -> tuple[_Iterate | None, bool]:
        """A lower point, which is the minimiser on its face if solves are exact; and whether boldness paid.

        The bold way fixes every coordinate that overshoots, and solves again. It takes few solves but may
        fail. The careful way walks to the first bound in its path each time, and cannot.
        """
        first_target = self._face_minimiser(start, face.free, face.signs)
        for bold in True, False:
            here, free, target = start, face.free.copy(), first_target
            while (over := free & ((target < face.floor) | (target > face.ceiling))).any():
                checkpoint()
                clipped = np.minimum(np.maximum(target, face.floor), face.ceiling)
                if not (self.quadratic.exact or self.budget):  # rough solves are too dear to discard
                    projected = self._at(here, clipped if bold else self._walk(here.x, target, face, 0.2))
                    if self._gains(start, projected, face):
                        return projected, True
                if bold:
                    x = np.where(over, clipped, here.x)
                else:
                    shares = (clipped - here.x)[over] / (target - here.x)[over]
                    over[over] = shares <= shares.min()
                    x = np.where(over, clipped, self._walk(here.x, target, face, shares.min()))
                here = self._at(here, x)
                free &= ~over
                if not (bold or self.quadratic.exact) and self._gains(start, here, face):
                    return here, False
                target = self._face_minimiser(here, free, face.signs)
            end = self._at(here, target)
            if here is start and free.sum() == face.free.sum():
                return end, True
            if self._gains(start, end, face):
                return end, bold
        return None, False

    @staticmethod
    def _walk(x: Array, target: Array, face: _Face, share: float) -> Array:
        return np.minimum(np.maximum(x + share * (target - x), face.floor), face.ceiling)

    def _face_minimiser(self, here: _Iterate, free: Array, signs: Array) -> Array:
        """The minimiser over the free coordinates, within the budgets but regardless of bounds."""
        force = -(here.gradient + self.l1 * signs)
        firmness = np.where(self.penalised, np.minimum(here.x - self.lower, self.upper - here.x), np.inf)
        firmness = np.minimum(firmness, np.where(self.kinked, np.abs(here.x), np.inf)) * self.spreads
        if self.budget is None:
            return here.x + self.quadratic.solver(free, None, firmness)(force[:, None])[:, 0]

        # Newton's method on the multipliers, one for each output's budget.
        (power, radius, spent), members = self.budget, self.members
        solve = None
        for _ in range(_MOST_MULTIPLIER_STEPS):
            prices = members @ self.multipliers
            if solve is None or power == 2:
                solve = self.quadratic.solver(free, prices if power == 2 else None, firmness)
            x = here.x + solve((force - prices * (signs if power == 1 else here.x))[:, None])[:, 0]
            normals = members * ((signs if power == 1 else x) * free)[:, None]
            if power == 1:
                excess = x @ normals - radius
            else:  # in this form the equation is nearly linear in the multiplier
                squares = x @ normals
                excess = squares * (np.sqrt(squares) / radius - 1)
            if not (spent or self.multipliers.any() or (excess > 0).any()):
                return x
            responses = solve(normals)
            change = _multiplier_step(normals.T @ responses, excess, self.multipliers, signed=spent)
            self.multipliers = self.multipliers + change
            correction = responses @ change
            x -= correction
            # With a linear budget the correction is exact, unless it is so large that it cancels.
            slack = 10.0 if power == 1 else 1e-7 if self.quadratic.exact else 1e-2
            if np.linalg.norm(correction * self.penalised) <= slack * radius:
                break
        used = (x * signs) @ members if power == 1 else np.sqrt(x * x @ members)
        return x / (1 + members @ (np.maximum(used / radius, 0.5 if spent else 1.0) - 1))


def _multiplier_step(stiffness: Array, excess: Array, multipliers: Array, signed: bool) -> Array:
    """The change that would bring each excess to 0, except that multipliers stay ≥ 0 unless `signed`."""
    active = (signed | (multipliers > 0) | (excess > 0)) & (stiffness.diagonal() > 0)
    while True:
        change = -multipliers * ~active
        block = stiffness[active][:, active]
        np.fill_diagonal(block, block.diagonal() * (1 + 1e-14))
        change[active] = np.linalg.solve(block, (excess - stiffness @ change)[active])
        if signed or not (negative := multipliers + change < 0).any():
            return change
        active &= ~negative
