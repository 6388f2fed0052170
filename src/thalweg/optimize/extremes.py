"""`minimize` and `maximize`."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from thalweg.objectives.function import UserFunction
from thalweg.regularizers.constraints import Constraint
from thalweg.solvers.functions.driver import minimise
from thalweg.solvers.method import Method


def _named(method: Any) -> Method | None:
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method == "auto":
        return None
    raise ValueError(f'method must be "auto" or an object such as thalweg.solvers.Newton(), not {method!r}.')


def minimize(
    f: Callable[..., Any],
    x0: ArrayLike,
    jac: Callable[..., Any] | bool | None = None,
    hess: Callable[..., Any] | None = None,
    method: str | Method = "auto",
    constraint: Constraint | None = None,
    *,
    args: Any = (),
    tol: float | None = None,
    maxiter: int | None = None,
    callback: Callable[..., Any] | None = None,
    lipschitz: float | None = None,
) -> OptimizeResult:
    """Find a local minimum of `f(x, *args)`, which is the global one if f is convex.

    Parameters
    ----------
    f : callable
        It takes an array shaped like `x0`, and may return NaN or infinity outside its domain.
    x0 : number or array of any shape
        The start. It is first projected onto the constraint.
    jac : callable or True, optional
        The (sub)gradient; True if `f` returns it with the value. By default, finite differences.
    hess : callable, optional
        The Hessian of the flattened x: an array, a sparse matrix or a `LinearOperator`.
    method : "auto", or GradientDescent, SGD or Newton from `thalweg.solvers`
        "auto" is Newton's method if there is a `hess`, else BFGS, with limited memory above 100 variables.
    constraint : Constraint, optional
        A set from `thalweg.constraints`, for all of x's entries together.
    tol : float, optional
        The bound on each partial derivative times max(1, |x|), relative to the start's if that is below 1.
        By default 1e-8.
    maxiter : int, optional
        The limit on steps, by default 100,000.
    callback : callable, optional
        As in SciPy: called with each iterate, and may raise StopIteration.
    lipschitz : float, optional
        For `step="theory"`: G, a bound on the gradient's norm over the set.

    Returns
    -------
    OptimizeResult
        SciPy's `x`, `fun`, `jac`, `success`, `status`, `message`, `nit`, `nfev`, `njev` and `nhev`; the
        iterates as `history`, from the start on, with their `fun_history` and their numbers, `steps`; and
        `bound`, which is DG/√T for `step="theory"`.

    Examples
    --------
    >>> result = minimize(lambda x: x**2 / 2 - x, 5.0)
    >>> result.success, float(result.x.round(6)), float(result.history[0])
    (True, 1.0, 5.0)
    """
    function = UserFunction(f, x0, jac, hess, None, constraint, args)
    return minimise(function, _named(method), tol, maxiter, callback, lipschitz)


def maximize(
    f: Callable[..., Any],
    x0: ArrayLike,
    jac: Callable[..., Any] | bool | None = None,
    hess: Callable[..., Any] | None = None,
    method: str | Method = "auto",
    constraint: Constraint | None = None,
    *,
    args: Any = (),
    tol: float | None = None,
    maxiter: int | None = None,
    callback: Callable[..., Any] | None = None,
    lipschitz: float | None = None,
) -> OptimizeResult:
    """`minimize` for −f. The derivatives that it takes, and the values that it returns, are those of f."""
    function = UserFunction(f, x0, jac, hess, None, constraint, args, sign=-1.0)
    return minimise(function, _named(method), tol, maxiter, callback, lipschitz)
