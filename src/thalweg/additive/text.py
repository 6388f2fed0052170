"""Free text beside the curves: a linear term in its words' tf-idf, whose coefficients share one variance."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from thalweg._runtime.arrays import TINY, Array
from thalweg.additive.axes import Levels
from thalweg.additive.terms import TextTerm
from thalweg.additive.wide import WideRidge
from thalweg.additive.working import WorkingModel
from thalweg.matrices.binned import BinFeatures, Binned
from thalweg.matrices.storage import spread_rows

_SAMPLED_ROWS = 2000
_MOST_CHANGE = 10.0  # of the ridge in one update
_SETTLED = 0.05  # a change in its logarithm that predictions do not notice
_NEGLIGIBLE = 0.1  # degrees of freedom
_SATURATED = 0.7  # a mean leverage beyond which the dispersion can no longer be estimated


def split_texts(X: Any, n_words: Sequence[int]) -> tuple[Array, list[sparse.csr_array]]:
    """Rows of variables as an array of the numbers and levels, which come first, and each text's tf-idf."""
    if not n_words:
        return X, []
    X = sparse.csr_array(X)
    edges = (X.shape[1] - sum(n_words) + np.cumsum([0, *n_words])).tolist()
    return X[:, : edges[0]].toarray(order="F"), [X[:, start:stop] for start, stop in pairwise(edges)]


@dataclass(frozen=True, eq=False)
class TextDesign:
    """A text in the final fit. Each word is a bin, whose one feature is the prior's standard deviation."""

    features: BinFeatures
    start: Array  # (words, outputs): the u that the search ended on
    shares: Array  # of the rows that hold each word
    means: Array  # of each word's tf-idf over all rows
    edf: float
    sample: sparse.csr_array  # the tf-idf of some rows, on which the fitted term's spread is measured
    sample_weights: Array

    def fitted(self, u: Array, name: str, variable: int, entry: int) -> TextTerm:
        """The term of a variable whose words begin at this entry of a row."""
        values = self.features.times(u)
        centre = self.means @ values
        variances = np.average((self.sample @ values - centre) ** 2, axis=0, weights=self.sample_weights)
        return TextTerm(
            name,
            (variable,),
            (Levels(len(values)),),
            values,
            errors=None,
            shares=self.shares,
            slopes=np.zeros((2, values.shape[1])),
            edf=self.edf,
            start=entry,
            weights=self.means / (self.shares + TINY),
            centre=centre,
            spread=float(np.sqrt(variances.mean())),
        )


def _word_features(n_words: int, scale: float) -> BinFeatures:
    return BinFeatures(np.full((n_words, 1, 1), scale), np.ones((n_words, 1), bool), graded=True)


class TextSmoother(WideRidge):
    """A text during the search. Its `ridge` is the dispersion over the variance of its coefficients."""

    def __init__(self, words: sparse.csr_array, model: WorkingModel) -> None:
        X, values = (
            Binned(words, [_word_features(words.shape[1], 1.0)]),
            np.zeros((words.shape[1], model.y.shape[1])),
        )
        super().__init__(X, values, model.dispersion / model.typical_variance, model)  # rows have length 1
        self.settled = False

    def tune(self, model: WorkingModel) -> None:
        """MacKay's update: the variance becomes the coefficients' sum of squares over their edf."""
        self.count_edf(model)
        wanted = model.dispersion * self.edf / (np.vdot(self.values, self.values) + TINY)
        saturated = model.leverage > _SATURATED
        factor = np.clip(wanted / self.ridge, 1.0 if saturated else 1 / _MOST_CHANGE, _MOST_CHANGE)
        self.ridge *= float(factor)
        self.settled = abs(np.log(factor)) < _SETTLED or self.edf < _NEGLIGIBLE

    def design(self, model: WorkingModel) -> TextDesign:
        words, weights = self.X.shares, model.weights[:, 0] / model.weights.sum()
        shares, means = np.minimum(weights @ (words != 0), 1.0), weights @ words
        rows = spread_rows(len(weights), _SAMPLED_ROWS)
        scale = np.sqrt(model.dispersion / self.ridge)
        features = _word_features(len(means), scale)
        return TextDesign(features, self.values / scale, shares, means, self.edf, words[rows], weights[rows])
