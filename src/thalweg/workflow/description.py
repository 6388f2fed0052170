"""What kind of model was fitted, in Thalweg's terms whatever the estimator calls its parameters."""

from typing import NamedTuple

import numpy as np

from thalweg.losses import CLASSIFICATION, REGRESSION
from thalweg.tables import TableModel


class Description(NamedTuple):
    loss: str
    alpha: float
    l1_ratio: float
    nonzero_features: int  # for any class


def describe(model: TableModel) -> Description:
    estimator = model.estimator
    settings = estimator._settings()
    names = {cls(): name for name, cls in (*CLASSIFICATION.items(), *REGRESSION.items())}
    return Description(
        names.get(settings.loss, repr(settings.loss)),
        float(np.squeeze(estimator.alpha_)),
        float(settings.l1_ratio),
        int(np.atleast_2d(estimator.coef_).any(axis=0).sum()),
    )
