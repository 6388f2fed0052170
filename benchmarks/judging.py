"""How accurate an attempt was, and which of the peers' attempts counts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from benchmarks.entrants import Entrant

NEAR_MISS = 2.0  # an error up to this many times the accuracy "just misses"


@dataclass(frozen=True)
class Attempt:
    """An entrant's best time at one tolerance and its objective at each alpha, or why it has neither."""

    entrant: Entrant
    seconds: float = np.inf
    objectives: Sequence[float] = ()
    failure: str = ""


class Judge:
    """Compares attempts with the best known optima, which any attempt may improve."""

    def __init__(self, optima: Sequence[float], floor: float, accuracy: float) -> None:
        self.optima = np.array(optima, dtype=float)
        self.floor = floor
        self.accuracy = accuracy

    def learn(self, attempt: Attempt) -> None:
        if not attempt.failure:
            self.optima = np.fmin(self.optima, attempt.objectives)

    def error(self, attempt: Attempt) -> float:
        """(P − P*) / (P* − P_sat), at the worst point of a path."""
        if attempt.failure:
            return np.inf
        return float(np.nanmax((attempt.objectives - self.optima) / (self.optima - self.floor)))

    def arrives(self, attempt: Attempt) -> bool:
        return self.error(attempt) <= self.accuracy

    def is_close(self, attempt: Attempt) -> bool:
        return self.error(attempt) <= NEAR_MISS * self.accuracy

    def counted(self, attempts: Sequence[Attempt]) -> Attempt | None:
        """The fastest attempt that arrives or just misses; failing that, the fastest of the closest."""
        finished = [attempt for attempt in attempts if np.isfinite(self.error(attempt))]
        contenders = [attempt for attempt in finished if self.is_close(attempt)]
        if finished and not contenders:
            closest = min(map(self.error, finished))
            contenders = [attempt for attempt in finished if self.error(attempt) <= NEAR_MISS * closest]
        return min(contenders, key=lambda attempt: attempt.seconds, default=None)
