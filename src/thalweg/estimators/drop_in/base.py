"""What the translations share: the parameters that mean the same in every scikit-learn estimator."""

from copy import copy
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.utils.validation import check_is_fitted

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import default_threads
from thalweg.estimators import inputs
from thalweg.estimators.base import Classifier, Settings, chosen_penalty
from thalweg.estimators.linear_model import LinearModel
from thalweg.estimators.training import Targets, Training
from thalweg.objectives.hessians import is_small
from thalweg.regularizers.constraints import NonNegative
from thalweg.solvers.automatic import default_tolerance

_FINEST_TOL = 1e-12  # scikit-learn users write tol=0 for "as far as it goes"; rounding can still prove this


class DropIn(LinearModel):
    """Subclasses give `_loss`, `_alpha` and, if the penalty is not L2, `_l1_ratio`."""

    n_iter_: Any  # a number, a list or an array, as in scikit-learn
    _zero_intercept_is_array = False

    @property
    def n_threads(self) -> int | None:
        """The limit that `n_jobs` sets, where there is one. As in joblib, −1 is all cores, −2 all but one."""
        n_jobs = getattr(self, "n_jobs", None)
        if not n_jobs:
            return None
        if not isinstance(n_jobs, Integral):
            raise ValueError(f"n_jobs must be a whole number or None, not {n_jobs!r}.")
        available, n_jobs = default_threads(), int(n_jobs)
        return min(n_jobs, available) if n_jobs > 0 else max(1, available + 1 + n_jobs)

    def _l1_ratio(self) -> float:
        return 0.0

    def _settings(self) -> Settings:
        tol, positive = getattr(self, "tol", 1.0), getattr(self, "positive", False)
        inputs.check_number("tol", tol)
        inputs.check_choice("positive", positive, (True, False))
        return Settings(
            self._loss(),
            self.fit_intercept,
            penalty=chosen_penalty(self._l1_ratio()),
            constraint=NonNegative() if positive else None,
            tol=max(tol, _FINEST_TOL),
            class_weight=getattr(self, "class_weight", None),
            warm_start=getattr(self, "warm_start", False),
            n_threads=self.n_threads,
            verbose=bool(getattr(self, "verbose", False)),
        )

    def _tolerance(self, training: Training, alpha: Array | float, settings: Settings) -> float | None:
        """`tol` only where it asks for more than None, which takes small problems to rounding accuracy."""
        problem = replace(training.problems[0], regularizer=settings.regularizer(np.max(alpha)))
        assert settings.tol is not None
        return None if is_small(problem) or settings.tol >= default_tolerance(problem) else settings.tol

    def _keep(self, w: Array) -> None:
        super()._keep(w)
        if not (self.fit_intercept or self._zero_intercept_is_array):
            self.intercept_ = 0.0


class DropInClassifier(DropIn, Classifier):
    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix, which is smaller when most of it is 0."""
        check_is_fitted(self)
        self.coef_ = as_sparse(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        check_is_fitted(self)
        if scipy.sparse.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self

    def _dense(self) -> Self:
        return copy(self).densify() if scipy.sparse.issparse(getattr(self, "coef_", None)) else self

    def _parameters(self) -> Array:
        return LinearModel._parameters(self._dense())


def check_cost(C: float) -> None:
    if not (isinstance(C, float | np.floating) and np.isposinf(C)):
        inputs.check_number("C", C, strict=True)


def alpha_for(C: float, training: Training) -> Array | float:
    """C Σ s loss + penalty is a multiple of (1/S) Σ s loss + penalty/(C S)."""
    check_cost(C)
    return 1 / (float(C) * training.total_weight)


def per_target(alpha: Any, targets: Targets) -> Array:
    """A checked `alpha`: one number, or one for each target."""
    alphas, count = np.ravel(alpha), targets.y.shape[1]
    if len(alphas) not in (1, count):
        raise ValueError(f"alpha has {len(alphas)} values, but there are {count} targets.")
    for value in alphas.tolist():
        inputs.check_number("alpha", value)
    return alphas.astype(np.float64).squeeze()


def as_sparse(coefficients: Array) -> Any:
    arrays = get_config().get("sparse_interface") == "sparray"
    return (scipy.sparse.csr_array if arrays else scipy.sparse.csr_matrix)(coefficients)
