"""Estimators that choose `alpha` by cross-validation along a path."""

import copy
import numbers
import warnings
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.metrics import check_scoring
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, check_cv

from thalweg import losses
from thalweg._runtime.arrays import Array, to_host
from thalweg.estimators.base import Classifier, Regressor, Settings, remember
from thalweg.estimators.linear import General
from thalweg.estimators.path import PathBuilder, alpha_grid
from thalweg.estimators.training import Targets, conclude
from thalweg.matrices import Matrix, Sparse, as_matrix
from thalweg.regularizers.constraints import Constraint
from thalweg.solvers.driver import Shortfall, Solution, Watch, certificate

_STAGE = 5  # alphas between looks at the scores. Each look costs a new copy of every fold's rows
_PATIENCE = 3  # alphas past the best one after which the rest of the path, its dearest part, is skipped
_FOLD_BYTES = 5e7  # larger dense folds take turns, so that only one copy exists at a time


class _Fold:
    def __init__(self, train: Array, test: Array, targets: Targets) -> None:
        train, test = (np.arange(len(targets.y))[which] for which in (train, test))
        # A class, or a count above 0, that only held-out rows have would leave the fit with no minimiser.
        y, weights = targets.y, targets.weights
        if not (targets.loss.of_residual or not len(train)):
            seen = y[train[weights[train] > 0]]
            for k in np.flatnonzero((seen == seen[:1]).all(axis=0)):
                other = np.flatnonzero((weights > 0) & (y[:, k] != seen[:1, k]))[:1]
                train, test = np.append(train, other), test[~np.isin(test, other)]
        self.train, self.test = train, test[weights[test] > 0]
        self.weight = weights[self.test].sum() if weights[train].any() else 0.0
        self.w: Array | None = None
        self.scores: list[float] = []
        self.solutions: list[Solution] = []


class _CrossValidated(General):
    alphas: Any
    cv: Any
    scoring: Any
    random_state: Any

    def _splits(self, X: Array, y: Array, groups: Any) -> list[tuple[Array, Array]]:
        splitter, classifies = self.cv, isinstance(self, Classifier)
        if (
            isinstance(splitter, numbers.Integral) and groups is None
        ):  # shuffled, since files are often sorted
            most = np.unique(y, return_counts=True)[1].max() if classifies else 1
            kind = StratifiedKFold if most >= splitter else KFold
            seed = 0 if self.random_state is None else self.random_state
            splitter = kind(min(int(splitter), max(2, len(y))), shuffle=True, random_state=seed)
        elif isinstance(splitter, numbers.Integral):
            splitter = GroupKFold(int(splitter))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            return list(
                check_cv(splitter, y, classifier=classifies).split(np.empty((len(y), 0)), y, to_host(groups))
            )

    def _scorer(self, X: Array, y: Array, targets: Targets, fold: _Fold, weighted: bool) -> Any:
        """A function from parameters to the fold's held-out score, where higher is better."""
        X, y, wanted, weights = X[fold.test], y[fold.test], targets.y[fold.test], targets.weights[fold.test]
        model = copy.copy(self)
        vars(model).pop("feature_names_in_", None)
        scorer = None if self.scoring is None else check_scoring(self, self.scoring)

        def score(w: Array) -> float:
            model._keep(w)
            if scorer is not None:
                return scorer(model, X, y, **({"sample_weight": weights} if weighted else {}))
            if isinstance(model, Classifier) and not model._is_logistic():
                return np.average(to_host(model.predict(X)) == y, weights=weights)
            return -np.average(
                targets.loss.value(wanted, to_host(model._scores(X))).sum(axis=1), weights=weights
            )

        return score

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Choose `alpha`, and fit all rows with it. Rows that share a value in `groups` stay in one fold."""
        with self._fitting() as (settings, watch):
            X, targets = self._data(X, y, sample_weight, settings)
            y = np.asarray(to_host(y)).reshape(X.shape[0], -1)
            y = y[:, 0] if y.shape[1] == 1 else y
            X = X.tocsr() if scipy.sparse.issparse(X) else X
            matrix = as_matrix(X)
            whole = self._training(matrix, targets, settings)
            grid = alpha_grid(self.alphas, whole, settings.l1_ratio)
            whole.expect(len(grid.alphas))
            folds = [fold for split in self._splits(X, y, groups) if (fold := _Fold(*split, targets)).weight]
            if not folds:
                raise ValueError("Cross-validation needs more rows: no fold has any to fit and any to score.")
            weighted = sample_weight is not None or settings.class_weight is not None

            fits: list[tuple[Array, list[Solution]]] = []
            stage = len(grid.alphas) if targets.together and targets.loss.quadratic else _STAGE
            while len(fits) < len(grid.alphas):
                done = len(fits)
                alphas = grid.alphas[done : done + stage]
                fits += whole.follow(
                    settings.regularizers(alphas), fits[-1][0] if fits else None, settings.tol, watch
                )

                def validate(fold: _Fold, alphas: Array = alphas) -> None:
                    score = self._scorer(X, y, targets, fold, weighted)
                    self._advance(fold, matrix, targets, alphas, score, settings, watch)

                if isinstance(matrix, Sparse) or X.nbytes < _FOLD_BYTES:
                    whole.each(validate, folds)
                else:
                    for fold in folds:
                        validate(fold)
                scores = np.array([fold.scores for fold in folds]).T
                means = np.nan_to_num(
                    np.average(scores, axis=1, weights=[f.weight for f in folds]), nan=-np.inf
                )
                best = int(
                    np.argmax(means >= means.max() - 1e-10 * abs(means.max()))
                )  # the strongest of equals
                worsening = (means[-_PATIENCE:] < means[best]).all() and best < len(means) - _PATIENCE
                if (worsening and alphas[-1] < grid.middle) or watch.expired:
                    break

            path = PathBuilder()
            for w, solutions in fits:
                path.add(w, certificate(solutions))
            w, solutions = fits[best]
            self.certificate_ = conclude(solutions, also=[s for fold in folds for s in fold.solutions])
            finished = path.finish(grid.alphas[: len(fits)])
            self.alphas_, self.coef_path_, self.intercept_path_ = (
                finished.alphas,
                finished.coefs,
                finished.intercepts,
            )
            self.alpha_, self.cv_scores_ = float(self.alphas_[best]), scores
            self._report(solutions)
            self._keep(w)
        return self

    def _advance(
        self,
        fold: _Fold,
        matrix: Matrix,
        targets: Targets,
        alphas: Array,
        score: Any,
        settings: Settings,
        watch: Watch,
    ) -> None:
        part = targets._replace(y=targets.y[fold.train], weights=targets.weights[fold.train])
        training = self._training(matrix.rows(fold.train), part, settings)
        training.expect(len(alphas))
        for w, solutions in training.follow(settings.regularizers(alphas), fold.w, settings.tol, watch):
            fold.w = w
            fold.scores.append(score(w))
            fold.solutions += [s._replace(w=None) for s in solutions if s.shortfall is Shortfall.TIME]


class LinearClassifierCV(_CrossValidated, Classifier):
    """`LinearClassifier` with `alpha` chosen by cross-validation.

    Parameters
    ----------
    alphas : int or list
        The values to try, or how many. Their range then comes from the data, and the path ends early once the
        held-out score has peaked.
    cv : int, splitter or list of splits
        A number means that many shuffled folds, stratified for a classifier.
    scoring : str or callable, optional
        Any scikit-learn scorer. By default minus the held-out loss; for a classifier without probabilities,
        the accuracy.
    random_state : int, optional
        Shuffles the folds. None means 0, so that fits repeat.

    Attributes
    ----------
    alpha_ : the choice
    alphas_ : (points,), falling
    cv_scores_ : (points, folds)
    coef_path_, intercept_path_ : the fits to all rows at `alphas_`, shaped as in `Path`
    """

    def __init__(
        self,
        loss: str | losses.Loss = "logistic",
        alphas: Any = 25,
        l1_ratio: float = 0.0,
        constraint: Constraint | None = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        class_weight: Any = None,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())


class LinearRegressorCV(_CrossValidated, Regressor):
    """`LinearRegressor` with `alpha` chosen by cross-validation. See `LinearClassifierCV`."""

    def __init__(
        self,
        loss: str | losses.Loss = "squared",
        alphas: Any = 25,
        l1_ratio: float = 0.0,
        constraint: Constraint | None = None,
        fit_intercept: bool = True,
        solver: str = "auto",
        tol: float | None = None,
        *,
        cv: Any = 5,
        scoring: Any = None,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())
