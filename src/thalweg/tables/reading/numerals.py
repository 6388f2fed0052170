"""Finding a file's decimal mark, and rewriting numbers with a decimal comma to have a point.

All columns of a block are treated at once, as one series that holds them one after the other.
"""

import numpy as np
import polars as pl

from thalweg.tables.cells import may_be_filled
from thalweg.tables.messages import Remark, TableError, listing, quote
from thalweg.tables.quantities import readings
from thalweg.tables.reading.request import ReadRequest
from thalweg.tables.reading.table import Style, Table

_MOST_NOTES = 4
_SLIPS = 0.05  # a mark that so small a share of a column's numbers need is a slip
_POINT, _COMMA, _BOTH = 1, 2, 3  # sets of decimal marks
_MARKS = {_POINT: ".", _COMMA: ","}
MAYBE_GROUPED = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"
_ADVICE = "without grouping, or with one more decimal."


def are_numbers(cells: pl.Series) -> np.ndarray:
    """Which cells are numbers in any style, but without a unit."""
    found = cells.cast(pl.Float64, strict=False).is_finite().fill_null(False).to_numpy(writable=True)
    bare = _readings(cells, np.flatnonzero(~found)).filter(~pl.col("suffix").str.contains(r"\pL"))
    found[bare["cell"].to_numpy()] = True
    return found


def _readings(cells: pl.Series, among: np.ndarray, n_rows: int = 1) -> pl.DataFrame:
    """The `readings` of each `cell` that is a number, with its `raw` text and its `column`."""
    found = pl.DataFrame({"cell": among, "column": among // max(n_rows, 1), "raw": cells.gather(among)})
    distinct = found["raw"].unique()
    distinct = distinct.filter(distinct.str.contains("^[^0-9]{0,12}[0-9]"))
    numbers = readings(distinct).with_columns(distinct).filter(pl.coalesce(".", ",").is_not_null())
    return found.join(numbers, on="raw", maintain_order="left")


class Numerals:
    """What the blocks so far have shown about the numbers in each column.

    `1,234` and `1.234` can be read two ways. The rest of the column decides, then the rest of the file,
    then the file that the model was trained on.
    """

    def __init__(self, style: Style, wanted: np.ndarray, like: Style | None) -> None:
        self.style, self.wanted = style, wanted
        self.usual = _POINT if style.separator == "," else 0
        if like and like.decimal and (not self.usual or like.separator == ","):
            self.usual = _POINT if like.decimal == "." else _COMMA
        self.numeric, self.textual = np.zeros((2, len(wanted)), dtype=bool)  # its first values settle which
        self.votes = np.zeros((2, len(wanted)), dtype=int)  # numbers that need a point, and a comma
        self.assumed = np.zeros(len(wanted), dtype=int)  # the mark under which a doubtful number was read
        self.changed: dict[int, None] = {}  # columns, in order of discovery

    @property
    def evident(self) -> np.ndarray:
        """The set of marks that each column shows."""
        point, comma = self.votes > _SLIPS * self.votes.sum(axis=0)
        return _POINT * point + _COMMA * comma

    def decimal(self) -> str | None:
        return _MARKS.get(int(np.bitwise_or.reduce(self.evident | self.assumed)) or self.usual)

    def respell(self, cells: pl.Series, commas: bool, table: Table) -> None:
        """Rewrite `cells`, in which there may be `commas`."""
        if not commas and self.decimal() == ".":
            return
        shape = len(self.wanted), len(table.positions)
        plain = cells.cast(pl.Float64, strict=False).is_not_null().to_numpy().reshape(shape)
        found = pl.concat([self._formatted(cells, plain), self._pointed(cells, plain)])
        found = self._choose(found.sort("cell"), table).filter(pl.col("plain").ne_missing(pl.col(".")))
        if len(found):
            # One more decimal keeps the encoder from taking the new point for grouping.
            found = found.with_columns(pl.col("plain").str.replace(MAYBE_GROUPED, "${0}0"))
            found = found.with_columns(
                plain=pl.format("{}{} {}", "prefix", "plain", "suffix").str.strip_chars()
            )
            cells.scatter(found["cell"], found["plain"])
            self._note(found, table)

    def _formatted(self, cells: pl.Series, plain: np.ndarray) -> pl.DataFrame:
        """The readings of the numbers that are not plain, in columns that are mostly numbers."""
        count, n_rows = plain.shape
        others = cells.is_not_null().to_numpy().reshape(plain.shape) & ~plain & ~self.textual[:, None]
        places = np.flatnonzero(others)
        places = places[may_be_filled(cells.gather(places))]
        found = _readings(cells, places, n_rows)

        plains = plain.sum(axis=1)
        numbers = plains + np.bincount(found["column"].to_numpy(), minlength=count)
        filled = plains + np.bincount(places // max(n_rows, 1), minlength=count)
        self.numeric |= ~self.textual & (2 * numbers > filled)
        self.textual |= ~self.numeric & (filled > 0)
        found = found.filter(self.numeric[found["column"].to_numpy()])
        for votes, other in zip(self.votes, ",.", strict=True):
            votes += np.bincount(found["column"].filter(found[other].is_null()).to_numpy(), minlength=count)
        return found

    def _pointed(self, cells: pl.Series, plain: np.ndarray) -> pl.DataFrame:
        """The readings of plain numbers such as `1.234`, where the point may yet be for grouping."""
        n_rows = plain.shape[1]
        places = np.empty(0, dtype=int)
        if n_rows:
            pointed = cells.str.contains(".", literal=True).fill_null(False).to_numpy().reshape(plain.shape)
            places = np.flatnonzero(pointed & plain & (self.numeric & (self.evident != _POINT))[:, None])
            doubtful = cells.gather(places).str.contains(MAYBE_GROUPED).to_numpy()
            self.votes[0] += np.bincount(places[~doubtful] // n_rows, minlength=len(plain))
            places = places[doubtful & (self.evident[places // n_rows] != _POINT)]
        return _readings(cells, places, n_rows)

    def _choose(self, found: pl.DataFrame, table: Table) -> pl.DataFrame:
        """Add each cell's `plain` text, in the columns that are wanted."""
        for column in np.flatnonzero((self.assumed != 0) & (self.evident == _BOTH - self.assumed))[:1]:
            raise TableError(
                f"column {quote(self.style.columns[column])} has numbers that can be read two ways, and "
                f"shows its decimal mark only far below them. Write them {_ADVICE}"
            )
        shown = int(np.bitwise_or.reduce(self.evident)) or self.usual
        marks = np.select([self.evident != 0, self.assumed != 0], [self.evident, self.assumed], shown) % _BOTH
        found = found.filter(self.wanted[found["column"].to_numpy()])
        found = found.with_columns(mark=marks[found["column"].to_numpy()])  # 0 where nothing tells
        doubtful = found.filter(pl.col(".") != pl.col(","))
        unsettled = doubtful.filter(pl.col("mark") == 0)
        # Only semicolons, or decimal commas that need no quotes, give cause to doubt `1.234`.
        if self.style.separator != ";" and (self.style.separator == "," or not shown & _COMMA):
            unsettled = unsettled.filter(pl.col("raw").str.contains(","))
        for first in unsettled.head(1).iter_rows(named=True):
            text = f"{quote(first['raw'])} could be {first['.']} or {first[',']}, and nothing tells which."
            raise TableError(self._remark(first, table, f"{text} Write it {_ADVICE}"))
        self.assumed[doubtful["column"].to_numpy()] = doubtful["mark"].replace(0, _POINT).to_numpy()
        plain = pl.when(pl.col("mark") == _COMMA).then(pl.coalesce(",", ".")).otherwise(pl.coalesce(".", ","))
        return found.with_columns(plain=plain)

    def _remark(self, found: dict, table: Table, text: str) -> Remark:
        return Remark(self.style.columns[found["column"]], found["cell"] % len(table.positions), text)

    def _note(self, found: pl.DataFrame, table: Table) -> None:
        for first in found.unique("column", keep="first", maintain_order=True).iter_rows(named=True):
            if first["column"] not in self.changed and len(self.changed) < _MOST_NOTES:
                text = f"numbers like {quote(first['raw'])} are read as {first['plain']}."
                table.note(self._remark(first, table, text))
            self.changed[first["column"]] = None

    def report(self, request: ReadRequest) -> None:
        if rest := [self.style.columns[column] for column in list(self.changed)[_MOST_NOTES:]]:
            request.note(f"decimal commas are likewise read in {listing(rest)}.")
