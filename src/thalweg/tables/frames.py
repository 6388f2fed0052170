"""Any data frame that Narwhals knows, seen as Polars columns."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from thalweg._runtime.polars_pool import require_polars
from thalweg.tables.messages import TableError
from thalweg.tables.names import literal, match_names


class FrameView:
    """A data frame as Polars columns. Each is converted when first asked for, without pyarrow."""

    def __init__(self, table: Any) -> None:
        require_polars()
        self._converted: dict[str, pl.Series] = {}
        self._matched: dict[str, str] = {}
        self._pandas: Any = None
        if isinstance(table, FrameView):
            vars(self).update(vars(table))
            return
        if isinstance(table, pl.LazyFrame):
            table = table.collect()
        if isinstance(table, pl.DataFrame):
            self._converted = {values.name: values for values in table.get_columns()}
            self.names, self.n_rows = list(self._converted), table.height
            return
        try:
            frame = nw.from_native(table, pass_through=True)
        except nw.exceptions.DuplicateError as error:
            raise TableError(f"two columns have the same name. {error}") from None
        if isinstance(frame, nw.LazyFrame):
            frame = frame.collect()
        if not isinstance(frame, nw.DataFrame):
            raise TypeError(f"expected a pandas or Polars data frame, not {type(table).__name__}.")
        self._frame, self._pandas = frame, table if frame.implementation.is_pandas() else None
        self._labels = {str(label): label for label in frame.columns}
        self.names, self.n_rows = list(self._labels), len(frame)

    def require(self, names: Sequence[str]) -> list[str]:
        """The table's own name for each of these. Later calls for some of them find the same columns."""
        if not all(name in self._matched for name in names):
            self._matched = self._matched | dict(zip(names, match_names(names, self.names), strict=True))
        return [self._matched[name] for name in names]

    def columns(self, names: Sequence[str]) -> list[pl.Series]:
        found = self.require(names)
        for name in found:
            if name not in self._converted:
                self._converted[name] = _to_polars(self._frame.get_column(self._labels[name]))
        return [self._converted[own].rename(literal(name)) for name, own in zip(names, found, strict=True)]

    def floats(self, names: Sequence[str]) -> np.ndarray:
        """An array of shape (names, rows), with NaN for gaps. A column that needs parsing is all infinite."""
        if self._pandas is not None:
            places = {name: place for place, name in enumerate(self.names)}
            wanted = self._pandas.iloc[:, [places[name] for name in self.require(names)]]
            if all(map(_is_numpy, wanted.dtypes)):
                return wanted.to_numpy(float).T
        numbers = np.full((len(names), self.n_rows), np.inf)
        for place, values in enumerate(self.columns(names)):
            if values.dtype.is_numeric() or values.dtype == pl.String:
                cast = values.cast(pl.Float64, strict=False)
                if cast.null_count() == values.null_count():
                    numbers[place] = cast.to_numpy()
        return numbers


def _is_numpy(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _to_polars(column: nw.Series) -> pl.Series:
    native = column.to_native()
    if _is_numpy(storage := getattr(native, "dtype", None)):
        return pl.Series(native.to_numpy())
    dtype = column.dtype
    if dtype.is_nested():
        return pl.Series([None] * len(column), dtype=pl.List(pl.Null))
    if dtype.is_integer() or dtype.is_float():
        return pl.Series((column.cast(nw.Float64) if column.null_count() else column).to_numpy())
    if dtype == nw.Boolean:
        return pl.Series(column.cast(nw.Float64).to_numpy(), nan_to_null=True).cast(pl.Boolean)
    if dtype in (nw.Datetime, nw.Duration):
        values = column.to_numpy()
        return pl.Series(values.astype(f"{values.dtype.kind}8[us]"))
    if dtype == nw.String and getattr(storage, "storage", None) == "pyarrow":
        return column.to_polars()
    # pandas has several spellings of null, so they are masked here and not trusted to the cast.
    text = pl.Series(column.cast(nw.String).fill_null("").to_list(), dtype=pl.String)
    text = text.set(pl.Series(column.is_null().to_numpy().astype(bool)), None)
    return text.cast(pl.Categorical) if dtype in (nw.Categorical, nw.Enum) else text
