"""The perceptron on rows of numbers."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from thalweg._runtime.arrays import Array, to_host
from thalweg.estimators import inputs
from thalweg.estimators.absent_classes import AbsentClasses
from thalweg.estimators.base import Classifier, remember, seed_from, unchanged_on_failure
from thalweg.estimators.linear import General
from thalweg.estimators.linear_model import linear_scores
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.estimators.online import stream
from thalweg.estimators.training import Targets, outside_level
from thalweg.matrices import as_matrix
from thalweg.solvers.classical.steps import check_count
from thalweg.solvers.perceptrons.epochs import (
    NotFinite,
    UpdateRule,
    UpdateSums,
    over_features,
    result,
    until_clean,
)


def class_codes(targets: Targets) -> Array:
    y = to_host(targets.y)
    return y.argmax(axis=1) if y.shape[1] > 1 else (y[:, 0] > 0).astype(np.intp)


def _standing_at(values: Any, sums: Array) -> Array:
    """Sums like these, whose latest and mean model are both `values`."""
    layers = np.zeros_like(sums)
    layers[0] = values
    return layers


class PerceptronBase(General, Classifier):
    """What the perceptron does alike in input space and in feature space."""

    loss = "hinge"  # each update is a step along its subgradient
    margin: float
    average: bool
    shuffle: bool
    fit_intercept: bool
    max_epochs: int
    random_state: Any

    def _rule(self, codes: Array, weights: Array) -> UpdateRule:
        inputs.check_number("margin", self.margin)
        inputs.check_choice("average", self.average, (True, False))
        inputs.check_choice("fit_intercept", self.fit_intercept, (True, False))
        return UpdateRule(codes, np.array(to_host(weights)), float(self.margin), float(self.fit_intercept))

    def _run(self, visit: Callable[[Array], None], sums: UpdateSums, rows: Array) -> None:
        inputs.check_choice("shuffle", self.shuffle, (True, False))
        check_count("max_epochs", most := self.max_epochs)
        random = np.random.default_rng(seed_from(self.random_state)) if self.shuffle else None
        self.n_iter_, self.converged_ = until_clean(visit, sums, rows, most, random)
        self.mistakes_ = sums.mistakes
        if not self.converged_:
            warnings.warn(
                f"The perceptron found no clean pass within max_epochs={most}. Either the classes are not "
                "separable, or their margin is small: thalweg.mistake_bound tells which.",
                ConvergenceWarning,
                stacklevel=outside_level(),
            )


class Perceptron(PerceptronBase):
    """Rosenblatt's perceptron: from w = 0, each row with y w·x ≤ `margin` adds y x to w.

    It runs until a pass has no mistake, and warns if there is none. With three or more classes each has its
    own w: a row whose class leads by no more than `margin` is added to it, and taken from its best rival's.

    Parameters
    ----------
    margin : float
        Above 0, this is the aggressive perceptron.
    average : bool
        Predict with the mean of the models after each row, which is far steadier on classes that overlap.
    shuffle : bool
        Give each pass of `fit` a new random order.
    fit_intercept : bool
        The intercept is the coefficient of a constant feature 1.
    max_epochs : int
    random_state : int, RandomState or None
        None is the same as 0.

    Attributes
    ----------
    coef_ : (1, features) for two classes, else (classes, features)
    intercept_ : (1,) or (classes,)
    mistakes_ : the number of updates
    n_iter_ : the number of passes, the clean one included
    converged_ : whether the last pass had no mistake
    rows_seen_, coef_sums_, intercept_sums_ : the state from which `partial_fit` goes on

    Examples
    --------
    >>> model = Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1])
    >>> model.coef_.tolist(), model.intercept_.tolist(), model.mistakes_
    ([[3.0, 2.0]], [-4.0], 18)
    """

    def __init__(
        self,
        margin: float = 0.0,
        *,
        average: bool = False,
        shuffle: bool = False,
        fit_intercept: bool = True,
        max_epochs: int = 1000,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start from 0. A row's `sample_weight` scales its updates, and a row of weight 0 is left out."""
        with self._fitting() as (settings, _):
            X = inputs.features(self, X, reset=True)
            try:
                targets = self._targets(y, inputs.row_weights(sample_weight, X), settings)
            except OnlyOneClass as only:
                self._keep(UpdateSums.zeros(len(only.classes), self.average, X.shape[1]))
                self.intercept_ = only.constant(settings.loss, allowed=True).intercepts
                self.classes_, self.n_iter_, self.converged_ = only.classes, 0, True
                return self
            matrix, rule = as_matrix(to_host(X)), self._rule(class_codes(targets), targets.weights)
            sums = UpdateSums.zeros(len(self.classes_), self.average, features=X.shape[1])
            rows = np.arange(X.shape[0]) if sample_weight is None else np.flatnonzero(rule.weights)
            if len(rows) < X.shape[0]:  # otherwise learning itself meets every value
                stream.check_rows(X, matrix)
            try:
                self._run(partial(over_features, matrix, rule, sums), sums, rows)
            except NotFinite:
                raise stream.bad_values(X) from None
            self._keep(sums)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on with one pass over these rows, in order. The first call must list all the `classes`.

        A batch with a bad value or an unknown label is refused whole, and leaves the model as it was.
        """
        fresh = not self.__sklearn_is_fitted__()
        with unchanged_on_failure(self):
            X = stream.batch_features(self, X, reset=fresh)
            stream.declare_classes(self, classes)
            codes = stream.batch_members(self, y, X.shape[0]).argmax(axis=1)
            rule, matrix = self._rule(codes, stream.batch_weights(sample_weight, X)), stream.batch_rows(X)
            sums = (
                UpdateSums.zeros(len(self.classes_), self.average, X.shape[1]) if fresh else self._resumed()
            )
        earlier = sums.mistakes
        try:
            over_features(matrix, rule, sums, rule.weights.nonzero()[0])
        except NotFinite:
            raise ValueError("The scores overflow. Rescale X or the weights, and fit anew.") from None
        finally:  # the sums change in place, so the counts must follow even after Ctrl-C
            self._keep(sums)
            self.n_iter_, self.converged_ = 1, sums.mistakes == earlier
        return self

    def _keep(self, sums: UpdateSums) -> None:
        self.coef_sums_, self.intercept_sums_ = sums.w, sums.b
        self.rows_seen_, self.mistakes_ = sums.seen, sums.mistakes

    def _add_absent_classes(self, absent: AbsentClasses) -> None:
        latest = absent.intercepts(self.intercept_sums_[0])
        self.coef_sums_ = absent.coefficients(self.coef_sums_, axis=1)
        self.intercept_sums_ = absent.coefficients(self.intercept_sums_, axis=1)
        self.intercept_sums_[0] = latest

    def _resumed(self) -> UpdateSums:
        sums, w, b = UpdateSums.zeros(len(self.classes_), self.average), self.coef_sums_, self.intercept_sums_
        if b.shape != sums.b.shape or w.shape != (*b.shape, self.n_features_in_):  # loops check no bounds
            raise ValueError(f"This model's state does not suit average={self.average}. Fit it anew.")
        return UpdateSums(stream.writable(w), stream.writable(b), sums.a, self.rows_seen_, self.mistakes_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_sums_")

    @property
    def coef_(self) -> Array:
        check_is_fitted(self)
        return result(self.coef_sums_, self.rows_seen_).copy()

    @coef_.setter
    def coef_(self, values: Any) -> None:
        values = np.atleast_2d(values)
        if not self.__sklearn_is_fitted__():
            self.n_features_in_ = values.shape[1]
            self._keep(UpdateSums.zeros(max(2, len(values)), self.average, self.n_features_in_))
        self.coef_sums_ = _standing_at(values, self.coef_sums_)

    @property
    def intercept_(self) -> Array:
        check_is_fitted(self)
        return result(self.intercept_sums_, self.rows_seen_).copy()

    @intercept_.setter
    def intercept_(self, values: Any) -> None:
        if not self.__sklearn_is_fitted__():
            raise ValueError("Set coef_ before intercept_, since it tells the number of features.")
        self.intercept_sums_ = _standing_at(values, self.intercept_sums_)

    def _scores(self, X: Any) -> Array:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        coefficients, intercept = (
            result(s, self.rows_seen_) for s in (self.coef_sums_, self.intercept_sums_)
        )
        return linear_scores(inputs.features(self, X, reset=False), coefficients, intercept)
