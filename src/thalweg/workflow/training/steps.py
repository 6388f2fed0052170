"""The steps from a dataset to a model: split, choose, fit and score; then fit to all rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import call
from typing import Any

from thalweg._runtime import threads
from thalweg._runtime.memory import allowance
from thalweg.additive.choice import bytes_per_row
from thalweg.losses import IDENTITY_LINK
from thalweg.tables import TableModel
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.extremes import follow_trend, widen_limits
from thalweg.workflow.training.fitting import Hyperparameters, fit
from thalweg.workflow.training.noise import learn_noise
from thalweg.workflow.training.search import choose, consensus
from thalweg.workflow.training.validation import FoldResult, fold_jobs, run_folds, score_folds

_SIDE_BY_SIDE_ROWS = 200_000  # beyond, the time goes to passes that use all cores, and memory is dear


def train(dataset: Dataset, last_fit: Callable[[Dataset, Hyperparameters], TableModel] = fit) -> TableModel:
    """Score the method on held-out rows, then fit it to all rows.

    Choosing is part of the method, so it never sees the rows that score it.
    """
    has_room = len(dataset.y) <= min(_SIDE_BY_SIDE_ROWS, allowance() / bytes_per_row(dataset.inputs.width))
    if dataset.options.additive and last_fit is fit and has_room:
        model, results = _side_by_side(dataset)
    else:
        results = run_folds(dataset)
        model = last_fit(dataset, _final_choice(dataset, results))
    if results:
        model.validation, model.temperature = score_folds(dataset, results)
    elif dataset.classes is not None:
        model.temperature = 1.0
    if results and dataset.classes is None:
        model.noise = learn_noise(model, dataset, results)
    if dataset.options.link != IDENTITY_LINK or dataset.options.kernel:
        return model
    if dataset.options.additive:
        widen_limits(model, dataset.winsorised_y)
    else:
        follow_trend(model)
    return model


def _side_by_side(dataset: Dataset) -> tuple[TableModel, list[FoldResult]]:
    """The fit to all rows and the folds, at the same time, since one search for terms keeps one core busy."""
    quiet = replace(dataset, options=replace(dataset.options, verbose=False))  # one progress bar at a time
    jobs: list[Callable[[], Any]] = [lambda: fit(dataset, choose(dataset)), *fold_jobs(quiet)]
    with threads.using(None):
        model, *results = threads.each(call, jobs)
    return model, [result for result in results if result]


def _final_choice(dataset: Dataset, results: Sequence[FoldResult]) -> Hyperparameters:
    """The folds' choices serve again, unless they had too few rows to choose from."""
    choices = [result.choice for result in results]
    needs_alpha = dataset.options.alpha is None and not dataset.options.additive
    if not choices or (needs_alpha and not any(choice.search for choice in choices)):
        return choose(dataset)
    return consensus(choices)
