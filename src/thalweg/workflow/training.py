"""Fitting a model to a problem."""

from dataclasses import replace
from statistics import median_high
from typing import Any

import numpy as np

from thalweg.estimators import LinearClassifier, LinearClassifierCV, LinearRegressor, LinearRegressorCV
from thalweg.tables import TableModel
from thalweg.tables.columns.number import mean_and_scale
from thalweg.workflow.folds import turns
from thalweg.workflow.problem import Options, Problem
from thalweg.workflow.validation import validate

_FEWEST_ROWS = 15  # to choose alpha from; with fewer, the choice is noise
_SEARCH_FOLDS = 3
_ONE_SEARCH_FOLD_SUFFICES = 10_000  # rows
_SEARCH: dict[str, Any] = {"alphas": 12, "tol": 1e-3}  # held-out scores are flat near their peak

Splits = list[tuple[np.ndarray, np.ndarray]]


def build_estimator(options: Options, splits: Splits | None = None) -> Any:
    """The one place where options become an estimator. Given `splits`, it chooses alpha on them."""
    classify = options.task == "classify"
    shared: dict[str, Any] = {"loss": options.loss, "l1_ratio": options.l1_ratio, "verbose": options.verbose}
    if splits:
        return (LinearClassifierCV if classify else LinearRegressorCV)(cv=splits, **shared, **_SEARCH)
    return (LinearClassifier if classify else LinearRegressor)(alpha=options.alpha, **shared)


def train(problem: Problem) -> TableModel:
    """Score the method on held-out rows, then fit it to all rows.

    Choosing alpha is part of the method, so it never sees the rows that score it. The last fit reuses those
    choices.
    """
    options = problem.options
    validation, temperature, trials = validate(problem, lambda part: _fit(part, _search_splits(part)))
    source = "default" if options.alpha is None else "given"
    if chosen := [trial.estimator.alpha_ for trial in trials if hasattr(trial.estimator, "alphas_")]:
        options, source = replace(options, alpha=median_high(chosen)), "cross-validation"
    model = _fit(replace(problem, options=options))
    model.validation, model.alpha_source = validation, source
    model.temperature = model.temperature or temperature
    return model


def _search_splits(problem: Problem) -> Splits:
    if problem.options.alpha is not None or len(problem.y) < _FEWEST_ROWS:
        return []
    # Each fit of a kink costs as much as several smooth ones, so it gets one fold at any size.
    masks = turns(problem, _SEARCH_FOLDS, 0 if problem.options.kinked else _ONE_SEARCH_FOLD_SUFFICES)
    return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in masks]


def _fit(problem: Problem, splits: Splits | None = None) -> TableModel:
    options, y = problem.options, problem.y
    model = TableModel(
        problem.encoder,
        build_estimator(options, splits),
        target=options.target,
        weight=options.weight,
        classes_=problem.classes,
        temperature=1.0 if options.loss == "logistic" else None,
        rows=len(y),
    )
    if options.task == "regress" and options.loss != "poisson":
        model.offset, scale = mean_and_scale(y, problem.weights)
        model.scale = scale or 1.0
        y = (y - model.offset) / model.scale
    model.estimator.fit(problem.features, y, sample_weight=problem.weights)
    return model
