"""Predictions as CSV."""

import re
from typing import BinaryIO

import numpy as np
import polars as pl

from thalweg.cli.text import printable, tell

# What a spreadsheet would run: a leading = or @, or a sign followed by more than a plain number.
_FORMULA = re.compile(r"\s*([=@].|[+-](?![\d.]*$))")
_ROWS_AT_ONCE = 100_000


def write_predictions(
    file: BinaryIO, predictions: np.ndarray, classes: np.ndarray | None, probabilities: np.ndarray | None
) -> None:
    frame = pl.DataFrame({"prediction": predictions.tolist()})
    if classes is not None and frame["prediction"].dtype == pl.String:
        frame = frame.select(
            pl.col("prediction").replace({label: _inert(label) for label in classes.tolist()})
        )
    if classes is not None and probabilities is not None:
        names = [f"probability_{printable(label)}" for label in classes]
        frame = frame.hstack(pl.DataFrame(probabilities, schema=names, orient="row"))
    # Written by Python and not by Polars, so that a closed pipe or a full disk is the usual OSError.
    for number, rows in enumerate(frame.iter_slices(_ROWS_AT_ONCE)):
        file.write(rows.write_csv(include_header=number == 0).encode())


def _inert(label: str) -> str:
    text = printable(label)
    if not _FORMULA.match(text):
        return text
    tell(f"The label {text} is written as '{text}, so that a spreadsheet does not run it as a formula.")
    return f"'{text}"
