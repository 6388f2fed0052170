"""A Gaussian process for what the curves and pairs leave, on Nyström features.

Rows are close if they agree in the variables that matter, in those variables' effects, and in their score.
The process's variance maximises the marginal likelihood with all other terms integrated out: their residuals
alone would hide whatever they have already absorbed of it. Its posterior mean then joins the final fit as one
feature for each output, whose span holds the optimum of the whole quadratic model.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.threads import each
from thalweg.additive.axes import Axis, Knots
from thalweg.additive.design import Design, TermDesign
from thalweg.additive.kernel_term import KERNEL, Coordinates, KernelTerm, embed
from thalweg.additive.priors import knot_positions
from thalweg.additive.terms import Term
from thalweg.additive.working import WorkingModel
from thalweg.kernels.features.nystrom import Nystrom, NystromBasis
from thalweg.linalg.factors import cholesky
from thalweg.linalg.lanczos import Spectra
from thalweg.matrices.binned import BinFeatures

NAME = "higher interactions"

_MOST_VARIABLES, _MOST_LEVELS = 20, 6  # the strongest, and the commonest of each, that are coordinates
_SPREAD = 3.0  # the mean distance of a point from the points' centre, in length scales
_MOST_CENTRES, _MOST_ENTRIES = 2500, 80_000_000  # the second are the kernel's values, held in float32
_STEPS, _PROBES = 24, 4  # of Lanczos's method, and random vectors for the determinant
_SIGNALS = np.geomspace(1.0, 1e6, 85)  # the prior variances that are tried, over that of the mean of all rows


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelDesign(TermDesign):
    """Its bins are the positive and negative parts of a few functions, whose sizes add up to at most 1."""

    functions: KernelTerm
    covariance: Array  # of the features, over the rows

    def locate(self, X: Array) -> tuple[Array, Array]:
        values = self.functions.effect(X)
        return np.arange(0, self.features.n_bins, 2) + (values < 0), np.abs(values)

    def fitted(self, u: Array, names: Sequence[str]) -> tuple[KernelTerm, Array]:
        values = self.features.times(u)
        mean, importance = self.shares @ values, np.sqrt(abs(np.vdot(u, self.covariance @ u)) / u.shape[1])
        coefficients = self.functions.coefficients @ values[::2]
        return replace(
            self.functions, coefficients=coefficients, mean=mean, importance=float(importance)
        ), mean


def _tables(term: Term) -> list[Array]:
    """Coordinates for one variable: its own position, and its effect unless that is only a line."""
    axis: Axis = term.axes[0]
    if isinstance(axis, Knots):
        positions = knot_positions(axis.knots, term.shares[: len(axis.knots)])
        own = np.append(positions, [0.5] * axis.missing)[:, None]
    else:
        own = 1.0 * (np.arange(axis.size)[:, None] == np.argsort(-term.shares, kind="stable")[:_MOST_LEVELS])
    return [own, term.values] if term.edf > 1.5 * term.values.shape[1] else [own]


def _with_values(term: Term, values: Array) -> Term:
    return replace(term, values=values, errors=None, slopes=np.zeros((2, values.shape[-1])))


def _coordinates(terms: Sequence[Term], X: Array, shares: Array) -> Coordinates:
    """Each group's spread follows the root of its variable's effect. The score counts as the strongest."""
    variances = np.zeros(X.shape[1])
    for term in terms:
        variances[list(term.variables)] += term.importance**2
    singles = sorted(
        (term for term in terms if len(term.axes) == 1), key=lambda t: -variances[t.variables[0]]
    )
    groups = [[_with_values(term, table)] for term in singles[:_MOST_VARIABLES] for table in _tables(term)]
    weights = np.array([*(variances[group[0].variables[0]] for group in groups), variances.max()]) ** 0.25
    groups.append([_with_values(term, term.values) for term in terms])

    scaled = []
    for group, weight in zip(groups, _SPREAD * weights / (weights.sum() + TINY), strict=True):
        points = embed([group], X)
        spread = shares @ np.abs(points - shares @ points).sum(axis=1)
        scale = weight / spread if spread > 0 else 0.0
        scaled.append([_with_values(term, scale * term.values) for term in group])
    return scaled


def _centres(points: Array, misfit: Array, random: np.random.Generator) -> Array:
    """Distinct points, drawn more often where the other terms fit badly."""
    distinct, places = np.unique(points, axis=0, return_inverse=True)
    appeal = np.bincount(places.ravel(), misfit + misfit.mean() + TINY)
    count = min(_MOST_CENTRES, _MOST_ENTRIES // len(points))
    return distinct[np.argsort(np.log(random.exponential(size=len(distinct))) - np.log(appeal))[:count]]


class _Others:
    """The terms that are in the design already, as they respond to residuals in the quadratic model.

    The outputs are taken to be independent. Columns cycle through them, so there may be several for each.
    """

    def __init__(self, design: Design, X: Array, curvature: Array) -> None:
        self.matrix, self.curvature = design.matrix(X), curvature
        self.prior = np.append(np.ones(self.matrix.shape[1]), 0.0)
        self.factors = each(
            lambda own: cholesky(self.matrix.gram(own) + np.diag(self.prior)), list(curvature.T)
        )

    def scores(self, u: Array) -> Array:
        return self.matrix.times(u[:-1]) + u[-1]

    def step(self, residuals: Array, u: Array | None = None) -> Array:
        """Newton's step from `u`, or from 0."""
        gradient = np.vstack([self.matrix.transposed_times(residuals), residuals.sum(axis=0)])
        if u is not None:
            gradient -= self.prior[:, None] * u
        for k, factor in enumerate(self.factors):
            gradient[:, k :: len(self.factors)] = factor.solve(gradient[:, k :: len(self.factors)])
        return gradient

    def weighted(self, scores: Array) -> Array:
        return scores * np.tile(self.curvature, scores.shape[1] // len(self.factors))

    def left_of(self, residuals: Array, u: Array | None = None) -> Array:
        """The residuals after that step."""
        return residuals - self.weighted(self.scores(self.step(residuals, u)))


def _best_variance(spectra: Spectra, n_outputs: int, model: WorkingModel) -> tuple[float, float, float]:
    """The variance, its evidence and its edf, from the spectra of the gradients and then of the probes."""
    variances = _SIGNALS * model.dispersion / model.curvature.sum(axis=0).mean()
    signal = variances[:, None, None] * spectra.values
    fit = (variances[:, None, None] / (1 + signal) * spectra.masses)[:, :n_outputs].sum(axis=(1, 2))
    if model.constant_curvature:  # the noise is unknown, and shrinks as the fit improves
        total = max(model.weights.sum(), 1.01 * fit.max())
        fit = -total * np.log1p(-fit / total)
    probes = spectra.masses[n_outputs:] * n_outputs / len(spectra.masses[n_outputs:])
    evidence = (fit - (np.log1p(signal[:, n_outputs:]) * probes).sum(axis=(1, 2))) / 2
    best = evidence.argmax()
    return variances[best], evidence[best], np.vdot((signal / (1 + signal))[best, n_outputs:], probes)


def _kernel_design(
    functions: KernelTerm, values: Array, shares: Array, deviation: float, start: Array
) -> KernelDesign:
    """For orthonormal functions, with these values on the rows and this prior standard deviation."""
    count = len(start)  # a function of norm 1 is at most 1, so those of norm 1/count fit in one term's bins
    parts = np.stack([np.maximum(values, 0.0), np.maximum(-values, 0.0)], axis=2).reshape(len(values), -1)
    centred = values - shares @ values
    signed = np.kron(np.eye(count), [[1.0], [-1.0]]) * count * deviation
    return KernelDesign(
        functions.variables,
        (),
        BinFeatures(signed[None], np.ones((1, count), bool)),
        shares @ parts / count,
        functions.edf,
        start / deviation,
        functions=replace(functions, coefficients=functions.coefficients / count),
        covariance=deviation**2 * (centred.T * shares) @ centred,
    )


def with_kernel_term(
    design: Design, X: Array, model: WorkingModel, fixed_scores: Array | float, without: Collection[int]
) -> Design:
    """The design and a last term, if the data bear one out. That ignores the variables `without`.

    `fixed_scores` are the part of the model's scores that is not the design's.
    """
    start, shares = design.start(), model.weights[:, 0] / model.weights.sum()
    fitted, _ = design.fitted(start, [""] * X.shape[1])
    terms = [term for term in fitted if isinstance(term, Term) and set(term.variables).isdisjoint(without)]
    if len(terms) < 2:
        return design
    others = _Others(design, X, model.curvature / model.dispersion)
    model.replace(others.scores(start) + fixed_scores - model.scores)  # the design lacks some weak directions
    residuals, n_outputs = model.residuals / model.dispersion, start.shape[1]

    random, coordinates = np.random.default_rng(0), _coordinates(terms, X, shares)
    rows = embed(coordinates, X)
    centres = _centres(rows, (model.residuals**2 / model.curvature).sum(axis=1), random)
    centre_points = KERNEL.points(centres)
    basis = NystromBasis(centre_points)
    features = Nystrom(centre_points.alike(rows), basis).float32_within(4 * _MOST_ENTRIES, finished=False)

    def information(w: Array) -> Array:
        return features.transposed_times(others.left_of(others.weighted(features.times(w))))

    probes = random.choice([-1.0, 1.0], (features.shape[1], n_outputs * -(-_PROBES // n_outputs)))
    gradients = features.transposed_times(others.left_of(residuals, start))
    spectra = Spectra.of(information, np.hstack([gradients, probes]), _STEPS)
    variance, evidence, edf = _best_variance(spectra, n_outputs, model)
    if not evidence > 0:
        return design

    directions, lengths = np.linalg.qr(spectra.solve(1 / variance)[:, :n_outputs])
    values = features.times(directions)
    functions = KernelTerm(
        NAME,
        coordinates,
        centres[basis.kept],
        basis.expand(directions),
        np.zeros(len(lengths)),
        0.0,
        float(edf),
    )
    kernel = _kernel_design(functions, values, shares, np.sqrt(variance), lengths)

    step = others.step(residuals - others.weighted(values @ lengths), start)
    model.replace(others.scores(step) + values @ lengths)
    model.intercept = start[-1] + step[-1]
    moved = design.starting_at((start + step)[:-1], model.intercept)
    return replace(moved, terms=[*moved.terms, kernel])
