"""scikit-learn's `KernelRidge`."""

from typing import Any

import numpy as np

from thalweg import kernels, losses
from thalweg._runtime.arrays import Array
from thalweg.estimators import inputs
from thalweg.estimators.base import Regressor, Settings, remember
from thalweg.estimators.drop_in.base import per_target
from thalweg.estimators.drop_in.kernel_names import Pairwise, named_kernel
from thalweg.estimators.kernel.base import KernelModel
from thalweg.estimators.training import Targets

_NAMES = "additive_chi2 chi2 cosine laplacian linear poly polynomial precomputed rbf sigmoid".split()  # noqa: SIM905


class KernelRidge(KernelModel, Regressor):
    """scikit-learn's `KernelRidge`, with a `certificate_`.

    It minimises Σ s r² + alpha ‖f‖², with no intercept, where `alpha` is a number or one for each target.
    `kernel` may also come from `thalweg.kernels`.

    Examples
    --------
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> KernelRidge(1e-6, kernel="rbf").fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(2).tolist()
    [1.0]
    """

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
    ) -> None:
        remember(self, locals())

    def _loss(self) -> losses.Loss:
        return losses.Squared()

    def _settings(self) -> Settings:
        return Settings(self._loss(), fit_intercept=False)

    def _alpha(self, targets: Targets) -> Array | float:
        return per_target(self.alpha, targets) / targets.weights.sum()

    def _kernel(self) -> kernels.Kernel:
        if isinstance(self.kernel, kernels.Kernel):
            return self.kernel
        if callable(self.kernel):
            return Pairwise(self.kernel, self.kernel_params or {})
        inputs.check_choice("kernel", self.kernel, _NAMES)
        inputs.check_number("degree", self.degree)
        if self.gamma is not None:
            inputs.check_number("gamma", self.gamma)
        match self.kernel:
            case "cosine":
                return kernels.Linear().normalized()
            case "additive_chi2":
                return Pairwise(self.kernel, {})
            case "chi2":
                return Pairwise(self.kernel, {} if self.gamma is None else {"gamma": self.gamma})
            case "poly" | "polynomial" if self.degree % 1:
                return Pairwise(
                    self.kernel, {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
                )
        return named_kernel(
            self.kernel, "auto" if self.gamma is None else self.gamma, self.degree, self.coef0
        )

    def _keep(self, X: Any, rows: Array, codes: Array | None, coefficients: Array, intercepts: Array) -> None:
        dual = np.zeros((X.shape[0], len(coefficients)))
        dual[rows] = coefficients.T
        self.dual_coef_ = dual[:, 0] if self._one_target() else dual
        # Where predictions read it, the caller's later changes must not reach it.
        self.X_fit_ = X if hasattr(self, "coef_") or self.kernel_.domain == "gram" else X.copy()

    @property
    def support_(self) -> Array:  # type: ignore[override]
        """The indices of the rows that have a coefficient."""
        return np.flatnonzero(self.dual_coef_.reshape(len(self.dual_coef_), -1).any(axis=1))

    @property
    def support_vectors_(self) -> Any:
        """Those rows."""
        return self.X_fit_ if len(rows := self.support_) == len(self.dual_coef_) else self.X_fit_[rows]

    def _dual_rows(self) -> Array:
        return np.atleast_2d(self.dual_coef_[self.support_].T)
