"""Windows, and the route that compares every pair of them. It suits large alphabets and many masks."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.caching import cached_property
from thalweg._runtime.threads import checkpoint, each, spans
from thalweg.kernels.string_points import BETWEEN_CHECKPOINTS, Plan, Text, loops
from thalweg.kernels.string_profiles import Profile

_MOST_MATCHES = 127  # they are counted in seven bits
_PLACE_NANOSECONDS = 0.015  # for one place of one pair, with a byte for each character
_NEAR_NANOSECONDS = 4.0  # for a pair that is near enough to count
_TASK_WINDOWS = 4096  # rows of one task; each lays out the columns anew


@dataclass
class Windows:
    """Where windows start in a text, and which of `strings` strings owns each, both in increasing order."""

    places: Array
    owners: Array
    strings: int

    @classmethod
    def of(cls, ends: Array, length: int) -> "Windows":
        counts = np.maximum(np.diff(ends) - length + 1, 0)
        places = np.repeat(ends[:-1] - (np.cumsum(counts) - counts), counts)
        places += np.arange(len(places))
        return cls(places, np.repeat(np.arange(len(counts), dtype=np.uint32), counts), len(counts))

    def __len__(self) -> int:
        return len(self.places)

    def take(self, which: slice | Array) -> "Windows":
        return Windows(self.places[which], self.owners[which], self.strings)

    @cached_property
    def ends(self) -> Array:
        return np.searchsorted(self.owners, np.arange(self.strings + 1, dtype=np.uint32))

    @property
    def counts(self) -> Array:
        return np.diff(self.ends)


class Meeting(NamedTuple):
    """Two sets of windows in one text."""

    profile: Profile
    text: Text
    rows: Windows
    columns: Windows
    same: bool  # they stem from the same strings, so the lower triangle of a Gram matrix is enough
    foreign: bool = False  # they may hold characters outside the alphabet

    @property
    def agreement(self) -> float:
        """The chance that two letters are equal."""
        return float(np.square(self.text.counts / max(self.text.counts.sum(), 1)).sum())

    @property
    def share(self) -> float:
        """How much of the Gram matrix is needed."""
        return 0.5 + 0.5 / max(self.rows.strings, 1) if self.same else 1.0

    def split(self, size: int, most: int) -> tuple["Meeting", list["Meeting"]]:
        """The windows of the first `size` letters, and all pairs in which one has 1 to `most` others."""
        before = np.concatenate([[0], np.cumsum(self.text.codes >= size)])

        def sides(windows: Windows) -> tuple[Windows, Windows]:
            others = before[windows.places + self.profile.length] - before[windows.places]
            return windows.take(others == 0), windows.take((others > 0) & (others <= most))

        rows, odd_rows = both = sides(self.rows)
        columns, odd_columns = both if self.columns is self.rows else sides(self.columns)
        rest = [(odd_rows, columns), (rows, odd_columns), (odd_rows, odd_columns)]
        plain = self._replace(
            text=self.text._replace(counts=self.text.counts[:size]), rows=rows, columns=columns
        )
        return plain, [self._replace(rows=x, columns=y) for x, y in rest if len(x) and len(y)]


def applies(profile: Profile) -> bool:
    return profile.length <= _MOST_MATCHES


def pair_nanoseconds(meeting: Meeting) -> float:
    k, p = meeting.profile.length, meeting.agreement
    near = sum(math.comb(k, d) * (1 - p) ** d * p ** (k - d) for d in range(meeting.profile.reach + 1))
    comparing = _PLACE_NANOSECONDS * (k * meeting.text.codes.itemsize + 3)
    return comparing + near * (_NEAR_NANOSECONDS + k * meeting.foreign)


def _rules(meeting: Meeting) -> tuple[Array, int, int, Array]:
    profile = meeting.profile
    values = (
        profile.foreign_values if meeting.foreign else np.array(profile.values, float).reshape(-1, 1, 1, 1)
    )
    return meeting.text.codes, meeting.text.size if meeting.foreign else -1, profile.length, values


def _plan(meeting: Meeting, out: Array, coefficients: Array | None) -> Plan:
    rows, columns = meeting.rows, meeting.columns
    lower = meeting.same and coefficients is None
    each_pair = pair_nanoseconds(meeting)
    # Repeats make every pair a near one, whatever the letters' frequencies promise.
    width = int(BETWEEN_CHECKPOINTS / _TASK_WINDOWS / max(each_pair, _NEAR_NANOSECONDS / 4))

    def add(strings: slice) -> None:
        own = rows.take(slice(rows.ends[strings.start], rows.ends[strings.stop]))
        met = columns.ends[strings.stop] if lower else len(columns)
        for cut in spans(met, -(-met // width)) if met and len(own) else []:
            first, last = columns.owners[cut.start], columns.owners[cut.stop - 1] + 1
            block = np.zeros((strings.stop - strings.start, last - first))
            for part in spans(len(own), -(-len(own) // _TASK_WINDOWS)):
                checkpoint()
                x, y = own.take(part), columns.take(cut)
                x_owners, y_owners = x.owners - np.uint32(strings.start), y.owners - first
                loops().add_near_pairs(*_rules(meeting), x.places, x_owners, y.places, y_owners, block)
            if coefficients is None:
                out[strings, first:last] += block
            else:
                out[strings] += block @ coefficients[first:last]

    tasks = spans(rows.strings, 1 + max(len(rows) // _TASK_WINDOWS, rows.strings // 256))[::-1]
    nanoseconds = len(rows) * len(columns) * each_pair * (meeting.share if lower else 1.0)
    nanoseconds += 2.0 * rows.strings * columns.strings
    return Plan(nanoseconds if applies(meeting.profile) else math.inf, lambda: each(add, tasks))


def gram(meeting: Meeting, out: Array) -> Plan:
    return _plan(meeting, out, None)


def times(meeting: Meeting, coefficients: Array, out: Array) -> Plan:
    return _plan(meeting, out, coefficients)


def add_diagonal(meeting: Meeting, strings: Array, out: Array) -> None:
    rows, columns = meeting.rows, meeting.columns
    pairs = float(rows.counts[strings] @ columns.counts[strings])

    def add(cut: slice) -> None:
        windows = rows.places, rows.ends, columns.places, columns.ends
        loops().add_own_pairs(*_rules(meeting), *windows, strings[cut], out)

    if pairs:
        each(add, spans(len(strings), 1 + int(pairs * _NEAR_NANOSECONDS / BETWEEN_CHECKPOINTS)))
