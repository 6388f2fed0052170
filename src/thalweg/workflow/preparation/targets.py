"""Reading the target and the weights."""

import numpy as np
import polars as pl

from thalweg.tables import Table, TableError, cells
from thalweg.tables.codes import find_gap_code, look_like_codes
from thalweg.tables.columns.flag import WORDS
from thalweg.tables.messages import Remark, counted, listing, quote, suggestion
from thalweg.tables.quantities import Notation

FEW_NUMBERS = 10  # whole numbers with up to this many values, each repeated, are taken for class labels
MOST_CLASSES = 1000
_ALWAYS_FEW_CLASSES = 20  # above this, classes must have two rows on average


def skip_missing_targets(table: Table, name: str, classes: np.ndarray | None = None) -> None:
    """Skip the rows with no target. `NA` or `None` may be a label, and the model or the file says which."""
    values = table.frame[name]
    cells.check_plain(values)
    missing = cells.is_missing(values)
    markers = cells.levels(values.filter(missing)).drop_nulls("key")
    if len(markers) and (classes is not None or not Notation.find(values)):
        if classes is None:
            labels = _markers_that_are_labels(table, name, markers)
        else:
            labels = pl.Series(classes.tolist())
        missing &= cells.positions(values, labels).is_null()
    spelt = cells.levels(values.filter(missing))["spelling"].drop_nulls()
    reason = f" or holds {listing(spelt)}" if len(spelt) else ""
    table.skip(missing.to_numpy(), f"where {quote(name)} is empty{reason}")


def _markers_that_are_labels(table: Table, name: str, markers: pl.DataFrame) -> pl.Series:
    among_numbers: set[str] = set()
    for column in (column for column in table.frame if column.dtype == pl.String and column.name != name):
        if (notation := Notation.find(column)) and (parsed := notation.numbers(column)).count():
            among_numbers.update(cells.keys(column.filter(parsed.is_null()).unique()).drop_nulls())
    labels = markers.filter(~pl.col("key").is_in(list(among_numbers)))["spelling"]
    if len(labels):
        table.note(f"{listing(labels)} in column {quote(name)} is read as a class, not as a missing value.")
    return labels


def infer_task(table: Table, name: str) -> str:
    """The task that a target calls for, with a note where it is not evident."""
    values = table.frame[name]
    notation = Notation.find(values)
    if notation is None or not len(distinct := notation.numbers(values).drop_nulls().unique()):
        return "classify"
    # LIBSVM format has no other way to write labels than to number them.
    numbered = table.style.format == "libsvm" and distinct.is_between(0, len(distinct)).all()
    numbered = numbered or look_like_codes(values)
    few = len(distinct) <= (MOST_CLASSES if numbered else FEW_NUMBERS) and 3 * len(distinct) <= len(values)
    if (distinct != distinct.round()).any() or not (len(distinct) == 2 or (few and len(distinct) > 1)):
        return "regress"
    if not distinct.is_between(-1, 1).all() or len(distinct) > 2:
        table.note(
            f"column {quote(name)} holds only {len(distinct)} different whole numbers, so they are taken for "
            "classes. Use --task regress to predict a quantity."
        )
    return "classify"


def find_notation(table: Table, name: str) -> Notation:
    """How the numbers of a target are written."""
    notation = Notation.find(table.frame[name]) or Notation()
    if len(notation.units) > 1:
        raise TableError(
            f"column {quote(name)} mixes the units {listing(notation.units)}. Convert it to one of them."
        )
    if notation.note:
        table.note(f"in column {quote(name)}, {notation.note}.")
    return notation


def usable_weights(
    table: Table, target: str, notation: Notation | None, name: str | None, vetted: bool = False
) -> np.ndarray | None:
    """The weights, after skipping the rows that have none, or have `POA` or -999 for a quantity."""
    if notation:
        values = table.frame[target]
        words = notation.numbers(values).is_null().to_numpy()
        if not vetted and 2 * words.sum() > len(words):  # another column altogether
            refuse(values, words, "is not a number" + f" in {notation.units[0]}" * bool(notation.units[0]))
        spelt = listing(values.filter(words).unique(maintain_order=True), most=3)
        table.skip(words, f"where {quote(target)} is not a number but {spelt}")
        if notation == Notation() and (code := find_gap_code(values := table.frame[target])):
            table.skip(cells.floats(values) == code, f"where {quote(target)} has the gap code {code:g}")
    if name is None:
        return None
    values = table.column(name)
    weights = read_target(values, None, Notation.find(values))
    refuse(values, weights < 0, "is negative, but a weight must be 0 or more")
    table.skip(weights == 0, "with weight 0")
    return weights[weights > 0]


def read_target(values: pl.Series, classes: np.ndarray | None, notation: Notation | None) -> np.ndarray:
    """Each row's place in `classes`; without classes, its number."""
    if classes is not None:
        return _class_numbers(values, classes)
    cells.check_plain(values)
    numbers = (notation or Notation()).numbers(values).to_numpy()
    refuse(values, ~np.isfinite(numbers), "is not a finite number")
    return numbers


def refuse(values: pl.Series, bad: np.ndarray, why: str) -> None:
    """Raise an error that quotes the first bad cell, if there is one."""
    for row in np.flatnonzero(bad)[:1].tolist():
        found = "an empty cell" if values[row] is None else quote(values[row])
        raise TableError(Remark(values.name, row, f"{found} {why}."))


def find_classes(table: Table, name: str) -> np.ndarray:
    """The sorted labels. They are booleans or whole numbers if the file has those, and text otherwise."""
    values = table.frame[name]
    found = cells.levels(values)
    if not (truth := _truth(found["spelling"])).has_nulls():  # `Y` is `yes`
        found = found.with_columns(pl.col("rows").sum().over(truth)).filter(truth.is_first_distinct())
    if len(found) == 1:
        raise TableError(
            f"column {quote(name)} has a single class, {quote(found['spelling'][0])}. It takes two to "
            "classify, and an empty cell is no class."
        )
    if len(found) > min(MOST_CLASSES, max(_ALWAYS_FEW_CLASSES, len(values) / 2)):
        raise TableError(
            f"column {quote(name)} has {len(found):,} different values in {len(values):,} rows, such as "
            f"{listing(found['spelling'][:3])}: too many for classes, and not numbers in one unit."
        )
    if len(lone := found.filter(pl.col("rows") == 1)["spelling"]):
        table.note(
            f"column {quote(name)} has {counted(len(lone), 'class')} with a single row: {listing(lone)}."
        )

    whole = found["key"].cast(pl.Int64, strict=False)
    if (whole.cast(pl.String) == found["key"].str.strip_prefix("+")).fill_null(False).all():
        return whole.unique().sort().to_numpy()
    if values.dtype == pl.Boolean:
        return np.array([False, True])
    if len(others := set(cells.spellings(values.unique())) - set(found["spelling"])):
        table.note(
            f"in column {quote(name)}, other spellings of a class count as it: {listing(sorted(others))}."
        )
    return np.array(found.sort("key")["spelling"].to_list(), dtype=object)


def _truth(labels: pl.Series) -> pl.Series:
    return cells.keys(labels).replace_strict(WORDS, default=None)


def _class_numbers(values: pl.Series, classes: np.ndarray) -> np.ndarray:
    """Each row's place in `classes`. A label that is not there would falsify any score, so it is an error."""
    known = pl.Series(classes.tolist())
    places = cells.positions(values, known)
    if known.dtype.is_numeric():
        places = places.fill_null(cells.positions(cells.numbers(values), known))
    elif places.has_nulls() and len(known) == 2 and set(truth := _truth(known)) == {0, 1}:
        places = places.fill_null(cells.positions(_truth(values), truth))
    if places.has_nulls():
        unknown = cells.levels(values.filter(places.is_null()))["spelling"]
        names = [str(label) for label in classes]
        text = (
            f"the model does not know the label{'s' * (len(unknown) > 1)} {listing(unknown)} "
            f"({counted(places.null_count(), 'row')}). Its classes are {listing(names)}."
        )
        hint = suggestion(unknown[0], names) if len(unknown) == 1 else ""
        raise TableError(Remark(values.name, places.is_null().arg_true()[0], text + hint))
    return places.to_numpy()
