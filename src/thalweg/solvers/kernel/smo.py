"""Decomposition for piecewise losses: solve the dual on a working set, then update the other rows' scores.

Kernel values are kept only while all rows in play form one block. Otherwise computing them afresh in tiles,
for the coefficients that changed, is faster than fetching rows of a cache from memory.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.threads import checkpoint
from thalweg.kernels.points import Points
from thalweg.objectives.kernel import KernelProblem, Scores
from thalweg.proofs.kernel import certify_kernel
from thalweg.solvers.driver import Goal, Progress
from thalweg.solvers.kernel.block import loops, solve_block
from thalweg.solvers.kernel.pieces import Pieces
from thalweg.solvers.kernel.proof import exactly
from thalweg.solvers.kernel.rented import Rented

_WORKING_SET = 512  # its Gram matrix in float32 stays close to the processor
_SMALL_SET = 384  # for few rows, where that matrix is half of the work
_ONE_BLOCK = 600  # rows up to which they all form the working set
_ONE_TILE = 200  # rows up to which a float64 block, which also serves the proof, is faster than float32
_FEW_ROWS = 3000  # up to here a round costs less than the Python around it: few, thorough rounds win
_INEXACTNESS = 0.15  # of the violation; on many rows, solving a block further is undone by the next
_THOROUGH = 0.003
_WORTH_PARKING = 0.15  # share of the rows in play
_FLOAT32_GAP = 1e-7  # a relative gap that float32 tiles can reach, with scores corrected in float64
_PATIENCE = 30  # rounds without progress, beyond one turn for every row
_ROUNDS_FOR_EXTRA = 5  # after which one more adds little to the time
_FAST = 0.6  # of the gap, left by a round
_EXTRA_SHARE = 0.03  # of the goal, down to which such rounds go on
_MOST_PROOFS = 4  # the first two after float32 rounds, the others after float64


class _Dual:
    """The coefficients, and the scores that they give on the rows in play."""

    def __init__(self, problem: KernelProblem, pieces: Pieces, points: Points) -> None:
        self.problem, self.pieces = problem, pieces
        self.a: Array = np.zeros(len(points))
        self.largest_target, self.longest = np.abs(pieces[2:4]).max(), problem.lengths.max()
        self.value = problem.baseline.saturated  # of the dual
        self.recent = np.zeros(len(points), bool)  # the last working set
        self.size = _SMALL_SET if len(points) <= _FEW_ROWS else _WORKING_SET
        self.parked: list[tuple[Array, Array]] = []  # rows out of play, and `a` when they left
        self.use(points, Scores(*np.zeros((2, len(points), 1))))

    def use(self, points: Points, scores: Scores) -> None:
        """Go on with these points, from these scores of all rows."""
        self.points, self.f, self.errors = points, scores.values[:, 0].copy(), scores.errors[:, 0]
        self.travelled, self.kernel = 0.0, Rented(points, self.problem.budget / (1 + self.problem.peers))
        self._play(np.arange(len(points)), points)

    def _play(self, rows: Array, points: Points) -> None:
        self.rows = rows
        self.kernel.focus(rows, points)
        self.gram = points.tile(points) if len(rows) <= _ONE_BLOCK else None
        self.up, self.down = np.empty((2, len(rows)))
        self._survey()

    def _survey(self) -> None:
        state, balanced = (self.rows, self.a, self.f, *self.pieces), self.problem.fit_intercept
        self.highest, self.lowest, self.intercept = loops().survey(*state, balanced, self.up, self.down)
        self.violation = self.highest - self.lowest
        # The whole gap, if the parked rows still belong where they are.
        self.gap = self.problem.alpha * abs(loops().slack(*state, self.intercept))

    @property
    def noise(self) -> float:
        """The violation that rounding amounts to. A far target stops counting once its row is at a bound."""
        sizes = np.abs(self.a)
        scores = self.longest * (self.problem.lengths @ sizes)
        in_play = scores + abs(self.intercept) + self.pieces.bend @ sizes + abs(self.violation)
        return 4 * EPSILON * (min(self.largest_target, in_play) + scores)

    def _choose(self) -> Array:
        bounds = self.up, self.down, self.highest, self.lowest
        chosen = self.rows[loops().choose(self.rows, *bounds, self.recent, self.size)]
        self.recent = np.zeros(len(self.a), bool)
        self.recent[chosen] = True
        return chosen

    def advance(self, inexactness: float) -> bool:
        """Improve one working set. Returns whether anything changed."""
        if not self.violation > 2 * (noise := self.noise):
            return False
        chosen, gram = self.rows, self.gram
        if gram is None:
            gram = self.kernel.block(chosen := self._choose())
        old, scores, pieces = self.a[chosen], self.f[chosen], Pieces(*[part[chosen] for part in self.pieces])
        tolerance = max(inexactness * self.violation, noise)
        new = solve_block(gram, old, scores + self.intercept, pieces, self.problem.fit_intercept, tolerance)
        change = new - old
        if not len(moved := change.nonzero()[0]):
            return False
        self.a[chosen] = new
        self.travelled += np.abs(change) @ self.problem.lengths[chosen]
        if self.gram is not None:
            self.f[self.rows] += self.gram[:, moved] @ change[moved]
        else:
            self.f[self.rows] += self.kernel.times(chosen[moved], change[moved])
        self.value += self.problem.alpha * loops().gain(chosen, old, scores, self.a, self.f, *self.pieces[2:])
        self._survey()
        return True

    def park(self) -> None:
        """Stop updating the rows that are far from leaving their bounds."""
        if len(self.rows) <= (_ONE_BLOCK if self.parked else _FEW_ROWS):
            return
        idle = (self.up < self.lowest) & (self.down > self.highest)
        if np.count_nonzero(idle) > _WORTH_PARKING * len(idle):
            self.parked.append((self.rows[idle], self.a.copy()))
            self._play(self.rows[~idle], self.points.take(self.rows[~idle]))

    def recall(self) -> None:
        for rows, before in self.parked:
            if len(moved := np.flatnonzero(self.a != before)):
                change = (self.a - before)[moved, None]
                self.f[rows] += self.points.take(rows).times(self.points.take(moved), change)[:, 0]
        self.parked = []
        self._play(np.arange(len(self.a)), self.points)

    def scores(self) -> Scores:
        """Accurate enough for a proof. No rows may be parked."""
        if self.gram is not None and self.points is self.problem.points:
            return exactly(self.problem, self.a[:, None], self.gram @ self.a[:, None])
        errors = self.errors + self.points.errors() * self.problem.lengths * self.travelled
        return self.problem.scores(self.a[:, None], Scores(self.f[:, None], errors[:, None]), self.intercept)

    @property
    def w(self) -> Array:
        return np.concatenate([self.a, [self.intercept]])[:, None]


def smo(problem: KernelProblem, w: Array, goal: Goal, pieces: Pieces) -> Iterator[Progress]:
    """It starts from 0 whatever `w` is, since it needs a point that is feasible for the dual."""
    # A few heavy rows must not loosen the goal for the typical ones, which have this share of the weight.
    share = min(len(problem.y) * np.sort(problem.weights[:, 0])[len(problem.y) // 2], 1.0)
    unit = problem.baseline.saturated + 1.0
    wanted = share * goal(unit) / problem.baseline.scale(unit)
    usual, finest = _THOROUGH if len(problem.y) <= _FEW_ROWS else _INEXACTNESS, 0.1 * wanted
    single = wanted >= _FLOAT32_GAP and len(problem.y) > _ONE_TILE
    dual = _Dual(problem, pieces, problem.points.float32() if single else problem.points)
    failures, lowest, idle = 0, np.inf, 0
    for count in itertools.count():
        checkpoint()
        before = dual.gap
        moving = dual.advance(finest if len(dual.rows) <= _ONE_BLOCK else usual)
        lowest, idle = (dual.gap, 0) if dual.gap < 0.9 * lowest else (lowest, idle + 1)
        stuck = not moving or idle > _PATIENCE + len(dual.a) / _WORKING_SET
        # A gap can be small while the intercept is still unsettled. Fast rounds are a cheap cure.
        extra = count >= _ROUNDS_FOR_EXTRA and dual.gap < _FAST * before
        enough = share * goal(dual.value + dual.gap)
        if dual.gap > (_EXTRA_SHARE if extra else 1.0) * enough and not stuck:
            yield Progress(dual.w, dual.value + dual.gap, dual.gap, lambda: None, ready=False)
            dual.park()
            continue
        if dual.parked:
            dual.recall()
            lowest, idle = dual.gap, 0
            if dual.gap > share * goal(dual.value + dual.gap):
                continue
        scores = dual.scores()
        bound = certify_kernel(problem, dual.w, scores=scores)
        yield Progress(bound.w, bound.objective, bound.gap, bound.dual, bound=bound)
        failures += 1
        if failures == _MOST_PROOFS or (stuck and dual.points is problem.points):
            return
        dual.use(problem.points if stuck or failures > 1 else dual.points, scores)
        lowest, idle = np.inf, 0
