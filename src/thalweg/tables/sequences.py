"""A column of sequences, such as DNA or proteins, for the string kernels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from thalweg.tables import cells
from thalweg.tables.columns.date import are_dates
from thalweg.tables.columns.flag import Flag
from thalweg.tables.frames import FrameView
from thalweg.tables.messages import Remark, TableError, listing
from thalweg.tables.quantities import Notation

_MUCH_LONGER = 3  # times the length of any other column, which then holds names or labels
_EVIDENT = r"^[A-Za-z*.-]{20,}$"  # longer than a word, and with no digits, unlike a key or a hash
_PREVIEW = 100  # cells


@dataclass
class SequenceEncoder:
    """Stands in for a `TableEncoder`, and hands on one column as an array of `str`."""

    column: str
    left_out_: dict[str, str]

    @classmethod
    def find(cls, table: pl.DataFrame) -> Self:
        """Use the only column of text; or the only one that is mostly distinct; or by far the longest."""
        texts = [values for values in table if _is_text(values)]
        if not texts:
            raise TableError(
                "a string kernel needs a column of sequences, but there is no text in "
                f"{listing(table.columns)}. Use --kernel gaussian for numbers."
            )
        texts = [values for values in texts if 2 * values.n_unique() > len(values)] or texts
        lengths = {values.name: np.mean(_stripped(values).str.len_chars().to_numpy()) for values in texts}
        names = [name for name, length in lengths.items() if _MUCH_LONGER * length > max(lengths.values())]
        if len(names) > 1:
            raise TableError(
                f"a string kernel takes one column of sequences, and it could be any of {listing(names)}. "
                "Leave the others out with --drop."
            )
        return cls(names[0], {name: "not the sequences" for name in table.columns if name != names[0]})

    def transform(self, X: Any) -> np.ndarray:
        return self.encode(X)[0]

    def encode(self, X: Any) -> tuple[np.ndarray, list[Remark]]:
        """The sequences without padding, and a remark if any is empty."""
        (values,) = FrameView(X).columns([self.column])
        cells.check_plain(values)
        sequences = _stripped(values).to_numpy()
        empty = np.flatnonzero(sequences == "").tolist()
        more = f" (the first of {len(empty):,} such cells)" if len(empty) > 1 else ""
        text = f"the sequence is empty{more}, so it resembles no other."
        return sequences, [Remark(self.column, row, text) for row in empty[:1]]


def evident_sequences(table: pl.DataFrame) -> list[str]:
    """The columns that can hardly be anything else: mostly long, distinct runs of letters."""
    previews = (_stripped(values.head(_PREVIEW)) for values in table if values.dtype == pl.String)
    return [
        values.name for values in previews if 2 * values.unique().str.contains(_EVIDENT).sum() > len(values)
    ]


def _stripped(values: pl.Series) -> pl.Series:
    return values.cast(pl.String).fill_null("").str.strip_chars()


def _is_text(values: pl.Series) -> bool:
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum) or (_stripped(values) == "").all():
        return False
    sample = values, cells.preview(values)
    return not (Notation.find(*sample) or Flag.recognises(*sample) or are_dates(*sample))
