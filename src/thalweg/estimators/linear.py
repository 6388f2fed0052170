"""The general estimators: any loss, penalty and constraint."""

from dataclasses import fields
from typing import Any, Self

from sklearn.base import clone

from thalweg import losses
from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.alphas import alpha_grid
from thalweg.estimators.base import (
    Classifier,
    Model,
    Regressor,
    Settings,
    chosen_penalty,
    named_loss,
    remember,
    seed_from,
)
from thalweg.estimators.linear_model import LinearModel
from thalweg.estimators.offsets import OffsetClassifier, OffsetRegressor, TakesOffset
from thalweg.estimators.path import Path, PathBuilder
from thalweg.estimators.training import Training, conclude
from thalweg.regularizers.constraints import Constraint
from thalweg.regularizers.penalties import Penalty
from thalweg.solvers.method import Method


class General(Model):
    """An estimator whose parameters are the settings themselves."""

    loss: Any

    def _loss(self) -> losses.Loss:
        return named_loss(
            self.loss, losses.CLASSIFICATION if isinstance(self, Classifier) else losses.REGRESSION
        )

    def _settings(self) -> Settings:
        given: dict[str, Any] = {
            f.name: getattr(self, f.name) for f in fields(Settings) if hasattr(self, f.name)
        }
        given["loss"] = self._loss()
        given["penalty"] = chosen_penalty(getattr(self, "l1_ratio", 0.0), given.get("penalty"))
        solver = getattr(self, "solver", "auto")
        if isinstance(solver, Method):
            solver.check()
            given |= {"method": solver, "seed": seed_from(getattr(self, "random_state", None))}
        elif not (isinstance(solver, str) and solver == "auto"):
            raise ValueError(
                f'solver must be "auto" or a method such as thalweg.solvers.Newton(), not {solver!r}.'
            )
        return Settings(**given)


class _AtOneAlpha(General, TakesOffset, LinearModel):
    alpha: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit the model and prove how close it is to the optimum.

        `X` is an array, a sparse matrix, a data frame or a Dask collection. A `sample_weight` of k counts as
        k copies of the row. `offset` is a known part of each row's score, such as the logarithm of its
        exposure: of shape (rows,) or (rows, outputs). It is not kept, so pass it to `predict` too.
        """
        return self._fit(X, y, sample_weight, offset)

    def path(self, X: Any, y: Any, alphas: Any = 100, sample_weight: Any = None, offset: Any = None) -> Path:
        """Fit at many values of `alpha`, each from the last. The estimator itself stays as it is.

        `alphas` is the values, or how many; their range then comes from the data.
        """
        model = clone(self)
        with model._fitting() as (settings, watch):
            training = model._prepared(X, y, sample_weight, settings, offset)
            alphas = alpha_grid(alphas, training, settings).alphas
            training.expect(len(alphas))
            path = PathBuilder()
            for w, solutions in training.follow(settings.regularizers(alphas), None, settings.tol, watch):
                path.add(w, conclude(solutions))
        return path.finish(alphas)

    def _default_alpha(self, training: Training) -> Array | float:
        targets, total = training.targets, training.total_weight
        return targets.default_alpha(total) if isinstance(self, Regressor) else 1 / total

    def _alpha(self, training: Training) -> Array | float:
        if self.alpha is None:
            return self._default_alpha(training)
        inputs.check_number("alpha", self.alpha)
        return self.alpha


class LinearClassifier(_AtOneAlpha, OffsetClassifier):
    """A linear classifier, fitted to a proven accuracy with nothing to tune.

    With sample weights s, S = Σs and scores z = x·w + b + offset, it minimises

        (1/S) Σ s loss(y, z) + alpha (l1_ratio ‖w‖₁ + (1 − l1_ratio)/2 ‖w‖²),   w in `constraint`.

    Parameters
    ----------
    loss : str or Loss
        "logistic" (softmax for three or more classes), "hinge", "squared_hinge", "exponential" or "squared"
        (these go one-vs-rest).
    alpha : float, optional
        The penalty's strength; by default 1/S, which is scikit-learn's `C=1`.
    l1_ratio : float
        From 0 (L2) to 1 (L1, which gives exact zeros).
    constraint : Constraint, optional
        A set from `thalweg.constraints` for each row of `coef_`.
    fit_intercept : bool
        The intercept is never penalised or constrained.
    solver : "auto" or a method
        `GradientDescent`, `SGD` or `Newton` from `thalweg.solvers` runs that method in place of the fastest.
    tol : float, optional
        The bound on `certificate_.relative_gap`: by default 1e-6, 1e-4 for a loss with a kink and 1e-10 for
        least squares and ridge. Left as None, it also lets small problems finish to rounding accuracy.
    penalty : Penalty, optional
        An object from `thalweg.penalties`, such as `GroupLasso`, in place of the term in `l1_ratio`.
    class_weight : "balanced" or dict, optional
    warm_start : bool
        Start from the previous fit.
    max_time : float, optional
        Seconds after which the best point so far is returned, with its gap and a warning.
    n_threads : int, optional
        By default all cores, or `OMP_NUM_THREADS`. The result does not depend on it.
    verbose : bool
        Show a progress bar with the gap on stderr.
    random_state : int, optional
        Seeds `SGD`; None means 0. `solver="auto"` gives the same result whatever it is.

    Attributes
    ----------
    coef_ : (1, features) for two classes, else (classes, features)
    intercept_ : (1,) or (classes,)
    classes_ : the labels, sorted
    certificate_ : Certificate
    alpha_ : the strength that was used
    n_iter_ : the number of steps

    Examples
    --------
    >>> model = LinearClassifier().fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[1.4], [1.6]]).tolist(), model.certificate_.converged
    (['a', 'b'], True)
    """

    def __init__(
        self,
        loss: str | losses.Loss = "logistic",
        alpha: float | None = None,
        l1_ratio: float = 0.0,
        constraint: Constraint | None = None,
        fit_intercept: bool = True,
        solver: str | Method = "auto",
        tol: float | None = None,
        *,
        penalty: Penalty | None = None,
        class_weight: Any = None,
        warm_start: bool = False,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())


class LinearRegressor(_AtOneAlpha, OffsetRegressor):
    """A linear regressor, fitted to a proven accuracy with nothing to tune.

    The objective and the other parameters are those of `LinearClassifier`.

    Parameters
    ----------
    loss : str or Loss
        "squared", "absolute", "quantile", "huber", "epsilon_insensitive", "squared_epsilon_insensitive",
        "quartic", "cosh" or "poisson" (which predicts eᶻ).
    alpha : float, optional
        By default 1/S; for losses that grow linearly 1/(S σ), with σ the target's standard deviation. At 0,
        least squares gives the solution of least norm.

    Attributes
    ----------
    coef_ : (features,), or (targets, features) for a two-dimensional y
    intercept_ : float, or (targets,)

    Examples
    --------
    >>> model = LinearRegressor(alpha=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[10]]).round(9).tolist()
    [21.0]
    """

    def __init__(
        self,
        loss: str | losses.Loss = "squared",
        alpha: float | None = None,
        l1_ratio: float = 0.0,
        constraint: Constraint | None = None,
        fit_intercept: bool = True,
        solver: str | Method = "auto",
        tol: float | None = None,
        *,
        penalty: Penalty | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())
