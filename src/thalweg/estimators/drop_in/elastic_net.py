"""scikit-learn's `ElasticNet` and `Lasso`."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.metadata_routing import UNUSED

from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import remember
from thalweg.estimators.drop_in.base import as_sparse
from thalweg.estimators.drop_in.least_squares import PenalisedSquares
from thalweg.estimators.training import Training
from thalweg.solvers.solution import Solution


class ElasticNet(PenalisedSquares):
    """scikit-learn's `ElasticNet`, with a `certificate_`.

    It minimises (1/S) Σ s r²/2 + alpha (l1_ratio ‖w‖₁ + (1 − l1_ratio)/2 ‖w‖²), for each target.
    """

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int | None = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        remember(self, locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit the model. The input is checked whatever `check_input` says, since that takes no extra pass."""
        return super().fit(X, y, sample_weight)

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix with a row for each target."""
        return as_sparse(np.atleast_2d(self.coef_))

    def _l1_ratio(self) -> float:
        return self.l1_ratio

    def _alpha(self, training: Training) -> Array | float:
        inputs.check_number("alpha", self.alpha)
        return self.alpha

    def _report(self, solutions: Sequence[Solution]) -> None:
        steps = self._per_target([len(solution.history) for solution in solutions])
        gaps = self._per_target([solution.gap for solution in solutions])
        self.n_iter_ = steps.tolist() if len(gaps) > 1 else steps.item()
        self.dual_gap_ = gaps if len(gaps) > 1 else gaps[0]


class Lasso(ElasticNet):
    """scikit-learn's `Lasso`, with a `certificate_`.

    It minimises (1/S) Σ s r²/2 + alpha ‖w‖₁, for each target.

    Examples
    --------
    >>> Lasso(0.1).fit([[0, 1], [1, 0], [2, 1]], [0, 1, 2]).coef_.round(3).tolist()
    [0.85, 0.0]
    """

    l1_ratio = 1.0

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int | None = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        remember(self, locals())
