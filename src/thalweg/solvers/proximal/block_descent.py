"""Minimise a quadratic plus the group lasso's penalty, by block coordinate descent.

Each group moves to its exact minimiser, in the eigenvectors of its own Hessian (Qin, Scheinberg and Goldfarb,
2013), so its columns may be correlated or in different units. Every few sweeps are mixed by Anderson's method
(Bertrand and Massias, 2021). Then the order is shuffled: a fixed one is slow on columns with common factors.
"""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint
from thalweg.linalg.anderson import mixture
from thalweg.solvers.proximal.block_hessians import BlockHessian

_SWEEPS = 5  # that are mixed, and visit the groups in the same order


class BlockStep(NamedTuple):
    direction: Array  # shaped like the parameters
    gap: float  # the penalty's share of the duality gap, as the quadratic predicts it after the step
    sweeps: int


class BlockDescent:
    """For the quadratic with this Hessian and `gradient` at `w`, plus Σ levels ‖w_g‖.

    An iterate is one vector: the move from `w`, and then its image. So a mixture of iterates is another.
    """

    def __init__(self, hessian: BlockHessian, levels: Array, w: Array, gradient: Array) -> None:
        self.hessian, self.levels, self.shape = hessian, levels, w.shape
        self.origin, self.size = w.T.ravel()[hessian.places], len(hessian.places)
        self.intercept_step = -hessian.inverse @ gradient[-1]
        self.gradient = gradient.T.ravel()[hessian.places] - gradient[-1] @ hessian.means
        self.work = np.empty((5, hessian.sizes.max()))

    def minimise(self, objective: float, wanted: float, share: float, most_sweeps: float) -> BlockStep:
        """Until the gap is `wanted`, or this share of the first. `objective` is about the problem's value."""
        iterate, gradient, sweeps = np.zeros(self.size + self.hessian.image_size), self.gradient, 0
        gap, chosen = self._check(iterate, gradient, objective)
        wanted, random = max(wanted, share * gap), np.random.default_rng(0)
        while len(chosen) and sweeps < most_sweeps:
            iterate, gradient = self._mixed_sweeps(iterate, random.permutation(chosen))
            gap, chosen = self._check(iterate, gradient, objective)
            sweeps += _SWEEPS
            if not gap > wanted:
                break
        return BlockStep(self._direction(iterate[: self.size]), gap, sweeps)

    def _sums(self, values: Array) -> Array:
        return np.add.reduceat(values, self.hessian.edges[:-1])

    def _check(self, iterate: Array, gradient: Array, objective: float) -> tuple[float, Array]:
        """The gap, and the groups that are not 0 or should not be."""
        x = self.origin + iterate[: self.size]
        norms, pulls = np.sqrt(self._sums(x * x)), np.sqrt(self._sums(gradient * gradient)) / self.levels
        scale = 1 / max(pulls.max(), 1.0)  # which makes the dual point feasible
        gap = self.levels @ norms + scale * (gradient @ x) + (1 - scale) ** 2 * objective
        return max(float(gap), 0.0), np.flatnonzero((norms > 0) | (pulls > 1))

    def _mixed_sweeps(self, iterate: Array, chosen: Array) -> tuple[Array, Array]:
        """The next iterate, and the quadratic's gradient there."""
        hessian, size = self.hessian, self.size
        problem = chosen, hessian.blocks, self.levels, self.origin, self.gradient
        iterates = np.empty((_SWEEPS + 1, len(iterate)))
        iterates[0] = iterate
        for k in range(1, _SWEEPS + 1):
            checkpoint()
            iterates[k] = iterates[k - 1]
            hessian.sweep(*problem, iterates[k, :size], iterates[k, size:], self.work)
        swept = iterates[-1]
        mixed = mixture(iterates[1:], np.diff(iterates[:, :size], axis=0))
        gradient = self.gradient + hessian.product(mixed[size:])
        if self._improves(swept, mixed, gradient):
            return mixed, gradient
        return swept, self.gradient + hessian.product(swept[size:])

    def _improves(self, start: Array, end: Array, end_gradient: Array) -> bool:
        """Whether the objective falls, and groups at 0 stay there. Nothing large cancels in the fall."""
        change, image = (end - start)[: self.size], (end - start)[self.size :]
        before, after = self.origin + start[: self.size], self.origin + end[: self.size]
        old, new = np.sqrt(self._sums(before * before)), np.sqrt(self._sums(after * after))
        if new[old == 0].any():
            return False
        rises = self._sums(change * (before + after)) / (old + new + (old == 0))
        return bool(change @ end_gradient + self.levels @ rises < 0.5 * self.hessian.curvature(change, image))

    def _direction(self, move: Array) -> Array:
        direction = np.zeros(self.shape[::-1])
        direction.ravel()[self.hessian.places] = move
        direction[:, -1] = self.intercept_step - self.hessian.means @ move
        return direction.T.copy()
