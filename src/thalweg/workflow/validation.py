"""Scoring a method on rows that it has not seen."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from thalweg.tables import TableModel
from thalweg.workflow.calibration import calibrate_apart, fit_temperature
from thalweg.workflow.folds import FOLDS, assign_folds
from thalweg.workflow.metrics import classification_scores, regression_scores
from thalweg.workflow.problem import Problem

_ONE_FOLD_SUFFICES = 2000  # rows; in a smaller table one fifth gives a noisy score, so all five take a turn


def validate(problem: Problem, fit: Callable[[Problem], TableModel]) -> tuple[dict[str, Any], float | None]:
    """Held-out scores of `fit` and of a baseline ({} if there are too few rows), and a temperature.

    The encoder, the target's scale and the baseline are learnt anew without the held-out rows.
    """
    classify = problem.classes is not None
    used = problem.inputs.select(problem.inputs[column.name] for column in problem.encoder.columns_)
    folds = assign_folds(used, problem.y, stratify=classify)
    parts = []
    for fold in range(FOLDS if len(folds) < _ONE_FOLD_SUFFICES else 1):
        if part := _hold_out(problem, folds == fold, fit):
            parts.append(part)
    if not parts:
        return {}, 1.0 if classify else None

    rows, outputs, baseline = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    y = problem.y[rows]
    weights = None if problem.weights is None else problem.weights[rows]
    temperature = None
    if classify and problem.options.loss != "logistic":
        temperature = fit_temperature(outputs, y, weights)
        outputs = calibrate_apart(outputs, y, weights)
    score = classification_scores if classify else regression_scores
    ours, trivial = score(y, outputs, weights), score(y, baseline, weights)
    if trivial.get("auc") is not None:
        trivial["auc"] = 0.5  # the baseline ranks nothing, though its constant differs from fold to fold
    return {"rows": len(rows), "folds": len(parts), "model": ours, "baseline": trivial}, temperature


def _hold_out(
    problem: Problem, held: np.ndarray, fit: Callable[[Problem], TableModel]
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The held-out rows with the model's and the baseline's outputs; None if too few rows remain."""
    if not held.any():
        return None
    try:
        rest = problem.rows(~held)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the final fit warns
            model = fit(rest)
        features, _ = model.encoder.encode(problem.inputs.filter(held))
    except ValueError:  # any cause but the lack of rows stops the final fit too, and is reported there
        return None
    if problem.classes is None:
        outputs = model.predict_encoded(features)
        baseline = np.average(rest.y, weights=rest.weights)
    else:
        outputs = model.class_scores(features)
        baseline = np.log(np.bincount(rest.y, rest.weights))
    return np.flatnonzero(held), outputs, np.broadcast_to(baseline, outputs.shape)
