"""The choice of terms, knots and smoothing, by marginal likelihood inside backfitting.

Each term is tuned given the others' residuals, which is a mean-field approximation. Its cost is linear in the
rows and in the terms. Rounds of backfitting alternate with growth: pairs that screen well join, and a term
that uses much of its table gets more knots. Terms and bends without evidence are dropped.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from thalweg._runtime.arrays import TINY, Array
from thalweg._runtime.threads import checkpoint
from thalweg.additive import priors
from thalweg.additive.axes import Axis, Knots, Levels, table_size
from thalweg.additive.joint import fit_lines
from thalweg.additive.screening import Margin, expected_gains
from thalweg.additive.smoother import Smoother
from thalweg.additive.text import TextSmoother
from thalweg.additive.working import WorkingModel

Pair = tuple[int, int]

_CURVE_KNOTS = 32, 128  # at first, and for a curve that needs more
_SURFACE_KNOTS = 12, 24  # the same along each axis of a surface
_FEW_OUTPUTS = 4  # with more, surfaces are coarser, so that their cost stays the same
_SATURATED = 0.25  # degrees of freedom for each entry of a table, above which it gets more knots
_LEAST_GROWTH = 1.3  # of a table, for which more knots are worth a new fit
_MOST_LEVELS, _MOST_CELLS = 256, 1024  # along one axis of a surface, and in its whole table

_FIRST_SWEEPS, _SWEEPS, _LAST_SWEEPS = 4, 2, 2
_MOST_TEXT_SWEEPS = 12  # in which texts may go on to settle
_ROUNDS, _PAIRS_PER_ROUND = 5, 12
_FIRST_PAIR = 0.1  # a pair's variance at first, over a single variable's
_MOST_PAIR_EDF = 2000  # for each output; with much more, the final fit could not factor its Hessian
_CANDIDATES = 24  # variables, the strongest first, whose pairs are screened
_MOST_KNOTS_TESTED = 300  # a surface with more has been refined, so its evidence is not in doubt
_LEAST_EVIDENCE = 2.0  # in the logarithm of the marginal likelihood, for a pair or for a curve's bends


class Search:
    """`n_levels` has a count for each column of `X` that holds the codes of levels, and 0 for a number."""

    def __init__(
        self, X: Array, n_levels: Sequence[int], model: WorkingModel, texts: Sequence[TextSmoother] = ()
    ) -> None:
        self.X, self.n_levels, self.model, self.texts = X, n_levels, model, texts
        self.terms: list[Smoother] = []
        self._axes: dict[tuple[int, int], Axis] = {}
        self._margins: dict[int, Margin] = {}
        self._tried: set[frozenset[int]] = set()
        self._finest: set[Smoother] = set()
        self._required: set[frozenset[int]] = set()

    def run(self, pairs: Sequence[Pair] | None) -> list[Smoother]:
        """The terms for each variable that varies, and for these pairs; for None, the pairs that pay."""
        usable = [variable for variable, x in enumerate(self.X.T) if _varies(x)]
        if not (usable or self.texts):
            return []
        n_outputs = self.model.y.shape[1]
        first_variance = self.model.typical_variance / max(len(usable), 1)
        for variable in usable:
            self._add([variable], first_variance)
        self._start_straight()
        self._sweep(_FIRST_SWEEPS)
        self._required = {frozenset(pair) for pair in pairs or [] if set(pair) <= set(usable)}
        for _ in range(_ROUNDS):
            if sum(term.edf for term in self.terms if len(term.axes) > 1) > _MOST_PAIR_EDF * n_outputs:
                break
            joining = self._promising_pairs() if pairs is None else self._required - self._tried
            grown = self._refine()
            for pair in sorted(joining, key=sorted) if pairs else joining:
                self._add(sorted(pair), _FIRST_PAIR * first_variance)
            if not (joining or grown):
                break
            self._sweep(_SWEEPS)
            self._drop_weak_pairs([term for term in self.terms if frozenset(term.variables) in joining])
        self._drop_weak_pairs(self.terms)
        self._straighten()
        self._sweep(_LAST_SWEEPS)
        for _ in range(_MOST_TEXT_SWEEPS):
            if all(text.settled for text in self.texts):
                break
            self._sweep(1)
        return self.terms

    def _surface_knots(self, fine: bool) -> int:
        """Fewer for many outputs, since a surface costs the sixth power of its knots for each."""
        return round(_SURFACE_KNOTS[fine] * min(1.0, _FEW_OUTPUTS / self.model.y.shape[1]) ** (1 / 6))

    def _axis(self, variable: int, n_knots: int, most_levels: int = _MOST_LEVELS) -> Axis:
        if n_levels := self.n_levels[variable]:
            return Levels(min(n_levels, most_levels))
        if (variable, n_knots) not in self._axes:
            self._axes[variable, n_knots] = Knots.of(self.X[:, variable], self.model.weights[:, 0], n_knots)
        return self._axes[variable, n_knots]

    def _axes_of(self, variables: Sequence[int], fine: bool) -> list[Axis]:
        n_levels = max(self.n_levels[variable] for variable in variables)
        if len(variables) == 1:
            return [self._axis(variables[0], _CURVE_KNOTS[fine], n_levels)]
        affordable = _MOST_CELLS // min(n_levels or 1, _MOST_LEVELS)
        return [self._axis(variable, min(self._surface_knots(fine), affordable)) for variable in variables]

    def _smoother(self, variables: Sequence[int], fine: bool) -> Smoother:
        return Smoother(variables, self._axes_of(variables, fine), self.X, self.model)

    def _add(self, variables: Sequence[int], variance: float) -> None:
        term = self._smoother(variables, fine=False)
        term.variances = variance * term.variances
        self.terms.append(term)
        self._tried.add(frozenset(variables))

    def _sweep(self, count: int) -> None:
        """Backfit every term in turn, so many times."""
        model = self.model
        for sweep in range(count):
            self._fit_lines()
            moving: list[Smoother | TextSmoother] = [*self.terms, *self.texts]
            common, before = self._common_variances(), [term.values for term in moving]
            for term in self.terms:
                checkpoint()
                new = term.gram is None
                if new or not (model.constant_curvature or sweep % 2):
                    term.weigh(model)
                costly = term in self._finest and not term.is_curve
                if not term.settled or (sweep == 0 and not costly):
                    updates = 3 if new and term not in self._finest else 1
                    term.tune(model, updates, common if term.is_curve else None)
                term.backfit(model)
            for text in self.texts:
                text.backfit(model)
            model.move_intercept()
            share = model.accept()
            for moved, old in zip(moving, before, strict=True):
                moved.values = old + share * (moved.values - old)
            self._linearise()
            for text in self.texts:
                if not text.settled or sweep == 0:
                    text.tune(model)

    def _start_straight(self) -> None:
        """Begin from a linear model, and expect bends of the size of what it leaves unexplained."""
        expected = self.model.typical_variance
        self._fit_lines()
        self._fit_lines()
        for term in self.terms:
            if term.is_curve:
                term.variances[priors.CURVED] *= self.model.typical_variance / expected

    def _fit_lines(self) -> None:
        fit_lines([term for term in self.terms if term.is_curve], self.model)
        self._linearise()

    def _linearise(self) -> None:
        self.model.linearise(sum(term.edf for term in self.terms) + sum(text.edf for text in self.texts))

    def _common_variances(self) -> Array | None:
        """Those that would suit all curves together. They steady each curve's own, which rest on little."""
        curves = [term for term in self.terms if term.is_curve and term.edf]
        if not curves:
            return None
        squares = np.sum([term.shape_squares for term in curves], axis=0)
        return squares / (np.sum([term.shape_edf for term in curves], axis=0) + TINY)

    def _promising_pairs(self) -> list[frozenset[int]]:
        weights, strengths = self.model.weights[:, 0], np.zeros(self.X.shape[1])
        for term in self.terms:
            strengths[list(term.variables)] += term.strength
        usable = [term.variables[0] for term in self.terms if len(term.variables) == 1]
        candidates = sorted(sorted(usable, key=lambda variable: -strengths[variable])[:_CANDIDATES])
        for variable in set(candidates) - self._margins.keys():
            self._margins[variable] = Margin.of(
                self._axis(variable, self._surface_knots(False)), self.X[:, variable], weights
            )
        pairs = [
            (first, second)
            for first, second in combinations(candidates, 2)
            if frozenset((first, second)) not in self._tried
            and self.n_levels[first] * self.n_levels[second] <= 2 * _MOST_CELLS
        ]
        gains = expected_gains(pairs, self._margins, self.model)
        best = sorted(gains, key=lambda pair: -gains[pair])[:_PAIRS_PER_ROUND]
        return [frozenset(pair) for pair in best if gains[pair] > _LEAST_EVIDENCE]

    def _refine(self) -> bool:
        """Give more knots to the terms that use most of theirs. Returns whether there were any."""
        grown = False
        for place, term in enumerate(self.terms):
            if term in self._finest or term.edf < _SATURATED * term.values.size:
                continue
            self._finest.add(term)
            if table_size(self._axes_of(term.variables, fine=True)) > _LEAST_GROWTH * term.size:
                finer = self.terms[place] = self._smoother(term.variables, fine=True)
                finer.succeed(term, self.model)
                self._finest.add(finer)
                grown = True
        return grown

    def _drop_weak_pairs(self, terms: Sequence[Smoother]) -> None:
        for term in list(terms):
            optional = len(term.variables) > 1 and frozenset(term.variables) not in self._required
            if (
                optional
                and term.n_knots <= _MOST_KNOTS_TESTED
                and term.evidence(self.model, term.variances)[0] < _LEAST_EVIDENCE
            ):
                term.withdraw(self.model)
                self.terms.remove(term)
        self._linearise()

    def _straighten(self) -> None:
        """A curve without evidence for its bends becomes a line, with all of its variance."""
        for term in self.terms:
            if term.is_curve and term.shapes[priors.CURVED].any():
                straight = term.variances.copy()
                straight[priors.LINE] += straight[priors.SMOOTH]
                straight[priors.CURVED] = 0.0
                curved_evidence, straight_evidence = term.evidence(self.model, term.variances, straight)
                if curved_evidence < straight_evidence + _LEAST_EVIDENCE:
                    term.variances, term.settled = straight, False


def _varies(x: Array) -> bool:
    given = x[~np.isnan(x)]
    return bool(len(given)) and (len(given) < len(x) or given.min() < given.max())
