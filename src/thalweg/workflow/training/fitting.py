"""One fit, with every choice already made."""

import math
from typing import Any, NamedTuple

import numpy as np

from thalweg._runtime.memory import allowance
from thalweg.estimators import KernelClassifier, KernelRegressor, LinearClassifier, LinearRegressor
from thalweg.estimators.additive import AdditiveClassifier, AdditiveRegressor
from thalweg.estimators.kernel.base import MEMORY
from thalweg.kernels import Kernel
from thalweg.tables import TableModel, VariableEncoder
from thalweg.tables.model import Units
from thalweg.tables.validation import Search
from thalweg.workflow.memory import LEAST_MEMORY
from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.transforms import Transform, bias_corrected
from thalweg.workflow.training.folds import exact_copies

_BIAS_CORRECTION_ROWS = 20_000  # enough to get the factor right to a fraction of a percent
_FEW_COPIES = 0.2  # of the rows; the others then show the noise well enough


class Hyperparameters(NamedTuple):
    """The settings that a search chooses, unless the user gives them."""

    transform: Transform
    alpha: float | None  # None is the estimators' default
    kernel: Kernel | None
    search: Search | None = None  # that found `alpha`


def build_estimator(dataset: Dataset, choice: Hyperparameters) -> Any:
    options, classify = dataset.options, dataset.classes is not None
    if isinstance(encoder := dataset.encoding.encoder, VariableEncoder):
        return (AdditiveClassifier if classify else AdditiveRegressor)(
            str(options.loss),
            interactions=options.interactions or "pairs",
            monotone=dict(options.monotone) or None,
            variables=encoder.variables(),
        )
    if dataset.kernel_plan:
        machine = KernelClassifier if classify else KernelRegressor
        memory = min(MEMORY, max(LEAST_MEMORY, allowance()))
        return machine(
            str(options.loss), choice.kernel, choice.alpha, centers=dataset.kernel_plan.centers, memory=memory
        )
    return (LinearClassifier if classify else LinearRegressor)(
        str(options.loss), choice.alpha, options.l1_ratio
    )


def fit(dataset: Dataset, choice: Hyperparameters, tol: float | None = None) -> TableModel:
    units, scaled, weights = dataset.target(choice.transform)
    estimator = build_estimator(dataset, choice).set_params(tol=tol, verbose=dataset.options.verbose)
    X = dataset.features
    if dataset.options.additive:
        rows, weights = without_copies(dataset, weights)
        X, scaled = X[rows], scaled[rows]
    return as_model(dataset, choice, estimator.fit(X, scaled, sample_weight=weights), units)


def without_copies(
    dataset: Dataset, weights: np.ndarray | None
) -> tuple[np.ndarray | slice, np.ndarray | None]:
    """Where many rows are copies: the distinct ones, each with the weight of all its copies.

    Smoothing is chosen from the noise, and rows that agree exactly pass for evidence that there is none.
    """
    _, rows, groups = np.unique(exact_copies(dataset), return_index=True, return_inverse=True)
    if len(rows) >= (1 - _FEW_COPIES) * len(groups):
        return slice(None), weights
    totals = np.bincount(groups, weights)
    return rows, totals / totals.mean()  # as whole numbers they would be taken for counts


def as_model(dataset: Dataset, choice: Hyperparameters, estimator: Any, units: Units) -> TableModel:
    """The model of an estimator that was fitted in these units."""
    options, y, weights = dataset.options, dataset.winsorised_y, dataset.weights
    if units.log and options.predicts_mean:
        some = slice(None, None, math.ceil(len(y) / _BIAS_CORRECTION_ROWS))
        outputs = estimator.predict(dataset.features[some])
        units = bias_corrected(units, outputs, y[some], None if weights is None else weights[some])
    given = None if options.additive else "default" if options.alpha is None else "given"
    return TableModel(
        dataset.encoding.encoder,
        estimator,
        target=options.target,
        weight=options.weight,
        classes_=dataset.classes,
        temperature=1.0 if options.loss == "logistic" else None,
        notation=dataset.notation,
        units=units,
        rows=len(y),
        alpha_source="cross-validation" if choice.search else given,
        search=choice.search,
    )
