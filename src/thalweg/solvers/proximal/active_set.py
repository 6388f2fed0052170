"""Minimise a quadratic plus an L1 term over a constraint set, by an active-set method.

A face fixes some coordinates, at a bound or at 0, and the signs of the others. On a face the problem is a
linear system. So zeros and bounds are met exactly, and the result does not depend on the columns' scales.
Vectors are flat: output by output, each with its intercept last.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import checkpoint
from thalweg.regularizers import Regularizer

_FEWEST_ENTERING = 8
_PATIENCE = 6  # rounds in a row that gain nothing but rounding
_MOST_MULTIPLIER_STEPS = 40


class QuadraticForm(Protocol):
    exact: bool  # whether `solver` is direct
    jitter: float  # the share of the diagonal that it then adds
    diagonal: Array

    def times(self, v: Array) -> Array: ...

    def judge(self, overshot: bool) -> None:
        """Hear whether the last solution lay too far beyond the bounds to be of use."""

    def solver(self, free: Array, ridge: Array | None, firmness: Array) -> Callable[[Array], Array]:
        """Solves (H + diag(ridge)) x = b on the free coordinates, for a matrix b; x is 0 on the others.

        Coordinates of high `firmness` are the likeliest to stay free.
        """


class _Face(NamedTuple):
    free: Array
    signs: Array
    floor: Array
    ceiling: Array

    def clip(self, move: Array) -> Array:
        return np.minimum(np.maximum(move, self.floor), self.ceiling)


class _Iterate(NamedTuple):
    move: Array  # from the origin. Kept apart from it, a tiny last step is still exact enough for the proof
    gradient: Array  # of the quadratic


class ActiveSet:
    """Keeps the budgets' multipliers from one call to the next. After `most_solves`, any gain will do."""

    def __init__(
        self,
        regularizer: Regularizer,
        shape: tuple[int, int],
        fit_intercept: bool,
        most_solves: float = np.inf,
    ) -> None:
        self.most_solves = most_solves
        side, outputs = shape
        self.budget = regularizer.region.budget
        bounds = np.empty((2, outputs, side))
        bounds[0, :, :-1], bounds[1, :, :-1] = regularizer.region.bounds()
        bounds[0, :, -1], bounds[1, :, -1] = (-np.inf, np.inf) if fit_intercept else (0.0, 0.0)
        self.bounds = bounds.reshape(2, -1)
        self.penalised = np.arange(side * outputs) % side < side - 1
        l1 = np.zeros((outputs, side))
        l1[:, :-1] = np.transpose(regularizer.l1)
        self.l1 = l1.ravel()
        self.kinked = self.penalised if self.budget and self.budget.power == 1 else self.l1 > 0
        self.multipliers = np.zeros(outputs)
        if self.budget:  # which coordinates draw on each output's budget
            self.members = np.eye(outputs).repeat(side, axis=0) * self.penalised[:, None]

    def among(self, which: Array) -> Self:
        """Confine it to these coordinates. There must be no budget."""
        self.bounds, self.l1 = self.bounds[:, which], self.l1[which]
        self.penalised, self.kinked = self.penalised[which], self.kinked[which]
        return self

    def minimise(
        self,
        quadratic: QuadraticForm,
        origin: Array,
        gradient: Array,
        share: float,
        rounds: int,
        guess: Array | None = None,
    ) -> Array:
        """The move from a feasible `origin` that cuts the optimality conditions' violation to `share`."""
        self.quadratic, self.origin, self.solves_left = quadratic, origin, self.most_solves
        self.lower, self.upper = self.bounds - origin
        self.spreads = np.sqrt(quadratic.diagonal)
        here, first = _Iterate(np.zeros_like(origin), gradient), 0.0
        if self.budget and self.budget.power == 2 and not quadratic.exact and not self.multipliers.any():
            self.multipliers = np.sqrt(gradient**2 @ self.members) / self.budget.radius  # an upper bound
        here = here if guess is None else self._at(here, guess)
        batch, settled, gained, idle = len(origin), False, 0.0, 0
        for _ in range(rounds):
            checkpoint()
            inside, up, down = self._violations(here)
            pull = np.maximum(np.maximum(up, down), 0.0) / self.spreads
            if quadratic.exact:  # rounding in the gradient is no reason to leave a bound
                noise = (
                    max(10 * quadratic.jitter, EPSILON) * (np.abs(here.move) @ self.spreads)
                    + 4 * EPSILON * np.abs(gradient) / self.spreads
                )
                pull *= pull > noise
            entering = np.flatnonzero(pull * ~inside)
            if (settled and not len(entering)) or pull @ pull < share * first:
                break
            if quadratic.exact and not first and (inside & self.penalised).any():
                entering = entering[:0]  # who should enter is clear only once the others have moved
            first = first or float(pull @ pull)
            most = min(batch, max(_FEWEST_ENTERING, int(inside.sum()))) if quadratic.exact else batch
            entering = entering[np.argsort(-pull[entering])[:most]]

            face = self._face(here, inside, entering, up > down)
            found, bold = self._descend(here, face)
            gain = 0.0 if found is None else self._gain(here, found, face)
            gained, idle = gained + gain, (idle + 1) * (gain <= 1e-12 * gained)
            batch = 2 * most if bold else max(1, len(entering) // 4)
            if idle > _PATIENCE or (self.solves_left <= 0 < gained):
                return self._finish(found or here)
            if found is None and (not quadratic.exact or (settled and len(entering) <= 1)):
                break
            # After a failure, settle on the present face: from there one entering coordinate always gains.
            if found is None and not settled:
                found, _ = self._descend(here, self._face(here, inside, entering[:0], up > down))
            here, settled = found or here, quadratic.exact
        return self._finish(here)

    def _finish(self, here: _Iterate) -> Array:
        del self.quadratic  # it may hold this object, and a cycle would keep the rows alive
        return here.move

    def _violations(self, here: _Iterate) -> tuple[Array, Array, Array]:
        """Which coordinates can move both ways, and the rates at which raising or lowering each gains."""
        x, gradient, l1 = self.origin + here.move, here.gradient, self.l1
        if self.budget:
            prices = self.members @ self.multipliers
            l1, gradient = (l1 + prices, gradient) if self.budget.power == 1 else (l1, gradient + prices * x)
        can_rise, can_fall = here.move < self.upper, here.move > self.lower
        up = (-gradient - np.where(x >= 0, l1, -l1)) * can_rise
        down = (gradient + np.where(x > 0, l1, -l1)) * can_fall
        return can_rise & can_fall & ((x != 0) | ~self.kinked), up, down

    def _face(self, here: _Iterate, inside: Array, entering: Array, rising: Array) -> _Face:
        free, signs = inside.copy(), np.sign(self.origin + here.move)
        free[entering] = True
        signs[entering] += (signs[entering] == 0) * (2 * rising[entering] - 1)
        signs *= self.kinked
        floor = np.where(signs > 0, np.maximum(self.lower, -self.origin), self.lower)
        return _Face(
            free, signs, floor, np.where(signs < 0, np.minimum(self.upper, -self.origin), self.upper)
        )

    def _at(self, start: _Iterate, move: Array) -> _Iterate:
        change = move - start.move
        return _Iterate(move, start.gradient + self.quadratic.times(change)) if change.any() else start

    def _gain(self, start: _Iterate, end: _Iterate, face: _Face) -> float:
        return (start.move - end.move) @ (0.5 * (start.gradient + end.gradient) + self.l1 * face.signs)

    def _descend(self, start: _Iterate, face: _Face) -> tuple[_Iterate | None, bool]:
        """A lower point, which is the minimiser on its face if solves are exact; and whether boldness paid.

        The bold way fixes every coordinate that overshoots, and solves again. It takes few solves but may
        fail. The careful way walks to the first bound in its path each time, and cannot.
        """
        first_target = self._face_minimiser(start, face.free, face.signs)
        if not self.quadratic.exact and not self.budget:  # rough solves are too dear to discard
            for share in 1.0, 0.3, 0.1, 0.01:
                end = self._at(start, face.clip(start.move + share * (first_target - start.move)))
                if self._gain(start, end, face) > 0:
                    break
            self.quadratic.judge(overshot=share < 0.3)
            if self._gain(start, end, face) > 0:
                return end, True
        for bold in True, False:
            here, free, target = start, face.free.copy(), first_target
            while (over := free & ((clipped := face.clip(target)) != target)).any():
                checkpoint()
                move = here.move
                if not bold:
                    shares = (clipped - move)[over] / (target - move)[over]
                    over[over] = ~(shares > shares.min())
                    move = face.clip(move + shares.min() * (target - move))
                here = self._at(here, np.where(over, clipped, move))
                free &= ~over
                hurried = self.solves_left <= 0 or not self.quadratic.exact
                if hurried and not bold and self._gain(start, here, face) > 0:
                    return here, False
                target = self._face_minimiser(here, free, face.signs)
            end = self._at(here, face.clip(target))
            if target is first_target or self._gain(start, end, face) > 0:
                return end, bold
        return None, False

    def _face_minimiser(self, here: _Iterate, free: Array, signs: Array) -> Array:
        """The move to the minimiser over the free coordinates, within the budgets but ignoring bounds."""
        self.solves_left -= 1
        x, force = self.origin + here.move, -(here.gradient + self.l1 * signs)
        room = np.minimum(here.move - self.lower, self.upper - here.move)
        firmness = np.minimum(room, np.where(self.kinked, np.abs(x), np.inf)) * self.spreads
        if self.budget is None:
            return here.move + self.quadratic.solver(free, None, firmness)(force[:, None])[:, 0]

        # Newton's method on the multipliers, one for each output's budget.
        (power, radius, spent), members = self.budget, self.members
        solve = None
        for _ in range(_MOST_MULTIPLIER_STEPS):
            prices = members @ self.multipliers
            if solve is None or power == 2:
                solve = self.quadratic.solver(free, prices if power == 2 else None, firmness)
            step = solve((force - prices * (signs if power == 1 else x))[:, None])[:, 0]
            normals = members * ((signs if power == 1 else x + step) * free)[:, None]
            used = (x + step) @ normals
            # For the 2-norm, this form of the equation is nearly linear in the multiplier.
            excess = used - radius if power == 1 else used * (np.sqrt(used) / radius - 1)
            if not (spent or self.multipliers.any() or (excess > 0).any()):
                break
            responses = solve(normals)
            change = _multiplier_step(normals.T @ responses, excess, self.multipliers, signed=spent)
            if (
                power == 2 and not self.quadratic.exact
            ):  # at 0 the system may be too ill-conditioned for products
                change = np.maximum(change, -0.9 * self.multipliers)
            self.multipliers = self.multipliers + change
            correction = responses @ change
            step -= correction
            # With a linear budget the correction is exact, unless it is so large that it cancels.
            slack = 10.0 if power == 1 else 1e-8 if self.quadratic.exact else 1e-2
            if np.linalg.norm(correction * self.penalised) <= slack * radius:
                break
        used = ((x + step) * signs) @ members if power == 1 else np.sqrt((x + step) ** 2 @ members)
        over = np.maximum(used / radius, 1.0)
        return here.move + step - (x + step) * (members @ ((1 - 1 / over) * (over > 1 + 1e-13)))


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
