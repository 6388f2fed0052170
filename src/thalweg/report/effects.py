"""What each column does to the prediction, in the units of the column and of the target."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from thalweg._runtime.arrays import Array
from thalweg._runtime.text import shortened
from thalweg.report.description import has_log_link
from thalweg.report.influence import Influence, influences
from thalweg.report.wording import percent, quantity
from thalweg.tables import TableModel

_CLASSES = 4  # shown side by side
_LEVELS, _ORDERED_LEVELS, _WORDS = 12, 24, 10
_WORDS_IN_A_LINE = 3
_TAIL = 0.05  # of the rows at each end, which a one-line account leaves out
_LARGEST_EXPONENT = 50.0
_AS_A_FACTOR = 2.0  # from +200%, "×3" is easier
_LONGEST_VALUE = 30  # characters


@dataclass(frozen=True)
class Gauge:
    """How a change of score is told: as an "amount", a "ratio", a "chance", or the bare "score"."""

    kind: str
    scale: float = 1.0
    usual: Array | float = 0.0  # the logarithm of each class's share

    @classmethod
    def of(cls, model: TableModel) -> Self:
        if model.classes_ is None:
            multiplies = model.units.log or has_log_link(model)
            return cls("ratio" if multiplies else "amount", model.units.scale)
        if model.temperature is None:
            return cls("score", 2.0 if len(model.classes_) == 2 else 1.0)  # undoes the halving of a contrast
        if model.validation is None or model.validation.confusion is None:
            return cls("chance", 1 / model.temperature)
        rows = model.validation.confusion.sum(axis=1)
        return cls("chance", 1 / model.temperature, np.log(np.maximum(rows, rows[rows > 0].min() / 2)))

    def read(self, changes: Array) -> Array:
        scaled = self.scale * changes
        if self.kind == "chance":
            return softmax(self.usual + scaled, axis=-1)
        return np.expm1(np.minimum(scaled, _LARGEST_EXPONENT)) if self.kind == "ratio" else scaled

    def text(self, reading: float, span: float = 0.0) -> str:
        if self.kind == "ratio":
            return percent(reading, "+") if reading < _AS_A_FACTOR else f"×{quantity(1 + reading)}"
        return percent(reading) if self.kind == "chance" else quantity(reading, span, "+", span > 0)

    def move(self, start: Array, end: Array, output: int) -> str:
        """The text for going from one value of a column to another, given the change of scores at each."""
        if self.kind == "chance":
            return " → ".join(self.text(self.read(changes)[output]) for changes in (start, end))
        return self.text(self.read(end - start)[output])


class Effect(NamedTuple):
    """A column's effect, cut down to what a reader can take in."""

    name: str
    kind: str  # as in `Influence`
    importance: float  # 1 for the strongest
    values: Array  # for words: (classes, the weakest words then the strongest)
    shares: Array
    readings: Array  # (values, classes), by the gauge; for words: weights, shaped like `values`
    classes: list[str]  # those shown; [""] in regression
    partial: bool  # whether some values are not shown
    # In one line: from `start` to `end`, `subject` makes this `move`.
    start: str
    end: str
    subject: str
    move: str


def effects(model: TableModel, count: int) -> list[Effect] | None:
    """The strongest effects. None if the model cannot be traced."""
    found, gauge = influences(model), Gauge.of(model)
    if found is None:
        return None
    return [_effect(model, gauge, one, one.strength / found[0].strength) for one in found[:count]]


def strongest_effects(model: TableModel, count: int) -> list[tuple[str, str, str]]:
    """Lines such as `("year", "2014 → 2019", "price +62%")`."""
    found = effects(model, count) or []
    return [(one.name, f"{one.start} → {one.end}", f"{one.subject} {one.move}") for one in found]


def _effect(model: TableModel, gauge: Gauge, influence: Influence, importance: float) -> Effect:
    name, kind, values, shares, changes, *_ = influence
    readings = changes if kind == "words" else gauge.read(changes)
    outputs, lead = _outputs(readings, np.nan_to_num(shares, nan=1.0))
    if model.classes_ is None:
        classes, subject = [""], shortened(model.target or "prediction", _LONGEST_VALUE)
    else:
        classes = [str(model.classes_[output]) for output in outputs]
        subject = f"{gauge.kind} of {_quoted(model.classes_[lead])}"

    if kind == "words":
        order = np.argsort(changes[:, outputs].T, kind="stable")
        each = min(_WORDS, len(values))
        kept = np.hstack([order[:, :each], order[:, -each:]])
        shown = np.take_along_axis(changes[:, outputs].T, kept, axis=1)
        words, weights = values[kept[outputs.index(lead)]], shown[outputs.index(lead)]
        start = _few(words[:each][weights[:each] < 0])
        end, move = _few(words[each:][weights[each:] > 0][::-1]), "rises"
    else:
        ends = _ends(influence, changes[:, lead] if kind == "levels" else readings[:, lead])
        kept = _shown(influence, outputs, lead, ends)
        shown = readings[kept][:, outputs]
        start, end = (_label(influence, place) for place in ends)
        move = gauge.move(changes[ends[0]], changes[ends[1]], lead)
    view = values[kept], shares[kept], shown, classes, len(values) > kept.shape[-1]
    return Effect(name, kind, importance, *view, start, end, subject, move)


def _outputs(readings: Array, shares: Array) -> tuple[list[int], int]:
    """The classes that the column moves most, in their usual order, and the one it moves most of all."""
    if readings.shape[1] <= 2:
        return [readings.shape[1] - 1], readings.shape[1] - 1
    movement = shares @ (readings - np.average(readings, axis=0, weights=shares)) ** 2
    order = np.argsort(-movement, kind="stable")[:_CLASSES].tolist()
    return sorted(order), order[0]


def _ends(influence: Influence, responses: Array) -> list[int]:
    """Two values, neither of them rare, between which the prediction differs most."""
    shares = influence.shares / influence.shares.sum()
    if influence.kind == "levels":
        evidence = responses * np.sqrt(shares)
        return [int(evidence.argmin()), int(evidence.argmax())]
    below = np.cumsum(shares)
    inner = np.flatnonzero((below > _TAIL) & (below - shares < 1 - _TAIL))
    inner = inner if np.ptp(responses[inner]) else np.arange(len(shares))
    return sorted(inner[[responses[inner].argmin(), responses[inner].argmax()]].tolist())


def _shown(influence: Influence, outputs: list[int], lead: int, ends: list[int]) -> Array:
    _, kind, values, shares, changes, *_ = influence
    if kind == "levels":
        evidence = np.abs(changes[:, outputs]).max(axis=1) * np.sqrt(shares)
        evidence[ends] = np.inf
        kept = np.argsort(-evidence, kind="stable")[:_LEVELS]
        return kept[np.argsort(-changes[kept, lead], kind="stable")]
    most = _ORDERED_LEVELS if kind == "ordered" else len(values)
    return np.union1d(np.linspace(0, len(values) - 1, most).round().astype(int), ends)


def _label(influence: Influence, place: int) -> str:
    values = influence.values
    if influence.kind == "numbers":
        return quantity(values[place], min(np.ptp(values), abs(values[place])))
    if influence.kind == "dates":
        return str(values[place].astype("M8[D]" if np.ptp(values) > np.timedelta64(7, "D") else "M8[m]"))
    return shortened(values[place], _LONGEST_VALUE)


def _few(words: Array) -> str:
    return " ".join(map(_quoted, words[:_WORDS_IN_A_LINE])) or "none"


def _quoted(value: object) -> str:
    return f"“{shortened(value, _LONGEST_VALUE)}”"
