"""The perceptron in a kernel's feature space."""

from functools import partial
from typing import Any

import numpy as np

from thalweg import kernels
from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import Settings, remember
from thalweg.estimators.kernel.base import MEMORY, KernelClassifierBase
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.estimators.perceptrons.linear import PerceptronBase
from thalweg.estimators.training import Targets
from thalweg.matrices import as_matrix
from thalweg.solvers.perceptrons.epochs import NotFinite, UpdateSums, over_features, result
from thalweg.solvers.perceptrons.gram import GramPerceptron
from thalweg.solvers.solution import Watch


class KernelPerceptron(PerceptronBase, KernelClassifierBase):
    """The perceptron with the score Σ a k(x, ·) + b, on any objects that the kernel takes.

    A mistake adds y to its row's a. With the linear kernel it makes the same mistakes as `Perceptron`.

    Parameters
    ----------
    kernel : Kernel, callable or str, optional
        As for `KernelClassifier`. By default `Gaussian()`.
    margin, average, shuffle, fit_intercept, max_epochs, random_state
        As for `Perceptron`.
    memory : float
        The most bytes of kernel values to hold. The result does not depend on it.
    n_threads : int, optional

    Attributes
    ----------
    support_, support_vectors_, n_support_ : the rows that have a coefficient, sorted by class
    dual_coef_ : (1, support) for two classes, else (classes, support)
    intercept_, kernel_, classes_
    mistakes_, n_iter_, converged_ : as for `Perceptron`

    Examples
    --------
    >>> X, y = [[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "differ", "differ"]
    >>> KernelPerceptron().fit(X, y).predict(X).tolist()
    ['same', 'same', 'differ', 'differ']
    """

    kernel: Any
    memory: float

    def __init__(
        self,
        kernel: Any = None,
        margin: float = 0.0,
        *,
        average: bool = False,
        shuffle: bool = False,
        fit_intercept: bool = True,
        max_epochs: int = 1000,
        memory: float = MEMORY,
        n_threads: int | None = None,
        random_state: Any = None,
    ) -> None:
        remember(self, locals())

    def _kernel(self) -> Any:
        return self.kernel

    def _one_vs_one(self) -> bool:
        return False

    def _keep_constant(self, X: Any, only: OnlyOneClass, settings: Settings) -> None:
        super()._keep_constant(X, only, settings)
        del self.certificate_, self.alpha_
        self.mistakes_, self.converged_ = 0, True

    def _solve(self, X: Any, kept: Array, targets: Targets, settings: Settings, watch: Watch) -> None:
        inputs.check_number("memory, in bytes,", self.memory, strict=True)
        points, rule = self._points(X, kept), self._rule(self._codes(targets), targets.weights)
        linear = type(self.kernel_) is kernels.Linear
        sums = UpdateSums.zeros(len(self.classes_), self.average, X.shape[1] if linear else 0, len(kept))
        if linear:  # the very arithmetic of `Perceptron`, so that even ties fall alike
            visit = partial(over_features, as_matrix(X if len(kept) == X.shape[0] else X[kept]), rule, sums)
        try:
            walk = visit if linear else GramPerceptron(points, rule, sums, self.memory).visit
            self._run(walk, sums, np.arange(len(kept)))
        except NotFinite:
            raise ValueError(f"The scores overflow under {self.kernel_!r}. Rescale X.") from None
        if linear:
            self.coef_ = result(sums.w, sums.seen)
        self._keep(X, kept, rule.codes, result(sums.a, sums.seen), result(sums.b, sums.seen))
