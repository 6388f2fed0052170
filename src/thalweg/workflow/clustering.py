"""Dividing the rows of a table into clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from thalweg.estimators import KernelKMeans
from thalweg.report.description import kernel_name
from thalweg.tables import Table, TableError
from thalweg.tables.messages import counted
from thalweg.tables.sequences import evident_sequences
from thalweg.workflow.options import STRING_KERNELS, check_kernel_name
from thalweg.workflow.preparation.features import learn_encoding
from thalweg.workflow.preparation.kernel_plan import plan_kernel

_EXACT_ROWS = 11_000  # their Gram matrix fits in the default memory
_CENTERS = 1000


def prepare_clusters(
    table: Table, clusters: int, kernel: str | None = None, drop: Sequence[str] = ()
) -> tuple[KernelKMeans, Any]:
    """An estimator, and the objects to fit it to. Whatever was decided goes to `table.notes`."""
    check_kernel_name(kernel)
    if clusters < 1:
        raise ValueError(f"--clusters must be 1 or more, not {clusters}.")
    with table.locating_errors():
        if clusters > table.frame.height:
            raise TableError(f"{counted(table.frame.height, 'row')} cannot make {clusters:,} clusters.")
        dropped = {table.column(name).name for name in drop}
        inputs = table.frame.select(column for column in table.frame if column.name not in dropped)
        if inputs.width == 0:
            raise TableError("there is no column to cluster by.")
        kernel = kernel or ("spectrum" if evident_sequences(inputs) else "gaussian")
        objects = learn_encoding(table, inputs, kernel in STRING_KERNELS).features
    plan = plan_kernel(table, kernel, objects, _EXACT_ROWS, _CENTERS)
    # The default kernel is the Gaussian, with a width that suits the clusters.
    return KernelKMeans(
        clusters, None if kernel == "gaussian" else plan.kernel, centers=plan.centers
    ), objects


def describe_clusters(model: KernelKMeans) -> str:
    sizes = np.bincount(model.labels_)
    found = f"{counted(len(sizes), 'cluster')} of {sizes.min():,} to {sizes.max():,} rows"
    return f"Found {found}, with the kernel {kernel_name(model.kernel_)}."
