"""The iterates of a run, and the result that is made of them."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from thalweg.objectives.function import UserFunction
from thalweg.objectives.smooth import Point

_MOST_KEPT = 2**24  # numbers in the history, 134 MB; beyond, every other iterate is dropped
_FEWEST_KEPT = 8


class Ending(Enum):
    """`status` and `message`."""

    FLAT = 0, "The gradient is within tol of 0, apart from what the constraint holds back."
    CANCELLED = 0, "No lower point is near, and the gradients around x cancel, as they do at a kink."
    AS_ASKED = 1, "It took the number of steps that was asked for. The gradient is not yet within tol of 0."
    LIMIT = 1, "It reached the limit on steps before the gradient was within tol of 0."
    STALLED = (
        2,
        "It found no better point, although the gradient is not 0. Check jac, and whether f is noisy, jumps, "
        "has many kinks or is not defined beyond x; state the edge of its domain as a constraint.",
    )
    UNBOUNDED = 3, "The function is unbounded below: it goes on falling however far it is followed."
    OUTSIDE = (
        4,
        "A step left the domain of f or its gradient. Take a smaller step size, or give a constraint.",
    )
    STOPPED = 99, "The callback raised StopIteration."


class Stopped(Exception):
    """The run must end here. The argument is the `Ending`."""


def _takes_result(callback: Callable[..., Any]) -> bool:
    """SciPy's rule for which of its two forms a callback has."""
    with suppress(TypeError, ValueError):  # some built-ins have no signature
        return set(inspect.signature(callback).parameters) == {"intermediate_result"}
    return False


class History:
    def __init__(self, function: UserFunction, first: Point, callback: Callable[..., Any] | None) -> None:
        self.function, self.callback = function, callback
        self.wants_result = callback is not None and _takes_result(callback)
        self.last, self.taken, self.stride = first, 0, 1
        self.rows = [(0, first.w, first.value)]

    def add(self, point: Point) -> None:
        function, self.last = self.function, point
        self.taken += 1
        if self.taken % self.stride == 0:
            self.rows.append((self.taken, point.w, point.value))
            if len(self.rows) > max(_MOST_KEPT // function.size, _FEWEST_KEPT):
                self.rows, self.stride = self.rows[::2], 2 * self.stride
        if self.callback is not None:
            x = function.shaped(point.w)
            try:
                if self.wants_result:
                    self.callback(intermediate_result=OptimizeResult(x=x, fun=function.sign * point.value))
                else:
                    self.callback(x)
            except StopIteration:
                raise Stopped(Ending.STOPPED) from None

    def result(self, output: Point, ending: Ending, bound: float | None) -> OptimizeResult:
        function, (status, message) = self.function, ending.value
        if self.rows[-1][0] < self.taken:
            self.rows.append((self.taken, self.last.w, self.last.value))
        steps, iterates, values = map(np.array, zip(*self.rows, strict=True))
        gradient = function.sloped(output).gradient
        if function.sign < 0:
            message = (
                message.replace("below", "above").replace("falling", "rising").replace("lower", "higher")
            )
        return OptimizeResult(
            x=function.shaped(output.w),
            fun=function.sign * output.value,
            jac=function.shaped(function.sign * gradient),
            success=status == 0,
            status=status,
            message=message,
            nit=self.taken,
            nfev=function.nfev,
            njev=function.njev,
            nhev=function.nhev,
            history=iterates.reshape(-1, *function.shape),
            fun_history=function.sign * values,
            steps=steps,
            bound=bound,
        )
