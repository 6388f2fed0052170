"""Fitting a model to a problem."""

from typing import Any

from thalweg.estimators import LinearClassifier, LinearRegressor
from thalweg.tables import TableModel
from thalweg.tables.columns.number import mean_and_scale
from thalweg.workflow.problem import Options, Problem
from thalweg.workflow.validation import validate


def build_estimator(options: Options) -> Any:
    """The one place where options become an estimator."""
    estimator: Any = LinearClassifier if options.task == "classify" else LinearRegressor
    return estimator(loss=options.loss, alpha=options.alpha, verbose=options.verbose, random_state=0)


def train(problem: Problem) -> TableModel:
    """Score the method on held-out rows, then fit it to all rows."""
    validation, temperature = validate(problem, _fit)
    model = _fit(problem)
    model.validation = validation
    model.temperature = model.temperature or temperature
    return model


def _fit(problem: Problem) -> TableModel:
    options, y = problem.options, problem.y
    model = TableModel(
        problem.encoder,
        build_estimator(options),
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
