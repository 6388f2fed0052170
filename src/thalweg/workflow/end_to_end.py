"""The whole workflow in one call."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from thalweg._runtime.memory import allowing
from thalweg._runtime.polars_pool import require_polars
from thalweg._runtime.text import spell_size
from thalweg.matrices.storage import one_off
from thalweg.report import write_report
from thalweg.storage import all_or_none, save
from thalweg.tables import Table, TableModel
from thalweg.tables.frames import FrameView
from thalweg.tables.reading import Files
from thalweg.workflow.intake.reader import FileReader, read_if_it_fits
from thalweg.workflow.memory import SOLVERS_SHARE, available_for_rows, memory_limit
from thalweg.workflow.notes import OnNote
from thalweg.workflow.options import Options
from thalweg.workflow.outputs import check_outputs
from thalweg.workflow.preparation.dataset import prepare
from thalweg.workflow.training.steps import train

_FRAME = "the table"  # what messages call a data frame


def fit_table(
    data: Any,
    target: str | None = None,
    *,
    model: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    task: str | None = None,
    loss: str | None = None,
    linear: bool = False,
    interactions: str | None = None,
    monotone: Mapping[str, int] | None = None,
    alpha: float | None = None,
    l1_ratio: float = 0.0,
    kernel: str | None = None,
    drop: str | Sequence[str] = (),
    weight: str | None = None,
    log: str | Sequence[str] = (),
    order: Mapping[str, Sequence[Any]] | None = None,
    plain_target: bool = False,
    sheet: str | None = None,
    memory: float | str | None = None,
    scheduler: str | None = None,
    verbose: bool = False,
    on_note: Callable[[str], object] | None = None,
) -> TableModel:
    """What `thalweg fit` does: read a table, choose a model, score it on held-out rows and fit it to all.

    Parameters
    ----------
    data : path, or pandas or Polars data frame
        For a table in several files, a glob, a folder or a list of paths.
    target : str
        The column to predict. Only a LIBSVM file needs none.
    model, report : path, optional
        Where to save the model and its HTML report. By default nothing is written.
    task : "classify" or "regress", optional
    linear : bool
        Fit straight lines, in place of an additive model's curves and pairs. `alpha`, `l1_ratio`, `kernel`,
        a loss with a kink and a LIBSVM file rule out the additive model too.
    monotone : dict, optional
        For some columns, 1 if the prediction may only rise with them, or -1 if it may only fall.
    loss, interactions, alpha, l1_ratio, kernel, weight, plain_target, sheet
        As the command's options of these names.
    drop, log : a column, or several
        The columns to leave out, and those to take the logarithm of. `log` may name the target.
    order : dict, optional
        For some columns, their levels from lowest to highest.
    memory : bytes, or text such as "2GB", optional
        Files that need more are fitted in parts, through Dask. Default: half of the machine's memory.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then read the files and fit.
    verbose : bool
        Show a progress bar on stderr.
    on_note : function, optional
        Is given each of the model's `notes` as soon as it is known. `print` will do.

    Returns
    -------
    TableModel
        With `predict` and `predict_proba` for data frames, the held-out `scores`, and `notes` on every row
        that was skipped and every column that was left out or reinterpreted.

    Examples
    --------
    >>> table = pl.DataFrame({"size": range(40), "price": [f"£{500 + 25 * size:,}" for size in range(40)]})
    >>> fitted = fit_table(table, "price")
    >>> fitted.predict(pl.DataFrame({"size": [44]})).round().tolist(), fitted.scores["r2"] > 0.99
    ([1600.0], True)
    """
    require_polars()
    options = Options(
        target,
        task=task,
        loss=loss,
        linear=linear,
        interactions=interactions,
        monotone=monotone or {},
        alpha=alpha,
        l1_ratio=l1_ratio,
        kernel=kernel,
        drop=_names(drop),
        weight=weight,
        log=_names(log),
        order=order or {},
        log_target=False if plain_target else None,
        verbose=verbose,
        memory=memory_limit(memory),
    )
    files = Files.find(data) if _are_paths(data) else None
    check_outputs([path for path in (model, report) if path is not None], files.paths if files else [])
    notes: list[str] = []

    def notify(note: str) -> None:
        notes.append(note.removeprefix(files.source if files else _FRAME).lstrip(":, "))
        if on_note:
            on_note(note)

    with one_off(), allowing(SOLVERS_SHARE * available_for_rows(options.memory)):
        if files:
            fitted = _fit_files(FileReader(files, options, sheet), scheduler, notify)
        elif scheduler is None:
            fitted = _fit_in_memory(_as_table(data), options, notify)
        else:
            raise ValueError("a scheduler's workers read files. Give their paths in place of a data frame.")
    fitted.notes = notes
    _write(fitted, model, report)
    return fitted


def _fit_in_memory(table: Table, options: Options, notify: OnNote) -> TableModel:
    dataset = prepare(table, options)
    for note in table.notes:
        notify(note)
    return train(dataset)


def _fit_files(file_reader: FileReader, scheduler: str | None, notify: OnNote) -> TableModel:
    found = read_if_it_fits(file_reader) if scheduler is None else None
    if isinstance(found, Table):
        fitted, style = _fit_in_memory(found, file_reader.options, notify), found.style
    else:
        _require_dask(file_reader, scheduler)
        from thalweg.workflow.large.steps import fit_in_parts

        fitted, style = fit_in_parts(file_reader, found, scheduler, notify)
    fitted.source = Path(
        file_reader.files.source
    ).name  # a model may be passed on, so it keeps no folder's name
    fitted.style = replace(style, target=fitted.target)
    return fitted


def _require_dask(file_reader: FileReader, scheduler: str | None) -> None:
    if not find_spec("dask" if scheduler is None else "distributed"):
        too_large = (
            f"{file_reader.files.source} does not fit in {spell_size(file_reader.options.memory)} (--memory)"
        )
        need = f"{too_large}, and fitting in parts" if scheduler is None else "--scheduler"
        raise ValueError(f'{need} needs Dask. Install it with: pip install "thalweg[dask]"')


def _are_paths(data: Any) -> bool:
    listed = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(item, str | os.PathLike) for item in listed)


def _names(columns: Any) -> list[Any]:
    return [columns] if np.isscalar(columns) else [] if columns is None else list(columns)


def _as_table(data: Any) -> Table:
    frame = FrameView(data)
    return Table(_FRAME, pl.DataFrame(list(frame.columns(frame.names))), np.arange(frame.n_rows), "row")


def _write(fitted: TableModel, model: Any, report: Any) -> None:
    """Write the model and its report. Neither file is replaced until the other is ready."""
    with all_or_none():
        if report is not None:
            write_report(fitted, report)
        if model is not None:
            save(fitted, model)
