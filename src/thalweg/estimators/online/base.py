"""What the online estimators share: a state that rows update in place, and the model that it stands for."""

import itertools
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils.validation import check_is_fitted

from thalweg._runtime.arrays import Array, to_host
from thalweg.estimators import inputs
from thalweg.estimators.base import seed_from, unchanged_on_failure
from thalweg.estimators.linear import General
from thalweg.estimators.linear_model import linear_scores
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.estimators.online import stream
from thalweg.estimators.training import Targets, Training
from thalweg.losses.audit import audit
from thalweg.matrices import Matrix
from thalweg.regularizers import Regularizer
from thalweg.regularizers.constraints import Constraint
from thalweg.solvers.classical.steps import Diverged, Step, check_count, check_step, theory
from thalweg.solvers.classical.textbook import projected
from thalweg.solvers.stochastic.online import NormalisedAdaGrad, RowOverflow
from thalweg.solvers.stochastic.plain import Iterates

_LEAST_ROWS = 10_000  # `fit` repeats smaller data until it has seen so many


class Online(General):
    step: Step
    constraint: Constraint | None
    fit_intercept: bool
    average: bool
    epochs: int | str
    shuffle: bool | str
    random_state: Any

    def _outputs(self) -> int:
        raise NotImplementedError

    def _batch_targets(self, y: Any, weights: Array, classes: Any) -> Targets:
        """For a part of a stream, which may lack classes."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "state_")

    def _check_rule(self) -> None:
        check_step(self.step, 1)
        inputs.check_choice("average", self.average, (True, False))
        inputs.check_choice("fit_intercept", self.fit_intercept, (True, False))
        if self.constraint is not None:
            self._settings()
            if self.step == "auto":
                raise ValueError('A constraint needs a step: a number, a schedule or "theory".')
            self.constraint.check(self.n_features_in_)

    def _begin(self, X: Matrix, outputs: int) -> None:
        if self.step == "auto":
            self.state_, self.totals_, self.ranges_, self.window_, _ = NormalisedAdaGrad.fresh(
                X, outputs, self.average
            )
        else:
            first = projected(np.zeros((X.shape[1] + 1, outputs)), Regularizer(constraint=self.constraint))
            self.state_, _, self.totals_ = Iterates.at(first, average=False)
            self.ranges_, self.window_ = np.zeros((2, 0)), np.zeros((4, 1))

    def _assign(self, coefficients: Any = None, intercepts: Any = None) -> None:
        """Take coefficients or intercepts that were set by hand, and keep the others."""
        if not self.__sklearn_is_fitted__():
            if coefficients is None:
                raise ValueError("Set coef_ before intercept_, since it tells the number of features.")
            coefficients = np.atleast_2d(coefficients)
            self.n_features_in_ = coefficients.shape[1]
            self._begin(stream.as_rows(coefficients), len(coefficients))
        self.state_, self.totals_ = np.array(self.state_), np.array(self.totals_)  # a copy may share them
        learner = self._learner()
        old = learner.coefficients()
        learner.assign(
            old if coefficients is None else np.reshape(coefficients, old.shape),
            learner.intercepts() if intercepts is None else np.asarray(intercepts),
        )

    def _learner(self) -> NormalisedAdaGrad | Iterates:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        state, totals, kind = (
            self.state_,
            self.totals_,
            NormalisedAdaGrad if self.step == "auto" else Iterates,
        )
        shapes = kind.shapes(self.n_features_in_, len(totals))
        found = state.shape, totals.shape, self.ranges_.shape, self.window_.shape
        if found[: len(shapes)] != shapes:  # loops check no bounds
            raise ValueError(f"This model's state was not learnt with step={self.step!r}. Fit it anew.")
        if kind is NormalisedAdaGrad:
            return NormalisedAdaGrad(state, totals, self.ranges_, self.window_, self.average)
        return Iterates(state, np.zeros((len(state), 0)), totals)

    def _learn(self, X: Matrix, targets: Targets, order: Array, step: Step) -> None:
        if len(self.totals_) != self._outputs():  # loops check no bounds
            raise ValueError("This model's state does not suit its classes. Fit it anew.")
        self.state_, self.totals_, self.ranges_, self.window_ = map(
            stream.writable, (self.state_, self.totals_, self.ranges_, self.window_)
        )
        learner, loss, y, weights = self._learner(), targets.loss, targets.y, targets.weights
        if isinstance(learner, NormalisedAdaGrad):
            learner.learn(X, y, order, loss, self.fit_intercept, weights)
        else:
            regularizer = Regularizer(constraint=self.constraint)
            learner.descend(X, y, order, loss, regularizer, self.fit_intercept, step, weights=weights)

    def _theory(self, X: Matrix, targets: Targets, rounds: int) -> float:
        """The step D/(G√T). A row's weight scales its gradient."""
        regularizer, heaviest = Regularizer(constraint=self.constraint), float(targets.weights.max())
        problems = Training(X, targets, self.fit_intercept).problems
        step, bound = min(theory(problem.with_regularizer(regularizer), rounds) for problem in problems)
        self.regret_bound_ = len(problems) * heaviest * bound * rounds
        return step / heaviest

    def _epochs(self, n_samples: int) -> int:
        if isinstance(self.epochs, str) and self.epochs == "auto":
            return -(-_LEAST_ROWS // n_samples) if self.step == "auto" else 1
        check_count("epochs", self.epochs)
        return int(self.epochs)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget all earlier rows, and learn from these for `epochs` passes."""
        with self._fitting() as (settings, _):
            X = inputs.features(self, X, reset=True)
            self._check_rule()
            inputs.check_choice("shuffle", self.shuffle, ("auto", True, False))
            matrix, step = stream.as_rows(X), self.step
            try:
                targets = self._checked_targets(y, to_host(inputs.row_weights(sample_weight, X)), settings)
            except OnlyOneClass as only:
                self.classes_ = only.classes
                self._begin(matrix, self._outputs())
                self._assign(intercepts=only.constant(settings.loss, allowed=True).intercepts)
                return self
            targets.loss.check(targets.y)
            rows = np.flatnonzero(targets.weights > 0)
            epochs, random = self._epochs(len(rows)), np.random.default_rng(seed_from(self.random_state))
            if len(rows) < X.shape[0] or step != "auto":  # otherwise learning itself meets them
                stream.check_rows(X, matrix)
            self.__dict__.pop("regret_bound_", None)
            if step == "theory":
                step = self._theory(matrix, targets, epochs * len(rows))
            self._begin(matrix, self._outputs())
            shuffle = step == "auto" and self.epochs != 1 if self.shuffle == "auto" else self.shuffle
            orders = (random.permutation(rows) if shuffle else rows for _ in range(epochs))
            try:
                while chunk := list(itertools.islice(orders, -(-_LEAST_ROWS // len(rows)))):
                    self._learn(matrix, targets, np.concatenate(chunk), step)
            except (RowOverflow, Diverged):
                stream.check_rows(X, matrix)
                raise
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        fresh = not self.__sklearn_is_fitted__()
        with unchanged_on_failure(self):
            X = stream.batch_features(self, X, reset=fresh)
            self._check_rule()
            if self.step == "theory":
                raise ValueError(
                    'step="theory" is D/(G√T), and a stream tells neither G nor T. Use fit, or give that '
                    "number or a schedule such as InverseSqrt(D / G)."
                )
            weights = stream.batch_weights(sample_weight, X)
            targets = self._batch_targets(y, weights, classes)
            if fresh and not type(targets.loss).__module__.startswith("thalweg."):
                audit(targets.loss, targets.y)
            matrix = stream.batch_rows(X)
            if fresh:
                self._begin(matrix, self._outputs())
            self._learn(matrix, targets, (weights > 0).nonzero()[0], self.step)
        self.__dict__.pop("regret_bound_", None)
        return self

    @property
    def cumulative_loss_(self) -> float:
        return self._learner().cumulative_loss

    @property
    def rows_seen_(self) -> int:
        return self._learner().taken

    def _scores(self, X: Any) -> Array:
        learner, X = self._learner(), stream.batch_features(self, X, reset=False)
        if scipy.sparse.issparse(X) and 8 * X.nnz < X.shape[1]:  # most coefficients are not needed
            X = X.tocsr()
            columns, places = np.unique(np.append(X.indices, 0), return_inverse=True)
            X = scipy.sparse.csr_array((X.data, places[:-1], X.indptr), shape=(X.shape[0], len(columns)))
            return linear_scores(X, learner.coefficients(columns), learner.intercepts())
        return linear_scores(X, learner.coefficients(), learner.intercepts())
