"""Additive models on twelve tables: python -m benchmarks.additive DATA_FOLDER [--table NAME ...] [options].

The error is the log loss, or the RMSE in the target's units, on the last fifth of the shuffled table.
Thalweg's is that of `thalweg fit` with no option but the target, and is given over that of gradient boosting.
"""

import argparse
import json
import subprocess
import tempfile
import time
import warnings
from contextlib import chdir
from pathlib import Path

import pandas as pd
from scipy.stats import gmean
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

import thalweg as tw
from benchmarks import commands

TABLES = {
    "adult_train": "income",
    "california_housing": "median_house_value",
    "used_cars_uk": "price",
    "tables/concrete": "compressive_strength",
    "tables/churn": "churn",
    "tables/hotel": "avg_price_per_room",
    "tables/cells": "class",
    "tables/hpc": "class",
    "tables/computers": "price",
    "tables/wages": "wage",
    "tables/attrition": "Attrition",
    "tables/saratoga": "price",
}


def is_numeric(values):
    return pd.api.types.is_numeric_dtype(values)


def error(model, X, y):
    if is_numeric(y):
        return root_mean_squared_error(y, model.predict(X))
    return log_loss(y.str.strip(), model.predict_proba(X))


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def boosting_error(X, y, known):
    """A column with more levels than it can take goes in as their codes."""
    X = X.copy()
    for name in [name for name in X if not is_numeric(X[name])]:
        levels = X[name].astype("category")
        X[name] = levels if len(levels.cat.categories) <= 255 else levels.cat.codes
    kind = HistGradientBoostingRegressor if is_numeric(y) else HistGradientBoostingClassifier
    model = kind(max_iter=300, early_stopping=True, random_state=0).fit(X[:known], y[:known])
    return error(model, X[known:], y[known:])


def ebm_seconds(X, y):
    from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor

    model = (ExplainableBoostingRegressor if is_numeric(y) else ExplainableBoostingClassifier)(n_jobs=-1)
    return seconds(lambda: model.fit(X, y))


def mgcv_seconds(model, X, y, limit):
    """`bam` on the variables and terms that the model chose, at mgcv's default sizes. It has no softmax."""
    values, _ = model.encoder_.encode(X)
    table = pd.DataFrame(values).fillna(pd.DataFrame(values).median()).add_prefix("v")
    distinct = table.nunique().tolist()
    levels = [bool(variable.n_levels) for variable in model.variables_]

    def formula(term):
        factors = [f"v{k}" for k in term.variables if levels[k]]
        numbers = [k for k in term.variables if not levels[k]]
        curved = [k for k in numbers if distinct[k] > 3]
        straight = [f"v{k}" for k in numbers if k not in curved]
        if not curved:
            return f"s({', '.join(factors + straight)}, bs='re')" if factors else ":".join(straight)
        if len(curved) == 2:
            sizes = ", ".join(str(min(5, distinct[k])) for k in curved)
            return f"ti(v{curved[0]}, v{curved[1]}, k=c({sizes}))"
        size = min(10 if len(term.variables) == 1 else 5, distinct[curved[0]])
        if factors:
            return f"s(v{curved[0]}, {factors[0]}, bs='fs', xt='cr', k={size})"
        return f"s(v{curved[0]}, bs='cr', k={size}{''.join(f', by={name}' for name in straight)})"

    table.assign(y=y.to_numpy() if is_numeric(y) else pd.factorize(y)[0]).to_csv("mgcv.csv", index=False)
    terms, family = " + ".join(map(formula, model.terms_)), "gaussian" if is_numeric(y) else "binomial"
    lines = ["library(mgcv)", "d <- read.csv('mgcv.csv')"]
    lines += [f"d$v{k} <- factor(d$v{k})" for k, is_factor in enumerate(levels) if is_factor]
    lines += [f"cat(system.time(bam(y ~ {terms}, {family}, d, discrete=TRUE, nthreads=2))[['elapsed']])"]
    script = "\n".join(lines)
    Path("mgcv.R").write_text(script)
    try:
        return float(
            subprocess.run(["Rscript", "mgcv.R"], capture_output=True, timeout=limit, check=True).stdout
        )
    except subprocess.TimeoutExpired:
        return limit


def measure(path, target, arguments):
    table = pd.read_csv(path).sample(frac=1, random_state=7)
    X, y, known = table.drop(columns=target), table[target], int(0.8 * len(table))
    table[:known].to_csv("known.csv", index=False)
    boosting, row = boosting_error(X, y, known), {}
    for name, options in {"linear": ["--linear"], "pairs": [], "all": ["--interactions", "all"]}.items():
        if name in arguments.models:
            row[f"{name} s"] = commands.fit("known.csv", target, *options).seconds
            row[name] = error(tw.load("model"), X[known:], y[known:]) / boosting
    model = tw.AdditiveRegressor() if is_numeric(y) else tw.AdditiveClassifier()
    row["fit s"] = min(seconds(lambda: model.fit(X[:known], y[:known])) for _ in range(2))
    if arguments.ebm:
        row["EBM/fit"] = ebm_seconds(X[:known], y[:known]) / row["fit s"]
    if arguments.mgcv and (is_numeric(y) or y.nunique() == 2):
        row["mgcv/fit"] = mgcv_seconds(model, X[:known], y[:known], arguments.mgcv) / row["fit s"]
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--table", nargs="+", default=[Path(name).name for name in TABLES])
    parser.add_argument("--models", nargs="*", default=["linear", "pairs", "all"])
    parser.add_argument("--ebm", action="store_true", help="time the package interpret too, for many minutes")
    parser.add_argument(
        "--mgcv", type=float, metavar="SECONDS", help="time R's mgcv too, for so long at most"
    )
    arguments, rows = parser.parse_args(), {}
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, target in TABLES.items():
            if (short := Path(name).name) in arguments.table:
                rows[short] = measure(arguments.data / f"{name}.csv.gz", target, arguments)
                print(
                    short,
                    json.dumps({key: round(value, 3) for key, value in rows[short].items()}),
                    flush=True,
                )
    print("geometric mean", pd.DataFrame(rows).T.apply(gmean, nan_policy="omit").round(3).to_json())


if __name__ == "__main__":
    main()
