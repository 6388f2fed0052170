"""What each kernel route is expected to cost, in products with the Gram matrix. See also `costs.py`."""

from math import inf

import numpy as np

from thalweg._runtime.arrays import EPSILON
from thalweg.objectives.kernel import KernelFit, KernelProblem
from thalweg.solvers.kernel.small_pairs import small_classes

KINK_TOL = 1e-3  # the default relative gap of a kernel machine whose loss has a kink

_SMO = 3  # it computes only the columns of coefficients that change
_LINEAR_SYSTEM = 25  # by Cholesky's method, or by well preconditioned conjugate gradients
_NEWTON_SYSTEMS, _MULTIPLIER_SYSTEMS = 7, 100  # in a typical fit
_FACTOR = 1000  # of unknown rank, and then the linear routes on it
_ROWS_PER_ROUND = 200  # decomposition that takes more rounds than its rows divided by this is struggling
_LEAST_ROUNDS = 8
_STIFF = 30.0  # C k(x, x), below which it never struggles for long
_LOW_RANK = 500  # up to which a factor is quickly found, and its Hessians are cheap
_MONOMIAL_COPIES = 3  # which the linear routes centre and factor


class KernelCosts:
    """The entries of the table of routes for one `KernelProblem`."""

    def __init__(self, problem: KernelProblem) -> None:
        self.problem = problem

    def features(self) -> float:
        """A kernel offers its features only where they are cheaper than its values."""
        return 0.0

    def smo(self) -> float:
        return inf if self.problem.loss.quadratic else _SMO

    def smo_patience(self) -> tuple[float, float]:
        """The round after which SMO looks for a factor, and the highest rank that it accepts."""
        n_samples = len(self.problem.y)
        rounds = _LEAST_ROUNDS + n_samples // _ROWS_PER_ROUND if self.problem.stiffness > _STIFF else inf
        return rounds, min(_LOW_RANK, n_samples / 2)

    def ridge(self) -> float:
        return _LINEAR_SYSTEM

    def newton(self) -> float:
        return inf if self.problem.loss.quadratic else _NEWTON_SYSTEMS * _LINEAR_SYSTEM

    def factor(self) -> float:
        return _FACTOR

    def multipliers(self) -> float:
        return _MULTIPLIER_SYSTEMS * _LINEAR_SYSTEM


class ShortcutCosts:
    """The entries for a whole `KernelFit`: 0 for a shortcut that pays, and else infinite."""

    def __init__(self, fit: KernelFit) -> None:
        self.fit = fit

    def small_pairs(self) -> float:
        assert self.fit.codes is not None
        return 0.0 if small_classes(self.fit.codes, self.fit.budget).any() else inf

    def monomials_if_rounded(self) -> float:
        fit = self.fit
        return 0.0 if 8 * _MONOMIAL_COPIES * len(fit.points) * fit.n_monomials <= fit.budget else inf

    def monomials(self) -> float:
        """They come first where rounding would swamp the scores of an exact fit on the kernel's values.

        With fewer monomials than rows, most rows keep a slope, and so a coefficient of about C.
        """
        fit = self.fit
        if fit.restricted or fit.n_monomials >= len(fit.points):
            return inf
        score_error = EPSILON * np.average(fit.points.diagonal(), weights=fit.weights) / np.min(fit.alpha)
        return self.monomials_if_rounded() if score_error > KINK_TOL else inf
