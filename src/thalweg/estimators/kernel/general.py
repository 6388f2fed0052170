"""The general kernel machines: any loss with any kernel."""

from typing import Any

import numpy as np

from thalweg import losses
from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import Regressor, Settings, remember
from thalweg.estimators.kernel.base import MEMORY, KernelClassifierBase, KernelModel
from thalweg.estimators.linear import General
from thalweg.estimators.training import Targets
from thalweg.objectives.baseline import fences_around

_LEAST_MEMORY = 1e6  # bytes; a smaller figure was meant as megabytes or gigabytes


def _without_outliers(targets: Targets) -> Targets:
    """One wild target would inflate the spread, and leave a penalty so weak that the model fits the noise."""
    columns = [np.clip(y, *fences) if (fences := fences_around(y, y)) else y for y in targets.y.T]
    return targets._replace(y=np.column_stack(columns))


class _GeneralKernelModel(General, KernelModel):
    kernel: Any
    alpha: Any
    centers: Any
    memory: float

    def _kernel(self) -> Any:
        return self.kernel

    def _settings(self) -> Settings:
        inputs.check_number("memory, in bytes,", self.memory, low=_LEAST_MEMORY)
        if self.centers is not None and not (isinstance(self.centers, int | np.integer) and self.centers > 0):
            raise ValueError(f"centers must be a positive whole number or None, not {self.centers!r}.")
        return super()._settings()

    def _alpha(self, targets: Targets) -> Array | float:
        if self.alpha is not None:
            inputs.check_number("alpha", self.alpha)
            return self.alpha
        total = targets.weights.sum()
        if not isinstance(self, Regressor):
            return 1 / total
        return (_without_outliers(targets) if targets.loss.grows_linearly else targets).default_alpha(total)


class KernelClassifier(_GeneralKernelModel, KernelClassifierBase):
    """A kernel classifier, fitted to a proven accuracy. By default it is a support vector machine.

    With sample weights s, S = Σs and scores z = f(x) + b, where f = Σ a k(x, ·), it minimises

        (1/S) Σ s loss(y, z) + alpha/2 ‖f‖².

    Parameters
    ----------
    loss : str or Loss
        As for `LinearClassifier`. With three or more classes "hinge" goes one-vs-one, "logistic" is softmax,
        and the others go one-vs-rest.
    kernel : Kernel, callable or str, optional
        From `thalweg.kernels`, a function of two objects, or "precomputed". By default `Gaussian()`.
    alpha : float, optional
        The penalty's strength; by default 1/S, which is scikit-learn's `C=1`.
    fit_intercept : bool
        The intercept is never penalised.
    centers : int, optional
        Restrict f to this many rows (a Nyström model), so that time grows only linearly with the rows.
    tol : float, optional
        The bound on `certificate_.relative_gap`: by default 1e-6, and 1e-3 for a loss with a kink. Left as
        None, it also lets small problems finish to rounding accuracy.
    class_weight : "balanced" or dict, optional
    memory : float
        The most bytes of kernel values to hold.
    max_time, n_threads, verbose
        As for `LinearClassifier`.
    random_state : int, optional
        Seeds the choice of centres. Without it, too, the same data gives the same model.

    Attributes
    ----------
    support_ : the indices of the rows that have a coefficient, sorted by class
    support_vectors_ : those rows or objects
    n_support_ : how many there are of each class
    dual_coef_ : (outputs, support); for exact one-vs-one (classes − 1, support), as in scikit-learn's `SVC`
    intercept_ : (outputs,)
    coef_ : (outputs, features), only with the linear kernel
    monomial_coef_, monomial_axes_ : only for a polynomial kernel whose values are too large to sum
    kernel_ : the kernel, with its gamma or alphabet fixed
    classes_, certificate_, alpha_, n_iter_ : as for `LinearClassifier`

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "differ", "differ"]
    >>> KernelClassifier().fit(X, y).predict([[0.9, 0.9], [0.1, 0.9]]).tolist()
    ['same', 'differ']
    """

    def __init__(
        self,
        loss: str | losses.Loss = "hinge",
        kernel: Any = None,
        alpha: float | None = None,
        fit_intercept: bool = True,
        centers: int | None = None,
        tol: float | None = None,
        *,
        class_weight: Any = None,
        memory: float = MEMORY,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())


class KernelRegressor(_GeneralKernelModel, Regressor):
    """A kernel regressor, fitted to a proven accuracy. By default it is kernel ridge with an intercept.

    The losses and the default `alpha` are those of `LinearRegressor`, but outliers do not count in the
    target's spread. The objective, the other parameters and the attributes are those of `KernelClassifier`.

    Examples
    --------
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> KernelRegressor(alpha=1e-8).fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(2).tolist()
    [1.0]
    """

    def __init__(
        self,
        loss: str | losses.Loss = "squared",
        kernel: Any = None,
        alpha: float | None = None,
        fit_intercept: bool = True,
        centers: int | None = None,
        tol: float | None = None,
        *,
        memory: float = MEMORY,
        max_time: float | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())
