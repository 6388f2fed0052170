"""Online learning with no step size: normalised AdaGrad with implicit steps, averaged.

Each column is measured in its own unit, about the largest size that it has had, so that its scale cannot
matter. A row with entries u in those units moves each coefficient by

    −η g rate u,   1/rate² = 1 + Σ (g u)²/mean g²,   η ∝ spread of the target / √(mean g² · mean ‖u‖²),

where g is the loss's slope at the score that the step leads to, which keeps it from overshooting.
A column that keeps far from 0 for a run of early rows (a look), as a timestamp does, is centred from then on.

One wild value can set a unit so large that all later entries count for nothing. So each time the number of
rows has doubled, the units are reviewed against a window of the latest rows. Early reviews do the same for
the target.

AdaGrad is from Duchi, Hazan and Singer (2011), the units from Ross, Mineiro and Langford's normalised online
learning (2013), and the implicit steps from Kulis and Bartlett (2010).
"""

import math
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.memory import aligned_zeros
from thalweg.losses import Loss
from thalweg.matrices import Matrix
from thalweg.solvers.stochastic.online_layout import (
    COEF,
    FAR,
    HIGH,
    INVERSE,
    LAG,
    LOSS,
    LOW,
    RATE,
    ROWS,
)
from thalweg.solvers.stochastic.plain import targets_of

_LINE = 8  # columns; the state is padded to whole cache lines, since vectors that straddle two are slow
_LOOK = 32  # rows; a column around 0 hardly ever keeps away from it for so many
_LOOKS = 4  # for columns that are far from 0, since one wild value spoils a look
_NARROW = 0.937  # of a range's distance from 0. Not round, or rounding would decide for whole numbers


class RowOverflow(ValueError):
    """A row, or the loss on it, is not finite."""


class NormalisedAdaGrad(NamedTuple):
    state: Array  # four fields for each output's columns, some padding, and its intercept
    totals: Array  # (outputs, 8)
    ranges: Array  # (2, features): the range around whose middle a column is centred; else 0
    window: Array  # (4, features + 1): what the rows before the next review have held
    average: bool

    @staticmethod
    def shapes(n_features: int, outputs: int) -> tuple[tuple[int, int], ...]:
        return (
            (outputs * (n_features // _LINE + 1) * _LINE, 4),
            (outputs, 8),
            (2, n_features),
            (4, n_features + 1),
        )

    @classmethod
    def fresh(cls, X: Matrix, outputs: int, average: bool) -> "NormalisedAdaGrad":
        state, totals, ranges, window = cls.shapes(X.shape[1], outputs)
        # Sparse rows want a column's fields in one cache line, and dense rows want each field as a vector.
        zeros = aligned_zeros(math.prod(state)).reshape(state, order="C" if X.is_sparse else "F")
        learner = cls(zeros, np.zeros(totals), np.zeros(ranges), np.zeros(window), average)
        learner._by_output()[:, -1, [RATE, INVERSE]] = 1.0
        return learner

    def _by_output(self) -> Array:
        return self.state.reshape(len(self.totals), -1, 4)

    @property
    def taken(self) -> int:
        return int(self.totals[0, ROWS])

    @property
    def cumulative_loss(self) -> float:
        return float(self.totals[0, LOSS])

    def coefficients(self, columns: Array | slice | None = None) -> Array:
        """(outputs, columns)"""
        chosen = self._by_output()[:, slice(self.ranges.shape[1]) if columns is None else columns]
        share = self.average / max(self.taken * (self.taken + 1) / 2, 1)
        return (chosen[..., COEF] - share * chosen[..., LAG]) * chosen[..., INVERSE]

    def intercepts(self) -> Array:
        intercepts = self.coefficients(slice(-1, None))[:, 0]
        if self.totals[0, FAR]:
            far = np.flatnonzero(self.ranges[0])
            intercepts -= self.coefficients(far) @ self.ranges[:, far].mean(axis=0)
        return intercepts

    def assign(self, coefficients: Array, intercepts: Array) -> None:
        """Go on from this model, as if it had been the iterate all along."""
        state = self._by_output()
        columns = state[:, : self.ranges.shape[1]]
        unseen = (columns[..., INVERSE] == 0) & (coefficients != 0)
        columns[unseen, INVERSE], columns[unseen, RATE] = np.abs(coefficients[unseen]), 1.0
        columns[..., COEF] = coefficients / np.where(coefficients == 0, 1.0, columns[..., INVERSE])
        state[..., LAG] = state[:, -1, COEF] = 0.0
        state[:, -1, COEF] = intercepts - self.intercepts()

    def learn(
        self, X: Matrix, y: Array, order: Array, loss: Loss, fit_intercept: bool, weights: Array
    ) -> None:
        rule, centred = (loss, fit_intercept, weights), self._centred(X)
        while fit_intercept and len(order) and self.taken < _LOOKS * _LOOK:
            first, order = np.split(order, [_LOOK - self.taken % _LOOK])
            if self.taken % _LOOK == 0 or self.window[LOW, -1]:
                self._track_ranges(X.rows(first))
            self._visit(centred, y, first, *rule)
            if self.taken % _LOOK == 0 and self._centre_far_columns():
                centred = self._centred(X)
        self._visit(centred, y, order, *rule)

    def _centred(self, X: Matrix) -> Matrix:
        return X.shifted(self.ranges.mean(axis=0)) if self.totals[0, FAR] else X

    def _track_ranges(self, X: Matrix) -> None:
        """Widen the ranges of the current look to hold these rows, and drop those that come near 0."""
        ranges = self.window[LOW : HIGH + 1, :-1]
        if self.taken % _LOOK == 0:
            ranges[:] = X.rows(slice(1)).dense() * (self.ranges[0] == 0)
        far = np.flatnonzero(ranges[0])
        values = np.vstack([ranges[:, far], X.columns(far).dense()])
        low, high = values.min(axis=0), values.max(axis=0)
        stays = high - low < _NARROW * np.abs(values).min(axis=0)
        ranges[:, far], self.window[LOW, -1] = np.where(stays, [low, high], 0.0), stays.sum()

    def _centre_far_columns(self) -> bool:
        """Centre the columns that kept far from 0 throughout a look. Returns whether there were any.

        What they have learnt belongs to the intercept, and they start anew. A constant one is left alone:
        it is likely an indicator, which a shift would fill in.
        """
        far, state = np.flatnonzero(self.window[LOW, :-1] < self.window[HIGH, :-1]), self._by_output()
        self.ranges[:, far] = self.window[LOW : HIGH + 1, far]
        middles = self.ranges[:, far].mean(axis=0)
        for field in COEF, LAG:
            state[:, -1, field] += (state[:, far, field] * state[:, far, INVERSE]) @ middles
        state[:, far] = 0.0
        self.totals[0, FAR] += len(far)
        return bool(len(far))

    def _visit(
        self, X: Matrix, y: Array, order: Array, loss: Loss, fit_intercept: bool, weights: Array
    ) -> None:
        from thalweg.matrices.row_loops import pieces
        from thalweg.solvers.loss_loops import with_loss
        from thalweg.solvers.stochastic.online_loops import learn

        loop = with_loss(learn, loss, "value", "slope", "implicit")
        rule = (
            float(fit_intercept),
            loss.of_residual,
            bool(self.average),
            self.state,
            self.totals,
            self.window,
        )
        for rows, places, which in pieces(X, order, 2 * len(self.totals)):
            done = loop(rows, places, targets_of(y, which), weights[which], *rule)
            if done < len(which):
                raise RowOverflow(
                    f"The {loss!r} loss overflows on row {which[done]}. Rescale y, or choose another loss."
                )
