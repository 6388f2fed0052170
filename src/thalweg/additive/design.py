"""The chosen terms as the features of a linear model with an L2 penalty.

A term with prior covariance K = R Rᵀ has the values R u, where u is standard normal. So minus the logarithm
of the prior is ½ ‖u‖², and the fit is ridge regression, or its like for another loss, on the features S R.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import block_diag, csr_array, eye_array, hstack

from thalweg._runtime.arrays import Array
from thalweg._runtime.threads import each
from thalweg.additive.axes import Axis, Knots, basis_matrix, locate
from thalweg.additive.joint import joint_posterior
from thalweg.additive.kernel_term import KernelTerm
from thalweg.additive.smoother import Smoother
from thalweg.additive.terms import Term, trend_slopes
from thalweg.additive.text import TextDesign, split_texts
from thalweg.additive.working import WorkingModel
from thalweg.matrices.binned import BinFeatures, Binned
from thalweg.regularizers import Regularizer
from thalweg.regularizers.constraints import Box
from thalweg.regularizers.penalties import Quadratic

_NEGLIGIBLE = 0.02  # a direction's signal to noise, below which it would stay at its prior's mean
_MOST_FEATURES = 3000  # whose Hessian is factored in about a second
_MOST_JOINT = 1100  # features, for one output, whose Hessian is inverted several times


@dataclass(frozen=True, eq=False)
class TermDesign:
    variables: tuple[int, ...]
    axes: tuple[Axis, ...]
    features: BinFeatures
    shares: Array  # of the rows, at each entry of the table
    edf: float
    start: Array  # (features, outputs): the u that the search ended on
    errors: Array | None = None  # (entries, outputs)
    precision: Array | None = None  # of the prior on u, if it is not the identity
    bounds: Array | None = None  # (2, features): the least and the greatest u

    def centred_features(self) -> Array:
        """Each feature's value at each entry of the table, less its mean over the rows."""
        values = self.features.times(np.eye(self.features.n_features))
        return values - self.shares.ravel() @ values

    def locate(self, X: Array) -> tuple[Array, Array]:
        """Each row's bins, and its shares in them."""
        return locate(self.axes, [X[:, variable] for variable in self.variables])

    def fitted(self, u: Array, names: Sequence[str]) -> tuple[Term | KernelTerm, Array]:
        """The term with these coefficients, and the mean that it leaves to the intercepts."""
        values = self.features.times(u)
        mean = self.shares.ravel() @ values
        return _fitted_term(self, values - mean, names), mean


def _matrix(terms: Sequence[TermDesign], X: Array) -> Binned:
    if not terms:  # the solvers need a column
        return Binned(csr_array((len(X), 1)), [BinFeatures(np.ones((1, 1, 1)), np.ones((1, 1), bool))])
    located = each(lambda term: term.locate(X), terms)
    starts = np.cumsum([0, *(term.features.n_bins for term in terms)]).tolist()
    entries = np.hstack([own + start for (own, _), start in zip(located, starts, strict=False)])
    bins = basis_matrix(entries, np.hstack([shares for _, shares in located]), starts[-1])
    bins.eliminate_zeros()  # a row that lies on a knot has no share in the next
    return Binned(bins, [term.features for term in terms])


@dataclass(frozen=True, eq=False)
class Design:
    """All that the search decides. The final fit minimises Σ weight · loss + dispersion/2 ‖u‖²."""

    terms: Sequence[TermDesign]
    dispersion: float
    intercept: Array  # that the search ended on
    texts: Sequence[TextDesign] = ()  # whose features come after those of the terms

    def matrix(self, X: Array) -> Binned:
        """The features of rows of variables."""
        return self.split_matrix(*split_texts(X, [text.features.n_features for text in self.texts]))

    def split_matrix(self, X: Array, words: Sequence[csr_array]) -> Binned:
        """The same for rows that `split_texts` has taken apart."""
        matrix = _matrix(self.terms, X)
        if not words:
            return matrix
        features = [*matrix.terms, *(text.features for text in self.texts)]
        return Binned(hstack([matrix.shares, *words], format="csr"), features)

    def precision(self) -> csr_array:
        """Of the prior on all of u."""
        blocks = [
            eye_array(len(term.start)) if term.precision is None else term.precision for term in self.terms
        ]
        return csr_array(block_diag([*blocks, *(eye_array(len(text.start)) for text in self.texts)]))

    def regularizer(self, alpha: float) -> Regularizer:
        """A ridge penalty, unless some terms are monotone."""
        if all(term.bounds is None for term in self.terms):
            return Regularizer(alpha)
        free = [np.tile([[-np.inf], [np.inf]], len(term.start)) for term in self.terms]
        bounds = [
            own if term.bounds is None else term.bounds for term, own in zip(self.terms, free, strict=True)
        ]
        bounds += [np.tile([[-np.inf], [np.inf]], len(text.start)) for text in self.texts]
        return Regularizer(alpha, Quadratic(self.precision()), Box(*np.hstack(bounds)))

    def start(self) -> Array:
        terms = [term.start for term in self.terms] or [0 * self.intercept]
        return np.vstack([*terms, *(text.start for text in self.texts), self.intercept])

    def starting_at(self, u: Array, intercept: Array) -> "Design":
        sizes = [len(term.start) for term in self.terms] or [1]
        starts = np.split(u, np.cumsum([*sizes, *(len(text.start) for text in self.texts)]))
        terms = [replace(term, start=start) for term, start in zip(self.terms, starts, strict=False)]
        texts = [
            replace(text, start=start) for text, start in zip(self.texts, starts[len(sizes) :], strict=False)
        ]
        return replace(self, terms=terms, texts=texts, intercept=intercept)

    def fitted(self, w: Array, names: Sequence[str]) -> tuple[list[Term | KernelTerm], Array]:
        """The terms and the intercepts, from the final fit's parameters."""
        terms, intercept, start = [], w[-1].copy(), 0
        for term in self.terms:
            stop = start + term.features.n_features
            fitted, mean = term.fitted(w[start:stop], names)
            terms.append(fitted)
            intercept, start = intercept + mean, stop
        start, entry = max(start, 1), len(names) - len(self.texts)  # without terms there is a column of zeros
        for variable, text in enumerate(self.texts, entry):
            n_words = text.features.n_features
            terms.append(fitted := text.fitted(w[start : start + n_words], names[variable], variable, entry))
            intercept, start, entry = intercept + fitted.centre, start + n_words, entry + n_words
        return sorted(terms, key=lambda term: len(term.variables)), intercept


def _fitted_term(term: TermDesign, values: Array, names: Sequence[str]) -> Term:
    slopes, errors = np.zeros((2, values.shape[1])), term.errors
    if errors is not None and isinstance(term.axes[0], Knots):
        slopes = trend_slopes(term.axes[0], values, errors, term.shares)
    order = np.argsort(
        term.variables
    )  # a table is fitted with its levels first, and shown in the columns' order
    variables, axes = tuple(sorted(term.variables)), tuple(term.axes[k] for k in order)
    table = np.ascontiguousarray(values.reshape(*term.shares.shape, -1).transpose(*order, -1))
    name = " × ".join(names[variable] for variable in variables)
    return Term(name, variables, axes, table, errors, term.shares.transpose(order).copy(), slopes, term.edf)


def _directions(term: Smoother, dispersion: float) -> tuple[Array, Array, Array]:
    """For each level: an R whose features are uncorrelated over its rows, their signal to noise, and u."""
    assert term.gram is not None
    covariance = term.covariance
    lower, order, rank, _ = lapack.dpstrf(covariance, 1e-13 * covariance.diagonal().max(), lower=1)
    root = np.tril(lower)[np.argsort(order), : max(rank, 1)]
    gram = term.gram.reshape(-1, term.n_levels, term.n_knots, term.n_knots).mean(axis=0) / dispersion
    signal, rotation = np.linalg.eigh(root.T @ gram @ root)
    roots, values = root @ rotation, term.values.reshape(term.n_levels, term.n_knots, -1)
    return roots, signal, roots.swapaxes(1, 2) @ (gram @ values) / np.maximum(signal, 1e-9)[:, :, None]


def _term_designs(
    terms: Sequence[Smoother], dispersion: float, growth: float
) -> tuple[list[TermDesign], list[Array]]:
    """The terms without their negligible directions, and the signal to noise of those that are kept.

    A design that would be too large to factor loses more of its pairs' weakest directions, but none that the
    data determine better than the prior does.
    """
    directions = each(lambda term: _directions(term, dispersion), terms)
    ranked = np.sort(np.concatenate([signal.ravel() for _, signal, _ in directions]))[::-1] * growth
    affordable = np.clip(ranked[_MOST_FEATURES] if len(ranked) > _MOST_FEATURES else 0.0, _NEGLIGIBLE, 1.0)
    designs, signals = [], []
    for term, (roots, signal, u) in zip(terms, directions, strict=True):
        least = affordable if len(term.axes) > 1 else _NEGLIGIBLE if term.is_curve else -np.inf
        kept = (growth * signal > least) | (signal == signal.max())  # every term stays, however weak
        used = kept.any(axis=0)
        features = BinFeatures(np.ascontiguousarray(roots[:, :, used]), kept[:, used])
        designs.append(TermDesign(term.variables, term.axes, features, term.mass, term.edf, u[kept]))
        signals.append(signal[kept])
    return designs, signals


def _n_joint(terms: Sequence[TermDesign], n_outputs: int) -> int:
    """How many terms are tuned together: all, the single variables that come first, or none."""
    counts = np.cumsum([term.features.n_features for term in terms])
    singles = sum(len(term.axes) == 1 for term in terms)
    return next((n for n in (len(terms), singles) if counts[n - 1] <= _MOST_JOINT / n_outputs ** (1 / 3)), 0)


def design_of(
    smoothers: Sequence[Smoother], X: Array, model: WorkingModel, growth: float, other_edf: float = 0.0
) -> Design:
    """The design for `growth` times the rows that the search has seen, which are those of `X`.

    `other_edf` are those of terms that are among the model's scores but stay as they are, such as texts.
    """
    if not smoothers:
        return Design([], model.loss_dispersion, model.intercept)
    terms, signals = _term_designs(smoothers, model.dispersion, growth)
    n_outputs = model.y.shape[1]
    n_joint = _n_joint(terms, len(model.curvature.T))
    if n_joint:
        matrix, u = _matrix(terms[:n_joint], X), np.vstack([term.start for term in terms[:n_joint]])
        other_edf += sum(term.edf for term in terms[n_joint:])
        posterior = joint_posterior(matrix, u, model, other_edf)
    for place, (term, signal) in enumerate(zip(terms, signals, strict=True)):
        if place < n_joint:
            own, scale = matrix.features[place], np.sqrt(posterior.factors[place])
            covariances = [covariance[own, own] for covariance in posterior.covariances]
            features = term.features._replace(matrices=scale * term.features.matrices)
            terms[place] = replace(
                term, features=features, edf=posterior.edf[place], start=posterior.mean[own] / scale
            )
        elif len(term.axes) == 1:
            covariances = [np.diag(1 / (1 + signal))]
        if len(term.axes) == 1:
            centred = term.centred_features()
            variances = np.column_stack([(centred @ part * centred).sum(axis=1) for part in covariances])
            errors = np.sqrt(np.maximum(variances, 0.0) / growth) * np.ones(n_outputs)
            terms[place] = replace(terms[place], errors=errors)
    return Design(terms, model.loss_dispersion, model.intercept)
