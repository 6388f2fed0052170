"""The pieces of a piecewise quadratic loss, read off its conjugate, so that no loss need declare them."""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.losses.base import Loss
from thalweg.losses.classification import Hinge

_EXACT = 1e-11  # relative; rounding in the fitted parabola
_SIGNS = np.array([-1.0, 1.0])


class Pieces(NamedTuple):
    """In each row, loss*(θ) = kink θ + ½ curvature θ² over low ≤ θ ≤ high, with a kink for each sign of θ."""

    low: Array
    high: Array
    left_kink: Array  # the score below which slopes are negative
    right_kink: Array  # above which they are positive; never less
    curvature: Array


def pieces_of(loss: Loss, y: Array) -> Pieces | None:
    """None unless the conjugate is a parabola on each side of slope 0, with one curvature."""
    if not (np.abs(y) == 1).all():
        terms = _probed(loss, y)
    else:  # classes: two rows stand for all
        terms = _HINGE if type(loss) is Hinge and loss.margin == 1 else _probed(loss, _SIGNS)
        terms = None if terms is None else terms.take((y > 0).astype(np.intp), axis=1)
    return None if terms is None else Pieces(*terms)


def _probed(loss: Loss, y: Array) -> Array | None:
    """The `Pieces` as the rows of one array. Two chords on each side fix a parabola, and a third tests it."""
    ends = np.empty((2, len(y)))
    ends[0], ends[1] = loss.slope_range(y)
    exists, size = ends != 0, np.maximum(np.abs(y), 1.0)
    far = np.clip(ends, -8 * size, 8 * size)
    probes = far * np.array([1.0, 0.5, 0.0625])[:, None, None]
    chords = (loss.conjugate(y, probes) - loss.conjugate(y, 0.0 * y)) / np.where(exists, probes, 1.0)
    rise, noise = 2 * (chords[0] - chords[1]), _EXACT * np.abs(chords).max(axis=0)
    rise *= np.abs(rise) > noise
    kinks = chords[0] - rise
    curvature = 2 * rise / np.where(exists, far, 1.0)
    shared = curvature.max(axis=0)
    if not (np.abs(kinks + shared * probes[2] / 2 - chords[2]) <= 8 * noise).all():
        return None
    return np.vstack([ends, np.where(exists, kinks, kinks[::-1]), shared])


_HINGE = _probed(Hinge(), _SIGNS)  # one-vs-one asks for them once for each pair
