"""Scores that only rise, or only fall, with some variables, whatever values the other variables take.

All terms are linear between knots. So the score rises with a variable exactly if, between any two knots, its
curve climbs as fast as its surfaces together can fall, each at the worst entry of its other axis.

A monotone curve is fitted by its increments, under the same prior as before. The surfaces take their shapes
from a fit under the condition above, and in the final fit each has one coefficient that can only shrink it.
The condition is then a lower bound on each increment, so the final problem has a `Box` and a `Quadratic`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg.additive.axes import Knots
from thalweg.additive.design import Design, TermDesign
from thalweg.additive.smoother import Smoother
from thalweg.additive.working import WorkingModel
from thalweg.linalg.factors import cholesky
from thalweg.linalg.nearest_in_cone import Conditions, nearest_in_cone
from thalweg.matrices.binned import BinFeatures

_ROUGHNESS = 1e-6  # of a curve's prior variance, given to a random walk so that the prior has an inverse
_LEAST_RISE = 1e-9  # of the scores' spread, over a whole curve: rounding cannot reverse a flat stretch
_GAP = 1e-3  # in the logarithm of the posterior, for the surfaces' fit


def _knots(term: TermDesign, variable: int) -> Array:
    axis = term.axes[term.variables.index(variable)]
    assert isinstance(axis, Knots)
    return axis.knots


def _by_increments(curve: TermDesign, prior: Array, sign: int) -> tuple[TermDesign, Array]:
    """The curve with a feature for each step between knots, and for missing values; and their units."""
    count, size = len(_knots(curve, curve.variables[0])), len(curve.shares)
    steps = np.tri(size, size - 1, -1) * sign
    steps[count:], steps[count:, -1] = 0.0, 1.0
    differences = np.linalg.inv(np.column_stack([steps, np.ones(size)]))[:-1]

    # The design has dropped the prior's weakest directions, which a flat stretch needs, and retuned its size.
    root = curve.centred_features()
    prior_size = curve.shares @ prior.diagonal() - curve.shares @ prior @ curve.shares
    variance = curve.shares @ (root**2).sum(axis=1) + TINY
    covariance = differences @ prior @ differences.T * (variance / (prior_size + TINY))
    covariance += np.diag(_ROUGHNESS * (covariance.diagonal() + variance / size))
    units = np.sqrt(covariance.diagonal())
    precision = np.linalg.inv(covariance / np.outer(units, units))

    values = curve.features.times(curve.start)
    features = BinFeatures(((steps - curve.shares @ steps) * units)[None], np.ones((1, size - 1), bool))
    start = differences @ values / units[:, None]
    return replace(curve, features=features, start=start, precision=(precision + precision.T) / 2), units


class _Rises(NamedTuple):
    """How one term climbs with a monotone variable, times that variable's sign."""

    table: Array  # (the term's intervals, entries of its other axis, features)
    intervals: Array  # which of them holds each stretch between the knots of all the variable's terms
    shares: Array  # of that interval, which the stretch makes up


def _rises(variable: int, sign: int, terms: Mapping[int, TermDesign]) -> dict[int, _Rises]:
    """For each of these terms that has the variable, in their order: so its curve is the first."""
    own = {place: term for place, term in terms.items() if variable in term.variables}
    ends, found = np.unique(np.concatenate([_knots(term, variable) for term in own.values()])), {}
    for place, term in own.items():
        knots, count = _knots(term, variable), term.features.n_features
        table = term.features.times(np.eye(count)).reshape(*term.shares.shape, count)
        table = np.moveaxis(table, term.variables.index(variable), 0)[: len(knots)]
        table = sign * np.diff(table.reshape(len(knots), -1, count), axis=0)
        if len(term.variables) > 1:  # a surface is 0 where its other variable is new to it
            table = np.pad(table, [(0, 0), (0, 1), (0, 0)])
        intervals = knots.searchsorted(ends[:-1], "right") - 1
        found[place] = _Rises(table, intervals, np.diff(ends) / np.diff(knots)[intervals])
    return found


def _posterior(
    design: Design, places: Sequence[int], X: Array, model: WorkingModel, growth: float
) -> tuple[Array, Array]:
    """The unconstrained mean of these terms' coefficients, and their precision."""
    matrix, start = design.matrix(X), design.start()
    start[-1] = 0.0
    hessian = matrix.gram(model.curvature[:, 0]) * (growth / model.dispersion)
    gradient = np.vstack([matrix.transposed_times(model.residuals), model.residuals.sum(axis=0)])
    gradient = gradient * (growth / model.dispersion) + hessian @ start
    hessian[:-1, :-1] += design.precision().toarray()

    # With these terms last, the factor's corner is that of their own precision, the others being free.
    own = np.r_[*(matrix.features[place] for place in places)]
    order = np.append(np.setdiff1d(np.arange(len(hessian)), own), own)
    factor, corner = cholesky(hessian[np.ix_(order, order)]), slice(-len(own), None)
    root = np.triu(factor.upper[corner, corner]) * factor.scale[corner]
    return factor.solve(gradient[order])[corner, 0], root.T @ root


def _conditions(
    variables: Iterable[dict[int, _Rises]], features: Mapping[int, Array], size: int
) -> tuple[list[Conditions], int]:
    """Monotonicity as linear inequalities on `size` coefficients and on further unknowns; and their total.

    Those unknowns are how far each surface falls at worst, in each of its intervals.
    """
    blocks = []
    for rises in variables:
        (place, curve), *surfaces = rises.items()
        sums = [Conditions(features[place], curve.table[curve.intervals, 0] * curve.shares[:, None])]
        for place, (table, intervals, shares) in surfaces:
            falls, identity = size + np.arange(len(table)), np.eye(len(table))
            rows = np.hstack([table.reshape(-1, table.shape[2]), identity.repeat(table.shape[1], axis=0)])
            blocks.append(Conditions(np.append(features[place], falls), rows))
            sums.append(Conditions(falls, -identity[intervals] * shares[:, None]))
            size += len(falls)
        blocks.append(Conditions(*map(np.hstack, zip(*sums, strict=True))))
    return blocks, size


def _with_fixed_shapes(
    design: Design, signs: Mapping[int, int], X: Array, model: WorkingModel, growth: float
) -> list[TermDesign]:
    """The terms, with one feature for each surface that has a monotone variable."""
    terms = list(design.terms)
    bound = {place: term for place, term in enumerate(terms) if signs.keys() & set(term.variables)}
    if all(len(term.variables) == 1 for term in bound.values()):
        return terms
    stops = np.cumsum([term.features.n_features for term in bound.values()])
    features = dict(zip(bound, np.split(np.arange(stops[-1]), stops), strict=False))
    rises = (_rises(variable, sign, bound) for variable, sign in signs.items())
    conditions, size = _conditions(rises, features, stops[-1])
    mean, precision = (
        np.pad(part, (0, size - len(part))) for part in _posterior(design, list(bound), X, model, growth)
    )
    u = nearest_in_cone(mean, precision, conditions, np.sqrt(model.typical_variance), _GAP)
    for place, term in bound.items():
        own = u[features[place], None]
        if len(term.variables) == 1:
            terms[place] = replace(term, start=own)
            continue
        norm = np.linalg.norm(own, axis=0, keepdims=True) + TINY
        shape = BinFeatures(term.features.times(own / norm)[None], np.ones((1, 1), bool))
        terms[place] = replace(term, features=shape, start=norm, bounds=np.array([[0.0], norm[0]]))
    return terms


def _least_increments(variable: int, sign: int, terms: Sequence[TermDesign]) -> Array:
    """How far the curve must climb between each two of its knots, to outweigh its surfaces at full size."""
    (_, curve), *surfaces = _rises(variable, sign, dict(enumerate(terms))).items()
    falls, least = np.zeros(len(curve.intervals)), np.zeros(len(curve.table))
    for place, (table, intervals, shares) in surfaces:
        falls -= (table @ terms[place].start[:, 0]).min(axis=1)[intervals] * shares
    np.maximum.at(least, curve.intervals, falls / curve.shares)
    return least


def monotone_design(
    design: Design,
    signs: Mapping[int, int],
    smoothers: Sequence[Smoother],
    X: Array,
    model: WorkingModel,
    growth: float,
) -> Design:
    """The design of one output, bounded so that the score moves with each of these variables by its sign."""
    terms, curves, units = list(design.terms), {}, {}
    for place, smoother in enumerate(smoothers):
        variable = smoother.variables[0]
        if smoother.is_curve and variable in signs and len(_knots(terms[place], variable)) > 1:
            terms[place], units[variable] = _by_increments(terms[place], smoother.covariance, signs[variable])
            curves[variable] = place
    signs = {variable: signs[variable] for variable in curves}
    terms = _with_fixed_shapes(replace(design, terms=terms), signs, X, model, growth)
    for variable, place in curves.items():
        least = _least_increments(variable, signs[variable], terms)
        least += _LEAST_RISE * np.sqrt(model.typical_variance) / len(least)
        bounds = np.full((2, len(units[variable])), [[-np.inf], [np.inf]])
        bounds[0, : len(least)] = least / units[variable][: len(least)]
        terms[place] = replace(
            terms[place], bounds=bounds, start=np.maximum(terms[place].start, bounds[:1].T)
        )
    return replace(design, terms=terms)
