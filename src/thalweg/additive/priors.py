"""The shapes that a term may take, as covariance matrices over the entries of its table.

A term's prior is Σ variance × shape. Each shape has a mean of 0 and a variance of 1 over the rows.
"""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.additive.axes import Knots, mid_ranks
from thalweg.objectives.baseline import fences_around

# Length scales, on a coordinate from 0 to 1 that lies halfway between a value's rank and its units.
_SMOOTH_LENGTH, _ROUGH_LENGTH = 0.5, 0.2

# The shapes of a curve, in order. The first two are straight lines, and the next three can bend.
LINE, INNER_LINE, SMOOTH, ROUGH, SPIKES, EXCEPTIONS = range(6)
STRAIGHT, CURVED = [LINE, INNER_LINE], [SMOOTH, ROUGH, SPIKES]
_FIRST_VARIANCES = np.array([1.0, 1.0, 1.0, 0.1, 0.01, 1.0])


class Shapes(NamedTuple):
    matrices: Array  # (shapes, entries, entries); a shape that does not apply is all zeros
    variances: Array  # to start from, relative to the term's size


INDEPENDENT = Shapes(np.ones((1, 1, 1)), np.ones(1))  # one value for each level: a random effect


def _standardised(covariance: Array, mass: Array) -> Array:
    means = covariance @ mass
    centred = covariance - means - means[:, None] + means @ mass
    variance = mass @ centred.diagonal()
    return centred / variance if variance > 1e-12 * (mass @ covariance.diagonal()) else 0 * centred


def _unit(values: Array) -> Array:
    return (values - values[0]) / (values[-1] - values[0] or 1.0)


def usual_range(knots: Array, mass: Array) -> tuple[float, float]:
    """The range of the knots without outliers, such as a slip of the keyboard or a code for "missing"."""
    sample = knots[np.searchsorted(np.cumsum(mass), (np.arange(51) + 0.5) / 51 * mass.sum())]
    low, high = fences_around(sample, knots) or (-np.inf, np.inf)
    usual = knots[(low <= knots) & (knots <= high)]
    return usual[0], usual[-1]


def knot_positions(knots: Array, mass: Array) -> Array:
    """From 0 to 1, halfway between each knot's rank and its units without the outliers."""
    return _unit(_unit(np.clip(knots, *usual_range(knots, mass))) + mid_ranks(mass))


def curve_shapes(axis: Knots, mass: Array) -> Shapes:
    """For an axis whose entries hold these shares of the rows.

    `LINE` is straight in the column's own units, and `INNER_LINE` is too, but stops short of its outliers.
    `SMOOTH` is a Matérn process of order 3/2, and `ROUGH` of order 1/2. `SPIKES` gives each knot a value of
    its own, as for whole numbers that are codes, and `EXCEPTIONS` gives one to outliers and missing values.
    """
    count = len(axis.knots)
    given = mass[:count] / mass[:count].sum()
    inner = np.clip(axis.knots, *usual_range(axis.knots, given))
    outlying = inner != axis.knots
    line, inner_line = _unit(axis.knots), _unit(inner)
    coordinate = knot_positions(axis.knots, given)
    distances = np.abs(coordinate[:, None] - coordinate)
    smooth = np.sqrt(3) * distances / _SMOOTH_LENGTH

    covariances = {LINE: np.outer(line - given @ line, line - given @ line)}
    if outlying.any():
        covariances[INNER_LINE] = np.outer(inner_line, inner_line)
    if count > 2:
        covariances[SMOOTH] = (1 + smooth) * np.exp(-smooth)
        covariances[ROUGH] = np.exp(-distances / _ROUGH_LENGTH)
        covariances[SPIKES] = np.eye(count)
    matrices = np.zeros((len(_FIRST_VARIANCES), axis.size, axis.size))
    for shape, covariance in covariances.items():
        matrices[shape, :count, :count] = _standardised(covariance, given)
    matrices[EXCEPTIONS] = np.diag(np.append(outlying, [True] * axis.missing))
    return Shapes(matrices, _FIRST_VARIANCES)


def margin_shapes(axis: Knots, mass: Array) -> Shapes:
    """The shapes of a surface along one of its axes: smooth and rough, or a line between two knots."""
    matrices = curve_shapes(axis, mass).matrices
    chosen = matrices[[SMOOTH, ROUGH] if len(axis.knots) > 2 else [LINE]]
    if axis.missing:
        chosen[:, -1, -1] = 1.0
    return Shapes(chosen, _FIRST_VARIANCES[[SMOOTH, ROUGH]][: len(chosen)])


def product_shapes(first: Shapes, second: Shapes) -> Shapes:
    """Each shape along one axis with each along the other, so a surface may be rough one way only."""
    matrices = [np.kron(a, b) for a in first.matrices for b in second.matrices]
    return Shapes(np.array(matrices), np.kron(first.variances, second.variances))
