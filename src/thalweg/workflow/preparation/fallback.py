"""The tables that get a linear model although no option asks for one."""

from dataclasses import replace

import numpy as np
import polars as pl

from thalweg.tables import Table
from thalweg.tables.messages import counted
from thalweg.workflow.options import Options

_MOST_CURVES = 2000  # columns × scores of a row; each is tuned in turn, in every fold


def linear_where_needed(
    table: Table, inputs: pl.DataFrame, classes: np.ndarray | None, options: Options
) -> Options:
    """The options, with `linear` set where the table does not suit an additive model."""
    if not options.additive:
        return options
    if table.style.format == "libsvm":
        options.refuse_additive_options("a LIBSVM file gets a linear one")
        return replace(options, linear=True)
    n_scores = 1 if classes is None or len(classes) == 2 else len(classes)
    insisted = options.interactions is not None or options.monotone
    if inputs.width * n_scores <= _MOST_CURVES or insisted:
        return options
    size = counted(inputs.width, "column") + f" and {n_scores:,} classes" * (n_scores > 1)
    table.note(
        f"the model is linear, since curves for {size} would take long. For curves, add --interactions none."
    )
    return replace(options, linear=True)
