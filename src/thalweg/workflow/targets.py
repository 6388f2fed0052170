"""Reading the target and the weights."""

import numpy as np
import polars as pl

from thalweg.tables import Table, TableError, cells
from thalweg.tables.columns import Number
from thalweg.tables.messages import Remark, counted, listing, quote, suggestion

_FEW_NUMBERS = 10  # whole numbers with up to this many values, each repeated, are taken for class labels
_MOST_CLASSES = 1000
_ALWAYS_FEW_CLASSES = 20  # above this, classes must have two rows on average


def skip_missing_targets(table: Table, name: str, classes: np.ndarray | None = None) -> None:
    """Skip the rows with no target. `NA` or `None` may be a label, and the model or the file says which."""
    values = table.frame[name]
    cells.check_plain(values)
    missing = cells.is_missing(values)
    markers = cells.levels(values.filter(missing)).drop_nulls("key")
    if len(markers) and (classes is not None or not Number.recognises(values)):
        if classes is None:
            labels = _markers_that_are_labels(table, name, markers)
        else:
            labels = pl.Series(classes.tolist())
        missing &= cells.positions(values, labels).is_null()
    if missing.all():
        raise TableError(f"column {quote(name)} is empty.")
    spelt = cells.levels(values.filter(missing))["spelling"].drop_nulls()
    reason = f" or holds {listing(spelt)}" if len(spelt) else ""
    table.skip(missing.to_numpy(), f"where {quote(name)} is empty{reason}")


def _markers_that_are_labels(table: Table, name: str, markers: pl.DataFrame) -> pl.Series:
    among_numbers: set[str] = set()
    for column in (column for column in table.frame if column.dtype == pl.String and column.name != name):
        parsed = cells.numbers(column)
        if parsed.count() and Number.recognises(column):
            among_numbers.update(cells.keys(column.filter(parsed.is_null()).unique()).drop_nulls())
    labels = markers.filter(~pl.col("key").is_in(list(among_numbers)))["spelling"]
    if len(labels):
        table.note(f"{listing(labels)} in column {quote(name)} is read as a class, not as a missing value.")
    return labels


def infer_task(values: pl.Series) -> tuple[str, str]:
    """The task that a target calls for, and why."""
    if not Number.recognises(values) or cells.numbers(values).count() == 0:
        return "classify", "holds labels"
    distinct = cells.numbers(values).drop_nulls().unique()
    few = len(distinct) <= _FEW_NUMBERS and 3 * len(distinct) <= len(values)
    if (distinct == distinct.round()).all() and (len(distinct) == 2 or (few and len(distinct) > 1)):
        return "classify", f"holds only {len(distinct)} different whole numbers"
    return "regress", "holds numbers"


def finite_numbers(values: pl.Series, *, negative: str = "") -> np.ndarray:
    """Every cell as a number. If `negative` is given, it is the reason to refuse numbers below 0."""
    cells.check_plain(values)
    parsed = cells.numbers(values).to_numpy()
    for row in np.flatnonzero(~np.isfinite(parsed))[:1].tolist():
        found = "an empty cell" if values[row] is None else quote(values[row])
        raise TableError(Remark(values.name, row, f"{found} is not a finite number."))
    for row in np.flatnonzero(parsed < 0)[:1].tolist() if negative else ():
        raise TableError(Remark(values.name, row, f"{quote(values[row])} is negative, but {negative}."))
    return parsed


def positive_weights(table: Table, name: str | None) -> np.ndarray | None:
    """The weights, after skipping the rows that have none."""
    if name is None:
        return None
    weights = finite_numbers(table.column(name), negative="a weight must be 0 or more")
    if not weights.any():
        raise TableError(f"every weight in column {quote(name)} is 0.")
    table.skip(weights == 0, "with weight 0")
    return weights[weights > 0]


def find_classes(table: Table, name: str) -> np.ndarray:
    """The sorted labels. They are booleans or whole numbers if the file has those, and text otherwise."""
    values = table.frame[name]
    found = cells.levels(values)
    if len(found) == 1:
        label = quote(found["spelling"][0])
        raise TableError(f"column {quote(name)} has a single class, {label}. It takes two to classify.")
    if len(found) > min(_MOST_CLASSES, max(_ALWAYS_FEW_CLASSES, len(values) / 2)):
        raise TableError(
            f"column {quote(name)} has {len(found):,} different values in {len(values):,} rows, such as "
            f"{listing(found['spelling'][:3])}: too many for classes. A quantity must be plain numbers."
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
        table.note(f"in column {quote(name)}, {listing(sorted(others))} joins the class that is spelt alike.")
    return np.array(found.sort("key")["spelling"].to_list(), dtype=object)


def class_numbers(values: pl.Series, classes: np.ndarray) -> np.ndarray:
    """Each row's place in `classes`. A label that is not there would falsify any score, so it is an error."""
    known = pl.Series(classes.tolist())
    places = cells.positions(values, known)
    if known.dtype.is_numeric():
        places = places.fill_null(cells.positions(cells.numbers(values), known))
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
