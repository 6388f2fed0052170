"""What a race declares, and the ways in which its alphas follow from its data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.entrants import Entrant
from benchmarks.problem import Problem
from benchmarks.storage import Data

Alphas = Callable[[Data, Problem], np.ndarray]
Grouping = Callable[[Data], tuple[int, ...]]  # the sizes of runs of columns


def costs(*values: float) -> Alphas:
    """The alphas that match scikit-learn's C."""
    return lambda data, problem: 1 / (np.array(values) * len(data.y))


def below_maximum(*divisors: float) -> Alphas:
    """Fractions of the least alpha at which the lasso or group lasso leaves every coefficient at zero."""

    def alphas(data: Data, problem: Problem) -> np.ndarray:
        X, y = data
        slopes = (y - y.mean()) / (2 if problem.loss == "logistic" else 1)
        gradient = X.T @ slopes
        pulls = (
            problem.group_norms(gradient) / np.sqrt(problem.groups) if problem.groups else np.abs(gradient)
        )
        return pulls.max() / len(y) / np.array(divisors)

    return alphas


def runs_of(size: int) -> Grouping:
    """Groups of neighbouring columns. The last may be smaller."""
    return lambda data: tuple(np.bincount(np.arange(data.X.shape[1]) // size).tolist())


def by_symbol(data: Data) -> tuple[int, ...]:
    """A group for the one-hot columns of each symbol, and one for each other column."""
    sizes, covered = [], 0  # rows that have their level among the last group's columns
    for column in data.X.T:
        if covered:
            sizes[-1] += 1
        else:
            sizes.append(1)
        one_hot = ((column == 0) | (column == 1)).all()
        covered = (covered + np.count_nonzero(column)) % len(column) if one_hot else 0
    return tuple(sizes)


@dataclass(frozen=True)
class Race:
    """A problem on a data set, and the peers that can solve it.

    Peers with a `tol` are those that a search found fastest. The first peer should be a dependable one: it
    sets the pace of a search, and finds the optimum where none is recorded.
    """

    name: str
    data: str
    problem: Problem
    peers: Sequence[Entrant]
    alphas: Alphas = costs(1)  # noqa: RUF009 (a function, so immutable)
    accuracy: float = 1e-6
    target: float = 2
    groups: Grouping | None = None

    def problem_on(self, data: Data) -> Problem:
        problem = replace(self.problem, groups=self.groups(data) if self.groups else ())
        return replace(problem, alphas=tuple(self.alphas(data, problem).tolist()))

    def lineup(self, search: bool) -> list[Entrant]:
        """The peers with a recorded tolerance; in a search, or if there are none, all peers without one."""
        recorded = [peer for peer in self.peers if peer.tol is not None]
        return recorded if recorded and not search else [replace(peer, tol=None) for peer in self.peers]
