"""scikit-learn's `LinearRegression` and `Ridge`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg import losses
from thalweg._runtime.arrays import Array
from thalweg.estimators.base import Regressor, Settings, remember
from thalweg.estimators.drop_in.base import DropIn, per_target
from thalweg.estimators.drop_in.spectrum import spectrum
from thalweg.estimators.training import Targets, Training
from thalweg.solvers.solution import Solution


class SquaredErrorModel(DropIn, Regressor):
    def _loss(self) -> losses.Loss:
        return losses.Squared()


class PenalisedSquares(SquaredErrorModel):
    """In these, scikit-learn gives a single target a vector `coef_`, even if it came as a column."""

    def _keep(self, w: Array) -> None:
        super()._keep(w)
        if w.shape[1] == 1:
            self.coef_ = self.coef_.ravel()

    def _per_target(self, values: Sequence[float]) -> Array:
        """Targets that were solved together share their problem's value."""
        return np.resize(values, len(np.atleast_2d(self.coef_)))


class LinearRegression(SquaredErrorModel):
    """scikit-learn's `LinearRegression`, with a `certificate_`.

    It minimises Σ s r², and gives the solution of least norm if there are many.

    Examples
    --------
    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).predict([[10]]).round(9).tolist()
    [21.0]
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        remember(self, locals())

    def _alpha(self, training: Training) -> Array | float:
        return 0.0

    def _training(self, X: Any, targets: Targets, settings: Settings) -> Training:
        training = super()._training(X, targets, settings)
        for name in "singular_", "rank_":
            self.__dict__.pop(name, None)
        if not self.positive and (found := spectrum(training.problems[0].rows, self.fit_intercept)):
            self.singular_ = found.values * np.sqrt(training.total_weight)
            self.rank_ = int((found.values > max(self.tol, found.noise) * found.values[0]).sum())
        return training


class Ridge(PenalisedSquares):
    """scikit-learn's `Ridge`, with a `certificate_`.

    It minimises Σ s r² + alpha ‖w‖², where `alpha` is a number or one for each target.

    Examples
    --------
    >>> Ridge(2.0).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(9).tolist()
    [1.0]
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())

    def _targets(self, y: Any, weights: Array, settings: Settings) -> Targets:
        targets = super()._targets(y, weights, settings)
        return targets if np.size(self.alpha) == 1 else targets._replace(together=False)

    def _alpha(self, training: Training) -> Array | float:
        return per_target(self.alpha, training.targets) / training.total_weight

    def _report(self, solutions: Sequence[Solution]) -> None:
        self.n_iter_ = self._per_target([len(solution.history) for solution in solutions])
        self.solver_ = "auto"
