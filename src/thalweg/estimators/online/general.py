"""Linear models that learn from a stream, a row at a time."""

from typing import Any, Self

import numpy as np

from thalweg import losses
from thalweg._runtime.arrays import Array, to_host
from thalweg.estimators import inputs
from thalweg.estimators.base import Classifier, Regressor, Settings, remember
from thalweg.estimators.online import stream
from thalweg.estimators.online.base import Online
from thalweg.estimators.training import Targets
from thalweg.losses.softmax import Softmax
from thalweg.regularizers.constraints import Constraint
from thalweg.solvers.classical.steps import Step


class OnlineClassifier(Online, Classifier):
    """A linear classifier for streams, with no step size to tune and no need to rescale the columns.

    A row costs only its non-zeros, and the result does not depend on how the stream is cut into batches.

    Parameters
    ----------
    loss : str or Loss
        As for `LinearClassifier`.
    step : "auto", "theory", float or callable
        Anything but "auto" is the textbook's online gradient descent, w ← project(w − η g), with a constant
        step size or a schedule t → η. "theory" is D/(G√T), and works in `fit` only.
    constraint : Constraint, optional
        The set to project on; it needs a `step`.
    fit_intercept : bool
    average : bool
        With step="auto", predict with a mean of the iterates that favours the later ones. Without it the
        model is noisier, but quicker to follow a stream that drifts.
    epochs : int or "auto"
        The passes that `fit` makes. "auto" is one, but step="auto" repeats data up to 10,000 rows.
    shuffle : bool or "auto"
        Give each pass of `fit` a new random order. "auto" does, since files are often sorted; but it keeps
        the order for `epochs=1`, which is then the same as `partial_fit`, and for a textbook `step`.
    random_state : int, optional
        None is the same as 0.

    Attributes
    ----------
    coef_ : (1, features) for two classes, else (classes, features); computed when it is read
    intercept_ : (1,) or (classes,)
    cumulative_loss_ : the weighted sum of each row's loss, as the model stood before that row
    rows_seen_ : the number of rows with any weight
    regret_bound_ : DG√T, after a `fit` with step="theory"
    state_, totals_, ranges_, window_ : the arrays from which `partial_fit` goes on

    Examples
    --------
    >>> model = OnlineClassifier()
    >>> for x, label in 20 * [(-300, "cold"), (500, "hot")]:
    ...     model = model.partial_fit([[x]], [label], classes=["cold", "hot"])
    >>> model.predict([[-200], [400]]).tolist()
    ['cold', 'hot']
    """

    _fits_absent_classes = True  # `partial_fit` may yet bring them

    def __init__(
        self,
        loss: str | losses.Loss = "logistic",
        *,
        step: Step = "auto",
        constraint: Constraint | None = None,
        fit_intercept: bool = True,
        average: bool = True,
        epochs: int | str = "auto",
        shuffle: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        remember(self, locals())

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from each row once, in order. The first call must list all the `classes`.

        A batch with a bad value or an unknown label is refused whole, and leaves the model as it was.
        """
        return self._partial_fit(X, y, sample_weight, classes)

    def _outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _batch_targets(self, y: Any, weights: Array, classes: Any) -> Targets:
        stream.declare_classes(self, classes)
        members, loss = stream.batch_members(self, y, len(weights)), self._loss()
        if len(self.classes_) > 2 and type(loss) is losses.Logistic:
            return Targets(Softmax(), members, weights, together=True)
        signs = np.where(members[:, -self._outputs() :], np.int8(1), np.int8(-1))
        loss.check(signs)
        return Targets(loss, signs, weights, together=False)

    @property
    def coef_(self) -> Array:
        return self._learner().coefficients()

    @coef_.setter
    def coef_(self, values: Any) -> None:
        self._assign(coefficients=values)

    @property
    def intercept_(self) -> Array:
        return self._learner().intercepts()

    @intercept_.setter
    def intercept_(self, values: Any) -> None:
        self._assign(intercepts=values)


class OnlineRegressor(Online, Regressor):
    """A linear regressor for streams, with no step size to tune and no need to rescale columns or target.

    Its losses are those of `LinearRegressor`, and its other parameters and attributes those of
    `OnlineClassifier`. `coef_` is a vector and `intercept_` a number.

    Examples
    --------
    >>> x = np.arange(100, 1001, 100)
    >>> OnlineRegressor().fit(x[:, None], 2 * x + 1).coef_.round(2).tolist()
    [2.0]
    """

    _multi_output = False

    def __init__(
        self,
        loss: str | losses.Loss = "squared",
        *,
        step: Step = "auto",
        constraint: Constraint | None = None,
        fit_intercept: bool = True,
        average: bool = True,
        epochs: int | str = "auto",
        shuffle: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        remember(self, locals())

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from each row once, in order. A batch with a bad value is refused whole."""
        return self._partial_fit(X, y, sample_weight)

    def _outputs(self) -> int:
        return 1

    def _one_target(self) -> bool:
        return True

    def _targets(self, y: Any, weights: Array, settings: Settings | None = None) -> Targets:
        y = to_host(inputs.numeric_target(self, y, len(weights), several=False))
        return Targets(self._loss(), y[:, None], weights, together=False)

    def _batch_targets(self, y: Any, weights: Array, classes: Any) -> Targets:
        targets = self._targets(y, weights)
        targets.loss.check(np.append(targets.y, 1.0))  # a batch of counts may be all zeros
        return targets

    @property
    def coef_(self) -> Array:
        return self._learner().coefficients()[0]

    @coef_.setter
    def coef_(self, values: Any) -> None:
        self._assign(coefficients=values)

    @property
    def intercept_(self) -> float:
        return float(self._learner().intercepts()[0])

    @intercept_.setter
    def intercept_(self, values: Any) -> None:
        self._assign(intercepts=values)
