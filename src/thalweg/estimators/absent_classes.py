"""Classes whose rows all have weight 0, as a bootstrap leaves them.

Such a class has no best score, since a lower one is always better. So the model is fitted to the other
classes, and then gets outputs for the absent ones, which never win. An ensemble can then add up the scores
of all its members.
"""

from typing import NamedTuple

import numpy as np

from thalweg._runtime.arrays import Array, beside
from thalweg.estimators import inputs
from thalweg.estimators.one_class import SURE_SCORE, sure_score
from thalweg.losses import Logistic, Loss


class AbsentClasses(NamedTuple):
    classes: Array  # all of them
    present: Array  # the indices of those with weight: two or more, but not all
    loss: Loss

    def coefficients(self, fitted: Array, axis: int = 0) -> Array:
        """An output for each class along this axis. That of an absent class is the mean of the others."""
        fitted = np.moveaxis(fitted, axis, 0)
        if len(fitted) == 1:  # two classes shared an output; under softmax it is the difference of theirs
            fitted = np.concatenate([-fitted, fitted]) / (2 if type(self.loss) is Logistic else 1)
        outputs = np.repeat(fitted.mean(axis=0, keepdims=True), len(self.classes), axis=0)
        outputs[self.present] = fitted
        return np.ascontiguousarray(np.moveaxis(outputs, 0, axis))

    def intercepts(self, fitted: Array) -> Array:
        """As `coefficients`, along the last axis, but an absent class stays below the mean."""
        is_absent = ~np.isin(np.arange(len(self.classes)), self.present)
        return self.coefficients(fitted, axis=-1) - sure_score(self.loss) * is_absent

    def offset(self, offset: Array) -> Array:
        """The offset of the fitted outputs, from that of all classes."""
        offset = inputs.offset_for_outputs(offset, len(self.classes))[:, beside(offset, self.present)]
        if len(self.present) > 2:
            return offset
        if type(self.loss) is not Logistic:  # one output would have to stand for two different problems
            raise ValueError(
                "Only two of the classes have any weight. With an offset, drop the rows of the others."
            )
        return offset[:, 1:] - offset[:, :1]

    def by_class(self, fitted: Array) -> Array:
        """A count for each class, which is 0 for an absent one."""
        counts = np.zeros(len(self.classes), fitted.dtype)
        counts[self.present] = fitted
        return counts

    def _present_in_pairs(self) -> tuple[Array, Array]:
        """For each pair of classes, whether its first is present, and whether its second is."""
        first, second = np.triu_indices(len(self.classes), 1)
        return np.isin(first, self.present), np.isin(second, self.present)

    def by_pair(self, fitted: Array) -> Array:
        """A row for each pair of classes, which is 0 if either is absent."""
        first, second = self._present_in_pairs()
        rows = np.zeros((len(first), *fitted.shape[1:]), fitted.dtype)
        rows[first & second] = fitted
        return rows

    def pair_intercepts(self, fitted: Array) -> Array:
        """One-vs-one intercepts, with which an absent class loses to each present one."""
        first, second = self._present_in_pairs()
        return self.by_pair(fitted) + SURE_SCORE * np.subtract(first, second, dtype=float)

    def by_rival(self, fitted: Array, n_support: Array) -> Array:
        """LIBSVM's layout: a support vector, sorted by class, has a coefficient for each other class."""
        own = np.repeat(np.arange(len(self.present)), n_support)
        row = np.arange(len(fitted))[:, None]
        rival = self.present[row + (row >= own)]
        coefficients = np.zeros((len(self.classes) - 1, len(own)))
        np.put_along_axis(coefficients, rival - (rival > self.present[own]), fitted, axis=0)
        return coefficients
