"""What all linear estimators share: the steps of a fit, and their scores."""

import math
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from thalweg._runtime.arrays import Array, beside, on_dask
from thalweg._runtime.by_rows import by_rows
from thalweg._runtime.parameters import is_built_in
from thalweg.estimators import inputs
from thalweg.estimators.absent_classes import AbsentClasses
from thalweg.estimators.base import Model, Regressor, Settings
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.estimators.training import Targets, Training, conclude, training_on
from thalweg.matrices import as_matrix, dense_matrix
from thalweg.regularizers.audit import audit_penalty
from thalweg.solvers.solution import Watch


class LinearModel(Model):
    def _alpha(self, training: Training) -> Array | float:
        """The penalty's strength: a number, or one for each output."""
        raise NotImplementedError

    def _tolerance(self, training: Training, alpha: Array | float, settings: Settings) -> float | None:
        return settings.tol

    def _keep(self, w: Array) -> None:
        flat = isinstance(self, Regressor) and np.ndim(self.intercept_) == 0
        self.coef_, self.intercept_ = np.ascontiguousarray(w[:-1].T) + 0.0, w[-1].copy()
        if flat:
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _data(
        self, X: Any, y: Any, sample_weight: Any, settings: Settings, offset: Any = None
    ) -> tuple[Any, Targets]:
        X = inputs.features(self, X, reset=True)
        settings.check_regularizer(X.shape[1])
        targets = self._checked_targets(y, inputs.row_weights(sample_weight, X), settings)
        if offset is None:
            return X, targets
        return X, targets.with_offset(self._fitted_offset(targets)(inputs.row_offset(offset, X)))

    def _prepared(
        self, X: Any, y: Any, sample_weight: Any, settings: Settings, offset: Any = None
    ) -> Training:
        if on_dask(X):
            from thalweg.estimators.partitioned.data import read_partitions

            return self._training(
                *read_partitions(self, X, y, sample_weight, settings, pack=True, offset=offset), settings
            )
        X, targets = self._data(X, y, sample_weight, settings, offset)
        return self._training(as_matrix(X), targets, settings)

    def _training(self, X: Any, targets: Targets, settings: Settings) -> Training:
        if not is_built_in(settings.penalty):
            audit_penalty(settings.penalty, (X.shape[1], targets.y.shape[1]))
        names = getattr(self, "feature_names_in_", None)
        return training_on(X, targets, settings.fit_intercept, names, settings.method, settings.seed)

    def _solve(
        self, training: Training, alpha: Array | float, guess: Array | None, settings: Settings, watch: Watch
    ) -> None:
        outputs = training.targets.y.shape[1]
        regularizers = settings.regularizers(np.broadcast_to(alpha, outputs))
        if guess is not None and not (
            guess.shape == (self.n_features_in_ + 1, outputs)
            and (training.raw or training.gains_from(guess, regularizers))
        ):
            guess = None
        w, solutions = training.solve(regularizers, guess, self._tolerance(training, alpha, settings), watch)
        self.certificate_ = conclude(solutions)
        self.alpha_ = float(alpha) if np.ndim(alpha) == 0 else alpha
        self._keep(w)
        self._report(solutions)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model and prove how close it is to the optimum.

        `X` is an array, a sparse matrix, a data frame or a Dask collection. A `sample_weight` of k counts as
        k copies of the row.
        """
        return self._fit(X, y, sample_weight)

    def _fit(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> Self:
        with self._fitting() as (settings, watch):
            guess = self._parameters() if settings.warm_start and hasattr(self, "coef_") else None
            try:
                training = self._prepared(X, y, sample_weight, settings, offset)
            except OnlyOneClass as only:
                if offset is not None:  # with which no constant model is sure of the class
                    raise
                return self._keep_constant(only, settings)
            if guess is not None and not settings.fit_intercept:
                guess[-1] = 0.0
            self._solve(training, self._alpha(training), guess, settings, watch)
        return self

    def _keep_constant(self, only: OnlyOneClass, settings: Settings) -> Self:
        allowed = settings.fit_intercept and settings.constraint is None
        self.classes_ = only.classes
        self.intercept_, self.certificate_ = only.constant(settings.loss, allowed)
        self.coef_ = np.zeros((len(self.intercept_), self.n_features_in_))
        self.alpha_, self.n_iter_ = 0.0, 0
        return self

    def _add_absent_classes(self, absent: AbsentClasses) -> None:
        self.coef_, self.intercept_ = absent.coefficients(self.coef_), absent.intercepts(self.intercept_)

    def _parameters(self) -> Array:
        coefficients = np.atleast_2d(self.coef_).T
        return np.vstack([coefficients, np.broadcast_to(self.intercept_, coefficients.shape[1])])

    def _scores(self, X: Any) -> Array:
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        X = inputs.features(self, X, reset=False)
        return linear_scores(X, self.coef_, self.intercept_, getattr(self, "n_threads", None))

    def _one_target(self) -> bool:
        return np.ndim(self.coef_) == 1


def linear_scores(X: Any, coefficients: Any, intercept: Array, n_threads: int | None = None) -> Array:
    """(rows, outputs), where X lives. X and the coefficients may each be dense or sparse.

    It runs no compiled code, so a loaded model answers at once.
    """
    if scipy.sparse.issparse(coefficients):
        coefficients = coefficients.toarray()
    # Those that were set by hand may be lists or whole numbers.
    coefficients, intercept = np.atleast_2d(np.asarray(coefficients, np.float64)).T, np.asarray(intercept)
    if X.shape[1] != len(coefficients):
        raise ValueError(f"X has {X.shape[1]} features, but coef_ has {len(coefficients)}.")
    sparse = scipy.sparse.issparse(X)
    if sparse:  # or SciPy would copy them for each block
        coefficients = np.ascontiguousarray(coefficients)

    def score(rows: Array) -> Array:
        with np.errstate(all="ignore"):
            scores = rows @ coefficients if sparse else dense_matrix(rows).times(coefficients)
            scores += beside(scores, intercept)
            if not math.isfinite(scores.sum()):
                raise inputs.explain_bad_values(X.tocoo().data if sparse else X, "X")
        return scores

    return by_rows(score, X, n_threads)
