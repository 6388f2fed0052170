"""The route that compares every pair of windows. It suits large alphabets and many masks."""

import math

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import checkpoint, each, spans
from thalweg.kernels.strings.points import BETWEEN_CHECKPOINTS, Strategy
from thalweg.kernels.strings.windows.comparison import Comparison, compiled_loops
from thalweg.kernels.strings.windows.profiles import HammingProfile

_MOST_MATCHES = 127  # they are counted in seven bits
_PLACE_NANOSECONDS = 0.015  # for one place of one pair, with a byte for each character
_NEAR_NANOSECONDS = 4.0  # for a pair that is near enough to count
_TASK_WINDOWS = 4096  # rows of one task; each lays out the columns anew


def applies(profile: HammingProfile) -> bool:
    return profile.length <= _MOST_MATCHES


def pair_nanoseconds(comparison: Comparison) -> float:
    k, p = comparison.profile.length, comparison.agreement
    near = sum(
        math.comb(k, d) * (1 - p) ** d * p ** (k - d) for d in range(comparison.profile.max_distance + 1)
    )
    comparing = _PLACE_NANOSECONDS * (k * comparison.text.codes.itemsize + 3)
    return comparing + near * (_NEAR_NANOSECONDS + k * comparison.foreign)


def _rules(comparison: Comparison) -> tuple[Array, int, int, Array]:
    profile = comparison.profile
    values = (
        profile.foreign_values if comparison.foreign else np.array(profile.values, float).reshape(-1, 1, 1, 1)
    )
    return (
        comparison.text.codes,
        comparison.text.n_letters if comparison.foreign else -1,
        profile.length,
        values,
    )


def _strategy(comparison: Comparison, out: Array, coefficients: Array | None) -> Strategy:
    rows, columns = comparison.rows, comparison.columns
    lower = comparison.same and coefficients is None
    each_pair = pair_nanoseconds(comparison)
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
                compiled_loops().add_near_pairs(
                    *_rules(comparison), x.places, x_owners, y.places, y_owners, block
                )
            if coefficients is None:
                out[strings, first:last] += block
            else:
                out[strings] += block @ coefficients[first:last]

    tasks = spans(rows.n_strings, 1 + max(len(rows) // _TASK_WINDOWS, rows.n_strings // 256))[::-1]
    nanoseconds = len(rows) * len(columns) * each_pair * (comparison.share if lower else 1.0)
    nanoseconds += 2.0 * rows.n_strings * columns.n_strings
    return Strategy(nanoseconds if applies(comparison.profile) else math.inf, lambda: each(add, tasks))


def gram(comparison: Comparison, out: Array) -> Strategy:
    return _strategy(comparison, out, None)


def times(comparison: Comparison, coefficients: Array, out: Array) -> Strategy:
    return _strategy(comparison, out, coefficients)


def add_diagonal(comparison: Comparison, strings: Array, out: Array) -> None:
    rows, columns = comparison.rows, comparison.columns
    pairs = float(rows.counts[strings] @ columns.counts[strings])

    def add(cut: slice) -> None:
        windows = rows.places, rows.ends, columns.places, columns.ends
        compiled_loops().add_own_pairs(*_rules(comparison), *windows, strings[cut], out)

    if pairs:
        each(add, spans(len(strings), 1 + int(pairs * _NEAR_NANOSECONDS / BETWEEN_CHECKPOINTS)))
