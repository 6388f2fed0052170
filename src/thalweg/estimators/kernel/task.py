"""What a kernel fit is asked for, the separate problems that it falls into, and what it returns."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.estimators.training import Targets
from thalweg.kernels.points import Points
from thalweg.objectives.kernel import KernelFit
from thalweg.solvers.planning.routes import shortcuts_for
from thalweg.solvers.solution import Shortfall, Solution, Watch

SURE_GAP = 1e-7  # the allowance for rounding seldom keeps a proof from this
_SMALL = 300  # rows up to which finishing to rounding is not noticed


class FitOptions(NamedTuple):
    fit_intercept: bool
    tol: float | None
    budget: float  # bytes for kernel values
    watch: Watch
    tol_only_tightens: bool = False  # as the drop-ins' does; a tiny one then means "as far as it goes"

    def accuracy(self, n_samples: int) -> tuple[float | None, bool]:
        """The tolerance, and whether to go on to rounding."""
        if self.tol_only_tightens and self.tol is not None and self.tol < SURE_GAP:
            return SURE_GAP, True
        return self.tol, (self.tol is None or self.tol_only_tightens) and n_samples <= _SMALL

    def tolerance(self, n_samples: int, default: float) -> float:
        """The relative gap that counts as converged."""
        tol = self.accuracy(n_samples)[0] or default
        return min(tol, default) if self.tol_only_tightens else tol


class KernelTask(NamedTuple):
    """A kernel fit to the rows that have weight."""

    points: Points
    targets: Targets
    alpha: Array
    codes: Array | None  # each row's class, for one-vs-one
    centres: Array | None  # the rows that may have a coefficient, if not all
    options: FitOptions

    @property
    def pair_codes(self) -> Array | None:
        """`codes`, or for a single output of two classes, 0 for the positive one and 1 for the other."""
        y = self.targets.y
        if self.codes is None and y.shape[1] == 1 and (np.abs(y) == 1).all():
            return (y[:, 0] < 0).astype(np.intp)
        return self.codes

    def shortcuts(self, n_monomials: int) -> list[str]:
        """The names of the planner's shortcuts. Only a polynomial kernel has any monomials."""
        targets, options = self.targets, self.options
        fit = KernelFit(
            self.points,
            targets.loss,
            targets.weights,
            self.alpha,
            self.pair_codes,
            n_monomials,
            restricted=self.centres is not None,
            fit_intercept=options.fit_intercept,
            timed=options.watch.max_time is not None,
            budget=options.budget,
        )
        return [shortcut.name for shortcut in shortcuts_for(fit)]


class Machines(NamedTuple):
    """The fitted functions of all outputs."""

    coefficients: Array  # (outputs, rows or centres); exact one-vs-one has the layout of `Expansion`
    solutions: list[Solution]
    monomial_axes: Array | None = None
    monomial_coefficients: Array | None = None  # (outputs, monomials)

    @property
    def gap(self) -> float:
        return sum(solution.gap for solution in self.solutions)

    @property
    def met_rounding(self) -> bool:
        return any(solution.shortfall is Shortfall.ROUNDING for solution in self.solutions)

    @property
    def feature_coefficients(self) -> Array:
        """(outputs, features), if the solutions are those of linear models."""
        return np.hstack([solution.w[:-1] for solution in self.solutions]).T


class Subproblem(NamedTuple):
    """Outputs that are solved together, on all rows or on those of two classes."""

    rows: Array | slice
    targets: Targets  # of those rows
    alpha: float
    share: float  # of all weight


def split_outputs(targets: Targets, alpha: Array) -> list[Subproblem]:
    alphas = np.broadcast_to(alpha, targets.y.shape[1])
    targets = targets._replace(together=targets.together and (alphas == alphas[0]).all())
    return [
        Subproblem(slice(None), targets._replace(y=targets.of_part(targets.y, part)), alphas[part][0], 1.0)
        for part in targets.parts
    ]


class OneVsOne:
    """A subproblem for each pair of classes i < j, made on demand. Its target is 1 for i and −1 for j."""

    def __init__(self, targets: Targets, alpha: Array, codes: Array) -> None:
        self.targets, self.alpha, self.codes = targets, float(alpha), codes
        self.members = [np.flatnonzero(codes == k) for k in range(codes.max() + 1)]
        self.pairs = list(combinations(range(len(self.members)), 2))
        self.total_weight = targets.weights.sum()

    def subproblem(self, pair: tuple[int, int]) -> Subproblem:
        """Its loss is a mean over its own rows, so alpha grows as their share of the weight falls."""
        rows = np.sort(np.concatenate([self.members[k] for k in pair]), kind="stable")
        y, weights = np.where(self.codes[rows, None] == pair[0], 1.0, -1.0), self.targets.weights[rows]
        share = weights.sum() / self.total_weight
        return Subproblem(rows, Targets(self.targets.loss, y, weights, False), self.alpha / share, share)

    def unpacked(self, coefficients: Array) -> Iterator[Array]:
        """For each pair, every row's coefficient, from the layout of `Expansion`."""
        for i, j in self.pairs:
            yield coefficients[j - 1] * (self.codes == i) + coefficients[i] * (self.codes == j)
