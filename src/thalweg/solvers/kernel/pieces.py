"""The dual of a piecewise loss is a quadratic programme. Its terms are read off the loss's conjugate."""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses import Hinge, Loss
from thalweg.objectives.kernel import KernelProblem

_EXACT = 1e-11  # relative; rounding in the fitted parabola
_SIGNS = np.array([-1.0, 1.0])


class Pieces(NamedTuple):
    """Minimise ½ aᵀKa + Σ (½ bend a² − target·a) over lower ≤ a ≤ upper, with a target for each sign of a."""

    lower: Array
    upper: Array
    positive: Array  # the target where a > 0
    negative: Array  # where a < 0; never less
    bend: Array


def pieces_of(problem: KernelProblem) -> Pieces | None:
    """None unless the conjugate is a parabola on each side of slope 0, with one curvature."""
    loss = problem.loss
    if problem.y.shape[1] > 1 or not (loss.has_prox or loss.quadratic):
        return None
    y, C = problem.y[:, 0], problem.C[:, 0]
    if (np.abs(y) == 1).all():  # classes: two rows stand for all
        terms = _HINGE if type(loss) is Hinge and loss.margin == 1 else conjugate_terms(loss, _SIGNS)
        terms = None if terms is None else terms.take((y > 0).astype(np.intp), axis=1)
    else:
        terms = conjugate_terms(loss, y)
    if terms is None:
        return None
    low, high, positive, negative, curvature = terms
    return Pieces(-C * high, -C * low, positive, negative, curvature / C)


def conjugate_terms(loss: Loss, y: Array) -> Array | None:
    """The range of slopes, the targets and the conjugate's curvature, as the rows of one array."""
    ends = np.empty((2, len(y)))
    ends[0], ends[1] = loss.slope_range(y)
    exists, size = ends != 0, np.maximum(np.abs(y), 1.0)
    far = np.clip(ends, -8 * size, 8 * size)
    probes = far * np.array([1.0, 0.5, 0.0625])[:, None, None]
    chords = (loss.conjugate(y, probes) - loss.conjugate(y, 0.0 * y)) / np.where(exists, probes, 1.0)
    rise, noise = 2 * (chords[0] - chords[1]), _EXACT * np.abs(chords).max(axis=0)
    rise *= np.abs(rise) > noise
    targets = chords[0] - rise
    curvature = 2 * rise / np.where(exists, far, 1.0)
    shared = curvature.max(axis=0)
    if not (np.abs(targets + shared * probes[2] / 2 - chords[2]) <= 8 * noise).all():
        return None
    return np.vstack([ends, np.where(exists, targets, targets[::-1]), shared])


_HINGE = conjugate_terms(Hinge(), _SIGNS)  # one-vs-one asks for them once for each pair
