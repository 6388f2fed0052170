"""Newton's method, asked for by name."""

from thalweg._runtime.arrays import Array
from thalweg.objectives import Problem
from thalweg.solvers.automatic import solve_automatically
from thalweg.solvers.method import Method
from thalweg.solvers.planning.routes import newton_routes
from thalweg.solvers.solution import Solution, Watch


class Newton(Method):
    """Second derivatives with a line search, until `tol` is proven.

    Each step minimises the quadratic model, with any L1 term and constraint. The Hessian is factored up to
    5,000 parameters, and used through conjugate gradients beyond. A loss with a kink has no useful second
    derivative, so it is replaced by a run of smooth envelopes (the method of multipliers).
    """

    def __init__(self) -> None:
        pass

    @property
    def raw(self) -> bool:
        return False  # its steps do not depend on the origin

    @property
    def takes_any_penalty(self) -> bool:
        return True

    def solve(
        self, problem: Problem, start: Array | None, tol: float | None, seed: int, watch: Watch
    ) -> Solution:
        return solve_automatically(problem, start, tol, watch, choose=newton_routes)
