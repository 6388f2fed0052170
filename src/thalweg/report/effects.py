"""What each column does to the prediction, in the units of the column and of the target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg._runtime.text import shortened
from thalweg.readings.gauge import Gauge, moving_outputs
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
    classes: Sequence[str] = ()  # those shown; [""] in regression
    partial: bool = False  # whether some values are not shown
    # In one line: from `start` to `end`, `subject` makes this `move`. A kernel term has no such line.
    start: str = ""
    end: str = ""
    subject: str = ""
    move: str = ""
    outputs: Sequence[int] = ()  # the places of `classes`
    lead: int = 0  # the place of the class that moves most
    view: TermView | None = None  # of an additive model's term
    intervals: Array | None = None  # (2, values, classes): the lower and upper ends for `readings`


def effects(model: TableModel, count: int) -> list[Effect] | None:
    """The strongest effects. None if the model cannot be traced."""
    found, gauge = influences(model), Gauge.of(model)
    if found is None:
        return None
    return [_effect(model, gauge, one, one.strength / found[0].strength) for one in found[:count]]


def strongest_effects(model: TableModel, count: int) -> list[tuple[str, str, str]]:
    """Lines such as `("year", "2014 → 2019", "price +62%")`."""
    return list(map(_line, effects(model, count) or []))


def _line(effect: Effect) -> tuple[str, str, str]:
    if effect.kind == "kernel":
        return effect.name, "many columns at once", ""
    on_top = " on top" if effect.kind == "pair" else ""  # of the two columns' own effects
    return effect.name, f"{effect.start} → {effect.end}", f"{effect.subject} {effect.move}{on_top}"


def _effect(model: TableModel, gauge: Gauge, influence: Influence, importance: float) -> Effect:
    name, kind, values, shares, changes, *_, view = influence
    if kind == "kernel":
        return Effect(name, kind, importance, values, shares, changes)
    readings = changes if kind == "words" else gauge.read(changes)
    moving = moving_outputs(readings, np.nan_to_num(shares, nan=1.0))[:_CLASSES]
    outputs, lead, intervals = sorted(moving), moving[0], None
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
        if view and view.errors is not None:
            intervals = np.dstack([gauge.interval(changes[kept], view.errors[kept], one) for one in outputs])
    part = values[kept], shares[kept], shown, classes, len(values) > kept.shape[-1]
    return Effect(name, kind, importance, *part, start, end, subject, move, outputs, lead, view, intervals)


def _ends(influence: Influence, responses: Array) -> list[int]:
    """Two values, neither of them rare, between which the prediction differs most."""
    shares = influence.shares / influence.shares.sum()
    if influence.kind in _UNORDERED:
        evidence = responses * np.sqrt(shares)
        return [int(evidence.argmin()), int(evidence.argmax())]
    if shares[usual := int(shares.argmax())] > 0.5:  # as 0 is in many columns
        evidence = np.abs(responses - responses[usual]) * np.sqrt(shares)
        return sorted([usual, int(evidence.argmax())])
    apart = np.isin(range(len(shares)), influence.view.scales[0].apart if influence.view else [])
    along = np.where(apart, 0, shares) / shares[~apart].sum()
    below = np.cumsum(along)
    inner = np.flatnonzero(np.where(apart, shares > _TAIL, (below > _TAIL) & (below - along < 1 - _TAIL)))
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
    if view := influence.view:
        entry = values[place] if influence.kind == "pair" else place
        cell = zip(view.scales, np.unravel_index(entry, view.shares.shape), strict=True)
        return " & ".join(shortened(scale.labels[own], _LONGEST_VALUE) for scale, own in cell)
    if influence.kind in ("numbers", "dates"):
        return spelled(values)[place]
    return shortened(values[place], _LONGEST_VALUE)


def _few(words: Array) -> str:
    return " ".join(map(_quoted, words[:_WORDS_IN_A_LINE])) or "none"


def _quoted(value: object) -> str:
    return f"“{shortened(value, _LONGEST_VALUE)}”"
