"""Any data frame that Narwhals knows, seen as Polars columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import narwhals as nw
import polars as pl

from thalweg.tables.messages import TableError
from thalweg.tables.names import literal, match_names


class Frame:
    """Converts only the columns that are asked for, and needs no pyarrow to do so."""

    def __init__(self, table: Any) -> None:
        try:
            frame = nw.from_native(table, pass_through=True)
        except nw.exceptions.DuplicateError as error:
            raise TableError(f"two columns have the same name. {error}") from None
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        if not isinstance(frame, nw.DataFrame):
            raise TypeError(f"expected a pandas or Polars data frame, not {type(table).__name__}.")
        self._frame = frame
        self._labels = {str(label): label for label in frame.columns}
        self.names = list(self._labels)
        self.height = len(frame)

    def columns(self, names: Sequence[str]) -> Iterator[pl.Series]:
        for name, found in zip(names, match_names(names, self.names), strict=True):
            yield _to_polars(self._frame.get_column(self._labels[found])).rename(literal(name))


def _to_polars(column: nw.Series) -> pl.Series:
    if column.implementation.is_polars():
        return column.to_native()
    dtype = column.dtype
    if dtype.is_nested():
        return pl.Series([None] * len(column), dtype=pl.List(pl.Null))
    if dtype.is_integer() or dtype.is_float():
        return pl.Series((column.cast(nw.Float64) if column.null_count() else column).to_numpy())
    if dtype in (nw.Datetime, nw.Duration):
        values = column.to_numpy()
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    # pandas has several spellings of null, so they are masked here and not trusted to the cast.
    text = pl.Series(column.cast(nw.String).fill_null("").to_list(), dtype=pl.String)
    text = text.set(pl.Series(column.is_null().to_numpy().astype(bool)), None)
    return text.cast(pl.Categorical) if dtype in (nw.Categorical, nw.Enum) else text
