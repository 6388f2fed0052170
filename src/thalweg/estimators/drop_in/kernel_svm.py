"""scikit-learn's `SVC` and `SVR`."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from scipy.special import log_softmax
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from thalweg import losses
from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.absent_classes import AbsentClasses
from thalweg.estimators.base import Regressor, Settings, by_partition, remember
from thalweg.estimators.calibration import fit_temperature
from thalweg.estimators.drop_in.libsvm import SupportVectorMachine
from thalweg.estimators.folds import make_folds
from thalweg.estimators.kernel import pairs
from thalweg.estimators.kernel.base import KernelClassifierBase
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.estimators.training import Targets
from thalweg.solvers.solution import Solution, Watch

_FOLDS = 5  # as in LIBSVM
_CERTAIN = 1 / 8  # the temperature at which margins of ±1 leave a doubt of 1e-7
_LEAD = 1e-6  # the predicted class's least lead in log-probability; it survives a cast to float32


class SVC(SupportVectorMachine, KernelClassifierBase):
    """scikit-learn's `SVC`, with a `certificate_`.

    It minimises C Σ s max(0, 1 − y z) + ½ ‖f‖², for each pair of classes. `kernel` may also come from
    `thalweg.kernels`.

    With `probability=True` the probabilities are softmax(margins / `temperature_`), where a class's margin is
    its lowest score against any other, and the temperature is fitted out of fold. Predictions stay the same,
    and are always the most probable class.

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "differ", "differ"]
    >>> SVC().fit(X, y).predict([[0.9, 0.9], [0.1, 0.9]]).tolist()
    ['same', 'differ']
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())

    def _loss(self) -> losses.Loss:
        return losses.Hinge()

    def _settings(self) -> Settings:
        inputs.check_choice("probability", self.probability, (True, False, "deprecated"))
        inputs.check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))
        inputs.check_choice("break_ties", self.break_ties, (True, False))
        return super()._settings()

    def _targets(self, y: Any, weights: Array, settings: Settings) -> Targets:
        targets = super()._targets(y, weights, settings)
        kept = np.flatnonzero(targets.weights)
        self.class_weight_ = np.empty(len(self.classes_))
        self.class_weight_[self._codes(targets)[kept]] = targets.weights[kept] / weights[kept]
        return targets

    def _report(self, solutions: Sequence[Solution]) -> None:
        self.n_iter_ = np.array([len(solution.history) for solution in solutions], np.int32)

    def _solve(self, X: Any, kept: Array, targets: Targets, settings: Settings, watch: Watch) -> None:
        self.__dict__.pop("temperature_", None)
        super()._solve(X, kept, targets, settings, watch)
        if self._has_probabilities():
            self.temperature_ = self._temperature(X, kept, targets, settings, watch)

    def _keep_constant(self, X: Any, only: OnlyOneClass, settings: Settings) -> None:
        super()._keep_constant(X, only, settings)
        self.temperature_ = _CERTAIN

    def _add_absent_classes(self, absent: AbsentClasses) -> None:
        super()._add_absent_classes(absent)
        given = self.class_weight if isinstance(self.class_weight, dict) else {}
        factors = np.array([given.get(label, 1.0) for label in absent.classes.tolist()], np.float64)
        factors[absent.present] = self.class_weight_
        self.class_weight_, self.n_iter_ = factors, absent.by_pair(self.n_iter_)

    def _temperature(self, X: Any, kept: Array, targets: Targets, settings: Settings, watch: Watch) -> float:
        if len(kept) == len(self.classes_):  # no row can be held out
            return 1.0
        codes, margins = self._codes(targets), []
        folds = make_folds(_FOLDS, codes, targets, groups=None, stratify=True, seed=0)
        for fold in folds:
            model, own = copy(self), targets.rows(fold.train)
            SupportVectorMachine._solve(model, X, kept[fold.train], own, settings, watch)
            margins.append(self._margins(model._outputs(X[kept[fold.test]])))
        scored = np.concatenate([fold.test for fold in folds])
        return fit_temperature(np.concatenate(margins), codes[scored], targets.weights[scored])

    def _margins(self, outputs: Array) -> Array:
        """Each class's lowest score against any other. Unlike its votes, this tells how narrowly it won."""
        classes = len(self.classes_)
        if classes == 2:
            return outputs * [-1, 1]
        signs = np.where(np.arange(classes - 1) < np.arange(classes)[:, None], -1.0, 1.0)
        return (outputs[:, pairs.pairs_of_class(classes)] * signs).min(axis=2)

    def _winners(self, outputs: Array) -> Array:
        if self.break_ties or not self._one_vs_one():
            return super()._winners(outputs)
        return pairs.votes(outputs > 0, len(self.classes_)).argmax(axis=1)

    @by_partition
    def decision_function(self, X: Any) -> Array:
        """A column for each class, or for each pair with "ovo". For two classes, a vector."""
        check_is_fitted(self)
        if self.decision_function_shape == "ovo" and self._one_vs_one():
            return self._by_chunks(X, self._outputs)
        return super().decision_function(X)

    def predict(self, X: Any) -> Array:
        """The class that wins most pairs. A tie goes to the first, or with `break_ties` to the surest."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'.")
        return super().predict(X)

    def _has_probabilities(self) -> bool:
        return self.probability != "deprecated" and bool(self.probability)

    def _log_probabilities(self, X: Any) -> Array:
        outputs = self._outputs(X)
        logits, winners = self._margins(outputs) / self.temperature_, self._winners(outputs)[:, None]
        # A class that wins all its pairs has the only positive margin. If none does, the votes decide.
        rivals = np.where(winners == np.arange(logits.shape[1]), -np.inf, logits).max(axis=1, keepdims=True)
        logits -= rivals
        np.put_along_axis(logits, winners, np.maximum(np.take_along_axis(logits, winners, 1), _LEAD), 1)
        return log_softmax(logits, axis=1)

    @available_if(_has_probabilities)
    @by_partition
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate also where that underflows."""
        if not hasattr(self, "temperature_"):
            raise NotFittedError("This SVC has no probabilities yet. Fit it with probability=True.")
        return self._by_chunks(X, self._log_probabilities)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`. It needs `probability=True`."""
        return np.exp(self.predict_log_proba(X))


class SVR(SupportVectorMachine, Regressor):
    """scikit-learn's `SVR`, with a `certificate_`.

    It minimises C Σ s max(|r| − epsilon, 0) + ½ ‖f‖². `kernel` may also come from `thalweg.kernels`.

    Examples
    --------
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> SVR(C=100, epsilon=0.001).fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(2).tolist()
    [1.0]
    """

    _multi_output = False

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        remember(self, locals())

    def _loss(self) -> losses.Loss:
        inputs.check_number("epsilon", self.epsilon)
        return losses.EpsilonInsensitive(self.epsilon)

    def _one_target(self) -> bool:
        return True  # although `intercept_` is an array
