"""Making the choices that the user left open, from the rows of a dataset alone."""

from collections.abc import Sequence
from statistics import median_low

import numpy as np

from thalweg.workflow.preparation.dataset import Dataset
from thalweg.workflow.preparation.transforms import Transform, is_skewed
from thalweg.workflow.training import additive_search, kernel_search, linear_search
from thalweg.workflow.training.fitting import Hyperparameters
from thalweg.workflow.training.folds import held_out_masks

# To choose from. A few labels say next to nothing, but three numbers can show that they lie on a line.
_FEWEST_ROWS = {"classify": 15, "regress": 3}
_FOLDS = 3
_ONE_FOLD_SUFFICES = 10_000  # rows
_ONE_COSTLY_FOLD_SUFFICES = (
    600  # rows, where curves, a kernel or a kink make each fit cost several plain ones
)
_SCORES_FOR_ALL_FOLDS = 100_000  # rows × classes, which is what a pass costs


def default_choice(dataset: Dataset) -> Hyperparameters:
    kernel = dataset.kernel_plan.kernel if dataset.kernel_plan else None
    return Hyperparameters(
        Transform.LOG if dataset.options.log_target else Transform.PLAIN, dataset.options.alpha, kernel
    )


def choose(dataset: Dataset) -> Hyperparameters:
    """Choose alpha, gamma and the target's transform, as far as they are open, by cross-validation."""
    default, transforms = default_choice(dataset), _candidate_transforms(dataset)
    has_alpha = dataset.options.additive or default.alpha is not None
    settled = len(transforms) == 1 and has_alpha and not hasattr(default.kernel, "gamma")
    if settled or len(dataset.y) < _FEWEST_ROWS[str(dataset.options.task)]:
        return default
    costly = dataset.options.additive or dataset.kernel_plan or dataset.options.kinked
    plenty = _ONE_COSTLY_FOLD_SUFFICES if costly else _ONE_FOLD_SUFFICES
    if dataset.classes is not None:
        plenty = min(plenty, max(_ONE_COSTLY_FOLD_SUFFICES, _SCORES_FOR_ALL_FOLDS // len(dataset.classes)))
    splits = [
        (np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out_masks(dataset, _FOLDS, plenty)
    ]
    if not splits:
        return default
    if dataset.options.additive:
        return additive_search.search(dataset, splits, transforms)
    return (kernel_search if dataset.kernel_plan else linear_search).search(dataset, splits, transforms)


def _candidate_transforms(dataset: Dataset) -> list[Transform]:
    options = dataset.options
    if options.log_target is not None or not is_skewed(dataset.winsorised_y, dataset.weights):
        return [default_choice(dataset).transform]
    # Weights decide where a model errs if it is too stiff to suit all rows, which a kernel model is not.
    return (
        list(Transform)
        if options.predicts_mean and not dataset.kernel_plan
        else [Transform.PLAIN, Transform.LOG]
    )


def consensus(choices: Sequence[Hyperparameters]) -> Hyperparameters:
    """The median of the folds' choices. Alpha and gamma trade off, so both come from the same fold."""
    searched = [choice for choice in choices if choice.search] or choices
    transform = median_low(choice.transform for choice in searched)
    alike = [choice for choice in searched if choice.transform is transform]
    alike.sort(key=lambda choice: (getattr(choice.kernel, "gamma", 0) or 0, choice.alpha or 0))
    return alike[len(alike) // 2]
