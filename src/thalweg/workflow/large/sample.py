"""A random sample of the rows, on which choices are made and scored."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from thalweg.partitions.executors.base import Handle, TaskContext, TaskResult
from thalweg.tables import cells
from thalweg.workflow.intake.size import SizeEstimate
from thalweg.workflow.large.parts import PackedTable

_FEWEST_ROWS, _MOST_ROWS = 2000, 200_000  # a fifth of the most gives a score to about three digits
_SHARE_OF_ROOM = 0.4  # half is the solvers', and the allocators do not give back all that reading has taken
_RARE_SHARE = 0.1  # of the sample, that rare classes may add to it
_FEWEST_OF_A_CLASS = 20  # expected rows; so many are all missed once in 500 million draws


@dataclass(frozen=True)
class Sampler:
    """Each row's chance to be in the sample. It is higher in a rare class, and a weight makes up for that."""

    target: str
    rate: float
    raised: dict[str, float]  # by the target's text

    @classmethod
    def of(cls, estimate: SizeEstimate, target: str, room: float) -> Self:
        rows = min(max(_SHARE_OF_ROOM * room * estimate.rows / estimate.need, _FEWEST_ROWS), _MOST_ROWS)
        rate, labels = min(1.0, rows / max(estimate.rows - estimate.blank, 1)), estimate.labels or Counter()
        least = max(_FEWEST_OF_A_CLASS, _RARE_SHARE * rows / max(len(labels), 1))
        rates = {label: min(1.0, least / count) for label, count in labels.items()}
        return cls(target, rate, {label: own for label, own in rates.items() if own > rate})

    def chances(self, frame: pl.DataFrame) -> np.ndarray:
        if not self.raised:
            return np.full(frame.height, self.rate)
        return cells.as_text(frame[self.target]).replace_strict(self.raised, default=self.rate).to_numpy()


def sample_part(context: TaskContext, part: Handle, sampler: Sampler) -> TaskResult:
    """Draw rows by a hash of their place in the files, so that the sample does not depend on the parts."""
    table = part.load().table()
    drawn = pl.Series(table.positions).hash().to_numpy() / 2.0**64 <= sampler.chances(table.frame)
    drawn &= table.frame[sampler.target].is_not_null().to_numpy()
    table.frame, table.positions = table.frame.filter(drawn), table.positions[drawn]
    return TaskResult([], PackedTable.of(table))  # or the few rows would hold on to the text of all
