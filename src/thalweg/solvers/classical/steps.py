"""Step sizes: constants, schedules, and the one that comes with a guarantee."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg._runtime.parameters import Parameters
from thalweg.losses import Loss
from thalweg.objectives import Problem
from thalweg.objectives.rows import Block
from thalweg.regularizers.constraints import Constraint

Step = float | str | Callable[[int], float]


class Diverged(ValueError):
    """The step size is too large for the problem."""

    def __init__(self, step: Step, taken: int) -> None:
        super().__init__(step, taken)

    def __str__(self) -> str:
        return (
            "The method diverged: with step={!r}, the objective had blown up by step {}. Take a smaller "
            'step size, standardise the data, or use step="auto".'
        ).format(*self.args)


class _Schedule(Parameters):
    def __init__(self, eta: float = 1.0) -> None:
        self.eta = eta


class InverseSqrt(_Schedule):
    """The step size eta/√t."""

    def __call__(self, t: Array) -> Array:
        return self.eta / np.sqrt(t)


class Inverse(_Schedule):
    """The step size eta/t. It suits a strongly convex objective, with eta = 1/alpha."""

    def __call__(self, t: Array) -> Array:
        return self.eta / t


def is_positive(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def check_count(name: str, value: Any) -> None:
    if not (isinstance(value, numbers.Integral) and is_positive(value)):
        raise ValueError(f"{name} must be a positive whole number, not {value!r}.")


def check_step(step: Any, iterations: Any = None, average: Any = True) -> None:
    """All that can be checked of a method's parameters without the problem."""
    if iterations is not None:
        check_count("iterations", iterations)
    if not isinstance(average, bool | np.bool_):
        raise ValueError(f"average must be True or False, not {average!r}.")
    if isinstance(step, _Schedule) and not is_positive(step.eta):
        raise ValueError(f"{type(step).__name__}'s eta must be a positive number, not {step.eta!r}.")
    named = isinstance(step, str) and step in ("auto", "theory")
    if not (named or is_positive(step) or (callable(step) and not isinstance(step, type))):
        raise ValueError(
            'step must be "auto", "theory", a positive number, or a function of the step\'s number such as '
            f"InverseSqrt(0.1); not {step!r}."
        )
    if step == "theory" and iterations is None:
        raise ValueError('step="theory" is D/(G√T), so it needs T: give iterations.')
    if step == "theory" and not average:
        raise ValueError('step="theory" guarantees only the mean of the iterates, so it needs average=True.')


def step_sizes(step: Any, first: int, count: int) -> Array:
    """η_t for `count` steps from t = `first`, for a number or a callable. The very first step has t = 1."""
    if not callable(step):
        return np.full(count, float(step))
    if isinstance(step, InverseSqrt | Inverse):
        return step(np.arange(first, first + count, dtype=np.float64))
    sizes = np.array([step(t) for t in range(first, first + count)])
    numeric = sizes.shape == (count,) and sizes.dtype.kind in "fiu"
    if not (numeric and (usable := (sizes >= 0) & (sizes < np.inf)).all()):
        k = int(usable.argmin()) if numeric else 0
        raise ValueError(f"A step size must be a number of 0 or more, but step({first + k}) is {sizes[k]}.")
    return sizes.astype(np.float64)


class Theory(NamedTuple):
    """After T steps of this size, the mean of the iterates is within `bound` of the optimum."""

    step: float  # D/(G√T)
    bound: float  # DG/√T

    @classmethod
    def of(cls, diameter: float, lipschitz: float, iterations: int) -> "Theory":
        root = math.sqrt(iterations)
        return cls(diameter / (lipschitz * root) if lipschitz else 0.0, diameter * lipschitz / root)


class Extent(NamedTuple):
    """A bounded set's diameter, and a ball that holds it."""

    diameter: float
    centre: Array
    radius: float

    @classmethod
    def of(cls, constraint: Constraint | None, n_features: int) -> "Extent | None":
        if constraint is None or not constraint.described:
            return None
        if budget := constraint.budget:
            return cls(
                (math.sqrt(2) if budget.spent else 2) * budget.radius, np.zeros(n_features), budget.radius
            )
        lower, upper = (np.broadcast_to(bound, n_features) for bound in constraint.bounds())
        diameter = float(np.linalg.norm(upper - lower))
        return cls(diameter, (lower + upper) / 2, diameter / 2) if diameter < math.inf else None


def bounded_extent(constraint: Constraint | None, n_features: int) -> Extent:
    if (extent := Extent.of(constraint, n_features)) is None:
        raise ValueError(
            'step="theory" is D/(G√T), where D is the diameter of a bounded set. Give a constraint: Ball, '
            "L1Ball, Simplex, or a Box with finite bounds."
        )
    return extent


def _steepest(block: Block, loss: Loss, extent: Extent | None) -> tuple[None, tuple[list[float]]]:
    lengths = np.sqrt(block.X.squared_lengths())[:, None]
    ends = (math.sqrt(2),) * 2 if loss.coupled else loss.slope_range(block.y)  # ‖p − y‖ ≤ √2
    if extent and not all(np.isfinite(end).all() for end in ends):
        # A convex loss is steepest at the ends of the scores' range.
        middle, spread = block.scores(np.append(extent.centre, 0.0)[:, None]), extent.radius * lengths
        ends = loss.slope(block.y, middle - spread), loss.slope(block.y, middle + spread)
    return None, ([float(to_host((np.maximum(np.abs(ends[0]), np.abs(ends[1])) * lengths).max()))],)


def steepest_row(problem: Problem, extent: Extent | None) -> float:
    """A bound on the norm of any one row's gradient in the coefficients, over a set or everywhere."""
    _, (sizes,) = problem.rows.run_in_place(_steepest, loss=problem.loss, extent=extent)
    return float(np.max(sizes))


def theory(problem: Problem, iterations: int) -> Theory:
    """The rule D/(G√T). G bounds each row's gradient, and so that of any batch and of the whole."""
    rows, regularizer = problem.rows, problem.regularizer
    extent = bounded_extent(regularizer.constraint, rows.n_features)
    if problem.fit_intercept:
        raise ValueError(
            'step="theory" needs a bounded set, and the intercept is never constrained. Use '
            "fit_intercept=False, with a column of ones if you want one."
        )
    copies = math.sqrt(rows.n_outputs)  # each output has its own copy of the set
    furthest = float(np.linalg.norm(extent.centre)) + extent.radius
    penalty = copies * (regularizer.l2 * furthest + regularizer.l1 * math.sqrt(rows.n_features))
    lipschitz = steepest_row(problem, extent) + penalty
    if not lipschitz < math.inf:
        raise ValueError(
            f'step="theory" needs a bound G on the gradient, but the slope of the {problem.loss!r} loss '
            "overflows on this set. Use a smaller set, or rescale the data."
        )
    return Theory.of(copies * extent.diameter, lipschitz, iterations)
