"""A term of an additive model, with its axes in the columns' own units."""

from typing import Any, NamedTuple, Self

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.additive.axes import Axis, Levels
from thalweg.additive.terms import Term
from thalweg.readings.gauge import contrasts
from thalweg.readings.wording import quantity
from thalweg.tables.columns import Variable

_MOST_OUTLYING = 3  # knots at each end of a curve
_WIDE_GAP = 2.0  # times the length of the line, which would be squashed into a third of the picture
_FEWEST_ON_A_LINE = 4  # knots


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
        if variable.labels:
            labels = [variable.show(knot) for knot in axis.knots] + missing
            return cls(variable.name, "ordered", np.array(labels, dtype=object), labels, [])
        knots = np.exp(axis.knots) if variable.log else axis.knots
        values = np.append(knots, [np.nan] * axis.missing)
        if variable.kind == "date":
            kind, values = "dates", values.astype("datetime64[s]")
        else:
            kind = "numbers"
        apart = _outlying(axis.knots) + [len(knots)] * axis.missing
        labels = spelled(values[: len(knots)]) + missing
        if len(knots) < 2:  # all that the term tells is whether the value is given
            return cls(variable.name, "ordered", np.array(labels, dtype=object), labels, [])
        return cls(variable.name, kind, values, labels, apart, variable.log)

    @property
    def line(self) -> Array:
        """The entries that are not apart."""
        return np.setdiff1d(np.arange(len(self.labels)), self.apart)


class TermView(NamedTuple):
    """A term's tables, which have a dimension for each of `scales`, and a last one for classes if any."""

    name: str
    scales: list[Scale]
    shares: Array  # of the training rows
    changes: Array  # of the scores, as `contrasts`
    errors: Array | None  # their standard errors

    @classmethod
    def of(cls, term: Term, estimator: Any) -> Self:
        variables = [estimator.variables_[place] for place in term.variables]
        changes, errors = contrasts(term.values, getattr(estimator, "classes_", None)), term.errors
        if errors is not None and errors.shape != changes.shape:  # two classes share one score
            errors = np.broadcast_to(errors / 2, changes.shape)
        return cls(term.name, list(map(Scale.of, term.axes, variables)), term.shares, changes, errors)


def spelled(values: Array) -> list[str]:
    """Increasing numbers or dates, as briefly as their range allows."""
    if values.dtype.kind == "M":
        unit = "M8[D]" if np.ptp(values) > np.timedelta64(7, "D") else "M8[m]"
        return [str(value) for value in values.astype(unit)]
    return [quantity(value, min(np.ptp(values), abs(value))) for value in values]


def _outlying(knots: Array) -> list[int]:
    """A few knots at either end, such as the code 999, beyond a gap much longer than all the rest."""
    count = len(knots)
    cuts = [
        (low, high)
        for low in range(_MOST_OUTLYING + 1)
        for high in range(count - _MOST_OUTLYING, count + 1)
        if high - low >= _FEWEST_ON_A_LINE
    ]
    for low, high in sorted(cuts, key=lambda cut: cut[1] - cut[0]):
        length = knots[high - 1] - knots[low]
        gaps = [knots[end] - knots[end - 1] for end in (low, high) if 0 < end < count]
        if all(gap > _WIDE_GAP * length for gap in gaps):
            return [*range(low), *range(high, count)]
    return []
