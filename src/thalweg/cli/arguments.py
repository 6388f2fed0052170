"""The arguments that commands share, and those that need parsing."""

import csv
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


class Task(StrEnum):
    classify = "classify"
    regress = "regress"


class Interactions(StrEnum):
    none = "none"
    pairs = "pairs"
    all = "all"


def _named_as_csv(path: Path | None) -> Path | None:
    if path and path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".json", ".gz"):
        raise BadParameter(f"the output is plain CSV, which cannot be opened as {path.suffix}. Use .csv.")
    return path


KERNELS = (
    "gaussian, laplacian, polynomial or linear; for sequences, spectrum, mismatch, gapped or subsequence."
)

DataFile = Annotated[
    Path, Argument(metavar="DATA", help="A CSV, TSV, xlsx, Parquet or LIBSVM file, or - for standard input.")
]
DataFiles = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help="A CSV, TSV, xlsx, Parquet or LIBSVM file, or - for standard input. For a table in several "
        "files: their names, a folder, or a glob such as 'parts/*.csv'.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file from `thalweg fit`.")]
Dropped = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column to leave out. Repeat for more.")
]
OutputFile = Annotated[
    Path | None, Option(metavar="FILE", callback=_named_as_csv, help="Write the CSV here and not to stdout.")
]
ReportFile = Annotated[Path | None, Option(metavar="FILE", help="Also write a report, as one HTML page.")]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Which sheet of an xlsx file to read.")]
AsJson = Annotated[bool, Option("--json", help="Print the results as JSON.")]


def default_model_path(paths: list[Path]) -> Path:
    """`data/cars.csv.gz` gives `cars.thalweg` in the current folder; a pipe or glob gives `model.thalweg`."""
    data, *others = paths
    name = data.stem if data.suffix.lower() == ".gz" else data.absolute().name
    named = not others and (data.is_file() or data.is_dir()) and name.strip(".")
    return Path(f"{Path(name).stem if named else 'model'}.thalweg")


def parse_monotone(increasing: Sequence[str], decreasing: Sequence[str]) -> dict[str, int]:
    if both := [name for name in increasing if name in decreasing]:
        raise BadParameter(f"{both[0]!r} is also given with --increasing.", param_hint="--decreasing")
    return dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1)


def parse_orders(orders: Iterable[str]) -> dict[str, list[str]]:
    """From `size=S,M,L`. As in CSV, a level with a comma goes in double quotes."""
    levels = {}
    for order in orders:
        name, _, listed = " ".join(order.splitlines()).partition("=")
        levels[name] = next(csv.reader([listed], skipinitialspace=True))
        if len(levels[name]) < 2:
            raise BadParameter("give a column and its levels, such as size=S,M,L.", param_hint="--order")
    return levels
