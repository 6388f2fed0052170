"""What all estimators share: their settings, the meaning of the target, and predictions from scores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import partial, wraps
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from thalweg import losses
from thalweg._runtime import threads
from thalweg._runtime.arrays import Array, beside, look_up, on_dask, to_host
from thalweg._runtime.by_rows import by_rows
from thalweg._runtime.parameters import is_built_in
from thalweg._runtime.progress import gap_bar
from thalweg.estimators import inputs
from thalweg.estimators.absent_classes import AbsentClasses
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.estimators.training import Targets
from thalweg.losses.audit import audit
from thalweg.losses.softmax import Softmax
from thalweg.regularizers import Regularizer
from thalweg.regularizers.audit import audit_constraint
from thalweg.regularizers.constraints import Constraint
from thalweg.regularizers.penalties import L2, ElasticNet, Penalty
from thalweg.solvers.method import Method
from thalweg.solvers.solution import Solution, Watch


@dataclass(frozen=True)
class Settings:
    """A fit in Thalweg's own terms, whatever the estimator calls its parameters."""

    loss: losses.Loss
    fit_intercept: bool
    penalty: Penalty = field(default_factory=L2)
    constraint: Constraint | None = None
    tol: float | None = None
    class_weight: Any = None
    warm_start: bool = False
    max_time: float | None = None
    n_threads: int | None = None
    verbose: bool = False
    method: Method | None = None  # in place of the automatic choice
    seed: int = 0

    def __post_init__(self) -> None:
        inputs.check_choice("fit_intercept", self.fit_intercept, (True, False))
        inputs.check_choice("warm_start", self.warm_start, (True, False))
        if self.tol is not None:
            inputs.check_number("tol", self.tol, strict=True)
        if self.max_time is not None:
            inputs.check_number("max_time", self.max_time)
        if self.n_threads is not None and not (
            isinstance(self.n_threads, int | np.integer) and self.n_threads > 0
        ):
            raise ValueError(f"n_threads must be a positive whole number or None, not {self.n_threads!r}.")
        if not isinstance(self.constraint, Constraint | None):
            raise ValueError(f"constraint must come from thalweg.constraints, not {self.constraint!r}.")

    def regularizer(self, alpha: float) -> Regularizer:
        return Regularizer(float(alpha), self.penalty, self.constraint)

    @property
    def outputs_together(self) -> bool:
        """Whether outputs with losses of their own are one problem: for one factor, or for one penalty."""
        regularizer = self.regularizer(1.0)
        return regularizer.couples_outputs or (self.loss.quadratic and regularizer.smooth)

    def check_regularizer(self, n_features: int) -> None:
        self.penalty.check(n_features)
        if self.constraint is not None:
            self.constraint.check(n_features)
        if self.constraint is not None and not is_built_in(self.constraint):
            audit_constraint(self.constraint, n_features)
        if self.method and not (self.method.takes_any_penalty or Regularizer(1.0, self.penalty).uniform):
            raise ValueError(
                f'{self.method!r} cannot use the penalty {type(self.penalty).__name__}. Use solver="auto".'
            )

    def regularizers(self, alphas: Array) -> list[Regularizer]:
        return [self.regularizer(alpha) for alpha in alphas]


def named_loss(loss: Any, names: dict[str, type[losses.Loss]]) -> losses.Loss:
    if isinstance(loss, losses.Loss):
        if names is losses.REGRESSION and isinstance(loss, tuple(losses.CLASSIFICATION.values())):
            raise ValueError(f"{loss!r} is a loss for classification.")
        return loss
    if not (isinstance(loss, str) and loss in names):
        raise ValueError(
            f"loss must be one of {', '.join(map(repr, names))}, or a Loss object; not {loss!r}."
        )
    return names[loss]()


def chosen_penalty(l1_ratio: Any, penalty: Any = None) -> Penalty:
    inputs.check_number("l1_ratio", l1_ratio, high=1.0)
    if penalty is None:
        return ElasticNet(l1_ratio)
    if not isinstance(penalty, Penalty):
        raise ValueError(f"penalty must be an object from thalweg.penalties, such as L1(); not {penalty!r}.")
    if l1_ratio:
        raise ValueError("Give penalty or l1_ratio, not both. ElasticNet(l1_ratio) is the same as l1_ratio.")
    return copy(penalty)  # which derives what it needs from its parameters as they are now


def seed_from(random_state: Any) -> int:
    """None means 0, so that fits repeat and NumPy's global state is never read."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or (isinstance(random_state, int | np.integer) and random_state >= 0):
        return int(random_state or 0)
    raise ValueError(
        f"random_state must be a whole number of 0 or more, a RandomState or None; not {random_state!r}."
    )


def remember(estimator: BaseEstimator, arguments: dict[str, Any]) -> None:
    """Store a constructor's arguments untouched, as scikit-learn requires."""
    vars(estimator).update({name: value for name, value in arguments.items() if name != "self"})


@contextmanager
def unchanged_on_failure(estimator: BaseEstimator) -> Iterator[None]:
    """If the block raises, the estimator gets its old attributes back. Changes within arrays stay."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def by_partition(method: Callable[[Any, Any], Array]) -> Callable[[Any, Any], Array]:
    """Given a Dask collection, the method returns a lazy Dask array."""

    @wraps(method)
    def either(self: Any, X: Any) -> Array:
        return _predictions().lazily(self, method.__name__, X) if on_dask(X) else method(self, X)

    return either


def _predictions() -> ModuleType:
    from thalweg.estimators.partitioned import predictions

    return predictions


class Model(BaseEstimator):
    """Subclasses say what to fit (`_loss`, `_settings`) and what the target means (`_targets`)."""

    intercept_: Any
    _progress = "gap"  # what `verbose` shows

    def _loss(self) -> losses.Loss:
        raise NotImplementedError

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _targets(self, y: Any, weights: Array, settings: Settings) -> Targets:
        raise NotImplementedError

    def _scores(self, X: Any) -> Array:
        """(rows, outputs)"""
        raise NotImplementedError

    def _report(self, solutions: Sequence[Solution]) -> None:
        self.n_iter_ = max(solution.step_count for solution in solutions)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @contextmanager
    def _fitting(self) -> Iterator[tuple[Settings, Watch]]:
        """The threads, clock and progress bar of a fit. If it fails, the estimator stays as it was."""
        settings = self._settings()
        # Line searches try steps that overflow, and read the infinities.
        with (
            unchanged_on_failure(self),
            threads.using(settings.n_threads),
            gap_bar(settings.verbose, self._progress) as show,
            np.errstate(all="ignore"),
        ):
            yield settings, Watch(settings.max_time, show)

    def _fitted_offset(self, targets: Targets) -> Callable[[Array], Array]:
        """A function from the user's offset to that of the outputs which are fitted."""
        absent = getattr(self, "_absent", None)
        return absent.offset if absent else partial(inputs.offset_for_outputs, n_outputs=targets.y.shape[1])

    def _checked_targets(self, y: Any, weights: Array, settings: Settings) -> Targets:
        targets = self._targets(y, weights, settings)
        if not is_built_in(targets.loss):
            audit(targets.loss, to_host(targets.y))
        return targets


def _relative(scores: Array) -> Array:
    """Each class's score less the row's highest."""
    if scores.shape[1] == 1:
        return np.minimum(beside(scores, np.array([[-1.0], [1.0]])) * scores.T, 0.0).T
    return scores - scores.max(axis=1, keepdims=True)


def _probabilities(scores: Array) -> Array:
    odds = np.exp(_relative(scores))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def _log_probabilities(scores: Array) -> Array:
    scores = _relative(scores)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


class Classifier(ClassifierMixin, Model):
    _absent: AbsentClasses | None = None  # during a fit, while `classes_` holds only those with weight
    _fits_absent_classes = False  # whether such classes take part in the fit like the others

    def _add_absent_classes(self, absent: AbsentClasses) -> None:
        """Extend the fitted attributes to the classes that have no weight."""
        raise NotImplementedError

    @contextmanager
    def _fitting(self) -> Iterator[tuple[Settings, Watch]]:
        with super()._fitting() as context:
            yield context
            absent = self.__dict__.pop("_absent", None)
            if absent and self.__sklearn_is_fitted__():  # a path fits no model
                self.classes_ = absent.classes
                self._add_absent_classes(absent)

    def _targets(self, y: Any, weights: Array, settings: Settings) -> Targets:
        classes, codes = inputs.labels(self, y, len(weights))
        codes = beside(weights, codes)
        totals = to_host(np.bincount(codes, weights))
        if settings.class_weight is not None:
            factors = inputs.class_factors(settings.class_weight, classes, totals)
            weights, totals = weights * beside(codes, factors)[codes], totals * factors
        present = np.flatnonzero(totals)
        if len(classes) < 2 or not len(present):
            found = (
                f"only one class ({classes.tolist()[0]!r})" if len(present) else "no class with any weight"
            )
            raise ValueError(f"A classifier needs at least two classes, but y has {found}.")
        if len(present) == 1:
            raise OnlyOneClass(classes, int(present[0]))
        if self._fits_absent_classes:
            present = np.arange(len(classes))
        if len(present) < len(classes):
            self._absent = AbsentClasses(classes, present, settings.loss)
        self.classes_ = classes[present]
        members = (codes == beside(codes, present[1 if len(present) == 2 else 0 :, None])).T
        if len(present) > 2 and type(settings.loss) is losses.Logistic:
            return Targets(Softmax(), members, weights, together=True)
        return Targets(settings.loss, 2 * members.astype(np.int8) - 1, weights, settings.outputs_together)

    @by_partition
    def decision_function(self, X: Any) -> Array:
        """A column of scores for each class; for two classes, a vector that is positive for `classes_[1]`."""
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    @by_partition
    def predict(self, X: Any) -> Array:
        return self._by_rows(self._winning_classes, self.decision_function(X))

    def _by_rows(self, work: Callable[[Array], Array], scores: Array) -> Array:
        return by_rows(work, scores, getattr(self, "n_threads", None))

    def _winning_classes(self, scores: Array) -> Array:
        codes = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        classes = np.asarray(self.classes_)  # it may have been set by hand
        return look_up(classes, codes)

    def _given_loss(self) -> Any:
        """As `_loss`, but it checks nothing, since `hasattr` calls it."""
        loss = getattr(self, "loss", "logistic")
        return (
            losses.CLASSIFICATION[loss]() if isinstance(loss, str) and loss in losses.CLASSIFICATION else loss
        )

    def _has_probabilities(self) -> bool:
        loss = self._given_loss()
        return type(loss) is losses.Logistic or (isinstance(loss, losses.Loss) and loss.has_log_probability)

    def _logits(self, X: Any) -> Array:
        """Scores whose softmax is the probabilities; for two classes, the log odds."""
        loss, scores = self._given_loss(), self._scores(X)
        if type(loss) is losses.Logistic:
            return scores
        ones = np.ones_like(scores)
        logits = loss.log_probability(ones, scores)
        return logits - loss.log_probability(-ones, scores) if scores.shape[1] == 1 else logits

    @available_if(_has_probabilities)
    @by_partition
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`, accurate also where that underflows."""
        return self._by_rows(_log_probabilities, self._logits(X))

    @available_if(_has_probabilities)
    @by_partition
    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, in the order of `classes_`. The loss must be a likelihood."""
        return self._by_rows(_probabilities, self._logits(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose class is predicted."""
        if on_dask(X):
            return _predictions().accuracy(self, X, y, sample_weight)
        return accuracy_score(
            inputs.as_labels(to_host(y)), to_host(self.predict(X)), sample_weight=to_host(sample_weight)
        )


class Regressor(RegressorMixin, Model):
    _multi_output = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._multi_output
        return tags

    def _targets(self, y: Any, weights: Array, settings: Settings) -> Targets:
        y = beside(weights, inputs.numeric_target(self, y, len(weights), self._multi_output))
        self.intercept_ = np.zeros(y.shape[1:])
        return Targets(settings.loss, y.reshape(len(y), -1), weights, settings.outputs_together)

    def _one_target(self) -> bool:
        """Whether y was a vector. `_targets` shapes the intercept like one of its rows."""
        return np.ndim(self.intercept_) == 0

    @by_partition
    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return self._loss().link.mean(scores[:, 0] if self._one_target() else scores)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the target's variance that the predictions explain."""
        if on_dask(X):
            return _predictions().explained_share(self, X, y, sample_weight)
        return r2_score(to_host(y), to_host(self.predict(X)), sample_weight=to_host(sample_weight))
