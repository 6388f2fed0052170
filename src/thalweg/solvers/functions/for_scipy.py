"""What `scipy.optimize.minimize` hands to a custom method, in Thalweg's terms."""

import warnings
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult, OptimizeWarning

from thalweg.objectives.function import UserFunction
from thalweg.regularizers.constraints import Box
from thalweg.solvers.functions.driver import minimise


def _box(bounds: Any) -> Box:
    if isinstance(bounds, Bounds):
        return Box(np.squeeze(bounds.lb), np.squeeze(bounds.ub))
    pairs = [(-np.inf if low is None else low, np.inf if high is None else high) for low, high in bounds]
    return Box(*(np.squeeze(side) for side in zip(*pairs, strict=True)))


def minimise_for_scipy(
    method: Any,
    fun: Any,
    x0: Any,
    args: Any = (),
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    bounds: Any = None,
    constraints: Any = (),
    callback: Any = None,
    tol: float | None = None,
    maxiter: int | None = None,
    disp: bool = False,
    constraint: Any = None,
    lipschitz: float | None = None,
    **unknown: Any,
) -> OptimizeResult:
    if constraints or (bounds is not None and constraint is not None):
        raise ValueError(
            f"{method!r} takes either bounds, or one set from thalweg.constraints as "
            'options={"constraint": ...}. It cannot project onto general constraints.'
        )
    if unknown:
        warnings.warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning, stacklevel=4)
    hess = hess if callable(hess) else None  # SciPy's names for ways to approximate it
    function = UserFunction(fun, x0, jac, hess, hessp, constraint if bounds is None else _box(bounds), args)
    result = minimise(function, method, tol, maxiter, callback, lipschitz)
    if disp:
        print(result.message)
    return result
