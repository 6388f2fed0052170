"""scikit-learn's `LogisticRegression`."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg import losses
from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import Settings, remember
from thalweg.estimators.drop_in.base import DropInClassifier, alpha_for
from thalweg.estimators.training import Targets, Training
from thalweg.losses.softmax import Softmax
from thalweg.solvers.solution import Solution

_FIXED_RATIOS = {"l1": 1.0, "l2": 0.0, None: 0.0}


class LogisticRegression(DropInClassifier):
    """scikit-learn's `LogisticRegression`, with a `certificate_`.

    It minimises C Σ s loss + l1_ratio ‖w‖₁ + (1 − l1_ratio)/2 ‖w‖², with softmax for three or more classes.
    `C=np.inf` or `penalty=None` drops the penalty; `penalty="l1"` or `"l2"` overrides `l1_ratio`.
    `alpha` is 1/C, as in scikit-learn 1.10; give one of the two.

    Examples
    --------
    >>> LogisticRegression(C=10).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[1.4], [1.6]]).tolist()
    [0, 1]
    """

    _zero_intercept_is_array = True

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        remember(self, locals())

    def _loss(self) -> losses.Loss:
        return losses.Logistic()

    def _targets(self, y: Any, weights: Array, settings: Settings) -> Targets:
        """With three or more classes the penalty is that of softmax, even if only two have weight."""
        targets = super()._targets(y, weights, settings)
        if self._absent and targets.y.shape[1] == 1:
            members = np.hstack([targets.y < 0, targets.y > 0])
            return Targets(Softmax(), members, targets.weights, together=True)
        return targets

    def _l1_ratio(self) -> float:
        inputs.check_choice("penalty", self.penalty, ["deprecated", "elasticnet", *_FIXED_RATIOS])
        if self.l1_ratio is not None or self.penalty == "elasticnet":
            inputs.check_number("l1_ratio", self.l1_ratio, high=1.0)
        ratio = _FIXED_RATIOS.get(self.penalty, self.l1_ratio or 0.0)
        if self.l1_ratio and self.l1_ratio != ratio:
            warnings.warn(f"penalty={self.penalty!r} overrides l1_ratio={self.l1_ratio}.", stacklevel=2)
        return ratio

    def _alpha(self, training: Training) -> Array | float:
        inputs.check_number("alpha", self.alpha)
        C = 1.0 if isinstance(self.C, str) and self.C == "deprecated" else self.C
        alpha = self.alpha * alpha_for(C, training)
        if self.alpha != 1 and C != 1:
            raise ValueError(f"Give alpha or C, which is 1/alpha; not both (alpha={self.alpha}, C={C}).")
        if self.penalty is None and alpha and (C != 1 or self.alpha != 1):
            given = f"C={C}" if C != 1 else f"alpha={self.alpha}"
            warnings.warn(f"penalty=None overrides {given}.", stacklevel=3)
        return 0.0 if self.penalty is None else alpha

    def _report(self, solutions: Sequence[Solution]) -> None:
        self.n_iter_ = np.array([len(solutions[0].history)], dtype=np.int32)
        self.solver_ = "auto"
