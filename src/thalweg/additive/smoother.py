"""One term during the search: its fit to the others' residuals, and the variances of its prior.

With the term's Gram matrix G and gradient b, both over the dispersion, and its prior covariance K, the
posterior mean is K a with a = (I + G K)⁻¹ b. The marginal likelihood rises under MacKay's (1992) update

    variance ← variance · aᵀ shape a / trace((I + G K)⁻¹ G shape).

Levels and outputs are independent given the variances, so all of this runs on a stack of small matrices.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.caching import cached_property
from thalweg.additive import priors
from thalweg.additive.axes import Axis, Knots, Levels, basis_matrix, locate, table_size
from thalweg.additive.working import WorkingModel

_MOST_CHANGE = 30.0  # of a variance in one update
_LONGEST_STEP = 3.0  # of a value on a logarithmic scale, where the quadratic model holds only nearby
_LARGEST_VARIANCE = 100.0  # on such a scale; where classes can be separated, it would grow without end
_PRIOR_WEIGHT = 1.0  # degrees of freedom with which the other curves' variances count in one's own


def _shapes(axes: Sequence[Axis], mass: Array) -> priors.Shapes:
    if len(axes) == 1 and isinstance(axes[0], Knots):
        return priors.curve_shapes(axes[0], mass)
    shapes = priors.INDEPENDENT
    for place, axis in enumerate(axes):
        if isinstance(axis, Knots):
            margin = priors.margin_shapes(axis, mass.sum(axis=1 - place))
            shapes = priors.product_shapes(shapes, margin)
    return shapes


class _System:
    """I + G K and its inverse. `gram` is G times the dispersion."""

    def __init__(self, gram: Array, covariance: Array, dispersion: float) -> None:
        self.gram, self.covariance, self.dispersion = gram, covariance, dispersion
        self.matrix = np.eye(len(covariance)) + gram @ (covariance / dispersion)
        self.inverse = np.linalg.inv(self.matrix)

    def solve(self, b: Array) -> Array:
        """With a step of refinement, since the matrix is ill-conditioned where the noise is slight."""
        a = self.inverse @ b
        return a + self.inverse @ (b - self.matrix @ a)


class Smoother:
    """The table has its axes of levels first. `values` is that table flattened: (entries, outputs)."""

    def __init__(self, variables: Sequence[int], axes: Sequence[Axis], X: Array, model: WorkingModel) -> None:
        order = np.argsort([isinstance(axis, Knots) for axis in axes], kind="stable")
        self.variables, self.axes = tuple(variables[k] for k in order), tuple(axes[k] for k in order)
        self.size = table_size(axes)
        self.n_levels = prod(axis.size for axis in axes if isinstance(axis, Levels))
        self.n_knots = self.size // self.n_levels
        self._entries, self._shares = locate(self.axes, [X[:, variable] for variable in self.variables])
        self.basis = basis_matrix(self._entries, self._shares, self.size)
        self._transpose = self.basis.T
        mass = (self._transpose @ model.weights[:, 0]).reshape([axis.size for axis in self.axes])
        self.mass = mass / mass.sum()  # each entry's share of the rows
        self.shapes, self.variances = _shapes(self.axes, self.mass)
        self.values = np.zeros((self.size, model.y.shape[1]))
        self.slopes = np.zeros((len(priors.STRAIGHT), model.y.shape[1]))  # a curve's, along its `lines`
        self.gram: Array | None = None
        self.shape_edf = self.shape_squares = np.zeros(len(self.shapes))
        self.settled = False

    @property
    def is_curve(self) -> bool:
        return len(self.axes) == 1 and isinstance(self.axes[0], Knots)

    @cached_property
    def lines(self) -> Array:
        """For each straight shape of a curve, the values whose outer product it is."""
        shapes = self.shapes[priors.STRAIGHT]
        return shapes[:, 0] / (np.sqrt(shapes[:, 0, :1]) + TINY)

    @property
    def edf(self) -> float:
        """The effective degrees of freedom, over all outputs."""
        return float(self.shape_edf.sum())

    @property
    def strength(self) -> float:
        """About the variance that the term adds to the scores."""
        return float((self.mass.ravel() @ self.values**2).sum())

    @property
    def covariance(self) -> Array:
        return (self.variances @ self.shapes.reshape(len(self.shapes), -1)).reshape(self.shapes.shape[1:])

    def _stacked(self, table: Array) -> Array:
        """From (entries, outputs) to a column for each output and level."""
        return table.T.reshape(-1, self.n_knots, 1)

    def weigh(self, model: WorkingModel) -> None:
        """Form the Gram matrices, which are histograms of the curvature over pairs of entries."""
        entries, shares, side = self._entries, self._shares, self.n_knots
        half = np.zeros((model.curvature.shape[1], self.size * side))
        for first in range(entries.shape[1]):
            for second in range(first + 1):
                cells = entries[:, first] * side + entries[:, second] % side
                products = shares[:, first] * shares[:, second] * (0.5 if first == second else 1.0)
                for total, curvature in zip(half, model.curvature.T, strict=True):
                    total += np.bincount(cells, products * curvature, len(total))
        gram = half.reshape(len(half), -1, side, side)
        gram = np.broadcast_to(gram + gram.swapaxes(2, 3), (self.values.shape[1], *gram.shape[1:]))
        self.gram, self.settled = gram.reshape(-1, side, side), False

    def _gram_and_gradient(self, model: WorkingModel) -> tuple[Array, Array]:
        """G and b."""
        assert self.gram is not None
        gradient = self._stacked(self._transpose @ model.residuals) + self.gram @ self._stacked(self.values)
        return self.gram / model.dispersion, gradient / model.dispersion

    def tune(self, model: WorkingModel, updates: int, common: Array | None = None) -> None:
        """Update the variances so many times, and keep the system for the last ones that were tried.

        `common` are typical variances, towards which these are drawn.
        """
        assert self.gram is not None
        gram, gradient = self._gram_and_gradient(model)
        shapes = self.shapes.reshape(len(self.shapes), -1)
        for _ in range(updates):
            system, before = _System(self.gram, self.covariance, model.dispersion), self.edf
            self._system, self._tried_variances = system, self.variances
            a = system.solve(gradient)[:, :, 0]
            traces = shapes @ (system.inverse @ gram).sum(axis=0).ravel()
            self.shape_edf = np.maximum(self.variances * traces, 0.0)
            self.shape_squares = self.variances**2 * np.maximum(shapes @ (a.T @ a).ravel(), 0.0)
            if common is None:
                wanted = self.shape_squares / (self.shape_edf + TINY)
            else:
                wanted = (self.shape_squares + _PRIOR_WEIGHT * common) / (self.shape_edf + _PRIOR_WEIGHT)
            if not model.constant_curvature:
                wanted = np.minimum(wanted, _LARGEST_VARIANCE)
            self.variances = np.clip(wanted, self.variances / _MOST_CHANGE, self.variances * _MOST_CHANGE)
        self.settled = abs(self.edf - before) < 0.02 * self.edf

    def backfit(self, model: WorkingModel) -> None:
        """Move the values to their posterior mean, given the other terms."""
        system, gram, outputs = self._system, self._system.gram, self.values.shape[1]
        values, gradient = self._stacked(self.values), self._stacked(self._transpose @ model.residuals)
        a = system.solve((gradient + gram @ values) / system.dispersion)
        step = system.covariance @ a - values
        if not model.constant_curvature:
            step = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        move = step.reshape(outputs, -1).T
        change = self.basis @ move
        response = model.response(change)
        if model.loss.coupled:  # the outputs' steps were found separately, and together they overshoot
            expected = np.vdot(step, gram @ step)
            from_prior = max(np.vdot(step, gradient) - expected, 0.0)
            share = min(1.0, (expected + from_prior) / (np.vdot(change, response) + from_prior + TINY))
            move, change, response = share * move, share * change, share * response
        self.values = self.values + move
        if self.is_curve:
            self.slopes = self._tried_variances[priors.STRAIGHT, None] * (self.lines @ a[:, :, 0].T)
        model.move(change, response)

    def evidence(self, model: WorkingModel, *choices: Array) -> list[float]:
        """For each choice of variances, the term's gain in the logarithm of the marginal likelihood."""
        gram, gradient = self._gram_and_gradient(model)
        found = []
        for variances in choices:
            covariance = np.tensordot(variances, self.shapes, 1)
            system = np.eye(self.n_knots) + gram @ covariance
            fit = np.vdot(gradient, covariance @ np.linalg.solve(system, gradient))
            found.append(0.5 * float(fit - np.linalg.slogdet(system)[1].sum()))
        return found

    def succeed(self, coarser: "Smoother", model: WorkingModel) -> None:
        """Take the place of the same term with fewer knots, and start from its values and variances."""
        self.variances, self.slopes = coarser.variances, coarser.slopes
        points = [grid.ravel() for grid in np.meshgrid(*(axis.points for axis in self.axes), indexing="ij")]
        self.values = basis_matrix(*locate(coarser.axes, points), coarser.size) @ coarser.values
        change = self.basis @ self.values - coarser.basis @ coarser.values
        model.replace(change)

    def withdraw(self, model: WorkingModel) -> None:
        """Take the term out of the scores."""
        model.replace(self.basis @ -self.values)
        self.values = np.zeros_like(self.values)
