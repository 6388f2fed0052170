"""Validated data as the convex problems that one fit solves."""

import inspect
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from thalweg._runtime.arrays import Array, beside, score_order, to_host
from thalweg._runtime.threads import Item, Result, each
from thalweg.estimators.inputs import LARGEST, explain_bad_values
from thalweg.losses import Loss
from thalweg.matrices import Matrix, column_shifts
from thalweg.objectives import LocalRows, Origin, Problem, Rows
from thalweg.objectives.hessians import iteration_cost
from thalweg.objectives.problem import WarmStart
from thalweg.objectives.rows import rows_of
from thalweg.objectives.smooth import Smooth
from thalweg.regularizers import Regularizer
from thalweg.solvers.automatic import solve_automatically, solve_path
from thalweg.solvers.certificate import Certificate
from thalweg.solvers.method import Method
from thalweg.solvers.solution import Shortfall, Solution, Watch, certificate

_WORTH_COPYING = 2**22  # entries: 32 MB
_WORTH_A_THREAD = 1e6  # nanoseconds per step; shorter ones would only queue for the interpreter


class Targets(NamedTuple):
    """What each output is fitted to."""

    loss: Loss
    y: Array  # (rows, outputs)
    weights: Array  # (rows,), ≥ 0
    together: bool  # one problem for all outputs, instead of one each
    offset: Array | None = None  # (rows, outputs), added to the scores

    def with_offset(self, offset: Array) -> "Targets":
        """A loss of the residual takes the offset into its targets, where it costs nothing."""
        return self._replace(y=self.y - offset) if self.loss.absorbs_offset else self._replace(offset=offset)

    def rows(self, which: Array | slice) -> "Targets":
        return self._replace(y=self.y[which], weights=self.weights[which], offset=rows_of(self.offset, which))

    @property
    def spreads(self) -> Array:
        """Each target's weighted standard deviation."""
        shares = self.weights / self.weights.sum()
        return to_host(np.sqrt(shares @ (self.y - shares @ self.y) ** 2))

    @property
    def parts(self) -> list[slice]:
        """The outputs of each problem."""
        return [slice(None)] if self.together else [slice(k, k + 1) for k in range(self.y.shape[1])]

    def of_part(self, y: Array, part: slice) -> Array:
        return y[:, part].astype(bool if self.loss.coupled else np.float64, order=score_order(y), copy=False)

    def levelled(self, fit_intercept: bool) -> tuple[Array, Array]:
        """The targets less any levels that cost digits and that the intercept absorbs; and those levels."""
        y, levels = self.y, np.zeros(self.y.shape[1])
        if fit_intercept and self.loss.of_residual:
            sums, squares = to_host(self.weights @ y), to_host(self.weights @ (y * y))
            # A mean of 8 standard deviations makes up 64/65 of the mean square.
            levels = np.where(65 * sums**2 > 64 * squares * float(self.weights.sum()), to_host(y[0]), 0.0)
        return y - beside(y, levels) if levels.any() else y, levels

    def default_alpha(self, total_weight: Array | float) -> Array | float:
        """scikit-learn's C=1; for a loss that grows linearly, in units of the target's spread."""
        if not self.loss.grows_linearly:
            return 1 / total_weight
        varies = to_host((self.y != self.y[0]).any(axis=0))
        return np.squeeze(1 / (total_weight * np.where(varies, self.spreads, 1.0)))


def check_values(X: Matrix, squares: Array, names: Array | None) -> None:
    """Name the first column whose mean square shows that it cannot be computed with."""
    if not (usable := squares < LARGEST**2).all():
        column = int(usable.argmin())
        name = column if names is None else repr(names[column])
        raise explain_bad_values(X.columns(np.array([column])).dense(), f"Column {name} of X")


class Training:
    repeats = False  # whether more fits will follow
    method: Method | None = None
    total_weight: Array | float  # of the rows; one for each problem, if they weigh the rows differently

    def __init__(
        self,
        X: Matrix,
        targets: Targets,
        fit_intercept: bool,
        names: Array | None = None,
        method: Method | None = None,
        seed: int = 0,
    ) -> None:
        self.method, self.seed, self.raw = method, seed, method is not None and method.raw
        loss, y, weights, together, offset = targets
        y, weights = X.here(y), X.here(weights)
        offset = None if offset is None else X.here(offset)
        if not weights.all():
            dropped = X.rows(np.flatnonzero(weights == 0))
            check_values(
                dropped, to_host(dropped.moments(X.here(np.zeros((dropped.shape[0], 1))))[1][:, 0]), names
            )
            kept = np.flatnonzero(weights)
            X, y, weights, offset = X.rows(kept), y[kept], weights[kept], rows_of(offset, kept)
        loss.check(y)
        self.total_weight = float(weights.sum())
        weights = weights / self.total_weight
        self.targets = Targets(loss, y, weights, together, offset)

        may_shift = fit_intercept and not self.raw
        columns = column_shifts(X) if may_shift else np.zeros(0)
        shifted = X.shifted(columns) if columns.any() else X
        if X.is_dense and X.shape[0] * X.shape[1] <= _WORTH_COPYING and method is None:
            shifted = shifted.as_dense().float64()  # or every pass would convert and shift the rows again
        y, levels = self.targets.levelled(may_shift)

        def rows_for(part: slice, first: Rows | None) -> Rows:
            own_offset = None if offset is None else offset[:, part].copy(order=score_order(offset))
            if first is not None:
                return first.local.with_target(targets.of_part(y, part), own_offset)
            rows = LocalRows(shifted, targets.of_part(y, part), weights[:, None], offset=own_offset)
            if not rows.mean_square < LARGEST**2:
                check_values(X, rows.moments[1], names)
            return rows

        self._pose(rows_for, fit_intercept, columns, levels)

    def _pose(
        self, rows_for: Callable[[slice, Rows | None], Rows], intercept: bool, shift: Array, levels: Array
    ) -> None:
        """A problem for each part. Later ones share with the first's rows what depends only on X."""
        self.parts = self.targets.parts
        self.problems: list[Problem] = []
        for part in self.parts:
            rows = rows_for(part, self.problems[0].rows if self.problems else None)
            problem = Problem.of(
                rows, self.targets.loss, Regularizer(), intercept, Origin(shift, levels[part])
            )
            self.problems.append(replace(problem, uses=len(self.parts)))

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Run separate fits on this data, side by side if they are large enough to gain from it."""
        if len(items) == 1 or iteration_cost(self.problems[0].rows) < _WORTH_A_THREAD:
            return [work(item) for item in items]
        return each(work, items)

    def gains_from(self, guess: Array, regularizers: Sequence[Regularizer]) -> bool:
        """Whether a fit to other data beats a cold start. Here its scores may be far off, or overflow."""
        warm = cold = 0.0
        for part, plain in zip(self.parts, self.problems, strict=True):
            problem = plain.with_regularizer(regularizers[part][0])
            objective = Smooth.of(problem)
            warm += objective.at(problem.start(problem.origin.inward(guess[:, part]))).value
            cold += objective.at(problem.start()).value
        return bool(warm < cold)

    def solve(
        self,
        regularizers: Sequence[Regularizer],
        guess: Array | None,
        tol: float | None,
        watch: Watch,
        automatic: bool = False,
    ) -> tuple[Array, list[Solution]]:
        """With one regularizer for each output. Parameters come and go in the user's coordinates."""

        def solve_part(k: int) -> Solution:
            part, problem = self.parts[k], self.problems[k]
            start = None if guess is None else problem.origin.inward(np.ascontiguousarray(guess[:, part]))
            problem = replace(problem, regularizer=regularizers[part][0])
            if len(self.parts) > 1 and not self.repeats:  # or every output would keep its own Hessian
                problem = replace(problem, warm=WarmStart())
            if self.method is None or automatic:
                solution = solve_automatically(problem, start, tol, watch)
            else:
                solution = self.method.solve(problem, start, tol, self.seed, watch)
            if not np.isfinite(solution.objective):
                remedy = (
                    "Check that offset is on the scale of the scores"
                    if problem.rows.has_offset
                    else "Rescale y"
                )
                raise ValueError(
                    f"The {problem.loss!r} loss overflows on this data. {remedy}, or choose another loss."
                )
            return solution._replace(w=problem.origin.outward(solution.w))

        solutions = self.each(solve_part, range(len(self.parts)))
        return solutions[0].w if len(solutions) == 1 else np.hstack([s.w for s in solutions]), solutions

    def expect(self, fits: int) -> None:
        """Say how many fits will follow, so that routes can weigh preparation against speed."""
        self.problems, self.repeats = [replace(problem, uses=fits) for problem in self.problems], True

    def follow(
        self, regularizers: Sequence[Regularizer], w: Array | None, tol: float | None, watch: Watch
    ) -> Iterator[tuple[Array, list[Solution]]]:
        """Solve for each of these falling penalties in turn, from the last solution."""

        def at_once(k: int) -> Sequence[Any]:
            guess = None if w is None else w[:, self.parts[k]]
            return solve_path(self.problems[k], regularizers, guess, tol, watch)

        known = [] if self.method else self.each(at_once, range(len(self.parts)))
        for regularizer, *solutions in zip(regularizers, *known, strict=True):
            if solutions and all(solutions):
                w = np.concatenate([solution.w for solution in solutions], axis=1)
            else:
                w, solutions = self.solve([regularizer] * self.targets.y.shape[1], w, tol, watch)
            yield w, solutions


def training_on(X: Any, targets: Targets, fit_intercept: bool, *options: Any) -> Training:
    """`X` is a `Matrix`, or a table of partitions whose summary the targets are."""
    make = partial(Training, X) if isinstance(X, Matrix) else X.training
    return make(targets, fit_intercept, *options)


def conclude(solutions: Sequence[Solution], also: Sequence[Solution] = ()) -> Certificate:
    """The certificate, with a warning if the fit fell short, or any that led to it."""
    proof = certificate(solutions)
    for shortfall in dict.fromkeys(s.shortfall for s in (*solutions, *also) if s.shortfall):
        if shortfall is Shortfall.AS_ASKED:
            continue
        fit = (
            "Cross-validation stopped short"
            if proof.converged
            else f"The fit stopped at a relative gap of {proof.relative_gap:.1e}"
        )
        warnings.warn(f"{fit}: {shortfall.value}.", ConvergenceWarning, stacklevel=outside_level())
    return proof


def outside_level() -> int:
    """The caller's `stacklevel` for the nearest frame that is not Thalweg's."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return next((level for level, name in enumerate(modules) if not name.startswith("thalweg.")), 1)
