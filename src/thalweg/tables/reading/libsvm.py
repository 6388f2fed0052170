"""Files in LIBSVM format: a label, then `index:value` for each feature that is not zero."""

import io
import math
import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from thalweg.tables.messages import TableError, quote
from thalweg.tables.reading.request import ReadRequest
from thalweg.tables.reading.table import Style, Table

LABEL, FEATURES = "label", "features"
_STYLE = Style("libsvm", (LABEL, FEATURES), header=False, target=LABEL)
_LARGEST_INDEX = 2**31 - 1  # as in LIBSVM
_SAMPLE = 1 << 18  # characters
_NUMBER, _PAIR = r"[-+]?[\d.]+(e[-+]?\d+)?", r"(-?\d+|qid):[^\s:,;|]*"
# Two pairs, or one and the end of the line; or one after a space, which no other format has there.
_START = re.compile(rf"([^\s:;|]+\s+)?{_PAIR}(\s+{_PAIR}(\s|$)|$)|{_NUMBER} +\w+:[^\s:,;|]+ ")


def is_libsvm(text: str, expected: bool) -> bool:
    """Whether most lines, and the first, start as this format's do."""
    lines = [line.partition("#")[0].strip() for line in text[:_SAMPLE].split("\n")]
    lines = [line for line in lines if line]
    pairs = [bool(_START.match(line)) for line in lines]
    fits = [pair or bool(re.fullmatch(_NUMBER, line)) for line, pair in zip(lines, pairs, strict=True)]
    if expected:
        return any(pairs) or all(fits)
    return any(pairs) and 2 * sum(fits) >= len(fits) and (fits[0] or ":" in lines[0])


def read_libsvm(blocks: Iterable[tuple[str, bool]], request: ReadRequest) -> Iterator[Table]:
    """A `label`, which is null if a line has none, and a list of `features` for each line."""
    start = 1
    for text, _ in blocks:
        line = pl.col("line")
        lines = pl.DataFrame({"line": text.split("\n")[:-1]}).with_row_index("number", start)
        start += len(lines)
        lines = lines.with_columns(line.str.replace("#.*", "").str.strip_chars(" \t\v\f\ufeff"))
        lines = lines.filter(line != "").with_columns(bare=line.str.contains(r"^\S*:"))
        if len(lines):
            yield request.table(lines["number"].to_numpy().astype(int), _STYLE, _parse(lines))


def _parse(lines: pl.DataFrame) -> pl.DataFrame:
    from sklearn.datasets import load_svmlight_file  # slow to import

    labelled = pl.when("bare").then("0 " + pl.col("line")).otherwise("line")
    try:
        text = io.BytesIO(lines.select(labelled.str.join("\n")).item().encode())
        rows, labels = load_svmlight_file(text, zero_based=True, n_features=_LARGEST_INDEX + 1)
    except (ValueError, OverflowError):
        raise _find_fault(lines) from None
    if not (np.isfinite(rows.data).all() and np.isfinite(labels).all()):
        raise _find_fault(lines)
    pairs = pl.DataFrame({"index": rows.indices.astype(np.int32), "value": rows.data}).to_struct()
    frame = pl.DataFrame({LABEL: labels, "start": rows.indptr[:-1], "size": np.diff(rows.indptr)})
    return frame.select(
        pl.when(~lines["bare"]).then(LABEL).alias(LABEL),
        pl.lit(pairs.implode()).first().list.slice("start", "size").alias(FEATURES),
    )


def _find_fault(lines: pl.DataFrame) -> TableError:
    """scikit-learn's reader does not say where it failed."""
    for number, line, bare in lines.iter_rows():
        if fault := _fault(re.split(r"[ \t\v\f]+", line), bare):
            return TableError(f"line {number}: {fault}")
    return TableError(f"a line from {lines['number'][0]} on is not in LIBSVM format.")


def _fault(tokens: list[str], bare: bool) -> str | None:
    if not bare and not _is_finite(label := tokens.pop(0)):
        return f"the label {quote(label)} is not one finite number."
    previous = -1
    for token in tokens[bool(tokens and tokens[0].startswith("qid:")) :]:
        index, colon, value = token.partition(":")
        if not colon or not re.fullmatch(r"\+?[0-9]{1,99}", index):
            return f"{quote(token)} is not index:value with an index of 0 or more."
        if int(index) > _LARGEST_INDEX:
            return f"the index in {quote(token)} is above the limit of {_LARGEST_INDEX:,}."
        if int(index) <= previous:
            return f"{quote(token)} follows index {previous}. Indices must rise along a line, each once."
        if not _is_finite(value):
            return f"the value in {quote(token)} is not a finite number."
        previous = int(index)
    return None


def _is_finite(text: str) -> bool:
    try:
        return text.isascii() and math.isfinite(float(text))
    except ValueError:
        return False
