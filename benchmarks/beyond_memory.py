"""Time and peak memory of `thalweg fit --memory`, on some rows and on ten times as many.

python -m benchmarks.beyond_memory DATA_FOLDER [--table flights|dense] [--gigabytes 8] [--format csv|parquet]

The table is copies of one file, and its size is that of the features as dense float64 values. Each fit is a
process of its own. The first row of the result is one copy, fitted in memory.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.commands import PRINT_PEAK, THALWEG, run

DENSE_ROWS, DENSE_WIDTH = 200_000, 50


def flights(data):
    """Whether a flight is late. Aircraft, airports and hours give over a thousand one-hot features."""
    table = pl.read_parquet(data / "flights.parquet")
    return table.with_columns(y=pl.col("arr_delay") > 15).drop("arr_delay", "arr_time", "air_time")


def dense(data):
    random = np.random.default_rng(0)
    X = random.normal(size=(DENSE_ROWS, DENSE_WIDTH)).round(4)
    return pl.DataFrame(X).with_columns(y=X.sum(axis=1) / 4 + random.logistic(size=DENSE_ROWS) > 0)


def fit(path, *options):
    """The summary of the fit, with its `seconds` and `megabytes`."""
    command = *THALWEG, "fit", path, "--target", "y", "--model", "model", "--linear", "--json", *options
    output, seconds = run(sys.executable, "-c", PRINT_PEAK, *command)
    summary, _, peak = output.rstrip().rpartition("\n")
    return json.loads(summary) | {"seconds": seconds, "megabytes": float(peak)}


def gigabytes(found):
    return 8 * found["rows"] * found["features"] / 1e9


def show(name, found):
    cells = (
        name,
        f"{found['rows']:,}",
        f"{gigabytes(found):.1f}",
        f"{found['seconds']:.1f}",
        f"{1e6 * found['seconds'] / found['rows']:.1f}",
        f"{found['megabytes']:,.0f}",
        f"{found['relative_gap']:.0e}",
    )
    print(f"| {' | '.join(cells)} |", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--table", choices=["flights", "dense"], default="flights")
    parser.add_argument("--gigabytes", type=float, default=8, help="of the smaller table")
    parser.add_argument("--format", choices=["csv", "parquet"], default="csv")
    parser.add_argument("--memory", default="1GB")
    arguments = parser.parse_args()
    table = {"flights": flights, "dense": dense}[arguments.table](arguments.data)
    print("| fit | rows | GB | seconds | µs a row | peak MB | relative gap |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        # As after pip has installed them, all libraries have bytecode.
        os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path(folder, "bytecode"))}
        getattr(table, f"write_{arguments.format}")("table")
        for memory in ("1TB", arguments.memory):  # these fill the caches
            fit("table", "--memory", memory)
        copies = math.ceil(
            arguments.gigabytes / gigabytes(show("in memory", fit("table", "--memory", "1TB")))
        )
        results = []
        for count in (copies, 10 * copies):
            Path(str(count)).mkdir()
            for number in range(count):
                os.link("table", f"{count}/{number}")
            results.append(show(f"{count} files", fit(f"{count}/*", "--memory", arguments.memory)))
    time, memory = (results[1][measure] / results[0][measure] for measure in ("seconds", "megabytes"))
    print(f"\nTen times the rows take {time:.1f} times the time and {memory:.2f} times the memory.")


if __name__ == "__main__":
    main()
