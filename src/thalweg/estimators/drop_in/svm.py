"""scikit-learn's linear support vector machines. Unlike LIBLINEAR's, their intercept is not penalised."""

from dataclasses import replace
from typing import Any

import numpy as np

from thalweg import losses
from thalweg._runtime.arrays import Array, to_host
from thalweg.estimators import inputs
from thalweg.estimators.base import Regressor, Settings, remember
from thalweg.estimators.drop_in.base import DropIn, DropInClassifier, alpha_for
from thalweg.estimators.training import Targets, Training


class _Separate(Training):
    """One output from each of several trainings, which may weigh the rows differently."""

    def __init__(self, targets: Targets, trainings: list[Training]) -> None:
        self.targets = targets
        self.total_weight = np.array([training.total_weight for training in trainings])
        self.problems = [training.problems[0] for training in trainings]
        self.parts = [slice(k, k + 1) for k in range(len(trainings))]


class LinearSVC(DropInClassifier):
    """scikit-learn's `LinearSVC`, with a free intercept and a `certificate_`.

    It minimises C Σ s loss + ½ ‖w‖², or + ‖w‖₁ with `penalty="l1"`, for each class against the rest.

    Examples
    --------
    >>> LinearSVC().fit([[100], [101], [102], [103]], [0, 0, 1, 1]).predict([[101.4], [101.6]]).tolist()
    [0, 1]
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        remember(self, locals())

    def _loss(self) -> losses.Loss:
        inputs.check_choice("multi_class", self.multi_class, ["ovr"])
        inputs.check_choice("loss", self.loss, ["hinge", "squared_hinge"])
        return losses.CLASSIFICATION[self.loss]()

    def _l1_ratio(self) -> float:
        inputs.check_choice("penalty", self.penalty, ["l1", "l2"])
        return float(self.penalty == "l1")

    def _alpha(self, training: Training) -> Array | float:
        return alpha_for(self.C, training)

    def _targets(self, y: Any, weights: Array, settings: Settings) -> Targets:
        plain = super()._targets(y, weights, replace(settings, class_weight=None))
        binary_and_weighted = plain.y.shape[1] == 1 and settings.class_weight is not None
        return super()._targets(y, weights, settings) if binary_and_weighted else plain

    def _training(self, X: Any, targets: Targets, settings: Settings) -> Training:
        """As in LIBLINEAR, a class's weight counts in its own problem, not where it is among the rest."""
        plain = super()._training
        if targets.y.shape[1] == 1 or settings.class_weight is None:
            return plain(X, targets, settings)
        factors = inputs.class_factors(
            settings.class_weight, self.classes_, to_host(targets.weights @ (targets.y > 0))
        )
        each = [
            targets._replace(y=signs[:, None], weights=targets.weights * np.where(signs > 0, factor, 1.0))
            for signs, factor in zip(targets.y.T, factors, strict=True)
        ]
        return _Separate(targets, [plain(X, own, settings) for own in each])


class LinearSVR(DropIn, Regressor):
    """scikit-learn's `LinearSVR`, with a free intercept and a `certificate_`.

    It minimises C Σ s max(|r| − epsilon, 0) + ½ ‖w‖², or the same with each row's term squared.

    Examples
    --------
    >>> LinearSVR(C=10).fit([[0], [1], [2]], [101, 103, 105]).predict([[3]]).round(2).tolist()
    [107.0]
    """

    _multi_output = False

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = 1000,
    ) -> None:
        remember(self, locals())

    def _loss(self) -> losses.Loss:
        inputs.check_choice("loss", self.loss, ["epsilon_insensitive", "squared_epsilon_insensitive"])
        inputs.check_number("epsilon", self.epsilon)
        squared = self.loss.startswith("squared")
        return (losses.SquaredEpsilonInsensitive if squared else losses.EpsilonInsensitive)(self.epsilon)

    def _alpha(self, training: Training) -> Array | float:
        return alpha_for(self.C, training)

    def _keep(self, w: Array) -> None:
        super()._keep(w)
        if self.fit_intercept:
            self.intercept_ = np.atleast_1d(self.intercept_)
