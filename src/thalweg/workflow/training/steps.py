"""The steps from a dataset to a model: split, choose, fit and score; then fit to all rows."""

from collections.abc import Callable

from thalweg.losses import IDENTITY_LINK
from thalweg.tables import TableModel
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.extremes import follow_trend, widen_limits
from thalweg.workflow.training.fitting import Hyperparameters, fit
from thalweg.workflow.training.search import choose, consensus
from thalweg.workflow.training.validation import run_folds, score_folds


def train(dataset: Dataset, last_fit: Callable[[Dataset, Hyperparameters], TableModel] = fit) -> TableModel:
    """Score the method on held-out rows, then fit it to all rows.

    Choosing is part of the method, so it never sees the rows that score it. The last fit reuses its choices.
    """
    results = run_folds(dataset)
    choices = [result.choice for result in results]
    if (
        not dataset.options.additive
        and dataset.options.alpha is None
        and not any(choice.search for choice in choices)
    ):
        choices = []  # the folds had too few rows to choose from
    model = last_fit(dataset, consensus(choices) if choices else choose(dataset))
    if results:
        model.validation, model.temperature = score_folds(dataset, results)
    elif dataset.classes is not None:
        model.temperature = 1.0
    if dataset.options.link != IDENTITY_LINK or dataset.options.kernel:
        return model
    if dataset.options.additive:
        widen_limits(model, dataset.winsorised_y)
    else:
        follow_trend(model)
    return model
