"""The tables that get a linear model although no option asks for one."""

from dataclasses import replace

import numpy as np
import polars as pl

from thalweg.tables import Table, TableEncoder
from thalweg.tables.messages import counted
from thalweg.workflow.options import Options

_MOST_CURVES = 1000  # columns × scores of a row; each is tuned in turn, in every fold


def linear_where_needed(
    table: Table, inputs: pl.DataFrame, classes: np.ndarray | None, options: Options
) -> Options:
    """The options, with `linear` set where the table does not suit an additive model."""
    if not options.additive:
        return options
    if table.style.format == "libsvm":
        options.refuse_additive_options("a LIBSVM file gets a linear one")
        return replace(options, linear=True)
    if options.interactions is not None or options.monotone:
        return options
    if not (options.log or options.order) and all(map(_gives_only_words, inputs)):
        return replace(options, linear=True)  # the same model, found sooner
    n_scores = 1 if classes is None or len(classes) == 2 else len(classes)
    if inputs.width * n_scores <= _MOST_CURVES:
        return options
    size = counted(inputs.width, "column") + f" and {n_scores:,} classes" * (n_scores > 1)
    table.note(
        f"the model is linear, since curves for {size} would take long. For curves, add --interactions none."
    )
    return replace(options, linear=True)


def _gives_only_words(values: pl.Series) -> bool:
    """Whether the column is free text, or is left out."""
    return all(column.kind == "text" for column in TableEncoder().plan(values.to_frame()).columns)
