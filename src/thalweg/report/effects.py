"""What each column does to the prediction, in the units of the column and of the target."""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.text import shortened
from thalweg.readings.gauge import Gauge
from thalweg.readings.terms import TermView, spelled
from thalweg.report.influence import Influence, influences
from thalweg.tables import TableModel

_CLASSES = 4  # shown side by side
_LEVELS, _ORDERED_LEVELS, _WORDS = 12, 24, 10
_WORDS_IN_A_LINE = 3
_UNORDERED = "levels", "pair"
_TAIL = 0.05  # of the rows at each end, which a one-line account leaves out
_LONGEST_VALUE = 30  # characters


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
    outputs: list[int]  # the places of `classes`
    lead: int  # the place of the class that moves most
    view: TermView | None  # of an additive model's term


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
        ends = _ends(influence, changes[:, lead] if kind in _UNORDERED else readings[:, lead])
        kept = _shown(influence, outputs, lead, ends)
        shown = readings[kept][:, outputs]
        start, end = (_label(influence, place) for place in ends)
        move = gauge.move(changes[ends[0]], changes[ends[1]], lead)
    part = values[kept], shares[kept], shown, classes, len(values) > kept.shape[-1]
    return Effect(name, kind, importance, *part, start, end, subject, move, outputs, lead, influence.view)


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
    if influence.kind in _UNORDERED:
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
    if influence.kind in ("numbers", "dates"):
        return spelled(values)[place]
    if influence.view and influence.kind == "pair":
        entries = np.unravel_index(values[place], influence.view.shares.shape)
        cell = zip(influence.view.scales, entries, strict=True)
        return " & ".join(shortened(scale.labels[entry], _LONGEST_VALUE) for scale, entry in cell)
    return shortened(values[place], _LONGEST_VALUE)


def _few(words: Array) -> str:
    return " ".join(map(_quoted, words[:_WORDS_IN_A_LINE])) or "none"


def _quoted(value: object) -> str:
    return f"“{shortened(value, _LONGEST_VALUE)}”"
