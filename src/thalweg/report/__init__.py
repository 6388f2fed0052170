"""A model in its user's terms: what each column does to it, and a page that says so."""

import os

from thalweg._runtime.files import replacing
from thalweg.report.description import columns, describe, settings
from thalweg.report.effects import strongest_effects
from thalweg.tables import TableModel

__all__ = ["columns", "describe", "render_report", "settings", "strongest_effects", "write_report"]


def render_report(model: TableModel) -> str:
    """The report on a model from `fit_table`, as one self-contained page of HTML."""
    if not isinstance(model, TableModel):
        raise TypeError(
            f"A report needs a model from fit_table or `thalweg fit`, not a {type(model).__name__}."
        )
    from thalweg.report.page import render  # Matplotlib is slow to import, and the terminal does without

    return render(model)


def write_report(model: TableModel, path: str | os.PathLike[str]) -> None:
    """Write the report on a model from `fit_table`. If that fails, an existing file stays as it was."""
    page = render_report(model).encode()
    with replacing(path) as file:
        file.write(page)
