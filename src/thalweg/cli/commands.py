"""The commands and their arguments. Each imports what it needs when it runs, so that `--help` is instant."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from thalweg import __version__
from thalweg.cli.arguments import (
    KERNELS,
    AsJson,
    DataFile,
    DataFiles,
    Dropped,
    Interactions,
    ModelFile,
    OutputFile,
    ReportFile,
    Sheet,
    Task,
    default_model_path,
    parse_monotone,
    parse_orders,
)
from thalweg.cli.text import tell

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"thalweg {__version__}")
        raise typer.Exit


@app.callback()
def thalweg(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """From a table to an accurate, readable model, with nothing to tune and a proof of optimality."""


@app.command()
def fit(
    data: DataFiles,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to predict. A LIBSVM file needs none.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FILE", help="Where to save the model. Default: named after DATA.")
    ] = None,
    report: ReportFile = None,
    task: Annotated[Task | None, Option(help="Default: inferred from the target.")] = None,
    loss: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Such as huber or poisson. Default: logistic (hinge with a kernel) or squared.",
        ),
    ] = None,
    linear: Annotated[
        bool, Option("--linear", help="Fit straight lines. Default: curves, and a few pairs of columns.")
    ] = False,
    interactions: Annotated[
        Interactions | None,
        Option(help="How columns may act together. Default: pairs, chosen from the data."),
    ] = None,
    increasing: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="The prediction may only rise with this column. Repeat for more."),
    ] = None,
    decreasing: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="The prediction may only fall with this column. Repeat for more."),
    ] = None,
    alpha: Annotated[
        float | None,
        Option(metavar="NUMBER", help="Strength of the penalty; implies --linear. Default: cross-validated."),
    ] = None,
    l1_ratio: Annotated[
        float,
        Option(metavar="NUMBER", help="From 0 (L2) to 1 (L1, which drops features); implies --linear."),
    ] = 0.0,
    kernel: Annotated[str | None, Option(metavar="NAME", help=f"Fit a kernel model: {KERNELS}")] = None,
    drop: Dropped = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="A column of row weights.")] = None,
    log: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Take the logarithm of a column or of the target. Repeat for more."),
    ] = None,
    order: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=A,B,C", help="A column's levels, from lowest to highest. Repeat for more."),
    ] = None,
    plain_target: Annotated[
        bool, Option("--plain-target", help="Never model the target's logarithm, even if it predicts better.")
    ] = False,
    sheet: Sheet = None,
    memory: Annotated[
        str | None,
        Option(
            metavar="SIZE", help="Such as 2GB. Larger data is fitted in parts. Default: half of all memory."
        ),
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Read and fit on the workers of this Dask scheduler.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a model, score it on held-out rows and save it."""
    levels, path = parse_orders(order or ()), model or default_model_path(data)
    monotone = parse_monotone(increasing or (), decreasing or ())
    from thalweg import workflow
    from thalweg.cli import display

    fitted = workflow.fit_table(
        data,
        target,
        model=path,
        report=report,
        task=task and task.value,
        loss=loss,
        linear=linear,
        interactions=interactions and interactions.value,
        monotone=monotone,
        alpha=alpha,
        l1_ratio=l1_ratio,
        kernel=kernel,
        drop=drop or (),
        weight=weight,
        log=log or (),
        order=levels,
        plain_target=plain_target,
        sheet=sheet,
        memory=memory,
        scheduler=scheduler,
        verbose=sys.stderr.isatty(),
        on_note=tell,
    )
    if as_json:
        display.print_json(display.summary(fitted) | {"model": str(path)})
    else:
        display.print_model(fitted)
    tell(f"Saved the model to {path}" + (f" and the report to {report}" if report else ""))


@app.command()
def predict(
    model: ModelFile,
    data: DataFiles,
    output: OutputFile = None,
    proba: Annotated[bool, Option("--proba", help="Add the probability of each class.")] = False,
    interval: Annotated[
        float | None,
        Option(metavar="LEVEL", help="Such as 0.9. Add a range that holds this share of the true values."),
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Add each term's part in the prediction.")] = False,
    sheet: Sheet = None,
) -> None:
    """Write a prediction for each row, as CSV."""
    from thalweg import workflow
    from thalweg.cli.predictions import write_predictions

    files = workflow.Files.find(data)
    workflow.check_outputs([output or workflow.STDOUT], [model, *files.paths])
    fitted = workflow.load_model(model)
    batches = workflow.batches_for(fitted, files, sheet, explain=explain)
    write_predictions(
        output, fitted.classes_, workflow.predict(fitted, batches, tell, proba, interval, explain)
    )


@app.command()
def evaluate(
    model: ModelFile,
    data: DataFiles,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The true values. Default: the model's target.")
    ] = None,
    sheet: Sheet = None,
    as_json: AsJson = False,
) -> None:
    """Score a model on rows whose target is known."""
    from thalweg import workflow
    from thalweg.cli import display

    fitted, files = workflow.load_model(model), workflow.Files.find(data)
    batches = workflow.batches_for(fitted, files, sheet, also=[target or fitted.target, fitted.weight])
    scores = workflow.evaluate(fitted, batches, tell, target)
    (display.print_json if as_json else display.print_scores)(scores)


@app.command()
def show(model: ModelFile, report: ReportFile = None) -> None:
    """Describe a saved model."""
    from thalweg import workflow
    from thalweg.cli import display
    from thalweg.report import write_report

    workflow.check_outputs([report] if report else [], [model])
    fitted = workflow.load_model(model)
    if report:
        write_report(fitted, report)
    display.print_model(fitted, in_full=True)


@app.command()
def cluster(
    data: DataFile,
    clusters: Annotated[int, Option(metavar="NUMBER", help="How many clusters to find.")],
    kernel: Annotated[
        str | None, Option(metavar="NAME", help=f"One of {KERNELS} Default: gaussian or spectrum.")
    ] = None,
    drop: Dropped = None,
    output: OutputFile = None,
    sheet: Sheet = None,
) -> None:
    """Write a cluster for each row, as CSV."""
    from thalweg import tables, workflow
    from thalweg.cli.predictions import write_clusters

    workflow.check_outputs([output or workflow.STDOUT], [data])
    table = tables.read_table(data, sheet=sheet)
    model, objects = workflow.prepare_clusters(table, clusters, kernel, drop or ())
    tell(*table.notes)
    labels = model.fit_predict(objects)
    write_clusters(output, labels)
    tell(workflow.describe_clusters(model))
