"""Scoring the method on rows that it has not seen."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from thalweg.estimators.calibration import calibrate_apart, fit_temperature
from thalweg.tables.messages import collecting_remarks
from thalweg.tables.validation import Validation
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.training.fitting import Hyperparameters, fit
from thalweg.workflow.training.folds import held_out_masks
from thalweg.workflow.training.metrics import classification_scores, regression_scores
from thalweg.workflow.training.search import choose
from thalweg.workflow.training.summaries import summarise_classes, summarise_errors, worst_misses

_FOLDS = 5
_ONE_FOLD_SUFFICES = 2000  # rows; in a smaller table one fifth gives a noisy score, so all five take a turn
_LOOSE_TOLERANCE = 1e-3  # further digits do not show in a score, and for some models they are costly
_MANY_CLASSES = 30


class FoldResult(NamedTuple):
    """The outcome of searching and fitting without one fold, and predicting that fold's rows."""

    choice: Hyperparameters
    rows: np.ndarray
    outputs: np.ndarray  # predictions, or a score for each class
    baseline: np.ndarray  # the same from a model that sees no column


def run_folds(dataset: Dataset) -> list[FoldResult]:
    """A result for each fold; none if there are too few rows."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the final fit warns
        return [result for job in fold_jobs(dataset) if (result := job())]


def fold_jobs(dataset: Dataset) -> list[Callable[[], FoldResult | None]]:
    """The work of each fold. It gives None if the fold has too few rows."""
    return [partial(_run_fold, dataset, held) for held in held_out_masks(dataset, _FOLDS, _ONE_FOLD_SUFFICES)]


def _run_fold(dataset: Dataset, held: np.ndarray) -> FoldResult | None:
    many_classes = dataset.classes is not None and len(dataset.classes) > _MANY_CLASSES
    costly = dataset.options.additive or dataset.kernel_plan or many_classes
    try:
        rest = dataset.rows(~held)
        model = fit(rest, choice := choose(rest), _LOOSE_TOLERANCE if costly else None)
        features, _ = model.encoder.encode(dataset.inputs.filter(held))
    except ValueError:  # any cause but the lack of rows stops the final fit too, and is reported there
        return None
    if dataset.classes is None:
        baseline = np.average(rest.y, weights=rest.weights)
    else:
        baseline = np.log(np.bincount(rest.y, rest.weights))
    with collecting_remarks():  # some held-out rows are bound to lie outside the others' range
        outputs = model.outputs(features)
    return FoldResult(choice, np.flatnonzero(held), outputs, np.broadcast_to(baseline, outputs.shape))


def score_folds(dataset: Dataset, results: Sequence[FoldResult]) -> tuple[Validation, float | None]:
    """The pooled scores and, in classification, the temperature that turns scores into probabilities."""
    _, *arrays = zip(*results, strict=True)
    rows, outputs, baseline = map(np.concatenate, arrays)
    y, weights = dataset.y[rows], None if dataset.weights is None else dataset.weights[rows]

    def place(row: int) -> str:
        return dataset.origin.place(rows[row])

    if dataset.classes is None:
        scores, trivial = regression_scores(y, outputs, weights), regression_scores(y, baseline, weights)
        summaries = summarise_errors(y, outputs, weights) | worst_misses(y, outputs, place)
        found = Validation(len(y), len(results), scores, trivial, **summaries)
        if not (ordinary := y == dataset.winsorised_y[rows]).all():
            kept = None if weights is None else weights[ordinary]
            found.ordinary_r2 = regression_scores(y[ordinary], outputs[ordinary], kept)["r2"]
        return found, None

    temperature = 1.0
    if dataset.options.loss != "logistic":
        temperature, outputs = fit_temperature(outputs, y, weights), calibrate_apart(outputs, y, weights)
    scores = classification_scores(y, outputs, weights)
    trivial = classification_scores(y, baseline, weights)
    if trivial["auc"] is not None:
        trivial["auc"] = 0.5  # the baseline ranks nothing, though its constant differs from fold to fold
    summaries = summarise_classes(y, outputs, weights) | worst_misses(y, outputs, place)
    return Validation(len(y), len(results), scores, trivial, **summaries), temperature
