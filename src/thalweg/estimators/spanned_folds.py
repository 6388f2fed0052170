"""Cross-validation on wide rows under an L2 penalty, where every fit lies in the span of the rows."""

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.estimators.base import Settings
from thalweg.matrices import Matrix
from thalweg.matrices.span import Span

_WIDE = 3  # columns for each row
_MOST_ROWS, _FEWEST_ENTRIES = 4000, 2**18
_UNEVEN = 1e6  # a ratio of the columns' mean squares at which the rows' products still show the smallest


def in_their_span(X: Matrix, settings: Settings) -> Array | None:
    """Shorter rows on which any fold gets the same scores, if there are such and they pay."""
    n_samples, n_features = X.shape
    regularizer = settings.regularizer(1.0)
    plain = regularizer.smooth and regularizer.uniform and settings.method is None
    wide = n_samples <= min(_MOST_ROWS, n_features / _WIDE) and n_samples * n_features >= _FEWEST_ENTRIES
    if not (plain and wide and X.is_dense and X.on_host):
        return None
    mean, square = (moment[:, 0] for moment in X.moments(np.full((n_samples, 1), 1 / n_samples)))
    if not 0 < square.max() <= _UNEVEN * np.min(square - mean**2, where=square > 0, initial=np.inf):
        return None
    return Span(X, mean * settings.fit_intercept, stable=False).coordinates.dense()
