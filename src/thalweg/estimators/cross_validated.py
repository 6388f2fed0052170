"""Estimators that choose `alpha` by cross-validation along a path."""

import copy
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from sklearn.metrics import check_scoring

from thalweg import losses
from thalweg._runtime.arrays import Array, to_host
from thalweg._runtime.threads import OutOfTime, until
from thalweg.estimators import inputs
from thalweg.estimators.absent_classes import AbsentClasses
from thalweg.estimators.alphas import Grid, alpha_grid
from thalweg.estimators.base import Classifier, Regressor, Settings, remember
from thalweg.estimators.folds import Fold, make_folds
from thalweg.estimators.linear import General
from thalweg.estimators.linear_model import LinearModel
from thalweg.estimators.offsets import OffsetClassifier, OffsetRegressor, TakesOffset
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.estimators.path import PathBuilder, spread
from thalweg.estimators.spanned_folds import in_their_span
from thalweg.estimators.summed_folds import SummedFolds
from thalweg.estimators.training import Targets, Training, conclude
from thalweg.matrices import Dense, Matrix, as_matrix
from thalweg.objectives.rows import rows_of
from thalweg.regularizers.constraints import Constraint
from thalweg.regularizers.penalties import Penalty
from thalweg.solvers.automatic import default_tolerance, path_route
from thalweg.solvers.method import Method
from thalweg.solvers.solution import Shortfall, Watch

_LEVEL = 1e-4  # share of the path's whole gain below which further alphas change nothing
_PATIENCE = 3  # alphas past the best one after which the rest of the path, its dearest part, is skipped
_PLAIN_FALL = 0.1  # of the best score; so large a fall counts even if one fold causes most of it
_HEADROOM = 2.0  # a fold has fewer rows, so noise can pull its coefficients from 0 at a higher alpha
_FOLD_BYTES = 5e7  # larger dense folds take turns, so that only one copy exists at a time
_FACTORED = 2000  # least squares on fewer columns spends its time on the Gram matrix, not on the alphas


class _Job(NamedTuple):
    """What the folds of one fit share."""

    X: Any  # as scorers take it
    matrix: Matrix
    y: Array  # as it was given
    sample_weight: Array | None  # without the classes' weights
    offset: Array | None  # as scorers take it, even if the targets have absorbed it
    targets: Targets
    settings: Settings
    watch: Watch


def _scores_of(folds: list[Fold]) -> Array:
    return np.array([fold.scores for fold in folds], dtype=np.float64).T


def _defined(scores: Array) -> Array:
    """Without the folds that have no score, as for the area under the ROC curve where a class is absent."""
    scores = scores[:, ~np.isnan(scores).all(axis=0)]
    if not scores.size:
        raise ValueError("The score is NaN in every fold. Use fewer folds, or another scoring.")
    return np.where(np.isnan(scores), -np.inf, scores)


def _best(scores: Array) -> int:
    """The point with the highest mean score; among equals, the strongest alpha."""
    means = _defined(scores).mean(axis=1)
    return int(np.argmax(means >= means.max() - 1e-10 * abs(means.max())))


def _has_peaked(scores: Array) -> bool:
    """Whether the last few points all fall short of the best, by more than the folds' disagreement."""
    best = _defined(scores)[_best(scores)]
    falls = best - _defined(scores)[-_PATIENCE:]
    errors = np.minimum(falls.std(axis=1) / np.sqrt(max(len(best) - 1, 1)), _PLAIN_FALL * abs(best.mean()))
    errors[0] = 0  # a curve is flat beside its peak
    return bool((falls.mean(axis=1) > errors).all())


def _has_levelled(scores: Array) -> bool:
    """Whether the last few points differ by a mere fraction of what the path has gained."""
    means = _defined(scores).mean(axis=1)
    return bool(np.ptp(means[-_PATIENCE:]) < _LEVEL * min(means.max() - means[0], abs(means.max())))


def _may_stop_early(grid: Grid, job: _Job) -> bool:
    n_samples, n_features = job.matrix.shape
    size = (
        min(n_samples, n_features)
        if job.targets.together
        else n_features
        if n_features <= n_samples
        else np.inf
    )
    return bool(grid.free_below) and not (job.targets.loss.quadratic and size <= _FACTORED)


def _for_each(
    folds: list[Fold], work: Callable[[Fold], None], job: _Job, whole: Training, copies: bool = True
) -> None:
    in_turn = copies and job.matrix.copied_bytes >= _FOLD_BYTES
    for batch in [[fold] for fold in folds] if in_turn else [folds]:
        whole.each(work, batch)


def _score_without_some_classes(
    scorer: Callable[..., float], model: Any, job: _Job, rows: Array, stand_ins: Array
) -> float:
    """Scorers of probabilities want to see every class. Rows of weight 0 show them, and add nothing."""
    weights = np.ones(len(rows)) if job.sample_weight is None else job.sample_weight[rows]
    rows, weights = np.append(rows, stand_ins), np.append(weights, np.zeros(len(stand_ins)))
    try:
        return scorer(
            model._with_offset(rows_of(job.offset, rows)), job.X[rows], job.y[rows], sample_weight=weights
        )
    except (TypeError, ValueError):  # the scorer takes no weights, or has no value here
        return np.nan


class _CrossValidated(General, TakesOffset, LinearModel):
    alphas: Any
    cv: Any
    scoring: Any
    random_state: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, offset: Any = None) -> Self:
        """Choose `alpha`, and fit all rows with it. Rows that share a value in `groups` stay in one fold."""
        with self._fitting() as (settings, watch):
            try:
                job = self._job(X, y, sample_weight, offset, settings, watch)
            except OnlyOneClass as only:
                if offset is not None:  # with which no constant model is sure of the class
                    raise
                return self._keep_constant(only, settings)
            whole, grid, folds = self._prepare(job, groups)
            builder, fits, last = PathBuilder(), [], None
            for alphas in self._search(job, whole, grid, folds):
                for w, solutions in whole.follow(settings.regularizers(alphas), last, settings.tol, watch):
                    builder.add(last := w)
                    fits.append([solution._replace(w=np.empty(0)) for solution in solutions])

            self.cv_scores_ = _scores_of(folds)
            best = _best(self.cv_scores_)
            late = [fits[best][0]._replace(shortfall=Shortfall.TIME)] if watch.expired else []
            self.alpha_, self.certificate_ = float(grid.alphas[best]), conclude(fits[best], also=late)
            self._report(fits[best])
            self._keep(builder.parameters(best))
            path = builder.finish(grid.alphas)
            self.alphas_, self.intercept_path_ = path.alphas, path.intercepts
            self.used_, self.used_coef_path_ = path.used, path.used_coefs
        return self

    def _add_absent_classes(self, absent: AbsentClasses) -> None:
        super()._add_absent_classes(absent)
        intercepts = self.intercept_path_.reshape(len(self.alphas_), -1)
        path = self.used_coef_path_.reshape(*intercepts.shape, self.used_.sum())
        self.used_coef_path_ = absent.coefficients(path, axis=1)
        self.intercept_path_ = absent.intercepts(intercepts)

    def _keep_constant(self, only: OnlyOneClass, settings: Settings) -> Self:
        """No alpha changes this model, so the path is empty."""
        super()._keep_constant(only, settings)
        outputs = self.intercept_.shape if len(self.intercept_) > 1 else ()
        self.alphas_, self.cv_scores_ = np.zeros(0), np.zeros((0, 0))
        self.used_, self.used_coef_path_ = np.zeros(self.n_features_in_, bool), np.zeros((0, *outputs, 0))
        self.intercept_path_ = np.zeros((0, *outputs))
        return self

    def curve(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        free_below: float = 0.0,
        offset: Any = None,
    ) -> tuple[Array, Array]:
        """What `fit` gives as `alphas_` and `cv_scores_`, without the cost of its fits to all rows.

        `free_below` is an alpha at which every column is known to act, so that a peak may end the search.
        """
        model = copy.copy(self)
        with model._fitting() as (settings, watch):
            job = model._job(X, y, sample_weight, offset, settings, watch)
            whole, grid, folds = model._prepare(job, groups)
            if grid.free_below:
                grid = grid._replace(free_below=max(grid.free_below, free_below))
            return np.concatenate([*model._search(job, whole, grid, folds)]), _scores_of(folds)

    @property
    def coef_path_(self) -> Array:
        return spread(self.used_, self.used_coef_path_)

    def _job(self, X: Any, y: Any, sample_weight: Any, offset: Any, settings: Settings, watch: Watch) -> _Job:
        X, targets = self._data(X, y, sample_weight, settings, offset)
        X = X.tocsr() if scipy.sparse.issparse(X) else X
        y = np.asarray(inputs.as_labels(to_host(y))).reshape(X.shape[0], -1)
        weights = None if sample_weight is None else inputs.row_weights(sample_weight, y)
        targets = targets._replace(y=to_host(targets.y), weights=to_host(targets.weights))
        if offset is not None:
            offset = self._fitted_offset(targets)(inputs.row_offset(offset, y))
            targets = targets._replace(offset=None if targets.offset is None else offset)
        return _Job(
            X, as_matrix(X), y[:, 0] if y.shape[1] == 1 else y, weights, offset, targets, settings, watch
        )

    def _prepare(self, job: _Job, groups: Any) -> tuple[Training, Grid, list[Fold]]:
        whole, stratify = self._training(job.matrix, job.targets, job.settings), isinstance(self, Classifier)
        grid = alpha_grid(self.alphas, whole, job.settings, _HEADROOM)
        whole.expect(len(grid.alphas))
        return whole, grid, make_folds(self.cv, job.y, job.targets, groups, stratify, self.random_state)

    def _search(self, job: _Job, whole: Training, grid: Grid, folds: list[Fold]) -> Iterator[Array]:
        """Take the folds down the path together, a few alphas at a time, until the scores have peaked."""
        reached, count = 0, _PATIENCE if _may_stop_early(grid, job) else len(grid.alphas)
        if not callable(self.scoring) and (X := in_their_span(job.matrix, job.settings)) is not None:
            job = job._replace(X=X, matrix=Dense(X))
            whole = self._training(job.matrix, job.targets, job.settings)
            whole.expect(len(grid.alphas))
        if count >= len(grid.alphas):
            self._advance_by_sums(job, whole, grid.alphas, folds)
        while len(alphas := grid.alphas[reached : reached + count]):
            yield alphas
            reached += len(alphas)
            behind = [fold for fold in folds if len(fold.scores) < reached]
            _for_each(behind, partial(self._advance, job, grid.alphas[:reached]), job, whole)
            free = grid.alphas[max(0, reached - _PATIENCE)] < grid.free_below
            scores = _scores_of(folds)
            if job.watch.expired or (free and (_has_peaked(scores) or _has_levelled(scores))):
                return
            # Each look at the scores costs a new copy of every fold's rows, so wait until one could end it.
            count = max(1, _best(scores) + 1 + _PATIENCE - reached) if free else _PATIENCE

    def _advance_by_sums(self, job: _Job, whole: Training, alphas: Array, folds: list[Fold]) -> None:
        """Take the folds of least squares as far as their Gram matrices will do."""
        regularizers = job.settings.regularizers(alphas)
        by_loss = self.scoring is None and isinstance(self, Regressor)

        def advance(fold: Fold) -> None:
            path, losses = summed.path(fold, regularizers, job.settings.tol)
            sharp = by_loss and np.isfinite(losses).all()
            fold.scores = list(-losses if sharp else map(self._scorer(job, fold.test), path))
            fold.w = path[-1] if len(path) else None

        if not whole.method and path_route(whole.problems[0], regularizers):
            with suppress(OutOfTime), until(job.watch.deadline):
                summed = SummedFolds(whole, folds, job.targets.weights)
                _for_each(folds, advance, job, whole, copies=not summed.held)

    def _advance(self, job: _Job, alphas: Array, fold: Fold) -> None:
        alphas = alphas[len(fold.scores) :]
        targets, settings, score = job.targets, job.settings, self._scorer(job, fold.test)
        training = self._training(job.matrix.rows(fold.train), targets.rows(fold.train), settings)
        training.expect(len(alphas))
        # Finishing a kink to rounding accuracy is dear, and moves a score far less than its noise.
        tol = settings.tol or (None if targets.loss.smooth else default_tolerance(training.problems[0]))
        for w, _ in training.follow(settings.regularizers(alphas), fold.w, tol, job.watch):
            fold.w = w
            fold.scores.append(score(w))

    def _scorer(self, job: _Job, rows: Array) -> Callable[[Array], float]:
        """A function from parameters to their score on these rows, where higher is better."""
        X, y, wanted, weights = job.X[rows], job.y[rows], job.targets.y[rows], job.targets.weights[rows]
        # The default score reads the targets, which may have absorbed the offset; the others read y.
        by_loss = self.scoring is None and not (
            isinstance(self, Classifier) and not self._has_probabilities()
        )
        offset = rows_of(job.targets.offset if by_loss else job.offset, rows)
        model = copy.copy(self)._with_offset(offset)
        model.__dict__.pop("feature_names_in_", None)
        model.n_features_in_ = X.shape[1]
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)
        options = {} if job.sample_weight is None else {"sample_weight": job.sample_weight[rows]}

        def score(w: Array) -> float:
            model._keep(w)
            if scorer is not None:
                try:
                    return scorer(model, X, y, **options)
                except ValueError:
                    absent = np.setdiff1d(getattr(self, "classes_", y), y)
                    if not len(absent):
                        raise
                    stand_ins = np.array([np.argmax(job.y == label) for label in absent])
                    return _score_without_some_classes(scorer, model, job, rows, stand_ins)
            if not by_loss:
                return np.average(to_host(model.predict(X)) == y, weights=weights)
            values = job.targets.loss.value(wanted, to_host(model._scores(X)))
            return -np.average(values.sum(axis=1), weights=weights)

        return score


class LinearClassifierCV(_CrossValidated, OffsetClassifier):
    """`LinearClassifier` with `alpha` chosen by cross-validation.

    Parameters
    ----------
    alphas : int or list
        The values to try, or how many. Their range then comes from the data, and the path ends early once the
        held-out score has peaked or levelled off.
    cv : int, splitter or list of splits
        A number means that many shuffled folds, stratified for a classifier.
    scoring : str or callable, optional
        Any scikit-learn scorer. By default minus the held-out loss; for a classifier without probabilities,
        the accuracy. `class_weight` weighs the rows in the default score, and in no other.
    random_state : int, optional
        Shuffles the folds. None means 0, so that fits repeat.

    Attributes
    ----------
    alpha_ : the choice
    alphas_ : (points,), falling
    cv_scores_ : (points, folds)
    coef_path_, intercept_path_ : the fits to all rows at `alphas_`, shaped as in `Path`
    used_, used_coef_path_ : the features that the path ever uses, and `coef_path_[..., used_]`, as stored
    """

    def __init__(
        self,
        loss: str | losses.Loss = "logistic",
        alphas: Any = 25,
        l1_ratio: float = 0.0,
        constraint: Constraint | None = None,
        fit_intercept: bool = True,
        solver: str | Method = "auto",
        tol: float | None = None,
        *,
        penalty: Penalty | None = None,
        cv: Any = 5,
        scoring: Any = None,
        class_weight: Any = None,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())


class LinearRegressorCV(_CrossValidated, OffsetRegressor):
    """`LinearRegressor` with `alpha` chosen by cross-validation. See `LinearClassifierCV`."""

    def __init__(
        self,
        loss: str | losses.Loss = "squared",
        alphas: Any = 25,
        l1_ratio: float = 0.0,
        constraint: Constraint | None = None,
        fit_intercept: bool = True,
        solver: str | Method = "auto",
        tol: float | None = None,
        *,
        penalty: Penalty | None = None,
        cv: Any = 5,
        scoring: Any = None,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())
