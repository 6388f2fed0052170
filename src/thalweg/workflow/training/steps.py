"""The steps from a problem to a model: split, choose, fit and score; then fit to all rows."""

from collections.abc import Callable

from thalweg.tables import TableModel
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.extremes import follow_trend
from thalweg.workflow.training.fitting import Choice, fit
from thalweg.workflow.training.search import choose, consensus
from thalweg.workflow.training.validation import run_trials, score_trials


def train(dataset: Dataset, last_fit: Callable[[Dataset, Choice], TableModel] = fit) -> TableModel:
    """Score the method on held-out rows, then fit it to all rows.

    Choosing is part of the method, so it never sees the rows that score it. The last fit reuses its choices.
    """
    trials = run_trials(dataset)
    choices = [trial.choice for trial in trials]
    if dataset.options.alpha is None and not any(choice.search for choice in choices):
        choices = []  # the trials had too few rows to choose from
    model = last_fit(dataset, consensus(choices) if choices else choose(dataset))
    if trials:
        model.validation, model.temperature = score_trials(dataset, trials)
    elif dataset.classes is not None:
        model.temperature = 1.0
    if not dataset.options.kernel and dataset.options.loss != "poisson":
        follow_trend(model)
    return model
