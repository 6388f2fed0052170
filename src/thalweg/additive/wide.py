"""A ridge fit to more features than a Gram matrix could hold, such as the words of a text.

Every solve is a few steps of conjugate gradients from the last answer, and the degrees of freedom are
estimated from random signs (Hutchinson, 1989).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint
from thalweg.additive.working import WorkingModel, left_out_variance
from thalweg.linalg.conjugate_gradients import Recurrence
from thalweg.matrices.binned import Binned

_STEPS = 6  # of conjugate gradients in each solve
_MOST_PROBES, _PROBED_ENTRIES = 8, 10**6  # vectors of random signs; a larger matrix's trace needs fewer
_WEAKER, _MOST_WEAKENINGS = 3.0, 8  # the ratio of one ridge that is tried to the next, and their number
_NEWTON_STEPS = 2  # at each of those
_LEAST_GAIN = 2e-3  # of the left-out loss, for which a weaker ridge is worth it


def _column_products(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


def _solve(
    product: Callable[[Array], Array], diagonal: Array, residual: Array, inner: Callable[[Array, Array], Any]
) -> tuple[Array, Array]:
    """A few steps towards the x with product(x) = residual: that x, and the residual that is left."""
    x, recurrence = np.zeros_like(residual), Recurrence(residual, inner)
    for _ in range(_STEPS):
        checkpoint()
        search = recurrence.turn(recurrence.residual / diagonal)
        if (length := recurrence.advance(product(search))) is None:
            break
        x += length * search
    return x, recurrence.residual


class WideRidge:
    """Coefficients `values` for the features `X`, whose scores are among the model's.

    The features count less their means, since the intercept is free.
    """

    def __init__(self, X: Binned, values: Array, ridge: float, model: WorkingModel) -> None:
        self.X, self.values, self.ridge, self.edf = X, values, ridge, 0.0
        n_curvatures = model.curvature.shape[1]
        self._repeats = int(np.clip(_PROBED_ENTRIES // (X.shares.nnz * n_curvatures + 1), 1, _MOST_PROBES))
        n_probes = self._repeats * n_curvatures
        self._signs = np.random.default_rng(0).choice([-1.0, 1.0], (X.shape[0], n_probes))
        self._probes = np.zeros((X.shape[1], n_probes))

    def _sums(self, residuals: Array, curvature: Array) -> Array:
        """The product of the centred features' transpose with the residuals."""
        return self.X.transposed_times(residuals - curvature * residuals.sum(axis=0) / curvature.sum(axis=0))

    def _diagonal(self, model: WorkingModel) -> Array:
        return self.X.moments(model.curvature.mean(axis=1, keepdims=True))[1] + self.ridge

    def backfit(self, model: WorkingModel) -> None:
        """Move the values towards their posterior mean, given the rest of the scores."""
        curvature = model.curvature

        def scores_of(direction: Array) -> tuple[Array, Array]:
            scores = self.X.times(direction)
            shift = -(curvature * scores).sum(axis=0) / curvature.sum(axis=0)
            return scores + shift, shift

        def product(direction: Array) -> Array:
            return self._sums(model.response(scores_of(direction)[0]), curvature) + self.ridge * direction

        gradient = self._sums(model.residuals, curvature) - self.ridge * self.values
        step, _ = _solve(product, self._diagonal(model), gradient, np.vdot)
        change, shift = scores_of(step)
        self.values = self.values + step
        model.move(change, model.response(change), shift)

    def count_edf(self, model: WorkingModel) -> None:
        """For the Gram matrix G, estimate trace((G + ridge)⁻¹ G) from a random b whose covariance is G."""
        curvature = np.tile(model.curvature, self._repeats)

        def product(direction: Array) -> Array:
            return self._sums(curvature * self.X.times(direction), curvature) + self.ridge * direction

        b = self._sums(np.sqrt(curvature) * self._signs, curvature)
        step, left = _solve(product, self._diagonal(model), b - product(self._probes), _column_products)
        self._probes += step
        trace = np.vdot(b + left, self._probes)  # bᵀ (G + ridge)⁻¹ b, to the square of the solve's error
        self.edf = max(float(trace), 0.0) * self.values.shape[1] / self._probes.shape[1]

    def converge(self, model: WorkingModel) -> None:
        """Fit at the present ridge, if these features are all that the model has."""
        for _ in range(_NEWTON_STEPS):
            before = self.values
            self.backfit(model)
            model.move_intercept()
            self.values = before + model.accept() * (self.values - before)
            model.linearise(self.edf)
        self.count_edf(model)

    def left_out_loss(self, model: WorkingModel) -> float:
        """About the mean loss if each row in turn had been left out of the fit.

        A row's score would lose its residual times the variance that the other rows leave there. As in
        generalised cross-validation, that variance is taken to be the same for all rows.
        """
        curvature = np.broadcast_to(model.curvature, model.y.shape)
        variance = left_out_variance(curvature, 1.0, self.edf)
        with np.errstate(over="ignore"):
            losses = model.loss.value(model.y, model.scores - variance * model.residuals)
        return float((model.weights.T @ losses).sum() / model.weights.sum())


def weakened_ridge(X: Binned, u: Array, model: WorkingModel) -> tuple[float, Array, Array]:
    """The share of the model's ridge that predicts left-out rows best, with its u and its intercepts.

    With a feature for every word, the posterior's mode lies much nearer to 0 than its mean unless the loss is
    quadratic. So a fit with the variances that the marginal likelihood prefers is far too unsure of itself.
    """
    first_ridge, least = model.dispersion, np.inf
    fit, best = WideRidge(X, u, first_ridge, model), (1.0, u, model.intercept)
    for share in _WEAKER ** -np.arange(_MOST_WEAKENINGS + 1.0):
        fit.ridge = share * first_ridge
        fit.converge(model)
        if not (loss := fit.left_out_loss(model)) < least:
            break
        least, best = loss - _LEAST_GAIN * abs(loss), (float(share), fit.values, model.intercept)
    return best
