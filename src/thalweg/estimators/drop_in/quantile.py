"""scikit-learn's `QuantileRegressor`."""

from thalweg import losses
from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import Regressor, remember
from thalweg.estimators.drop_in.base import DropIn
from thalweg.estimators.training import Training


class QuantileRegressor(DropIn, Regressor):
    """scikit-learn's `QuantileRegressor`, with a `certificate_`.

    It minimises (1/S) Σ s pinball(r) + alpha ‖w‖₁.

    Examples
    --------
    >>> model = QuantileRegressor(alpha=0).fit([[0], [1], [2], [3], [4]], [0, 1, 50, 3, 4])
    >>> model.predict([[2]]).round(2).tolist()
    [2.0]
    """

    _multi_output = False

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "highs",
        solver_options: dict | None = None,
    ) -> None:
        remember(self, locals())

    def _loss(self) -> losses.Loss:
        inputs.check_number("quantile", self.quantile, high=1.0)
        return losses.Quantile(self.quantile)

    def _l1_ratio(self) -> float:
        return 1.0

    def _alpha(self, training: Training) -> Array | float:
        inputs.check_number("alpha", self.alpha)
        return self.alpha
