"""What a model remembers of its validation: summaries of bounded size, and no row's inputs."""

from dataclasses import dataclass

import numpy as np

Scores = dict[str, float | None]  # None where the rows do not define a score


@dataclass(eq=False)
class Search:
    """The validation curve from which `alpha` was chosen."""

    alphas: np.ndarray  # falling
    errors: np.ndarray  # lower is better
    measure: str  # what the errors are, such as "log loss"
    best: int  # the place of the chosen alpha
    rows: int  # on which the errors were measured


@dataclass(eq=False)
class Validation:
    """How the method did on rows that it had not seen. The summaries of the other task are None."""

    rows: int
    folds: int
    scores: Scores
    baseline: Scores
    ordinary_r2: float | None = None  # without the rows whose targets are wild, if there are any

    confusion: np.ndarray | None = None  # the weight of the rows, by true and predicted class
    roc: dict[int, np.ndarray] | None = None  # for a class's place, rows of false and true positive rate
    # For each bin: mean probability, observed share, rows. Of the second class if there are two, and
    # otherwise of the predicted class being right.
    calibration: np.ndarray | None = None
    # For a class's place, a row for each threshold of its probability: the threshold, the share of the rows
    # that reach it, the precision and the recall.
    thresholds: dict[int, np.ndarray] | None = None

    # For each bin of predictions: their mean, the actual mean, and the 5, 25, 50, 75 and 95% points of the
    # error, which is actual minus predicted.
    residuals: np.ndarray | None = None
    histogram: np.ndarray | None = None  # for each bin of errors: left edge, right edge, share of the rows

    # The worst misses: each row's actual and predicted value. For classes those are places, and are followed
    # by the probabilities that the two were given.
    misses: np.ndarray | None = None
    miss_places: list[str] | None = None  # where each is in the table, such as "line 12"
