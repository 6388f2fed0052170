"""Additive models: a curve for each number, an effect for each level, and surfaces for a few pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from thalweg import losses
from thalweg._runtime import threads
from thalweg._runtime.arrays import Array, on_dask
from thalweg.additive.choice import choose_design, effective_rows, searched_rows
from thalweg.additive.design import Design
from thalweg.additive.kernel_term import KernelTerm
from thalweg.additive.pruning import pruned
from thalweg.additive.search import Pair
from thalweg.additive.terms import Term
from thalweg.additive.text import split_texts
from thalweg.additive.working import WorkingModel
from thalweg.estimators import additive_inputs, inputs
from thalweg.estimators.absent_classes import AbsentClasses
from thalweg.estimators.base import Model, Settings, remember
from thalweg.estimators.linear import General
from thalweg.estimators.offsets import OffsetClassifier, OffsetRegressor
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.estimators.training import Targets, Training, conclude, outside_level
from thalweg.matrices import Dense
from thalweg.objectives.hessians import is_small
from thalweg.solvers.planning.costs import most_factored
from thalweg.solvers.solution import Watch
from thalweg.tables import VariableEncoder
from thalweg.tables.columns import Variable
from thalweg.tables.messages import warn_of

_TOL = 1e-6


class _Data(NamedTuple):
    """Rows to choose the design on, which may be a sample, and the way to the final fit on all."""

    X: Array
    targets: Targets
    n_effective: float  # of all rows
    training: Callable[[Design], tuple[Design, Training]]  # with the design that it can afford


class AdditiveModel(Model):
    """The steps of a fit: read the variables, choose the design, and solve it."""

    interactions: Any
    monotone: Mapping[Any, int] | None
    variables: Sequence[Variable] | None
    variables_: list[Variable]
    encoder_: VariableEncoder | None
    terms_: list[Term | KernelTerm]
    fit_intercept = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = False, True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "terms_")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Choose the terms and their smoothing, then fit them and prove how close that fit is to its optimum.

        `X` is a pandas or Polars table with columns of any kind, or an array of numbers in which NaN is
        missing, or a Dask collection of numbers. `offset` is a known part of each row's score, such as the
        logarithm of an exposure.
        """
        with self._fitting() as (settings, watch):
            if not settings.loss.smooth:
                raise ValueError(
                    f"An additive model needs a smooth loss, and {settings.loss!r} has a kink. Use "
                    '"huber" or "squared_hinge", or a linear model.'
                )
            read = self._read_partitions if on_dask(X) else self._read
            try:
                X, targets, n_effective, training = read(X, y, sample_weight, offset, settings)
            except OnlyOneClass as only:
                self.classes_, self.terms_, self.alpha_, self.n_iter_ = only.classes, [], 0.0, 0
                self.intercept_, self.certificate_ = only.constant(settings.loss, offset is None)
                return self
            pairs = additive_inputs.pairs(self.interactions, self.variables_, self._table_columns())
            self._solve(*training(self._design(X, targets, pairs, n_effective)), n_effective, settings, watch)
        return self

    def _read(self, X: Any, y: Any, weights: Any, offset: Any, settings: Settings) -> _Data:
        X = additive_inputs.fit_variables(self, X, self.variables)
        targets = self._checked_targets(y, inputs.row_weights(weights, X), settings)
        if offset is not None:
            targets = targets.with_offset(self._fitted_offset(targets)(inputs.row_offset(offset, X)))
        if not targets.weights.all():
            kept = np.flatnonzero(targets.weights)
            X, targets = X[kept], targets.rows(kept)

        def training(design: Design) -> tuple[Design, Training]:
            return design, Training(design.matrix(X), targets, True)

        return _Data(X, targets, effective_rows(targets.weights), training)

    def _read_partitions(self, X: Any, y: Any, weights: Any, offset: Any, settings: Settings) -> _Data:
        from thalweg.estimators.partitioned import additive, data, tasks

        additive_inputs.fit_numbers(self, tasks.template(X), self.variables)
        rows, summary = data.read_partitions(self, X, y, weights, settings, pack=False, offset=offset)
        sample, targets, n_effective = additive.gather_sample(rows, summary, self.variables_)
        return _Data(sample, targets, n_effective, partial(additive.binned_training, rows, summary, sample))

    def _table_columns(self) -> list[str]:
        """The names of the columns that `encoder_` reads. An array's columns are the variables themselves."""
        return [] if self.encoder_ is None else list(self.encoder_.feature_names_in_)

    def _design(self, X: Array, targets: Targets, pairs: Sequence[Pair] | None, n_effective: float) -> Design:
        """For a final fit to rows that count as `n_effective`, of which these may be a sample."""
        signs = additive_inputs.signs(
            self.monotone, self.variables_, self._table_columns(), targets.y.shape[1]
        )
        X, texts = split_texts(X, [variable.width for variable in self.variables_ if variable.kind == "text"])
        rows = searched_rows(X, targets.y)
        X, texts, targets = np.asfortranarray(X[rows]), [words[rows] for words in texts], targets.rows(rows)
        n_searched = min(effective_rows(targets.weights), n_effective)
        null = Training(Dense(np.zeros((len(X), 1))), targets, True)
        intercept = np.hstack([problem.origin.outward(problem.start())[-1] for problem in null.problems])
        weights = targets.weights * (n_searched / targets.weights.sum())
        model = WorkingModel(
            targets.loss, targets.of_part(targets.y, slice(None)), weights, intercept, targets.offset
        )
        n_levels = [variable.n_levels for variable in self.variables_]
        design = choose_design(
            X, n_levels, pairs, model, n_effective / n_searched, signs, texts, self.interactions == "all"
        )
        if targets.loss.coupled:  # its Hessian is seldom small enough, and its steps do well without
            return design
        return pruned(design, most_factored() - 1, model.curvature.sum() / model.weights.sum())

    def _solve(
        self, design: Design, training: Training, n_effective: float, settings: Settings, watch: Watch
    ) -> None:
        self.alpha_ = design.dispersion / n_effective
        start = design.start()
        regularizers = [design.regularizer(self.alpha_)] * start.shape[1]
        tol = settings.tol or (None if is_small(training.problems[0]) else _TOL)
        guess = start if training.gains_from(start, regularizers) else None
        w, solutions = training.solve(regularizers, guess, tol, watch)
        self.certificate_ = replace(conclude(solutions), restricted=True)
        self.terms_, intercept = design.fitted(w, [variable.name for variable in self.variables_])
        self.intercept_ = intercept if hasattr(self, "classes_") else intercept[0]
        self._report(solutions)

    def _variable_values(self, X: Any) -> Array:
        check_is_fitted(self)
        X, remarks = additive_inputs.read_variables(self, X)
        X = X.tocsc() if sparse.issparse(X) else X  # each term reads its own columns
        warn_of([*remarks, *additive_inputs.range_remarks(X, self.terms_, self.variables_)], outside_level())
        return X

    def _scores(self, X: Any) -> Array:
        X = self._variable_values(X)
        scores = np.zeros((X.shape[0], np.size(self.intercept_))) + self.intercept_
        with threads.using(getattr(self, "n_threads", None)):
            threads.fold(lambda term: term.effect(X), self.terms_, partial(np.add, scores, out=scores))
        return scores

    def explain(self, X: Any) -> Any:
        """A Polars frame with the column `intercept` and one for each term. Each row adds up to its score.

        With three or more classes, the frame has a first column `class`, and a row for each class of each
        row of `X`. An offset is not among the columns.
        """
        import polars as pl

        X = self._variable_values(X)
        columns = {"intercept": np.tile(self.intercept_, X.shape[0])}
        if np.size(self.intercept_) > 1:
            columns = {"class": np.tile(self.classes_, X.shape[0]).tolist()} | columns
        for term in self.terms_:
            name = term.name
            while name in columns:
                name += " (term)"
            columns[name] = term.effect(X).ravel()
        return pl.DataFrame(columns)


class AdditiveClassifier(General, OffsetClassifier, AdditiveModel):
    """A classifier whose score is a sum of terms that can each be drawn, with nothing to tune.

    Each number gets a curve, each symbol a shrunken effect for each level, and a few pairs get a surface.
    Free text gets a linear term in its words.
    Knots, smoothing and pairs are chosen by marginal likelihood.

    Parameters
    ----------
    loss : str or Loss
        Any smooth loss. "logistic" is softmax for three or more classes.
    interactions : "pairs", "none", "all" or a list of pairs
        "pairs" chooses them from the data. "all" also adds a kernel term for what they leave, if the data
        bear one out; it leaves out the monotone variables. A pair is two names, or two positions.
    monotone : dict, optional
        1 for each name or position with which the score must never fall, and −1 for each with which it must
        never rise, whatever the other columns hold. For two classes the score is that of `classes_[1]`.
    variables : list of Variable, optional
        What the columns of an array hold, if they are not all numbers. A table needs none.
    tol : float, optional
        The bound on `certificate_.relative_gap`; by default 1e-6.
    class_weight, max_time, n_threads, verbose
        As for `LinearClassifier`. `max_time` does not cut the choice of terms short.

    Attributes
    ----------
    terms_ : list of Term
        Those of single variables first, and any `KernelTerm` last.
    intercept_ : (1,) for two classes, else (classes,)
    variables_ : list of Variable
    certificate_ : Certificate
        For the final fit, at the chosen terms and smoothing. Its `restricted` is True to say so.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> AdditiveClassifier().fit(x, abs(x[:, 0]) < 1).predict([[-2], [0], [2]]).tolist()
    [False, True, False]
    """

    def __init__(
        self,
        loss: str | losses.Loss = "logistic",
        *,
        interactions: Any = "pairs",
        monotone: Mapping[Any, int] | None = None,
        variables: Sequence[Variable] | None = None,
        tol: float | None = None,
        class_weight: Any = None,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        remember(self, locals())

    def _add_absent_classes(self, absent: AbsentClasses) -> None:
        def extended(table: Array) -> Array:
            return absent.coefficients(table, axis=-1)

        self.intercept_ = absent.intercepts(self.intercept_)
        self.terms_ = [term.with_outputs(extended) for term in self.terms_]


class AdditiveRegressor(General, OffsetRegressor, AdditiveModel):
    """A regressor whose score is a sum of terms that can each be drawn. See `AdditiveClassifier`.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> AdditiveRegressor().fit(x, x[:, 0] ** 2).predict([[-2], [1]]).round(1).tolist()
    [4.0, 1.0]
    """

    _multi_output = False

    def __init__(
        self,
        loss: str | losses.Loss = "squared",
        *,
        interactions: Any = "pairs",
        monotone: Mapping[Any, int] | None = None,
        variables: Sequence[Variable] | None = None,
        tol: float | None = None,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        remember(self, locals())
