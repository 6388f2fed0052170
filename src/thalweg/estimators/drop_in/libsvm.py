"""What `SVC` and `SVR` share: LIBSVM's parameters and attributes, in Thalweg's terms."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

from thalweg import kernels
from thalweg._runtime.arrays import EPSILON, Array
from thalweg.estimators import inputs
from thalweg.estimators.base import Settings
from thalweg.estimators.drop_in.base import as_sparse, check_cost
from thalweg.estimators.drop_in.kernel_names import named_kernel
from thalweg.estimators.kernel.base import MEMORY, KernelModel
from thalweg.estimators.training import Targets
from thalweg.kernels.rows import dense
from thalweg.solvers.solution import Watch

_NAMES = ("linear", "poly", "rbf", "sigmoid", "precomputed")
_DEFAULT_TOL = 1e-3
_TOWARDS_INFINITY = (1e2, 1e4, 1e6, 1e8)  # values of C; beyond them, the relative gap no longer sees the norm


class SupportVectorMachine(KernelModel):
    """Subclasses give `_loss`."""

    C: float
    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    tol: float
    cache_size: float
    verbose: bool
    n_iter_: Any  # a number, or one for each pair of classes
    _tol_only_tightens = True

    @property
    def memory(self) -> float:
        """The most bytes of kernel values to hold: `cache_size` can only raise it."""
        return max(MEMORY, self.cache_size * 2**20)

    def _kernel(self) -> kernels.Kernel:
        if isinstance(self.kernel, kernels.Kernel):
            return self.kernel
        if callable(self.kernel):
            return kernels.Function(self.kernel, batched=True)
        inputs.check_choice("kernel", self.kernel, _NAMES)
        return named_kernel(self.kernel, self.gamma, self.degree, self.coef0)

    def _settings(self) -> Settings:
        check_cost(self.C)
        inputs.check_number("tol", self.tol)
        inputs.check_number("cache_size", self.cache_size, strict=True)
        return Settings(
            self._loss(),
            fit_intercept=True,
            tol=max(self.tol, EPSILON) if self.tol < _DEFAULT_TOL else None,
            class_weight=getattr(self, "class_weight", None),
            verbose=bool(self.verbose),
        )

    def _alpha(self, targets: Targets) -> Array | float:
        return 1 / targets.weights.sum()  # C has become a part of the weights

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model and prove how close it is to the optimum. A weight of k counts as k copies."""
        return super().fit(self._for_function(X), y, sample_weight)

    def _by_chunks(self, X: Any, work: Callable[[Any], Array]) -> Array:
        return super()._by_chunks(self._for_function(X), work)

    def _for_function(self, X: Any) -> Any:
        """A function written for scikit-learn takes a list of rows as a matrix, not as a list of objects."""
        if callable(self.kernel) and isinstance(X, list) and X and isinstance(X[0], list | np.ndarray):
            with suppress(ValueError):  # rows of different lengths
                return np.array(X)
        return X

    def _solve(self, X: Any, kept: Array, targets: Targets, settings: Settings, watch: Watch) -> None:
        """With no penalty any perfect fit would do, so C=inf is the first C that bounds no coefficient."""
        for C in _TOWARDS_INFINITY if np.isinf(self.C) else [float(self.C)]:
            bounds = C * targets.weights
            self._forget_function()
            super()._solve(X, kept, targets._replace(weights=bounds), settings, watch)
            if C == self.C or not self.certificate_.converged:
                break
            if (np.abs(self._dual_rows()) < 0.99 * bounds[kept.searchsorted(self.support_)]).all():
                break
        else:
            self.certificate_ = replace(self.certificate_, converged=False)
            message = f"C=inf needs data that the kernel can fit with no loss. This is the fit for C={C:g}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        self.fit_status_, self.shape_fit_ = int(not self.certificate_.converged), X.shape

    def _keep(self, X: Any, rows: Array, codes: Array | None, coefficients: Array, intercepts: Array) -> None:
        super()._keep(X, rows, codes, coefficients, intercepts)
        counts = [len(self.support_)] if codes is None else self.n_support_
        self.support_, self.n_support_ = self.support_.astype(np.int32), np.array(counts, np.int32)
        self.intercept_ = intercepts
        if self.kernel_.domain != "vectors":
            return
        self.support_vectors_ = self.support_vectors_.astype(np.float64, copy=False)
        if scipy.sparse.issparse(X):
            for name in {"support_vectors_", "dual_coef_", "coef_"} & vars(self).keys():
                setattr(self, name, as_sparse(getattr(self, name)))

    def _dual_rows(self) -> Array:
        return dense(self.dual_coef_)
