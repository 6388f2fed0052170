"""A fitted term: a table of values at knots or levels, which is interpolated and, for a curve, continued."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from thalweg._runtime.arrays import Array
from thalweg.additive.axes import Axis, Knots, basis_matrix, locate, mid_ranks, table_size

TREND_RANGES = 3.0  # lengths of the training range for which a trend goes on; further out the curve is flat
_OUTER_SHARE = 1 / 3  # of the rows, whose slope must bear out the trend at their end
_CLEAR = 2.0  # standard errors of the curve, which the spread of its trend must exceed


def values_of(X: Any, variable: int) -> Array:
    """Each row's value of a variable that is not a text. Beside a text, the rows are sparse."""
    return X[:, variable : variable + 1].toarray()[:, 0] if sparse.issparse(X) else X[:, variable]


@dataclass(frozen=True, eq=False)
class Term:
    """One summand of an additive model's score. Over the training rows its mean is 0.

    Attributes
    ----------
    name : str
        A variable's name, or two with " × " between them.
    variables : tuple of int
        Its places in the model's `variables_`.
    axes : tuple
        For each variable, its `Knots` or `Levels`.
    values : array
        The effect at each entry of the axes: one dimension for each, and a last one for the outputs.
    errors : array or None
        The standard errors of `values`, from the posterior at the chosen smoothing. A pair has none.
    shares : array
        The share of the training rows at each entry.
    slopes : (2, outputs)
        How a curve goes on below and above its knots, for each unit of the variable.
    edf : float
        The effective degrees of freedom: about 1 for a straight line.
    """

    name: str
    variables: tuple[int, ...]
    axes: tuple[Axis, ...]
    values: Array
    errors: Array | None
    shares: Array
    slopes: Array
    edf: float

    @property
    def importance(self) -> float:
        """About the standard deviation of the effect over the training rows; a root mean over outputs."""
        return float(np.sqrt(np.vdot(self.shares, (self.values**2).mean(axis=-1))))

    def with_outputs(self, linear_map: Callable[[Array], Array]) -> Self:
        """The term with other outputs, which this map forms along the last axis."""
        errors = None if self.errors is None else np.abs(linear_map(self.errors))
        return replace(self, values=linear_map(self.values), slopes=linear_map(self.slopes), errors=errors)

    def effect(self, X: Array) -> Array:
        """(rows, outputs), for rows of all the model's variables."""
        columns, size = [values_of(X, variable) for variable in self.variables], table_size(self.axes)
        effect = basis_matrix(*locate(self.axes, columns), size) @ self.values.reshape(size, -1)
        if isinstance(axis := self.axes[0], Knots) and self.slopes.any():
            x, low, high = columns[0], axis.knots[0], axis.knots[-1]
            furthest = TREND_RANGES * (high - low)
            for slope, beyond, distance in zip(
                self.slopes, (x < low, x > high), (x - low, x - high), strict=True
            ):
                effect[beyond] += np.clip(distance[beyond], -furthest, furthest)[:, None] * slope
        return effect


@dataclass(frozen=True, eq=False, kw_only=True)
class TextTerm(Term):
    """The term of a text, which is linear in the tf-idf of its variable's `words`.

    Its one axis has a level for each word. `values` are the coefficients, and have no `errors`. `shares` are
    those of the training rows that hold each word.

    Attributes
    ----------
    start : int
        The entry of a row at which its words begin.
    weights : (words,)
        Each word's mean tf-idf in the training rows that hold it.
    centre : (outputs,)
        The mean over the training rows, which is taken off.
    spread : float
        Its `importance`.
    """

    start: int
    weights: Array
    centre: Array
    spread: float

    @property
    def importance(self) -> float:
        return self.spread

    @property
    def word_effects(self) -> Array:
        """(words, outputs): what each word adds to the score of a typical text that holds it."""
        return self.weights[:, None] * self.values

    def strongest(self, count: int) -> Array:
        """The places of the words whose effects vary most over the training rows, the strongest first."""
        variances = self.shares * (1 - self.shares) * (self.word_effects**2).mean(axis=1)
        return np.argsort(-variances, kind="stable")[:count]

    def with_outputs(self, linear_map: Callable[[Array], Array]) -> Self:
        return replace(super().with_outputs(linear_map), centre=linear_map(self.centre))

    def effect(self, X: Any) -> Array:
        return X[:, self.start : self.start + len(self.values)] @ self.values - self.centre


def _slope(x: Array, values: Array, shares: Array) -> Array:
    """Of the weighted least-squares line, for each output."""
    centred = (x - shares @ x / shares.sum()) / (x[-1] - x[0])
    return (shares * centred) @ values / (shares @ centred**2) / (x[-1] - x[0])


def trend_slopes(axis: Knots, values: Array, errors: Array, shares: Array) -> Array:
    """The slopes with which a curve goes on: the lesser of its overall one and the one at that end.

    They are 0 where those two disagree, as for a curve that has levelled off, or where the trend is unclear.
    """
    x, count = axis.knots, len(axis.knots)
    if count < 2:
        return np.zeros((2, values.shape[1]))
    values, errors, shares = values[:count], errors[:count], shares[:count] / shares[:count].sum() + 1e-12
    overall, ranks = _slope(x, values, shares), mid_ranks(shares)
    spread = np.abs(overall) * (x[-1] - x[0]) * np.sqrt(shares @ ((x - shares @ x) / (x[-1] - x[0])) ** 2)
    is_clear = spread > _CLEAR * np.sqrt(shares @ errors**2)
    lower = slice(max(2, int(ranks.searchsorted(_OUTER_SHARE))))
    upper = slice(min(count - 2, int(ranks.searchsorted(1 - _OUTER_SHARE))), None)
    ends = np.array([_slope(x[end], values[end], shares[end]) for end in (lower, upper)])
    return is_clear * np.clip(ends, np.minimum(overall, 0.0), np.maximum(overall, 0.0))
