"""Numbers that are not quantities: codes for things, labels of rows, and stand-ins for a gap."""

import re

import numpy as np
import polars as pl

from thalweg.tables.cells import PREVIEW_CELLS, as_text
from thalweg.tables.names import words
from thalweg.tables.quantities import Notation

_CODES = {"id", "uid", "code", "zip", "zipcode", "postcode", "plz", "fips", "sku", "phone"}
_AMOUNTS = {"amount", "price", "cost", "total", "value", "salary", "income", "quantity", "qty", "count"}
_ROW_LABELS = {"rowid", "index", "idx", "row", "rownames", "key", "ref", "reference"}
_NUMBERING = re.compile(  # but not `week number`, which is a trend
    r"(s|sr|sl|serial|row|record|case|item|order|invoice|ticket|account|policy|customer|phone|)"
    r"\.?(no|nr|num|number|#)\.?"
)
_LONG = re.compile(r"[0-9]{16,}")
_GAP_CODES = {99, 999, 9999, 99_999, 999_999, 99.9, 999.9, 9999.9}  # with either sign
_CODE_APART = 4  # times the size of any other number; nearer, it may be a price or a cap


def _names_code(name: str) -> bool:
    """Whether whole numbers under this name stand for things, and so have no order."""
    parts = words(name)
    return bool(parts) and (parts[0] == "id" or parts[-1] in _CODES) and "of" not in parts  # lines of code


def names_row_label(name: str) -> bool:
    """Whether distinct whole numbers under this name merely tell the rows apart."""
    parts = words(name)
    if not parts or parts[0] == "unnamed:" or parts[-1] in _ROW_LABELS:
        return True
    return _names_code(name) or bool(_NUMBERING.fullmatch("".join(parts)))


def find_gap_code(values: pl.Series) -> float | None:
    """A repeated number such as -999 that lies far beyond all others."""
    numbers = Notation().read(values).numbers
    for end in (np.fmin.reduce(numbers, initial=0), np.fmax.reduce(numbers, initial=0)):
        if abs(end) in _GAP_CODES and np.count_nonzero(numbers == end) > 1:
            others = np.unique(np.abs(numbers[(numbers != end) & ~np.isnan(numbers)]))
            if len(others) > 1 and _CODE_APART * others[-1] < abs(end):
                return float(end)
    return None


def look_like_codes(values: pl.Series) -> bool:
    """Whether numbers are codes, judged by their name, their length, or leading zeros as in ZIP codes."""
    # With fewer than five digits, numbers with a leading zero may be months or times.
    padded = values.dtype == pl.String and values.str.contains("^0[0-9]{4,}$").sum() > 1
    is_amount = not _AMOUNTS.isdisjoint(words(values.name))
    return ((padded or _outgrow_floats(values)) and not is_amount) or _names_code(values.name)


def _outgrow_floats(values: pl.Series) -> bool:
    """Whether whole numbers are so long that, as floats, most would be equal to another."""
    if not (len(values) and _LONG.fullmatch(str(values[0]))):
        return False
    whole = as_text(values.head(PREVIEW_CELLS)).cast(pl.Int128, strict=False)
    return 2 * whole.cast(pl.Float64).n_unique() <= whole.n_unique()
