"""Learning from the held-out errors how far a true value may lie from its prediction.

This is conformal prediction with scaled errors. A small additive model says how large each row's error tends
to be, and the quantiles of the errors in those units give the bounds.
"""

import warnings
from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy import sparse
from scipy.special import ndtr, ndtri
from sklearn.exceptions import ConvergenceWarning

from thalweg.additive.axes import Knots
from thalweg.additive.choice import effective_rows
from thalweg.additive.terms import TREND_RANGES, Term
from thalweg.estimators.additive import AdditiveRegressor
from thalweg.losses import LOG_LINK
from thalweg.matrices.storage import spread_rows
from thalweg.tables import TableModel, VariableEncoder
from thalweg.tables.columns import Variable
from thalweg.tables.encoder import Features
from thalweg.tables.intervals import Noise, NoiseCurve, noise_input
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.training.validation import FoldResult

_FEWEST_ROWS, _MOST_ROWS = 50, 5000  # to fit the errors' size to; with fewer, all rows get the same
_MOST_SCREENED, _MOST_FEATURES = 500, 8
_BINS = 8  # of a number, when it is screened
_CLEAR = 3.0  # standard deviations by which a feature must beat chance
_WILD = 0.995  # the quantile of the errors' sizes beyond which none counts for more
_BANDS, _BAND_ROWS = 10, 400
_QUANTILES = 25  # evenly spaced for a normal distribution, which is then interpolated without error
_NUMBER = Variable("number", "number")


def learn_noise(model: TableModel, dataset: Dataset, results: Sequence[FoldResult]) -> Noise:
    """From the folds' predictions for their held-out rows of the dataset."""
    rows = np.concatenate([result.rows for result in results])
    predictions = np.concatenate([result.outputs for result in results])
    y, weights = dataset.y[rows], np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
    weights = weights / weights.sum()  # so that none is taken for a count of independent errors
    errors, whole = y - predictions, bool((dataset.y == np.round(dataset.y)).all())
    if whole:  # a count stands for all that rounds to it, so its quantiles move smoothly with its mean
        errors += np.random.default_rng(0).uniform(-0.5, 0.5, len(y))
    log, features = model.units.log or dataset.options.link == LOG_LINK, _features(model, dataset, rows)
    some = spread_rows(len(y), _MOST_ROWS)
    curves, edf = _size_curves(model, features[some], predictions[some], errors[some], weights[some], log)

    groups = _bands(predictions, weights)
    centres = np.array([np.median(predictions[group]) for group in groups])
    reach = ndtri(1 / (1 + min(effective_rows(weights[group]) for group in groups)))
    shares = ndtr(np.linspace(reach, -reach, _QUANTILES))
    least = float(dataset.y.min())
    noise = Noise(curves, log, centres, shares, np.empty(0), least >= 0, least == 0, whole)

    # The sizes were fitted to these errors, so those of new rows come out larger, as in Akaike's criterion.
    scaled = errors / noise.size(features, predictions) * (1 + edf / len(y))
    if noise.zeros:  # where zeros are common, a lower bound just above 0 would miss them all
        scaled[y == 0] = np.where(scaled[y == 0] < 0, scaled.min(), scaled[y == 0])
    noise.quantiles = np.array([_quantiles(scaled[group], weights[group], shares) for group in groups])
    return noise


def _features(model: TableModel, dataset: Dataset, rows: np.ndarray) -> Features:
    """As the final model sees these rows. In parts, its encoder has learnt from more than the dataset."""
    if model.encoder is dataset.encoding.encoder:
        return dataset.features[rows]
    return model.encoder.encode(dataset.inputs[rows])[0]


def _bands(predictions: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Runs of the rows in order of their prediction. They overlap where rows are few."""
    order, count = np.argsort(predictions, kind="stable"), len(predictions)
    width = round(count * np.clip(_BAND_ROWS / effective_rows(weights), 1 / _BANDS, 1.0))
    return [order[start : start + width] for start in np.linspace(0, count - width, _BANDS, dtype=int)]


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """A new value falls below the k-th lowest of n with the chance k / (n + 1)."""
    order, count = np.argsort(values), effective_rows(weights)
    below = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return np.interp(shares, (count * below + 0.5) / (count + 1), values[order])


def _size_curves(
    model: TableModel,
    features: Features,
    predictions: np.ndarray,
    errors: np.ndarray,
    weights: np.ndarray,
    log: bool,
) -> tuple[list[NoiseCurve], float]:
    """The curves, and their degrees of freedom. They are fitted to roots, which heavy tails sway little."""
    roots = np.sqrt(np.abs(errors))
    roots = np.minimum(roots, np.quantile(roots, _WILD))
    if len(roots) < _FEWEST_ROWS or not np.ptp(roots):
        return [], 0.0
    roots /= roots.mean()
    variables = (
        {place: one for place, one in enumerate(model.encoder.variables()) if one.kind != "text"}
        if isinstance(model.encoder, VariableEncoder)
        else {}
    )
    telling = _telling_features(features, variables, predictions, roots)
    chosen = [None, *telling]
    X = np.column_stack([noise_input(features, predictions, feature, log) for feature in chosen])
    kinds = [_NUMBER, *(variables.get(feature, _NUMBER) for feature in telling)]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # any sizes give valid bounds
        fitted = AdditiveRegressor("poisson", interactions="none", variables=kinds, tol=1e-3)
        terms = cast(list[Term], fitted.fit(X, roots, weights).terms_)
    curves = [_curve(term, chosen[term.variables[0]], log) for term in terms]
    return curves, sum(term.edf for term in terms)


def _curve(term: Term, feature: int | None, log: bool) -> NoiseCurve:
    axis, values = term.axes[0], 2 * term.values[:, 0]  # from the root to the size
    if not isinstance(axis, Knots):
        return NoiseCurve(feature, np.arange(-1.0, axis.size), np.append(0.0, values), 0.0)
    knots, missing, values = axis.knots, values[-1] if axis.missing else 0.0, values[: len(axis.knots)]
    if feature is None and log:  # where effects multiply, errors go on growing with the prediction
        reach, (below, above) = TREND_RANGES * np.ptp(knots), 2 * term.slopes[:, 0]
        knots = np.r_[knots[0] - reach, knots, knots[-1] + reach]
        values = np.r_[values[0] - reach * below, values, values[-1] + reach * above]
    return NoiseCurve(feature, knots, values, float(missing))


def _telling_features(
    features: Features, variables: dict[int, Variable], predictions: np.ndarray, roots: np.ndarray
) -> list[int]:
    """The few that say most about the errors' size beyond what the prediction says, by a chi-squared test."""
    if features.ndim != 2:  # sequences
        return []
    candidates = np.arange(min(features.shape[1], _MOST_SCREENED))
    if isinstance(features, sparse.csr_array):
        entries = np.bincount(features.indices, minlength=features.shape[1])
        candidates = np.argsort(-entries, kind="stable")[:_MOST_SCREENED]
        features = features[:, candidates].toarray()
    bins = _bins(predictions)
    usual = (np.bincount(bins, roots) / np.maximum(np.bincount(bins), 1))[bins]
    rest = np.divide(roots, usual, out=np.ones(len(roots)), where=usual > 0) - 1
    rest /= rest.std() or 1.0
    evidence = {}
    for feature, x in zip(candidates.tolist(), features.T, strict=False):
        bins = x.astype(np.intp) + 1 if feature in variables and variables[feature].n_levels else _bins(x)
        counts = np.bincount(bins)
        if freedom := np.count_nonzero(counts) - 1:
            squares = np.sum(np.bincount(bins, rest) ** 2 / np.maximum(counts, 1))
            evidence[feature] = (squares - freedom) / np.sqrt(2 * freedom)
    best = sorted(evidence, key=lambda feature: -evidence[feature])[:_MOST_FEATURES]
    return [feature for feature in best if evidence[feature] > _CLEAR]


def _bins(x: np.ndarray) -> np.ndarray:
    """Of about equal counts. A value that many rows share has its own, and so has NaN."""
    edges = np.unique(np.sort(x)[np.arange(1, _BINS) * len(x) // _BINS])
    return np.where(np.isnan(x), 0, 1 + edges.searchsorted(x, "left") + edges.searchsorted(x, "right"))
