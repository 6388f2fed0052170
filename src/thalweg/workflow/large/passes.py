"""The two passes over all parts: one sums up their statistics, and one turns them into blocks of features."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn.base import clone

from thalweg._runtime.moments import Moments
from thalweg.partitions.executors.base import Handle, TaskContext, TaskResult
from thalweg.tables import Table
from thalweg.tables.columns.statistics import moments_of
from thalweg.tables.encoder import Features
from thalweg.tables.libsvm import LibsvmEncoder, Usage
from thalweg.tables.messages import Remark
from thalweg.tables.model import Encoder
from thalweg.tables.plan import EncodingPlan
from thalweg.tables.quantities import Notation
from thalweg.workflow.options import Options
from thalweg.workflow.preparation import targets
from thalweg.workflow.preparation.dataset import check_signs, note_wild_targets
from thalweg.workflow.preparation.totals import skip_totals


@dataclass
class SkipCounter(Table):
    """Counts the rows that it skips, so that one note can give the total for all parts."""

    skipped: Counter[str] = field(default_factory=Counter)  # by the reason
    first_skipped: dict[str, str] = field(default_factory=dict)

    def note_skipped(self, count: int, why: str, first: str) -> None:
        self.skipped[why] += count
        self.first_skipped.setdefault(why, first)


class UsableRows(NamedTuple):
    table: SkipCounter
    y: np.ndarray
    weights: np.ndarray | None


@dataclass(frozen=True)
class PartReader:
    """Reads each part's target and other columns in the way that was settled on the sample."""

    options: Options
    classes: np.ndarray | None
    notation: Notation | None
    kinds: EncodingPlan | None  # None in LIBSVM format

    def rows(self, part: Handle) -> UsableRows:
        """The rows of a part that have a usable target and weight."""
        table, target = SkipCounter(**vars(part.load().table())), str(self.options.target)
        with table.locating_errors():
            targets.skip_missing_targets(table, target, self.classes)
            skip_totals(table, target)
            weights = targets.usable_weights(table, target, self.notation, self.options.weight, vetted=True)
            y = targets.read_target(table.frame[target], self.classes, self.notation)
            if self.classes is None:
                check_signs(table.frame[target], y, self.options)
        return UsableRows(table, y, weights)

    def encoder(self, like: Encoder, summary: Any) -> Encoder:
        """An encoder with the parameters of `like`, fitted to the sum of all parts' summaries."""
        return clone(like).finish(self.kinds, summary) if self.kinds else LibsvmEncoder.finish(summary)

    def encode(self, encoder: Any, frame: pl.DataFrame) -> tuple[Features, list[Remark]]:
        return encoder.encode(frame, self.kinds) if self.kinds else encoder.encode(frame)


class PartSummary(NamedTuple):
    summary: Any  # for the encoder; None if no row is left
    extremes: np.ndarray  # of the target
    tally: SkipCounter  # without rows


def summarise(context: TaskContext, part: Handle, reader: PartReader, ends: int) -> TaskResult:
    """First pass: the encoder's statistics of a part, and `ends` of its lowest and highest targets."""
    table, y, _ = reader.rows(part)
    with table.locating_errors():
        summary = (reader.kinds.summarise if reader.kinds else Usage.of)(table.frame) if len(y) else None
    tally = replace(table, frame=pl.DataFrame(), positions=np.empty(0))
    return TaskResult([], PartSummary(summary, extremes(y, ends), tally))


def extremes(values: np.ndarray, count: int) -> np.ndarray:
    """The `count` lowest and the `count` highest values."""
    if len(values) <= 2 * count:
        return values
    values = np.partition(values, [count, -count])
    return np.concatenate([values[:count], values[-count:]])


class EncodedBlock(NamedTuple):
    features: Features
    y: np.ndarray  # in the target's own units
    weights: np.ndarray | None


class EncodedPart(NamedTuple):
    block_rows: list[int]  # of the blocks
    moments: list[Moments[float]] | None  # of a numeric target, and of its logarithm if it has one
    notes: list[str]


def encode(
    context: TaskContext,
    part: Handle,
    reader: PartReader,
    encoder: Encoder,
    target_range: tuple[float, float],
    most_rows: int,
) -> TaskResult:
    """Second pass: encode a part, and store it in blocks of at most `most_rows` rows."""
    table, y, weights = reader.rows(part)
    if not len(y):
        return TaskResult([], EncodedPart([], None, []))
    with table.locating_errors():
        features, remarks = reader.encode(encoder, table.frame)
    for remark in remarks:
        table.note(remark)
    moments = None
    if reader.classes is None:
        clipped = np.clip(y, *target_range)
        note_wild_targets(table, str(reader.options.target), y, clipped)
        y = clipped
        moments = [moments_of(y, weights), moments_of(np.log(y) if target_range[0] > 0 else y, weights)]

    blocks = [EncodedBlock(features, y, weights)]
    if len(y) > most_rows:
        step = math.ceil(len(y) / math.ceil(len(y) / most_rows))
        cuts = (slice(start, start + step) for start in range(0, len(y), step))
        blocks = [
            EncodedBlock(features[cut], y[cut], None if weights is None else weights[cut]) for cut in cuts
        ]
    found = EncodedPart([len(block.y) for block in blocks], moments, table.notes)
    return TaskResult(list(map(context.store, blocks)), found)
