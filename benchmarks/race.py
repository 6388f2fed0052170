"""What a race declares, and the ways in which its alphas follow from its data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from benchmarks.entrants import Entrant
from benchmarks.problem import Problem
from benchmarks.storage import Data

Alphas = Callable[[Data, str], np.ndarray]  # of the data and the loss


def costs(*values: float) -> Alphas:
    """The alphas that match scikit-learn's C."""
    return lambda data, loss: 1 / (np.array(values) * len(data.y))


def below_maximum(*divisors: float) -> Alphas:
    """Fractions of the least alpha at which the L1 penalty leaves every coefficient at zero."""

    def alphas(data: Data, loss: str) -> np.ndarray:
        X, y = data
        slopes = (y - y.mean()) / (2 if loss == "logistic" else 1)
        return np.abs(X.T @ slopes).max() / len(y) / np.array(divisors)

    return alphas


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

    def problem_on(self, data: Data) -> Problem:
        return replace(self.problem, alphas=tuple(self.alphas(data, self.problem.loss).tolist()))

    def lineup(self, search: bool) -> list[Entrant]:
        """The peers with a recorded tolerance; in a search, or if there are none, all peers without one."""
        recorded = [peer for peer in self.peers if peer.tol is not None]
        return recorded if recorded and not search else [replace(peer, tol=None) for peer in self.peers]
