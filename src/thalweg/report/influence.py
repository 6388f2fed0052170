"""How a model's scores move when one column changes and the others stay as they are."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from thalweg._runtime.arrays import Array
from thalweg.additive.terms import Term, TextTerm
from thalweg.kernels import Gapped, Mismatch, Spectrum
from thalweg.kernels.rows import dense
from thalweg.readings.gauge import contrasts, has_log_link
from thalweg.readings.terms import TermView
from thalweg.report.description import describe
from thalweg.tables import SequenceEncoder, TableEncoder, TableModel
from thalweg.tables.columns import Column

_MOST_COLUMNS = 60  # to trace; in a linear model the coefficients say which are worth it
_NEGLIGIBLE = 1e-9  # of the strongest influence: rounding
_SHRUNK_AWAY = 0.01  # degrees of freedom of a term
_SLIGHT = 0.05  # of the strongest influence; below it, a minor one is clutter
_KERNEL_VALUES = 24  # of each column
_KERNEL_WORK = 1e10  # multiplications: under a second
_KERNEL_OVERHEAD = 50  # multiplications that a kernel value costs beyond its product
_ENTRY_OVERHEAD = 500  # and that a feature or output of a row is charged, which bounds the memory
_FEWEST_ROWS, _MOST_ROWS = 8, 100  # to average a kernel model over
_SEQUENCES, _WORDS = 300, 2000  # the commonest words of so many sequences are tried
_BARS = {"text": "words", "ordered": "ordered", "date": "ordered"}


class Influence(NamedTuple):
    name: str
    kind: str  # "numbers", "dates", "levels", "ordered", "words", "pair" or "kernel"
    values: Array
    shares: Array  # of the training rows, for each value
    changes: Array  # (values, outputs): the scores less their mean; for words, each word's weight
    strength: float  # the standard deviation of the scores over the training rows
    minor: bool = False  # a further side of a column, such as its blanks or a date's weekday
    view: TermView | None = None  # of an additive model's term


class _ColumnProbe(NamedTuple):
    """Values to try in a column, and the features in `span` that they become."""

    name: str
    kind: str
    values: Array
    shares: Array
    features: sparse.csr_array
    span: slice
    minor: bool


def influences(model: TableModel) -> list[Influence] | None:
    """Strongest first, without those that change nothing. None if the model is too large to trace."""
    if isinstance(model.encoder, SequenceEncoder):
        found = _of_sequences(model, model.encoder.column)
    elif describe(model).terms is not None:
        terms = sorted(model.estimator.terms_, key=lambda term: -term.importance)
        found = [_of_term(model, term) for term in terms[:_MOST_COLUMNS] if term.edf > _SHRUNK_AWAY]
    elif describe(model).kernel is None:
        found = list(_of_coefficients(model))
    else:
        found = _partial_dependence(model, model.encoder) if isinstance(model.encoder, TableEncoder) else None
    if found is None:
        return None
    found.sort(key=lambda one: -one.strength)
    return [
        one for one in found if one.strength > (_SLIGHT if one.minor else _NEGLIGIBLE) * found[0].strength
    ]


def _of_term(model: TableModel, term: Term) -> Influence:
    """A pair's values are the places, in its flattened table, of the cells that have rows."""
    name, strength = term.name, term.importance
    if not term.axes:
        return Influence(name, "kernel", np.empty(0), np.empty(0), np.empty((0, 0)), strength)
    if isinstance(term, TextTerm):
        words = np.array(model.estimator.variables_[term.variables[0]].words, dtype=object)
        return Influence(
            name, "words", words, term.shares, contrasts(term.word_effects, model.classes_), strength
        )
    view = TermView.of(term, model.estimator)
    shares, changes = view.shares.ravel(), view.changes.reshape(view.shares.size, -1)
    if len(view.scales) == 1:
        return Influence(
            name, view.scales[0].kind, view.scales[0].values, shares, changes, strength, view=view
        )
    cells = np.flatnonzero(shares)
    return Influence(name, "pair", cells, shares[cells], changes[cells], strength, view=view)


def _of_coefficients(model: TableModel) -> Iterator[Influence]:
    encoder: Any = model.encoder
    weights = contrasts(np.atleast_2d(model.estimator.coef_).T, model.classes_)
    features = encoder.features()
    scaled = weights * np.array([feature.spread for feature in features])[:, None]
    if not isinstance(encoder, TableEncoder):  # numbered features, which are ranked like words
        names, shares = np.array([(one.name, one.density) for one in features], dtype=object).T
        yield Influence(encoder.column, "words", names, shares.astype(float), scaled, _norm(scaled))
        return
    spans = encoder.slices()
    for column in sorted(encoder.columns_, key=lambda one: -_norm(scaled[spans[one.name]]))[:_MOST_COLUMNS]:
        for probe in _probes(column, spans[column.name]):
            changes = probe.features @ weights[probe.span]
            if probe.kind == "words":
                yield Influence(
                    probe.name, probe.kind, probe.values, probe.shares, changes, _norm(scaled[probe.span])
                )
            else:
                yield _centred(probe, changes)


def _partial_dependence(model: TableModel, encoder: TableEncoder) -> list[Influence] | None:
    """Set a column to each of its values in some of the support vectors, and average the scores."""
    if len(encoder.columns_) > _MOST_COLUMNS:
        return None
    support = model.estimator.support_vectors_
    spans = encoder.slices()
    columns = [column for column in encoder.columns_ if column.kind != "text"]
    probes = [_thinned(probe) for column in columns for probe in _probes(column, spans[column.name])]
    if not support.shape[0]:
        return []
    outputs = 1 if model.classes_ is None else len(model.classes_)
    cost = support.shape[0] * (support.shape[1] + 2 * outputs + _KERNEL_OVERHEAD)
    cost += _ENTRY_OVERHEAD * (support.shape[1] + np.size(model.estimator.intercept_))
    count = min(_KERNEL_WORK // (cost * sum(len(one.values) for one in probes) or np.inf), _MOST_ROWS)
    if count < _FEWEST_ROWS:
        return None
    rows = np.asarray(dense(support[np.random.default_rng(0).permutation(support.shape[0])[: int(count)]]))
    found = []
    for probe in probes:
        features = probe.features.toarray()
        own = np.flatnonzero(features.any(axis=0))
        queries = np.tile(rows, (len(features), 1, 1))
        queries[:, :, probe.span.start + own] = features[:, None, own]
        scores = _scores(model, queries.reshape(-1, rows.shape[1]))
        found.append(_centred(probe, scores.reshape(len(features), len(rows), -1).mean(axis=1)))
    return found


def _of_sequences(model: TableModel, name: str) -> list[Influence] | None:
    """The weights of common k-mers. Such a kernel's score is a sum over k-mers, so each is scored alone."""
    kernel, support = model.estimator.kernel_, model.estimator.support_vectors_
    kernel = getattr(kernel, "kernel", kernel)  # inside its normalisation
    if not isinstance(kernel, Spectrum | Mismatch | Gapped):
        return None
    length = kernel.length if isinstance(kernel, Gapped) else kernel.k
    sample = np.random.default_rng(0).permutation(support)[:_SEQUENCES]
    counts = Counter(text[i : i + length] for text in sample for i in range(len(text) - length + 1))
    words = np.array([word for word, _ in counts.most_common(_WORDS)], dtype=object)
    if not len(words):
        return []
    changes = _scores(model, words) - _scores(model, np.array([""], dtype=object))
    return [Influence(name, "words", words, np.full(len(words), np.nan), changes, _norm(changes))]


def _probes(column: Column, span: slice) -> Iterator[_ColumnProbe]:
    for place, (title, values, features, shares) in enumerate(column.examples()):
        if isinstance(values, np.ndarray) and values.dtype.kind in "fM":
            kind = "numbers" if values.dtype.kind == "f" else "dates"
        else:
            kind, values = _BARS.get(column.kind, "levels"), np.array(values, dtype=object)
        seen = np.flatnonzero(shares)
        yield _ColumnProbe(title, kind, values[seen], shares[seen], features[seen], span, minor=place > 0)


def _scores(model: TableModel, features: Array) -> Array:
    if model.classes_ is not None:
        return contrasts(model.outputs(features), model.classes_)
    predictions = model.estimator.predict(features)[:, None]
    return np.log(predictions) if has_log_link(model.estimator) else predictions


def _norm(changes: Array) -> float:
    return float(np.linalg.norm(changes))


def _centred(probe: _ColumnProbe, scores: Array) -> Influence:
    changes = scores - np.average(scores, axis=0, weights=probe.shares)
    strength = _norm(changes * np.sqrt(probe.shares)[:, None])
    return Influence(probe.name, probe.kind, probe.values, probe.shares, changes, strength, probe.minor)


def _thinned(probe: _ColumnProbe) -> _ColumnProbe:
    """The commonest levels, or evenly spaced values that stand for their neighbours too."""
    if probe.kind == "levels":
        kept = np.argsort(-probe.shares, kind="stable")[:_KERNEL_VALUES]
        shares = probe.shares[kept]
    else:
        kept = np.unique(np.linspace(0, len(probe.shares) - 1, _KERNEL_VALUES).round().astype(int))
        shares = np.add.reduceat(probe.shares, np.append(0, (kept[1:] + kept[:-1] + 1) // 2))
    return probe._replace(values=probe.values[kept], shares=shares, features=probe.features[kept])
