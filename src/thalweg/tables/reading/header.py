"""Finding where a table starts, and what its columns are called."""

from collections import Counter
from dataclasses import dataclass
from statistics import median_high

import numpy as np
import polars as pl

from thalweg.tables.cells import may_be_filled
from thalweg.tables.messages import TableError, counted, listing, quote, skipped
from thalweg.tables.names import literal
from thalweg.tables.reading.numerals import are_numbers
from thalweg.tables.reading.records import Records
from thalweg.tables.reading.request import ReadRequest, folded

_SAMPLE = 100  # records that show what a row of the table looks like
_PREVIEW = 200  # columns that show whether the first row is data
_LONG_RUN = 10  # so many numbers are not in order by chance


@dataclass
class Header:
    names: list[str]  # of the columns that have a name or values
    places: np.ndarray  # of those columns in a record
    cells: list[str | None] | None  # as written above them; None if the file has no header
    line: int
    width: int  # the most fields in use that a record may have
    extent: int  # the fewest that a complete one has


def find_header(records: Records, request: ReadRequest) -> tuple[Header, Records]:
    """The header, and the records that follow it."""
    filled = np.flatnonzero(records.extents)
    sample = records[filled[:_SAMPLE]]
    known = _known_header(sample, request)
    first = _first_wide(sample) if known is None else known
    preview = _Preview(sample[first:])
    present = known is not None or _is_header(sample[first:], preview, request)
    while not present and first and sample.widths[first - 1] == sample.widths[first]:
        if not are_numbers(pl.Series(sample.row(first - 1), dtype=pl.String)).any():
            break
        first -= 1  # a row of data whose last cells are empty
    line = int(sample.lines[first])
    if first:
        role = "header" if present else "first row"
        request.note(f"took {request.unit} {line} as the {role} and skipped the text above it.")
    body = records[filled[first] + present :]
    if present and preview.has_units():
        request.note(skipped(1, "of units", f"{request.unit} {sample.lines[first + 1]}"))
        body = records[filled[first + 1] + 1 :]

    extents = body.extents[body.extents > 0]
    usual = int(np.median(extents)) if len(extents) else 0
    extent = int(sample.extents[first])
    width = int(min(sample.widths[first], max(extent, usual) if present else extents.max()))
    cells: list[str | None] = sample.row(first)[:width] if present else [None] * width
    if not present and request.like and sample.widths[first] <= len(request.like.columns):
        cells = [None] * int(sample.widths[first])  # an empty column still holds its place
    places = np.arange(len(cells))
    if present or not request.like or len(cells) > len(request.like.columns):
        places = _used_places(cells, body)
    written = [cells[place] for place in places]
    if present and (known is not None or not request.like or request.like.header):
        names = _names_from(cells, places)
    else:
        names = _names_by_place(len(places), present, request)
    return Header(names, places, written if present else None, line, len(cells), extent), body


def _known_header(sample: Records, request: ReadRequest) -> int | None:
    """The first record that has most of the names that training had."""
    names = set(map(folded, request.like.columns[:_PREVIEW])) if request.like else set()
    for number in range(len(sample) if names else 0):
        if 2 * len(names & {folded(cell) for cell in sample.row(number)[: 2 * _PREVIEW] if cell}) > len(
            names
        ):
            return number
    return None


def _first_wide(sample: Records) -> int:
    """The first record that is as wide as the data. Titles, comments and group names are narrower."""
    rows = [
        sample.fields.slice(start, size) for start, size in zip(sample.starts, sample.widths, strict=True)
    ]
    counts, extents = [row.count() for row in rows], sample.extents.tolist()
    extent, count = (median_high(sizes[len(rows) // 2 :]) for sizes in (extents, counts))
    wide = [i for i in range(len(rows)) if extents[i] >= extent and 2 * counts[i] >= count]
    first = wide[0] if wide else 0
    # A header that lacks a name or two must not be taken for a title, and a row of data for the header.
    if first and 2 * counts[first - 1] >= count and are_numbers(rows[first]).any():
        return first - 1
    return first


class _Preview:
    """What the first records hold. Each array has the shape (columns, records)."""

    def __init__(self, sample: Records) -> None:
        width = int(sample.widths[0])
        cells = sample.columns(np.unique(np.r_[: min(width, _PREVIEW), width - 1]))
        self.texts = cells.to_numpy().reshape(-1, len(sample))
        self.numbers = are_numbers(cells).reshape(-1, len(sample))
        self.words = may_be_filled(cells).reshape(-1, len(sample)) & ~self.numbers
        self.below = (self.texts != self.texts[:, :1]).any(axis=0)  # all but the first, and repeats of it

    def numeric(self, records: np.ndarray | slice) -> np.ndarray:
        """Which columns are mostly numbers in these records."""
        return self.numbers[:, records].sum(axis=1) > self.words[:, records].sum(axis=1)

    def has_units(self) -> bool:
        """Whether the second record has words above numbers, and nothing else to make it a row of data."""
        if len(self.below) < 4 or not self.below[1] or self.numbers[:, 1].any():
            return False
        numeric = self.numeric(slice(2, None)) & ~self.words[:, 2:].any(axis=1)
        units = set(self.texts[numeric & self.words[:, 1], 1])
        return len(units) > self.words[~numeric, 1].any()


def _is_header(sample: Records, preview: _Preview, request: ReadRequest) -> bool:
    """Whether the first record differs from those below it as names do from values."""
    texts, words, below = preview.texts, preview.words[:, 0], preview.below
    numeric, recurs = preview.numeric(below), (texts[:, below] == texts[:, :1]).any(axis=1)
    if (numeric & words & ~recurs).any():
        return True
    if request.target and folded(request.target) in {folded(cell) for cell in sample.row(0) if cell}:
        return True
    if (above := preview.numbers[:, 0] & (numeric | ~below.any())).any():
        rows = texts[above].T
        if request.like or not below.any() or not _is_scale(rows[0]) or _is_scale(rows[below][0]):
            return False
        request.note(f"took {request.unit} {sample.lines[0]} as the header, since its numbers run in order.")
        return True
    if 2 * (recurs & words).sum() > words.sum():
        return False
    return not request.like or request.like.header


def _is_scale(cells: np.ndarray) -> bool:
    """Whether the cells could name columns, as 0, 1, 2, years or wavelengths do."""
    values = pl.Series(cells.tolist(), dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
    if len(values) < 2 or not np.isfinite(values).all() or np.abs(values).max() > 1e9:
        return False
    steps = np.diff(values)
    years = ((values >= 1900) & (values <= 2100) & (values % 1 == 0)).all()
    counting = len(values) > 2 and values[0] in (0, 1) and (steps == 1).all()
    return bool(((steps > 0).all() or (steps < 0).all()) and (years or counting or len(values) >= _LONG_RUN))


def _used_places(cells: list[str | None], body: Records) -> np.ndarray:
    used = np.array([cell is not None for cell in cells])
    if not used.all() and len(body):
        filled = body.fields.is_not_null().arg_true().to_numpy()
        filled = filled[filled >= body.starts[0]]
        rows = np.searchsorted(body.starts, filled, side="right") - 1
        places = filled - body.starts[rows]
        if body.extents.max() > 1:  # a remark in the margin makes no column
            places = places[body.extents[rows] > 1]
        used[places[places < len(used)]] = True
    return np.flatnonzero(used)


def _names_from(cells: list[str | None], places: np.ndarray) -> list[str]:
    # pandas' name for a column without one, so that its frames match
    names = {place: literal(cells[place] or f"Unnamed: {place}") for place in places.tolist()}
    for name, uses in Counter(names.values()).items():
        if uses > 1:
            shared = " and ".join([str(place + 1) for place, other in names.items() if other == name][:6])
            raise TableError(f"columns {shared} share the name {quote(name)}. Give each its own name.")
    return list(names.values())


def _names_by_place(count: int, header: bool, request: ReadRequest) -> list[str]:
    lack = "training had no header" if header else "there is no header"
    if not request.like:
        request.note(f"{lack}, so the columns are called column_1 to column_{count}.")
        return [f"column_{place + 1}" for place in range(count)]
    names, target = list(request.like.columns), request.like.target
    if count == len(names) - 1 and target in names:
        names.remove(target)
    if count != len(names):
        either = f", or {len(names) - 1} without {quote(target)}" if target in names else ""
        raise TableError(
            f"{lack}, so columns are matched by position. But there {'is' if count == 1 else 'are'} "
            f"{counted(count, 'column')}, and training had {len(names)}{either}. Add a header with the names "
            f"{listing(names)}."
        )
    if header or request.like.header or count < len(request.like.columns):
        request.note(f"{lack}, so the columns are taken to be {listing(names)}, in that order.")
    return names
