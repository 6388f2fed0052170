"""Scores that only rise, or only fall, with some variables, whatever values the other variables take.

All terms are linear between knots. So the score rises with a variable exactly if, between any two knots, its
curve climbs as fast as its surfaces together can fall, each at the worst entry of its other axis.

A monotone curve is fitted by its increments, under the same prior as before. The surfaces take their shapes
from a fit under the condition above, and in the final fit each has one coefficient that can only shrink it.
The condition is then a lower bound on each increment, so the final problem has a `Box` and a `Quadratic`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.threads import checkpoint
from thalweg.additive.axes import Knots
from thalweg.additive.design import Design, TermDesign
from thalweg.additive.smoother import Smoother
from thalweg.additive.working import WorkingModel
from thalweg.linalg.factors import cholesky
from thalweg.matrices.binned import BinFeatures

_ROUGHNESS = 1e-6  # of a curve's prior variance, given to a random walk so that the prior has an inverse
_LEAST_RISE = 1e-9  # of the scores' spread, over a whole curve: rounding cannot reverse a flat stretch
_ROUNDS = 300
_TOLERANCE = 0.01  # standard errors by which the surfaces' fit may fall; the curve's bounds make up for it
_SOFTNESS = 1e-8  # on the diagonal of the conditions' correlations, since many of them are dependent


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


class _Slopes:
    """The score's slopes in one variable, times its sign, on each stretch between the knots of its terms."""

    def __init__(self, variable: int, sign: int, terms: Mapping[int, TermDesign]) -> None:
        own = {place: term for place, term in terms.items() if variable in term.variables}
        self.starts = np.unique(np.concatenate([_knots(term, variable) for term in own.values()]))[:-1]
        self.tables: dict[int, Array] = {}  # (the term's intervals, entries of its other axis, features)
        self.intervals: dict[int, Array] = {}  # the term's interval that holds each stretch
        for place, term in own.items():
            knots, count = _knots(term, variable), term.features.n_features
            table = term.features.times(np.eye(count)).reshape(*term.shares.shape, count)
            table = np.moveaxis(table, term.variables.index(variable), 0)[: len(knots)]
            rises = np.diff(table.reshape(len(knots), -1, count), axis=0)
            if len(term.variables) > 1:  # a surface is 0 where its other variable is new to it
                rises = np.pad(rises, [(0, 0), (0, 1), (0, 0)])
            self.tables[place] = sign * rises / np.diff(knots)[:, None, None]
            self.intervals[place] = knots.searchsorted(self.starts, "right") - 1

    def least(self, place: int, u: Array) -> Array:
        """(stretches, features): the row that gives this term's least slope on each stretch, at `u`."""
        table, intervals = self.tables[place], self.intervals[place]
        return table[intervals, (table @ u).argmin(axis=1)[intervals]]


def _posterior(
    design: Design, places: Sequence[int], X: Array, model: WorkingModel, growth: float
) -> tuple[Array, Array]:
    """The unconstrained mean of these terms' coefficients, and a triangular root of their precision."""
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
    return factor.solve(gradient[order])[corner, 0], np.triu(factor.upper[corner, corner]) * factor.scale[
        corner
    ]


def _constrained_mean(
    mean: Array, root: Array, slopes: Sequence[_Slopes], features: Mapping[int, slice]
) -> Array:
    """The monotone point nearest to `mean` under the precision rootᵀ root, by cutting planes.

    There is a condition for every combination of the surfaces' other entries. Each round adds the worst for
    each stretch, and finds the multipliers of those that it holds by non-negative least squares.
    """
    u, normals, margins = mean, np.zeros((len(mean), 0)), np.zeros(0)
    for _ in range(_ROUNDS):
        checkpoint()
        blocks = [np.zeros((len(own.starts), len(mean))) for own in slopes]
        for own, block in zip(slopes, blocks, strict=True):
            for place in own.tables:
                block[:, features[place]] = own.least(place, u[features[place]])
        rows = np.vstack(blocks)
        rows = rows[rows @ u < 0]
        whitened = solve_triangular(root, rows.T, trans="T", check_finite=False)
        errors = np.linalg.norm(whitened, axis=0)
        if not (broken := rows @ u < -_TOLERANCE * errors).any():
            break
        normals = np.hstack([normals, (whitened / errors)[:, broken]])
        margins = np.append(margins, (rows @ mean / errors)[broken])
        lower = np.linalg.cholesky(normals.T @ normals + _SOFTNESS * np.eye(len(margins)))
        multipliers, _ = nnls(
            lower.T, -solve_triangular(lower, margins, lower=True), maxiter=100 * len(margins)
        )
        u = mean + solve_triangular(root, normals @ multipliers, check_finite=False)
        normals, margins = normals[:, multipliers > 0], margins[multipliers > 0]
    return u


def _with_fixed_shapes(
    design: Design, signs: Mapping[int, int], X: Array, model: WorkingModel, growth: float
) -> list[TermDesign]:
    """The terms, with one feature for each surface that has a monotone variable."""
    terms = list(design.terms)
    bound = {place: term for place, term in enumerate(terms) if signs.keys() & set(term.variables)}
    if all(len(term.variables) == 1 for term in bound.values()):
        return terms
    stops = np.cumsum([term.features.n_features for term in bound.values()])
    features = dict(zip(bound, map(slice, [0, *stops], stops), strict=False))
    slopes = [_Slopes(variable, sign, bound) for variable, sign in signs.items()]
    u = _constrained_mean(*_posterior(design, list(bound), X, model, growth), slopes, features)
    for place, term in bound.items():
        own = u[features[place], None]
        if len(term.variables) == 1:
            terms[place] = replace(term, start=own)
            continue
        norm = np.linalg.norm(own, axis=0, keepdims=True) + TINY
        shape = BinFeatures(term.features.times(own / norm)[None], np.ones((1, 1), bool))
        terms[place] = replace(term, features=shape, start=norm, bounds=np.array([[0.0], norm[0]]))
    return terms


def _least_increments(variable: int, sign: int, terms: Sequence[TermDesign], curve: int) -> Array:
    """How far the curve must climb between each two of its knots, to outweigh its surfaces at full size."""
    slopes = _Slopes(variable, sign, dict(enumerate(terms)))
    falls = np.zeros(len(slopes.starts))
    for place in slopes.tables.keys() - {curve}:
        falls -= slopes.least(place, terms[place].start[:, 0]) @ terms[place].start[:, 0]
    widths = np.diff(_knots(terms[curve], variable))
    steepest = np.zeros(len(widths))
    np.maximum.at(steepest, slopes.intervals[curve], falls)
    return steepest * widths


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
        least = _least_increments(variable, signs[variable], terms, place)
        least += _LEAST_RISE * np.sqrt(model.typical_variance) / len(least)
        bounds = np.full((2, len(units[variable])), [[-np.inf], [np.inf]])
        bounds[0, : len(least)] = least / units[variable][: len(least)]
        terms[place] = replace(
            terms[place], bounds=bounds, start=np.maximum(terms[place].start, bounds[:1].T)
        )
    return replace(design, terms=terms)
