"""The steps from large files to a model."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from stat import S_ISREG
from typing import Any

import numpy as np

from thalweg._runtime.threads import default_threads
from thalweg.tables import Style, Table, TableModel
from thalweg.tables.messages import Remark, counted, skipped
from thalweg.tables.reading import joined
from thalweg.workflow.intake.census import Census
from thalweg.workflow.intake.reader import Intake, Overflow
from thalweg.workflow.large import passes
from thalweg.workflow.large.blocks import Blocks
from thalweg.workflow.large.local import this_machine
from thalweg.workflow.large.parts import parse, runs_of
from thalweg.workflow.large.sample import Draw, take
from thalweg.workflow.large.site import Site
from thalweg.workflow.memory import SCORE_BYTES, room_in, spell_size
from thalweg.workflow.notes import Tell, without_repeats
from thalweg.workflow.options import STRING_KERNELS
from thalweg.workflow.preparation.dataset import Dataset, prepare_without_kernel
from thalweg.workflow.preparation.extremes import explains
from thalweg.workflow.preparation.features import decisions
from thalweg.workflow.preparation.kernel_plan import plan_kernel
from thalweg.workflow.preparation.scales import inlier_range
from thalweg.workflow.training.steps import train

_PART_SHARE, _LARGEST_PART = 0.2, 2.5e8  # of the room; in bytes at work, enough to hide the cost of a task
_READER = 1.5e8  # bytes that a thread takes to parse a block of text
_CENTERS = 1000  # a round costs rows × centres²
_EXTREMES = 0.004  # of the sample's size; fewer than `inlier_range` would take for a group of their own


def fit_in_parts(
    intake: Intake, overflow: Overflow | None, scheduler: str | None, tell: Tell
) -> tuple[TableModel, Style]:
    """On the scheduler's cluster; or else on this machine, going on from the `overflow`."""
    options, files = intake.options, intake.files
    if options.kernel in (*STRING_KERNELS, "linear"):
        remedy = "Leave it out" if options.kernel == "linear" else "Use fewer rows"
        limit = "on one machine" if scheduler else f"in {spell_size(options.memory)} (--memory)"
        raise ValueError(f"--kernel {options.kernel} needs all rows {limit}. {remedy}.")
    room = room_in(options.memory)
    part_size = min(_PART_SHARE * room, _LARGEST_PART)
    if scheduler is not None:
        intake = _for_workers(intake)
    with _site(intake, scheduler, room, part_size) as site:
        work = _Work(site, Table(files.source), part_size)
        census = work.parse(intake, overflow)
        sample = work.draw(Draw.of(census, str(intake.options.target), room), intake)
        blocks = work.encode(*work.learn(sample))
        if blocks.tame[0] <= 0:
            sample = replace(sample, options=replace(sample.options, log_target=False))
        where = "on the cluster" if scheduler else f"to stay within {spell_size(options.memory)}"
        some = f" Choices and scores come from a random {len(sample.y):,} of them."
        rows = sum(blocks.heights)
        work.log.note(f"fitting {counted(rows, 'row')} in parts, {where}.{some * (len(sample.y) < rows)}")
        for note in work.log.notes:
            tell(note)
        return train(sample, blocks.fit), work.log.style


def _for_workers(intake: Intake) -> Intake:
    """With paths that hold in any folder, and with the columns that each file must have."""
    for path in intake.files.paths:
        if path == "-" or not S_ISREG(Path(path).stat().st_mode):
            raise ValueError(f"--scheduler needs files that the workers can open, and {path} is a stream.")
    paths = tuple(str(Path(path).absolute()) for path in intake.files.paths)
    intake = replace(intake, files=replace(intake.files, paths=paths))
    if not any(next(intake.read(number)).frame.height for number in range(len(paths))):
        raise intake.files.no_rows()
    return intake


@contextmanager
def _site(intake: Intake, scheduler: str | None, room: float, part_size: float) -> Iterator[Site]:
    verbose = intake.options.verbose
    if scheduler is None:
        threads = int(np.clip(room // (part_size + _READER), 1, default_threads()))
        with this_machine(threads, verbose) as machine:
            yield machine
    else:
        from thalweg.workflow.large.cluster import cluster_at

        with cluster_at(scheduler, intake.files.paths, verbose) as cluster:
            yield cluster


class _Sample(Table):
    """What it would say of single rows is said of all rows later."""

    def note(self, message: str | Remark) -> None:
        if not isinstance(message, Remark):
            super().note(message)

    def note_skipped(self, count: int, why: str, first: str) -> None:
        pass


@dataclass
class _Work:
    site: Site
    log: Table  # takes the notes and the style
    part_size: float
    parts: list[Any] = field(default_factory=list)

    def parse(self, intake: Intake, overflow: Overflow | None) -> Census:
        census, notes = Census(), []
        for kept, (found, more) in self.site.run("reading", parse, runs_of(intake, overflow), self.part_size):
            self.parts += kept
            census += found
            notes += more
        self.log.notes += without_repeats(notes, self.log.source)
        return census

    def draw(self, draw: Draw, intake: Intake) -> Dataset:
        drawn = joined([made.facts.table() for made in self.site.run("sampling", take, self.parts, draw)])
        table, self.log.style = _Sample(**vars(drawn)), intake.style(drawn.style)
        sample = prepare_without_kernel(table, intake.options)
        provisional = tuple(decisions(sample.encoding.encoder, sample.inputs))
        self.log.notes += [note for note in table.notes if not note.endswith(provisional)]
        if draw.raised:
            given = 1.0 if sample.weights is None else sample.weights
            sample = replace(sample, weights=given * draw.rate / draw.chances(table.frame))
        if name := sample.options.kernel:
            plan = plan_kernel(table, name, sample.features, exact_rows=0, centers=_CENTERS)
            self.log.note(f"the model is restricted to {plan.centers:,} centres (Nyström's method).")
            sample = replace(sample, plan=plan)
        return sample

    def learn(self, sample: Dataset) -> tuple[passes.Reading, Blocks]:
        """The encoder's statistics and the target's range, from all rows."""
        reading = passes.Reading(sample.options, sample.classes, sample.notation, sample.encoding.kinds)
        ends, summary = math.ceil(_EXTREMES * len(sample.y)), None
        extremes, tally = np.empty(0), passes.Tallied(self.log.source)
        for _, found in self.site.run("summarising", passes.summarise, self.parts, reading, ends):
            summary = _sum(summary, found.summary)
            extremes = passes.extremes(np.concatenate([extremes, found.extremes]), ends)
            for why, count in found.tally.skipped.items():
                tally.note_skipped(count, why, found.tally.first_skipped[why])
        with self.log.locating_errors():
            encoder = reading.encoder(sample.encoding.encoder, summary)
        for why, count in tally.skipped.items():
            self.log.note(skipped(count, why, tally.first_skipped[why]))
        for note in decisions(encoder, sample.inputs):
            self.log.note(note)
        return reading, Blocks(encoder, _fitted_range(sample, extremes))

    def encode(self, reading: passes.Reading, blocks: Blocks) -> Blocks:
        scores = 1 if reading.classes is None else len(reading.classes)
        most_rows, notes = math.ceil(self.part_size / (SCORE_BYTES * scores)), []
        how = reading, blocks.encoder, blocks.tame, most_rows
        for kept, found in self.site.run("encoding", passes.encode, self.parts, *how):
            blocks.kept += kept
            blocks.heights += found.heights
            blocks.moments = _sum(blocks.moments, found.moments)
            notes += found.notes
        self.site.drop(self.parts)
        self.log.notes += without_repeats(notes, self.log.source)
        return blocks


def _fitted_range(sample: Dataset, extremes: np.ndarray) -> tuple[float, float]:
    """Of the target in all rows, as `Dataset.winsorised_y` would have it."""
    tame = inlier_range(np.concatenate([sample.y, extremes[~np.isin(extremes, sample.y)]]))
    if sample.classes is None and explains(sample.features, sample.y, np.clip(sample.y, *tame)):
        return float(extremes.min()), float(extremes.max())
    return tame


def _sum(total: Any, more: Any) -> Any:
    return more if total is None else total if more is None else total + more
