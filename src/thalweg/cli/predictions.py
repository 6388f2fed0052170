"""Predictions and clusters as CSV."""

import re
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from thalweg._runtime.text import printable
from thalweg.cli.text import tell
from thalweg.storage import replacing
from thalweg.tables.explanations import distinct
from thalweg.workflow.predicting import Answers

# What a spreadsheet would run: a leading = or @, or a sign followed by more than a plain number.
_FORMULA = re.compile(r"\s*([=@].|[+-](?![\d.]*$))")


def write_predictions(output: Path | None, classes: np.ndarray | None, batches: Iterable[Answers]) -> None:
    inert = cache(_inert)  # so that it speaks of a text once

    def as_frame(answers: Answers) -> pl.DataFrame:
        predictions, probabilities, interval, explanation = answers
        columns = [pl.Series("prediction", predictions if classes is None else predictions.tolist())]
        if classes is not None and probabilities is not None:
            names = [f"probability_{printable(label)}" for label in classes]
            columns += map(pl.Series, names, probabilities.T)
        if interval is not None:
            columns += map(pl.Series, interval._fields, interval)
        if explanation is not None:
            columns += explanation.get_columns()
        named: dict[str, pl.Series] = {}
        for column in columns:
            if column.dtype == pl.String:
                labels = column.unique(maintain_order=True)
                column = column.replace({label: inert(label, "label") for label in labels})
            named[distinct(inert(column.name, "name"), named)] = column
        return pl.DataFrame(named)

    _write(output, map(as_frame, batches))


def write_clusters(output: Path | None, labels: np.ndarray) -> None:
    _write(output, [pl.DataFrame({"cluster": labels})])


def _write(output: Path | None, frames: Iterable[pl.DataFrame]) -> None:
    # Written by Python and not by Polars, so that a closed pipe or a full disk is the usual OSError.
    with replacing(output) if output else nullcontext(sys.stdout.buffer) as file:
        for number, frame in enumerate(frames):
            file.write(frame.write_csv(include_header=number == 0).encode())
            file.flush()


def _inert(label: str, kind: str) -> str:
    text = printable(label)
    if not _FORMULA.match(text):
        return text
    tell(f"The {kind} {text} is written as '{text}, so that a spreadsheet does not run it as a formula.")
    return f"'{text}"
