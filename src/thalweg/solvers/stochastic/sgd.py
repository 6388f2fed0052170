"""Stochastic gradient descent."""

from collections.abc import Callable

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.objectives import Problem
from thalweg.objectives.hessians import is_small
from thalweg.solvers.classical.steps import Step, check_count, check_step, theory
from thalweg.solvers.classical.textbook import first_point, run
from thalweg.solvers.method import Method
from thalweg.solvers.solution import Solution, Watch
from thalweg.solvers.stochastic.adaptive import AdaptiveSGD
from thalweg.solvers.stochastic.plain import Iterates

_MOST_EPOCHS = 1000  # without `iterations`
_LEAST_EPOCH = 10_000  # rows; fewer take less time than a look at the objective
_EPOCHS_A_RECORD = 5  # a row of the history costs half an epoch
_SMALL_RECORDS = 100  # rows of the history where they cost next to nothing
_DRAWN_AT_ONCE = 2**16  # rows; the draw and its targets stay in cache
_LARGEST_BATCH = 10**7  # its slopes are held


class SGD(Method):
    """Stochastic gradient descent: w ← project(w − η g), with g the mean (sub)gradient over a random batch.

    Rows are drawn with replacement, in proportion to their weights s. With `u` the numbers of
    `numpy.random.default_rng(random_state).random`, in order, each row is the first i with
    s₀ + … + sᵢ > u Σs.

    Parameters
    ----------
    step : "auto", "theory", float or callable
        A number is a constant step size and a callable t → η a schedule, such as `InverseSqrt(0.1)`.
        "theory" is D/(G√T), and reports the guarantee DG/√T, which holds in expectation, as
        `certificate_.bound`. "auto" needs no tuning and no rescaling: it takes preconditioned, implicit,
        variance-reduced steps on shuffled epochs, a row at a time.
    batch_size : int
    iterations : int, optional
        Take exactly this many steps. By default it runs until `tol` is proven, or warns after 1,000 epochs
        (10 million rows, if that is more).
    average : bool
        Return the mean of w¹…wᵀ in place of the last iterate. "auto" averages only over its last epoch, and
        only with `iterations`.

    Examples
    --------
    >>> from thalweg import LinearRegressor
    >>> model = LinearRegressor(solver=SGD()).fit([[100], [200], [300], [400]], [201, 401, 601, 801])
    >>> model.coef_.round(3).tolist(), model.certificate_.converged
    ([2.0], True)
    """

    def __init__(
        self, step: Step = "auto", batch_size: int = 1, iterations: int | None = None, average: bool = True
    ) -> None:
        self.step = step
        self.batch_size = batch_size
        self.iterations = iterations
        self.average = average

    @property
    def raw(self) -> bool:
        return self.step != "auto"

    def check(self) -> None:
        check_step(self.step, self.iterations, self.average)
        check_count("batch_size", self.batch_size)
        if self.batch_size > _LARGEST_BATCH:
            raise ValueError(f"batch_size is {self.batch_size:,}; the limit is {_LARGEST_BATCH:,}.")

    def solve(
        self, problem: Problem, start: Array | None, tol: float | None, seed: int, watch: Watch
    ) -> Solution:
        if problem.rows.has_offset:
            raise ValueError(
                f'SGD cannot use an offset with the {problem.loss!r} loss. Use solver="auto", Newton or '
                "GradientDescent."
            )
        random, batch, iterations = np.random.default_rng(seed), int(self.batch_size), self.iterations
        step, bound = self.step, None
        advance: Callable[[int], Array]
        if step == "theory":
            assert iterations is not None
            step, bound = theory(problem, iterations)
        if step == "auto":
            first = problem.start(start)
            end = batch * iterations if iterations and self.average else 0
            advance = AdaptiveSGD(problem, first, random, batch, end).advance
        else:
            first = first_point(problem, start)
            advance = self._plain(problem, first, step, random)

        epoch = -(-max(problem.rows.n_samples, _LEAST_EPOCH) // batch)
        spacing = epoch if iterations is None or watch.max_time is not None else _EPOCHS_A_RECORD * epoch
        if iterations and is_small(problem):
            spacing = min(spacing, -(-iterations // _SMALL_RECORDS))
        terms = self.step, iterations, tol, watch
        return run(problem, first, advance, *terms, limit=_MOST_EPOCHS * epoch, spacing=spacing, bound=bound)

    def _plain(
        self, problem: Problem, first: Array, step: Step, random: np.random.Generator
    ) -> Callable[[int], Array]:
        rows, batch, iterates = problem.rows.local, int(self.batch_size), Iterates.at(first, self.average)
        y, weights = to_host(rows.y), to_host(rows.weights[:, 0])
        edges = None if (weights == weights[0]).all() else weights.cumsum()[:-1]
        rule = problem.loss, problem.regularizer, problem.fit_intercept, step, batch
        chunk = max(1, _DRAWN_AT_ONCE // batch)

        def advance(count: int) -> Array:
            for done in range(0, count, chunk):
                u = random.random(batch * min(chunk, count - done))
                drawn = (
                    (u * rows.n_samples).astype(np.intp) if edges is None else edges.searchsorted(u, "right")
                )
                iterates.descend(rows.X, y, drawn, *rule)
            return problem.regularizer.clipped(iterates.parameters())

        return advance
