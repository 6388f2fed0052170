"""Rows that sum up other rows. They are known by arithmetic, since their labels come in any language."""

import numpy as np

from thalweg.tables import Table
from thalweg.tables.quantities import Notation

_ROUNDING = 1e-3  # a total may be that of numbers with more digits than are shown
_APART = 2.5  # times the largest other value; in a series that doubles, each is the sum of those before it
_BEYOND_CHANCE = 100  # smaller whole numbers often happen to add up
_FEW_ROWS, _MOST_GROUPS = 6, 1000


def skip_totals(table: Table, target: str) -> None:
    """Skip a grand total and subtotals, below their rows or above them."""
    values = table.frame[target]
    if len(values) < _FEW_ROWS or (notation := Notation.find(values)) is None:
        return
    y = np.nan_to_num(notation.numbers(values).to_numpy(), posinf=0, neginf=0)
    sizes = np.abs(y)
    if not y.any() or sizes.max() / _APART <= np.median(sizes[sizes > 0]):
        return
    for step in (1, -1):
        with np.errstate(all="ignore"):
            totals = _closing_totals(y[::step])[::step]
        found = sizes[totals]
        exact = ((found >= _BEYOND_CHANCE) | (found % 1 > 0)).sum()
        if 2 * exact > len(found) and found.max() / _APART > sizes[~totals].max():
            table.skip(totals, "of totals")
            return


def _closing_totals(y: np.ndarray) -> np.ndarray:
    """A mask of the totals that stand below their rows, with any lines after a grand total, such as tax."""
    before = np.cumsum(y) - y
    if (totals := _subtotals(y, before)).any():
        return totals
    for row in range(len(y) - 1, max(len(y) - _FEW_ROWS, len(y) // 2), -1):
        if _adds_up(before[row], y[row]):
            return np.arange(len(y)) >= row
    return totals


def _subtotals(y: np.ndarray, before: np.ndarray) -> np.ndarray:
    """A mask of the subtotals, if their groups make up the whole table. `before` sums the earlier rows."""
    end = len(y) - 1 - int(_adds_up(before[-1] / 2, y[-1]))  # a grand total below them
    totals = np.arange(len(y)) >= end
    for groups in range(_MOST_GROUPS):
        if end < 1 or (groups > _FEW_ROWS and len(y) - end < 3 * groups):  # equal rows pair off too
            break
        sums = before[end] - before[:end]
        start = int(np.argmin(np.abs(sums - y[end]).round(6)))
        if not _adds_up(sums[start], y[end]):
            break
        totals[end], end = True, start - 1
    return totals & (end < 0)


def _adds_up(added: float, stated: float) -> bool:
    return bool(abs(added - stated) < _ROUNDING * abs(stated))
