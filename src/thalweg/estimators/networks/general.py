"""Fully connected networks."""

import math
import warnings
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from thalweg import losses
from thalweg._runtime import threads
from thalweg._runtime.arrays import Array, to_host
from thalweg.estimators import inputs
from thalweg.estimators.absent_classes import AbsentClasses
from thalweg.estimators.base import Classifier, Regressor, remember, seed_from
from thalweg.estimators.linear import General
from thalweg.estimators.networks.setup import NetworkSetup, hold_out
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.objectives.network import ACTIVATIONS, forward, tiles
from thalweg.solvers.classical.steps import Step, check_count, check_step
from thalweg.solvers.networks.training import TrainingPlan, TrainingRun, automatic_batch

_MOST_PARAMETERS = 10**9  # training holds about ten numbers for each


class _NetworkModel(General):
    fit_intercept = True
    _progress = "latest fall in loss"
    hidden_layer_sizes: Any
    activation: Any
    alpha: Any
    step: Any
    batch_size: Any
    validation_fraction: Any
    tol: Any
    max_epochs: Any
    random_state: Any

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coefs_")

    def _check_parameters(self) -> None:
        inputs.check_choice("activation", self.activation, ACTIVATIONS)
        if self.alpha is not None:
            inputs.check_number("alpha", self.alpha)
        if self.max_epochs is not None:
            inputs.check_number("max_epochs", self.max_epochs, strict=True)
        if self.validation_fraction is not None:
            inputs.check_number("validation_fraction", self.validation_fraction, high=0.5)
        inputs.check_number("tol", self.tol, strict=True)
        if self.batch_size is not None:
            check_count("batch_size", self.batch_size)
        if isinstance(self.step, str) and self.step != "auto":
            raise ValueError(
                f'step must be "auto", a number or a schedule, not {self.step!r}. A network is not convex, '
                "so no theory gives its step size."
            )
        check_step(self.step)

    def _sizes(self, features: int, outputs: int) -> tuple[int, ...]:
        given = self.hidden_layer_sizes
        hidden = list(given) if np.iterable(given) else [given]
        for units in hidden:
            check_count("Each of hidden_layer_sizes", units)
        sizes = (features, *map(int, hidden), outputs)
        if (count := sum(a * b for a, b in pairwise(sizes))) > _MOST_PARAMETERS:
            raise ValueError(f"The network would have {count:,} weights; the limit is {_MOST_PARAMETERS:,}.")
        return sizes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train until the watched loss stops falling, and keep the weights at which it was lowest."""
        self._check_parameters()
        with self._fitting() as (settings, watch):
            X = to_host(inputs.features(self, X, reset=True))
            try:
                targets = self._checked_targets(y, inputs.row_weights(sample_weight, X), settings)
            except OnlyOneClass as only:
                return self._keep_constant(only)
            numeric, names = isinstance(self, Regressor), getattr(self, "feature_names_in_", None)
            shape = self._sizes(X.shape[1], targets.y.shape[1]), ACTIVATIONS[self.activation]
            setup = NetworkSetup(X, targets, *shape, self.alpha, self.step, numeric=numeric, names=names)
            random = np.random.default_rng(seed_from(self.random_state))
            rows, held_out = hold_out(targets, self.validation_fraction, not numeric, random)
            batch = self.batch_size or min(automatic_batch(setup.network), len(rows))
            run = setup.solve(
                TrainingPlan(rows, held_out, batch, self.tol, self.max_epochs or math.inf, random, watch)
            )
            self.coefs_, self.intercepts_ = map(list, zip(*setup.restore(run.w), strict=True))
            if numeric:
                self.intercept_ = self.intercepts_[-1].reshape(self.intercept_.shape)[()]
            self.loss_curve_ = setup.unit * np.array(run.training)
            self.watched_curve_ = setup.unit * np.array(run.watched)
            self.n_held_out_, self.n_iter_, self.n_epochs_ = len(held_out), run.steps, run.epochs
            self.converged_ = not (shortfall := self._shortfall(run))
        if shortfall:
            warnings.warn(shortfall, ConvergenceWarning, stacklevel=2)
        return self

    def _keep_constant(self, only: OnlyOneClass) -> Self:
        intercepts = only.constant(self._loss(), allowed=True).intercepts
        sizes = self._sizes(self.n_features_in_, len(intercepts))
        self.coefs_ = [np.zeros(shape) for shape in pairwise(sizes)]
        self.intercepts_ = [*map(np.zeros, sizes[1:-1]), intercepts]
        self.classes_, self.loss_curve_, self.watched_curve_ = only.classes, np.zeros(0), np.zeros(0)
        self.n_held_out_, self.n_iter_, self.n_epochs_, self.converged_ = 0, 0, 0.0, True
        return self

    def _add_absent_classes(self, absent: AbsentClasses) -> None:
        self.coefs_[-1] = absent.coefficients(self.coefs_[-1], axis=1)
        self.intercepts_[-1] = absent.intercepts(self.intercepts_[-1])

    def _shortfall(self, run: TrainingRun) -> str | None:
        if run.limit:
            return f"Training reached {run.limit} while the loss could still fall. Allow more, or raise tol."
        if run.no_better_than_constant and self.step != "auto":
            return f'With step={self.step!r} the fit is no better than a constant. Try less, or step="auto".'
        return None

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self)
        X = to_host(inputs.features(self, X, reset=False))
        X = X.tocsr() if (sparse := scipy.sparse.issparse(X)) else X
        layers = list(zip(self.coefs_, self.intercepts_, strict=True))

        def part(span: slice) -> Array:
            rows = X[span]
            scores = forward(layers, ACTIVATIONS[self.activation], rows)[-1]
            values = rows.data if sparse else rows  # an activation can hide an infinity
            if not (np.isfinite(values).all() and np.isfinite(scores).all()):
                raise inputs.explain_bad_values(values, "X")
            return scores

        widths = [*map(len, self.intercepts_), 1 if sparse else X.shape[1]]
        with threads.using(self._settings().n_threads), np.errstate(all="ignore"):
            return np.vstack(threads.each(part, tiles(X.shape[0], widths)))


class MLPClassifier(_NetworkModel, Classifier):
    """A fully connected network for classes, with no step size to choose and no need to scale the columns.

    The objective is not convex, so there is no certificate.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int
        The units in each hidden layer. `()` gives a linear model.
    activation : "relu", "tanh", "logistic" or "identity"
    loss : str or Loss
        As for `LinearClassifier`.
    alpha : float, optional
        Adds alpha/2 times the sum of squares of `coefs_` to the mean loss. By default a light penalty
        that does not depend on the data's units.
    step : "auto", float or callable
        "auto" is Adam on standardised columns, with averaged weights. A number or a schedule `t → η` is
        plain SGD on the columns as they are.
    batch_size : int, optional
        By default 256 rows, and more for wide sparse data.
    validation_fraction : float, optional
        The share of rows that is held out to decide when to stop. By default about a tenth, and none of
        fewer than 200 rows. With none, the training objective decides.
    tol : float
        The watched loss has stalled when a quarter more training lowers it by less than this share.
    max_epochs, max_time : float, optional
        Limits, at which the best weights so far are returned with a warning.
    class_weight, n_threads, verbose
        As for `LinearClassifier`.
    random_state : int, RandomState or None
        For the first weights, the held-out rows and the batches. None counts as 0.

    Attributes
    ----------
    coefs_, intercepts_ : for each layer (inputs, units) and (units,), in the data's own units
    loss_curve_ : the mean training loss in each round of steps
    watched_curve_ : after each round, the held-out loss less its worst row, or else the training objective
    n_held_out_, n_iter_, n_epochs_ : rows held out, steps, and passes over the other rows
    converged_ : whether the watched loss stalled before any limit

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> MLPClassifier().fit(X, [0, 1, 1, 0]).predict(X).tolist()
    [0, 1, 1, 0]
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        loss: str | losses.Loss = "logistic",
        alpha: float | None = None,
        step: Step = "auto",
        batch_size: int | None = None,
        validation_fraction: float | None = None,
        tol: float = 0.01,
        max_epochs: float | None = None,
        class_weight: Any = None,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())


class MLPRegressor(_NetworkModel, Regressor):
    """A fully connected network for one numeric target or several, in any units.

    `loss` is as for `LinearRegressor`; the other parameters and the attributes are those of `MLPClassifier`.
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        loss: str | losses.Loss = "squared",
        alpha: float | None = None,
        step: Step = "auto",
        batch_size: int | None = None,
        validation_fraction: float | None = None,
        tol: float = 0.01,
        max_epochs: float | None = None,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())
