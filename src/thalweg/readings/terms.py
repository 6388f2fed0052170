"""A term of an additive model, with its axes in the columns' own units."""

from typing import Any, NamedTuple, Self

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.additive.axes import Axis, Levels
from thalweg.additive.terms import Term, TextTerm
from thalweg.readings.gauge import Gauge, contrasts
from thalweg.readings.wording import quantity
from thalweg.tables.columns import Variable

_MOST_OUTLYING = 3  # knots at each end of a curve
_LEAST_ON_THE_LINE = 0.8  # of its knots
_WORDS = 24  # of a text
_MOST_ROWS, _MOST_COLUMNS = 16, 25  # of a heat map
_MOST_LABELS = 13  # along its axis of numbers or dates


class Scale(NamedTuple):
    """One axis of a term. Its entries are knots or levels, and perhaps a last one for missing values."""

    name: str
    kind: str  # "numbers", "dates", "levels" or "ordered"
    values: Array  # for each entry: a number, a date or a label
    labels: list[str]
    apart: list[int]  # the entries that are not on a curve's line: far from the others, or missing
    log: bool = False  # whether the term is linear in the logarithm between knots

    @classmethod
    def of(cls, axis: Axis, variable: Variable) -> Self:
        if isinstance(axis, Levels):
            labels = list(variable.labels[: axis.size])
            labels[-1] = "(other)" if axis.size < variable.n_levels else labels[-1]
            return cls(variable.name, "levels", np.array(labels, dtype=object), labels, [])
        missing = ["(0 or missing)" if variable.log else "(missing)"] * axis.missing
        if variable.labels or len(axis.knots) < 2:  # one knot tells only whether the value is given
            labels = [variable.show(knot) for knot in axis.knots] + missing
            return cls(variable.name, "ordered", np.array(labels, dtype=object), labels, [])
        knots = np.exp(axis.knots) if variable.log else axis.knots
        values, kind = np.append(knots, [np.nan] * axis.missing), "numbers"
        if variable.kind == "date":
            values, kind = (1000 * values).round().astype("datetime64[ms]"), "dates"
        labels, outlying = spelled(values[: len(knots)]) + missing, _outlying(axis.knots)
        for entry in outlying:
            labels[entry] = variable.show(axis.knots[entry])  # a code such as 9999 is not to be rounded
        return cls(variable.name, kind, values, labels, outlying + [len(knots)] * axis.missing, variable.log)

    @property
    def line(self) -> Array:
        """The entries that are not apart."""
        return np.setdiff1d(np.arange(len(self.labels)), self.apart)

    def thinned(self, shares: Array, most: int) -> Array:
        """At most so many entries, in their order: the commonest levels, or else evenly spaced ones."""
        if self.kind == "levels":
            return np.sort(np.argsort(-shares, kind="stable")[:most])
        return np.unique(np.linspace(0, len(shares) - 1, most).round().astype(int))


class TermView(NamedTuple):
    """A term's tables, which have a dimension for each of `scales`, and a last one for classes if any."""

    name: str
    scales: list[Scale]
    shares: Array  # of the training rows
    changes: Array  # of the scores, as `contrasts`
    errors: Array | None  # their standard errors

    @classmethod
    def of(cls, term: Term, estimator: Any) -> Self:
        """A text's strongest words count as its levels."""
        variables = [estimator.variables_[place] for place in term.variables]
        classes = getattr(estimator, "classes_", None)
        if isinstance(term, TextTerm):
            kept = term.strongest(_WORDS)
            words = np.array(variables[0].words, dtype=object)[kept]
            scale = Scale(term.name, "levels", words, words.tolist(), [])
            return cls(
                term.name, [scale], term.shares[kept], contrasts(term.word_effects[kept], classes), None
            )
        changes, errors = contrasts(term.values, classes), term.errors
        if errors is not None and errors.shape != changes.shape:  # two classes share one score
            errors = np.broadcast_to(errors / 2, changes.shape)
        return cls(term.name, list(map(Scale.of, term.axes, variables)), term.shares, changes, errors)


class HeatMap(NamedTuple):
    """One output of a pair, with a cell for each knot or level. Rows come first, and run from the top."""

    names: list[str]
    labels: list[list[str]]
    readings: Array  # NaN where training had no row in or next to the cell
    neutral: float  # the reading where the pair adds nothing
    covered: float  # the share of the training rows in the cells shown

    @classmethod
    def of(cls, view: TermView, gauge: Gauge, output: int) -> Self:
        scales, shares = view.scales, view.shares
        readings = np.where(shares > 0, gauge.read(view.changes)[..., output], np.nan)
        first, second = ((scale.kind == "levels", -len(scale.labels)) for scale in scales)
        if second > first:  # names read best beside rows, and a picture is wider than it is high
            scales, shares, readings = scales[::-1], shares.T, readings.T
        rows = scales[0].thinned(
            shares.sum(axis=1), _MOST_ROWS if scales[0].kind == "levels" else _MOST_COLUMNS
        )
        rows = rows[::-1] if scales[0].kind in ("numbers", "dates") else rows
        columns = scales[1].thinned(shares.sum(axis=0), _MOST_COLUMNS)
        return cls(
            [scale.name for scale in scales],
            [_captions(scales[0], rows), _captions(scales[1], columns)],
            readings[np.ix_(rows, columns)],
            float(gauge.read(np.zeros(view.changes.shape[-1]))[output]),
            float(shares[np.ix_(rows, columns)].sum()),
        )


def _captions(scale: Scale, entries: Array) -> list[str]:
    """The labels of a heat map's cells. Of many numbers or dates, only every other one from the last."""
    step = 2 if scale.kind in ("numbers", "dates") and len(entries) > _MOST_LABELS else 1
    return ["" if (entries.max() - entry) % step else scale.labels[entry] for entry in entries]


def spelled(values: Array) -> list[str]:
    """Increasing numbers or dates, as briefly as their range allows."""
    if values.dtype.kind == "M":
        unit = next((unit for unit in "Dms" if np.ptp(values) > np.array(7, f"m8[{unit}]")), "ms")
        return [str(value) for value in values.astype(f"M8[{unit}]")]
    return [quantity(value, min(np.ptp(values), abs(value))) for value in values]


def _outlying(knots: Array) -> list[int]:
    """A few knots at either end, such as the code 999, beyond a gap that is longer than all the rest."""
    count = len(knots)
    cuts = [
        (low, high)
        for low in range(_MOST_OUTLYING + 1)
        for high in range(count - _MOST_OUTLYING, count + 1)
        if high - low >= _LEAST_ON_THE_LINE * count
    ]
    for low, high in sorted(cuts, key=lambda cut: cut[1] - cut[0]):
        length = knots[high - 1] - knots[low]
        gaps = [knots[end] - knots[end - 1] for end in (low, high) if 0 < end < count]
        if all(gap > length for gap in gaps):
            return [*range(low), *range(high, count)]
    return []
