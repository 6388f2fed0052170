"""What a classical method offers when it is asked for by name."""

from typing import Any

from thalweg._runtime.arrays import Array
from thalweg._runtime.parameters import Parameters
from thalweg.objectives import Problem
from thalweg.solvers.solution import Solution, Watch


class Method(Parameters):
    """Passed as `solver=` to a linear estimator, or as `method=` to Thalweg's or SciPy's `minimize`."""

    @property
    def raw(self) -> bool:
        """Whether it must see the user's own coordinates, with no column or target shifted."""
        return True

    @property
    def takes_any_penalty(self) -> bool:
        """If not, the penalty must be an elastic net without weights."""
        return False

    def check(self) -> None:
        """Raise ValueError if a parameter is out of range. It is called before `raw` and `solve`."""

    def solve(
        self, problem: Problem, start: Array | None, tol: float | None, seed: int, watch: Watch
    ) -> Solution:
        """`start` is a warm start, if there is one."""
        raise NotImplementedError

    def __call__(self, fun: Any, x0: Array, args: Any = (), **options: Any) -> Any:
        """SciPy's interface for a custom method."""
        from thalweg.solvers.functions.for_scipy import minimise_for_scipy

        return minimise_for_scipy(self, fun, x0, args, **options)
