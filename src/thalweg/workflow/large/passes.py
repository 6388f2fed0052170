"""The two passes over all parts: one sums up their statistics, and one turns them into blocks of features."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from thalweg.estimators.partitioned.moments import Moments
from thalweg.matrices import Dense
from thalweg.tables import Table
from thalweg.tables.libsvm import LibsvmEncoder, Usage
from thalweg.tables.messages import Remark
from thalweg.tables.model import Encoder
from thalweg.tables.plan import Plan
from thalweg.tables.quantities import Notation
from thalweg.workflow.large.site import Hands, Kept, Made
from thalweg.workflow.options import Options
from thalweg.workflow.preparation import targets
from thalweg.workflow.preparation.dataset import check_signs, note_wild_targets
from thalweg.workflow.preparation.totals import skip_totals


@dataclass
class Tallied(Table):
    """Counts the rows that it skips, so that one note can give the total for all parts."""

    skipped: Counter[str] = field(default_factory=Counter)  # by the reason
    first_skipped: dict[str, str] = field(default_factory=dict)

    def note_skipped(self, count: int, why: str, first: str) -> None:
        self.skipped[why] += count
        self.first_skipped.setdefault(why, first)


class Rows(NamedTuple):
    table: Tallied
    y: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True)
class Reading:
    """What the sample has settled about the target and the other columns."""

    options: Options
    classes: np.ndarray | None
    notation: Notation | None
    kinds: Plan | None  # None in LIBSVM format

    def rows(self, part: Kept) -> Rows:
        """Those that can be learnt from."""
        table, target = Tallied(**vars(part.load().table())), str(self.options.target)
        with table.locating_errors():
            targets.skip_missing_targets(table, target, self.classes)
            skip_totals(table, target)
            weights = targets.usable_weights(table, target, self.notation, self.options.weight, vetted=True)
            y = targets.read_target(table.frame[target], self.classes, self.notation)
            if self.classes is None:
                check_signs(table.frame[target], y, self.options)
        return Rows(table, y, weights)

    def encoder(self, like: Encoder, summary: Any) -> Encoder:
        """One that has learnt from the sum of all summaries."""
        return clone(like).finish(self.kinds, summary) if self.kinds else LibsvmEncoder.finish(summary)

    def encode(self, encoder: Any, frame: pl.DataFrame) -> tuple[Any, list[Remark]]:
        return encoder.encode(frame, self.kinds) if self.kinds else encoder.encode(frame)


class Summed(NamedTuple):
    summary: Any  # for the encoder; None if no row is left
    extremes: np.ndarray  # of the target
    tally: Tallied  # without rows


def summarise(hands: Hands, part: Kept, reading: Reading, ends: int) -> Made:
    table, y, _ = reading.rows(part)
    with table.locating_errors():
        summary = (reading.kinds.summarise if reading.kinds else Usage.of)(table.frame) if len(y) else None
    tally = replace(table, frame=pl.DataFrame(), positions=np.empty(0))
    return Made([], Summed(summary, extremes(y, ends), tally))


def extremes(values: np.ndarray, count: int) -> np.ndarray:
    """So many of the lowest values, and of the highest."""
    if len(values) <= 2 * count:
        return values
    values = np.partition(values, [count, -count])
    return np.concatenate([values[:count], values[-count:]])


class Block(NamedTuple):
    features: Any
    y: np.ndarray  # in the target's own units
    weights: np.ndarray | None


class Encoded(NamedTuple):
    heights: list[int]  # of the blocks
    moments: Moments | None  # of a numeric target, and of its logarithm if it has one
    notes: list[str]


def encode(
    hands: Hands, part: Kept, reading: Reading, encoder: Encoder, tame: tuple[float, float], most_rows: int
) -> Made:
    table, y, weights = reading.rows(part)
    if not len(y):
        return Made([], Encoded([], None, []))
    with table.locating_errors():
        features, remarks = reading.encode(encoder, table.frame)
    for remark in remarks:
        table.note(remark)
    moments = None
    if reading.classes is None:
        note_wild_targets(table, str(reading.options.target), y, y := np.clip(y, *tame))
        scales = Dense(np.column_stack([y, np.log(y) if tame[0] > 0 else y]))
        moments = Moments.of(scales, np.ones(len(y)) if weights is None else weights)

    blocks = [Block(features, y, weights)]
    if len(y) > most_rows:
        step = math.ceil(len(y) / math.ceil(len(y) / most_rows))
        cuts = (slice(start, start + step) for start in range(0, len(y), step))
        blocks = [Block(features[cut], y[cut], None if weights is None else weights[cut]) for cut in cuts]
    found = Encoded([len(block.y) for block in blocks], moments, table.notes)
    return Made(list(map(hands.keep, blocks)), found)
