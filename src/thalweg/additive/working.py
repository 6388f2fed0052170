"""The loss as a quadratic around the present scores, as in iteratively reweighted least squares."""

import numpy as np
from scipy.optimize import brentq

from thalweg._runtime.arrays import TINY, Array
from thalweg.losses import Loss, Squared
from thalweg.losses.links import LOGIT_LINK

_LEAST_CURVATURE = 1e-4  # of the mean; a row that has none would let a rare level take any step
_LEAST_DISPERSION = 1e-5  # of the first; with less, rounding would steer the search on a noiseless target
_HALVINGS = 12


def left_out_variance(curvature: Array, counts: Array | float, degrees_of_freedom: float) -> float:
    """The variance v of a row's score given all other rows, over the dispersion, if all rows had the same.

    A row's leverage is then v c/(1 + v c) at curvature c, and the leverages add up to the degrees of freedom.
    """
    counts = np.broadcast_to(counts, curvature.shape)
    wanted = np.clip(degrees_of_freedom / counts.sum(), 1e-12, 0.999)

    def excess(log_variance: float) -> float:
        signal = np.exp(log_variance) * curvature
        return float(np.average(signal / (1 + signal), weights=counts) - wanted)

    least, most = np.log(wanted / (curvature.max() + TINY)), np.log(1e4 / (curvature.min() + TINY))
    return float(np.exp(brentq(excess, least - 1, most, xtol=1e-3))) if curvature.min() > 0 else 0.0


class WorkingModel:
    """The rows' `residuals` are minus their slopes and `curvature` their second derivatives, both weighted.

    A loss of the residual gets its mean curvature on every row, as in Fisher's scoring, and is scaled so that
    this is 1. Then the Gram matrices never change.
    """

    def __init__(self, loss: Loss, y: Array, weights: Array, intercept: Array, offset: Array | None) -> None:
        self.true_loss, self.loss = loss, Squared() if loss.steep else loss  # a steep one may overflow
        self.y, self.weights, self.intercept = y, weights[:, None], intercept
        self.offset = 0.0 if offset is None else offset
        self.scores = np.zeros(y.shape) + intercept + self.offset
        self.constant_curvature = loss.of_residual or loss.quadratic
        self.change, self.shift = np.zeros(y.shape), np.zeros_like(intercept)  # moves that await `accept`
        self.dispersion = self.first_dispersion = 0.0
        self.linearise(0.0)
        self.first_dispersion = self.dispersion

    def _mean(self, values: Array) -> float:
        return float((self.weights.T @ values).mean() / self.weights.sum())

    def _mean_curvature(self, loss: Loss) -> float:
        """From a difference of slopes, since a robust loss may have curvature on hardly any row."""
        if loss.quadratic:
            return float(np.ravel(loss.curvature(self.y[:1], self.scores[:1]))[0])
        distances = np.abs(self.scores - self.y)
        for half in np.median(distances) / 2, distances.max(), 1.0:
            rise = loss.slope(self.y, self.scores + half) - loss.slope(self.y, self.scores - half)
            if half and (curvature := self._mean(rise) / (2 * half)) > 0:
                return curvature
        return 1.0

    def linearise(self, degrees_of_freedom: float) -> None:
        """Expand the loss at the present scores, and estimate the dispersion of a model of this size."""
        _, slopes, self._row_curvature = self.loss.expand(self.y, self.scores)
        if self.constant_curvature:
            self._unit = self._mean_curvature(self.loss)
            slopes, self.curvature = slopes / self._unit, self.weights
        else:
            diagonal = self.loss.hessian_diagonal(self._row_curvature)
            self._unit = 1.0
            self.curvature = self.weights * np.maximum(diagonal, _LEAST_CURVATURE * self._mean(diagonal))
        self.residuals = -self.weights * slopes

        total = self.weights.sum()
        known = self.loss.coupled or self.loss.link is LOGIT_LINK
        self.leverage = degrees_of_freedom / self.y.shape[1] / total  # the mean, weighted by curvature
        if degrees_of_freedom and not (known or self.constant_curvature):
            own = self.curvature / self.weights
            signal = own * left_out_variance(own, self.weights, degrees_of_freedom)
            self.leverage = float(
                np.vdot(self.curvature, signal / (1 + signal)) / (self.curvature.sum() + TINY)
            )
        self._inflation = 1 / max(1 - self.leverage, 1 / 4)
        pearson = self._mean(slopes**2) * total / (self.curvature.sum(axis=0).mean() or 1.0) * self._inflation
        self.dispersion = 1.0 if known else max(pearson, _LEAST_DISPERSION * self.first_dispersion) or 1.0

    @property
    def loss_dispersion(self) -> float:
        """The dispersion φ in the units of the loss itself, for which the likelihood is exp(−Σ loss/φ)."""
        if self.loss is self.true_loss:
            return self.dispersion * self._unit
        squares = self._mean(self.true_loss.slope(self.y, self.scores) ** 2)
        estimate = squares * self._inflation / self._mean_curvature(self.true_loss)
        return estimate if 0 < estimate < np.inf else self.dispersion

    @property
    def typical_variance(self) -> float:
        """Of what the scores still lack. Unless they are in the target's units, it is taken to be 1."""
        return self.dispersion if self.constant_curvature else 1.0

    def response(self, change: Array) -> Array:
        """How far the residuals fall when the scores change, by the quadratic model."""
        if self.loss.coupled:
            return self.weights * self.loss.hessian_times(self._row_curvature, change)
        return self.curvature * change

    def move(self, change: Array, response: Array, shift: Array | float = 0.0) -> None:
        """Propose a change of the scores, of which `shift` is the intercepts' part."""
        self.shift += shift
        self.change += change
        self.residuals -= response

    def move_intercept(self) -> None:
        """Propose the intercepts that suit the other moves."""
        shift = self.residuals.sum(axis=0) / self.curvature.sum(axis=0) / (1 + self.loss.coupled)
        change = np.broadcast_to(shift, self.scores.shape)
        self.move(change, self.response(change), shift)

    def replace(self, change: Array) -> None:
        """Change the scores in full, as when a term is exchanged for another."""
        self.scores += change
        self.residuals -= self.response(change)

    def accept(self) -> float:
        """Apply as much of the moves as the loss itself bears out, and return that share.

        The residuals that are left balance the priors' pull, which makes up the rest of the slope.
        """
        share = 1.0
        if not self.loss.quadratic:
            pull = self._unit * np.vdot(self.residuals, self.change)

            def value(share: float) -> float:
                losses = self.loss.value(self.y, self.scores + share * self.change)
                return (self.weights.T @ losses).sum() + share * pull

            values = [value(1.0), value(0.5)]
            while not values[-2] <= values[-1] < np.inf and len(values) < _HALVINGS:
                share /= 2
                values.append(value(share / 2))
        self.scores += share * self.change
        self.intercept = self.intercept + share * self.shift
        self.change[:] = self.shift[:] = 0.0
        return share
