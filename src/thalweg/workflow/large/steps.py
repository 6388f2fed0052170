"""The steps from large files to a model."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from stat import S_ISREG
from typing import Any

import numpy as np

from thalweg._runtime.text import spell_size
from thalweg._runtime.threads import default_threads
from thalweg.additive.choice import bytes_per_row
from thalweg.partitions.executors.base import Executor
from thalweg.partitions.executors.local import local_executor
from thalweg.partitions.workers import add_up
from thalweg.tables import Style, Table, TableModel, VariableEncoder
from thalweg.tables.messages import Remark, counted, skipped
from thalweg.tables.reading import joined
from thalweg.workflow.intake.reader import FileReader, PartialRead
from thalweg.workflow.intake.size import SizeEstimate
from thalweg.workflow.large import passes
from thalweg.workflow.large.blocks import EncodedTable
from thalweg.workflow.large.parts import group_files, parse
from thalweg.workflow.large.sample import Sampler, sample_part
from thalweg.workflow.memory import SCORE_BYTES, available_for_rows
from thalweg.workflow.notes import OnNote, without_repeats
from thalweg.workflow.options import STRING_KERNELS
from thalweg.workflow.preparation.dataset import Dataset, prepare_without_kernel
from thalweg.workflow.preparation.features import decisions
from thalweg.workflow.preparation.kernel_plan import plan_kernel
from thalweg.workflow.preparation.transforms import inlier_range
from thalweg.workflow.training.steps import train

_PART_SHARE, _LARGEST_PART = 0.2, 2.5e8  # of the room; in bytes at work, enough to hide the cost of a task
_READER = 1.5e8  # bytes that a thread takes to parse a block of text
_FEWEST_BINNED_ROWS = 5000  # in a block; fewer take less room and time than its Hessian does
_CENTERS = 1000  # a round costs rows × centres²
_EXTREMES = 0.004  # of the sample's size; fewer than `inlier_range` would take for a group of their own


def fit_in_parts(
    file_reader: FileReader, partial_read: PartialRead | None, scheduler: str | None, notify: OnNote
) -> tuple[TableModel, Style]:
    """Fit files that are not held in memory: on the scheduler's cluster, or else on this machine.

    `partial_read` holds the rows that were read before the files proved too large.
    """
    options, files = file_reader.options, file_reader.files
    if options.kernel in (*STRING_KERNELS, "linear"):
        remedy = "Leave it out" if options.kernel == "linear" else "Use fewer rows"
        limit = "on one machine" if scheduler else f"in {spell_size(options.memory)} (--memory)"
        raise ValueError(f"--kernel {options.kernel} needs all rows {limit}. {remedy}.")
    room = available_for_rows(options.memory)
    part_size = min(_PART_SHARE * room, _LARGEST_PART)
    if scheduler is not None:
        file_reader = _for_workers(file_reader)
    with _executor(file_reader, scheduler, room, part_size) as executor:
        stages = _Stages(executor, Table(files.source), part_size)
        estimate = stages.parse(file_reader, partial_read)
        sample = stages.sample(Sampler.of(estimate, str(file_reader.options.target), room), file_reader)
        encoded = stages.encode(*stages.learn(sample))
        if encoded.target_range[0] <= 0:
            sample = replace(sample, options=replace(sample.options, log_target=False))
        where = "on the cluster" if scheduler else f"to stay within {spell_size(options.memory)}"
        n_rows = sum(encoded.block_rows)
        message = f"fitting {counted(n_rows, 'row')} in parts, {where}."
        if len(sample.y) < n_rows:
            message += f" Choices and scores come from a random {len(sample.y):,} of them."
        stages.log.note(message)
        for note in stages.log.notes:
            notify(note)
        return train(sample, encoded.fit), stages.log.style


def _for_workers(file_reader: FileReader) -> FileReader:
    """A reader that workers can use: its paths are absolute, and it has seen the first file's columns."""
    for path in file_reader.files.paths:
        if path == "-" or not S_ISREG(Path(path).stat().st_mode):
            raise ValueError(f"--scheduler needs files that the workers can open, and {path} is a stream.")
    paths = tuple(str(Path(path).absolute()) for path in file_reader.files.paths)
    file_reader = replace(file_reader, files=replace(file_reader.files, paths=paths))
    if not any(next(file_reader.read(number)).frame.height for number in range(len(paths))):
        raise file_reader.files.no_rows()
    return file_reader


@contextmanager
def _executor(
    file_reader: FileReader, scheduler: str | None, room: float, part_size: float
) -> Iterator[Executor]:
    verbose = file_reader.options.verbose
    if scheduler is None:
        threads = int(np.clip(room // (part_size + _READER), 1, default_threads()))
        with local_executor(threads, verbose) as executor:
            yield executor
    else:
        from thalweg.partitions.executors.cluster import cluster_executor

        with cluster_executor(scheduler, file_reader.files.paths, verbose) as cluster:
            yield cluster


class _SampleTable(Table):
    """A table that drops notes on single rows, since the passes over all rows will make them."""

    def note(self, message: str | Remark) -> None:
        if not isinstance(message, Remark):
            super().note(message)

    def note_skipped(self, count: int, why: str, first: str) -> None:
        pass


@dataclass
class _Stages:
    """The passes over the table, in order: `parse`, `sample`, `learn` and `encode`."""

    executor: Executor
    log: Table  # takes the notes and the style
    part_size: float
    parts: list[Any] = field(default_factory=list)

    def parse(self, file_reader: FileReader, partial_read: PartialRead | None) -> SizeEstimate:
        estimate, notes = SizeEstimate(), []
        for handles, (found, more) in self.executor.run(
            "reading", parse, group_files(file_reader, partial_read), self.part_size
        ):
            self.parts += handles
            estimate += found
            notes += more
        self.log.notes += without_repeats(notes, self.log.source)
        return estimate

    def sample(self, sampler: Sampler, file_reader: FileReader) -> Dataset:
        drawn = joined(
            [
                result.value.table()
                for result in self.executor.run("sampling", sample_part, self.parts, sampler)
            ]
        )
        table, self.log.style = _SampleTable(**vars(drawn)), file_reader.style(drawn.style)
        sample = prepare_without_kernel(table, file_reader.options)
        provisional = tuple(decisions(sample.encoding.encoder, sample.inputs))
        self.log.notes += [note for note in table.notes if not note.endswith(provisional)]
        if sampler.raised:
            given = 1.0 if sample.weights is None else sample.weights
            sample = replace(sample, weights=given * sampler.rate / sampler.chances(table.frame))
        if name := sample.options.kernel:
            plan = plan_kernel(table, name, sample.features, exact_rows=0, centers=_CENTERS)
            self.log.note(f"the model is restricted to {plan.centers:,} centres (Nyström's method).")
            sample = replace(sample, kernel_plan=plan)
        return sample

    def learn(self, sample: Dataset) -> tuple[passes.PartReader, EncodedTable]:
        """The encoder's statistics and the target's range, from all rows."""
        reader = passes.PartReader(sample.options, sample.classes, sample.notation, sample.encoding.kinds)
        ends, summary = math.ceil(_EXTREMES * len(sample.y)), None
        extremes, tally = np.empty(0), passes.SkipCounter(self.log.source)
        for _, found in self.executor.run("summarising", passes.summarise, self.parts, reader, ends):
            summary = add_up(summary, found.summary)
            extremes = passes.extremes(np.concatenate([extremes, found.extremes]), ends)
            for why, count in found.tally.skipped.items():
                tally.note_skipped(count, why, found.tally.first_skipped[why])
        with self.log.locating_errors():
            encoder = reader.encoder(sample.encoding.encoder, summary)
        for why, count in tally.skipped.items():
            self.log.note(skipped(count, why, tally.first_skipped[why]))
        for note in decisions(encoder, sample.inputs):
            self.log.note(note)
        return reader, EncodedTable(encoder, _fitted_range(sample, extremes))

    def encode(self, reader: passes.PartReader, encoded: EncodedTable) -> EncodedTable:
        scores = 1 if reader.classes is None else len(reader.classes)
        most_rows, notes = math.ceil(self.part_size / (SCORE_BYTES * scores)), []
        if isinstance(encoded.encoder, VariableEncoder):
            affordable = self.part_size / bytes_per_row(len(encoded.encoder.variables()))
            most_rows = min(most_rows, max(math.ceil(affordable), _FEWEST_BINNED_ROWS))
        how = reader, encoded.encoder, encoded.target_range, most_rows
        for handles, found in self.executor.run("encoding", passes.encode, self.parts, *how):
            encoded.handles += handles
            encoded.block_rows += found.block_rows
            encoded.moments = add_up(encoded.moments, found.moments)
            notes += found.notes
        self.executor.drop(self.parts)
        self.log.notes += without_repeats(notes, self.log.source)
        return encoded


def _fitted_range(sample: Dataset, extremes: np.ndarray) -> tuple[float, float]:
    """The range to which `Dataset.winsorised_y` would clip the target if it had all rows."""
    target_range = inlier_range(np.concatenate([sample.y, extremes[~np.isin(extremes, sample.y)]]))
    clipped = np.clip(sample.y, *target_range)
    if sample.classes is None and (clipped != sample.y).any() and not sample.are_slips(clipped):
        return float(extremes.min()), float(extremes.max())
    return target_range
