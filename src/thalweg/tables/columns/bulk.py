"""The plain numbers of a wide table, encoded at once: a call for each would cost more than its work."""

import numpy as np

from thalweg.tables.blocks import FeatureBlock
from thalweg.tables.columns.base import Column
from thalweg.tables.columns.number import Number
from thalweg.tables.frames import FrameView

_WIDE = 50  # columns


def encode_plain(columns: list[Column], frame: FrameView) -> dict[str, list[FeatureBlock]]:
    """What `Number.encode` would give, for the columns that need no parsing and call for no remark."""
    plain = [column for column in columns if type(column) is Number and _is_plain(column)]
    if len(plain) < _WIDE or frame.n_rows == 0:
        return {}
    numbers = frame.floats([column.name for column in plain])
    distributions = [column.distributions[0] for column in plain]
    low, high = np.array([s.limits(c.extrapolation) for s, c in zip(distributions, plain, strict=True)]).T
    least, most = np.fmin.reduce(numbers, axis=1), np.fmax.reduce(numbers, axis=1)
    usual = ~(np.isinf(least) | np.isinf(most) | (least < low) | (most > high))
    missing = np.isnan(numbers)
    with np.errstate(over="ignore"):  # in columns that are not usual
        standard = numbers - np.array([distribution.mean for distribution in distributions])[:, None]
        standard /= np.array([distribution.std for distribution in distributions])[:, None]
    np.copyto(standard, 0, where=missing)
    return {
        column.name: [standard[place], missing[place]] if column.missing_share else [standard[place]]
        for place, column in enumerate(plain)
        if usual[place]
    }


def _is_plain(column: Number) -> bool:
    simple = len(column.distributions) == 1 and column.notation.decimal == "." and not column.log
    return simple and column.distributions[0].std > 0 and column.gap_code is None
