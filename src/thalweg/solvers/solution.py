"""What a caller gives to any solver and gets back: the clock, the solution, and why it may fall short."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from thalweg._runtime.arrays import Array
from thalweg.objectives.rows import State
from thalweg.solvers.certificate import Certificate, in_step, in_turn


class Shortfall(Enum):
    TIME = "it reached max_time. Allow more time, or loosen tol"
    NO_MINIMISER = (
        "the objective has no minimiser: the features separate some rows perfectly, so the coefficients "
        "grow without bound. Use alpha > 0"
    )
    ROUNDING = (
        "float64 rounding stopped its progress. Loosen tol, raise alpha, or look for extreme values and "
        "nearly identical columns"
    )
    NO_PROOF = (
        "for unpenalised coefficients a proof takes an exact solve, and float64 rounding stopped that on so "
        "many or such nearly identical columns. Use alpha > 0, and penalise every feature"
    )
    LIMIT = (
        "the method reached its limit on steps. Give it iterations or another step size, standardise the "
        'data, loosen tol, or use solver="auto"'
    )
    AS_ASKED = "it took the number of steps that was asked for"  # no cause for a warning


@dataclass
class Watch:
    """The clock and the observer of a whole fit, which may solve several problems."""

    max_time: float | None = None
    show: Callable[[float, float], None] | None = None  # takes the relative gap and the tolerance
    began: float = field(default_factory=time.perf_counter)

    @property
    def deadline(self) -> float:
        return math.inf if self.max_time is None else self.began + self.max_time

    @property
    def expired(self) -> bool:
        return time.perf_counter() > self.deadline


class Solution(NamedTuple):
    w: Array
    objective: float
    gap: float
    scale: float
    proven: bool
    shortfall: Shortfall | None
    history: list[tuple[float, float, float]]
    dual: Callable[[], State] = list  # the slopes behind the proof
    steps: Sequence[int] = ()  # the step behind each row of the history, from a method that counts its own
    bound: float | None = None  # the theory's guarantee
    routes: Sequence[str] = ()  # the names of those that ran

    @property
    def step_count(self) -> int:
        return self.steps[-1] if self.steps else len(self.history)

    def with_rounding(self, rounding: float, tol: float) -> "Solution":
        """With more rounding error in its gap, and judged again by `tol`."""
        gap, shortfall = self.gap + rounding, self.shortfall
        if shortfall in (None, Shortfall.ROUNDING):
            shortfall = None if gap <= tol * self.scale else Shortfall.ROUNDING
        history = [*self.history[:-1], (*self.history[-1][:2], gap)]
        return self._replace(gap=gap, shortfall=shortfall, history=history)

    def scaled(self, factor: float) -> "Solution":
        """The solution of `factor` times the problem."""
        return self._replace(
            objective=factor * self.objective,
            gap=factor * self.gap,
            scale=factor * self.scale,
            history=[(seconds, factor * value, factor * gap) for seconds, value, gap in self.history],
        )


def ratio(gap: float, scale: float) -> float:
    return float(gap / scale) if 0 < scale < math.inf else 0.0 if gap == 0 else math.inf


def certificate(solutions: Sequence[Solution]) -> Certificate:
    """Subproblems add their objectives, gaps and bounds."""
    histories, steps = [s.history for s in solutions], [s.steps for s in solutions]
    bounds = [solution.bound for solution in solutions if solution.bound is not None]
    objective, gap, scale = (
        float(sum(getattr(s, name) for s in solutions)) for name in ("objective", "gap", "scale")
    )
    return Certificate(
        objective=objective,
        gap=gap,
        relative_gap=ratio(gap, scale),
        converged=all(solution.shortfall is None for solution in solutions),
        proven=all(solution.proven for solution in solutions),
        history=in_step(histories, steps) if all(steps) else in_turn(histories),
        bound=float(sum(bounds)) if len(bounds) == len(solutions) else None,
        routes=tuple(dict.fromkeys(name for solution in solutions for name in solution.routes)),
    )
