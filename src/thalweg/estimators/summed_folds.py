"""Cross-validation of least squares, in which each fold is known only by the sums of its rows."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.estimators.folds import Fold
from thalweg.estimators.training import Training
from thalweg.objectives import LocalRows
from thalweg.objectives.rows import whole_gram
from thalweg.objectives.squares import Squares, Sums
from thalweg.proofs.gram import Residuals
from thalweg.regularizers import Regularizer
from thalweg.solvers.automatic import default_tolerance
from thalweg.solvers.direct.gram_path import gram_path

_MOST_ENTRIES = 2**25  # of the Gram matrices of all folds together
_MOST_FOLDS = 100  # adding up takes time in their square
_SCORE_ERROR = 1e-9  # relative; far below any difference that decides between alphas


def _covers(pieces: Sequence[Array], wanted: Array) -> bool:
    return np.array_equal(np.bincount(np.concatenate(pieces), minlength=len(wanted)), wanted)


class SummedFolds:
    """Where the held-out rows split the table, their sums add up to all others, and nothing cancels."""

    def __init__(self, whole: Training, folds: Sequence[Fold], weights: Array) -> None:
        self.whole, rows = whole, whole.problems[0].rows.local
        self.places = np.cumsum(weights > 0) - 1  # among the rows that `whole` kept
        self.held: dict[Fold, list[Sums]] = {}
        small = len(folds) <= min(_MOST_FOLDS, _MOST_ENTRIES / rows.n_features**2)
        groups = [[fold.test for fold in folds], *([fold.train, fold.test] for fold in folds)]
        if small and all(_covers(pieces, weights > 0) for pieces in groups):
            self.held = {fold: self._sums(fold.test) for fold in folds}
            gram = reduce(add, (sums[0].gram for sums in self.held.values()))
            rows.cache.put(whole_gram, rows.X.here(gram))

    def _sums(self, which: Array) -> list[Sums]:
        """For each problem."""
        first, *_ = all_rows = [problem.rows.local for problem in self.whole.problems]
        which = first.X.here(self.places[which])
        part = LocalRows(first.X.rows(which), first.y[which], first.weights[which])
        return [Sums.of(part.with_target(rows.y[which])) for rows in all_rows]

    def path(self, fold: Fold, regularizers: Sequence[Regularizer], tol: float | None) -> tuple[Array, Array]:
        """Parameters by point, as far as the sums prove them; and held-out losses, NaN where too blunt."""
        others = [sums for other, sums in self.held.items() if other is not fold] or [self._sums(fold.train)]
        tol = tol or default_tolerance(self.whole.problems[0].with_regularizer(regularizers[0]))
        paths, proven = [], np.ones(len(regularizers), bool)
        losses, error = np.zeros((2, len(regularizers)))
        for problem, held, *parts in zip(
            self.whole.problems, self.held.get(fold) or self._sums(fold.test), *others, strict=True
        ):
            squares = Squares(Sums(*(reduce(add, terms) for terms in zip(*parts, strict=True))), problem)
            points = gram_path(problem, squares, regularizers, problem.start(), tol)
            residuals = Residuals.at(Squares(held, problem), problem.origin.inward(points.w))
            paths.append(points.w)
            proven, losses, error = (
                proven & points.proven,
                losses + residuals.mean_loss,
                error + residuals.rounding_error,
            )
        leading = np.logical_and.accumulate(proven)
        losses = np.where(error <= _SCORE_ERROR * losses, losses, np.nan)
        return np.concatenate(paths, axis=2).transpose(1, 0, 2)[leading], losses[leading]
