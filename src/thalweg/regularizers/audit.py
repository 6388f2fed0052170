"""Checks of a user's penalty or constraint. The certificate rests on their formulas, as on a loss's."""

from collections.abc import Iterator

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.regularizers.constraints import Constraint
from thalweg.regularizers.penalties import Penalty

_SIZES = 1e-2, 0.3, 1.0, 3.0, 100.0  # of the coefficients that are tried
_STEPS = 0.7, 0.02  # for the prox
_TOLERANCE = 1e-7  # of the terms that are compared


def _probes(shape: tuple[int, ...]) -> Iterator[Array]:
    random = np.random.default_rng(0)
    for size in _SIZES:
        yield size * random.normal(size=shape)
        yield size * random.normal(size=shape) * (random.random(shape) < 0.5)


def _expect(owner: object, excess: float, size: float, complaint: str) -> None:
    if not excess <= _TOLERANCE * size:
        raise ValueError(f"{type(owner).__name__}: {complaint}.")


def _prox_result(owner: object, result: Array, v: Array) -> Array:
    _expect(owner, np.shape(result) != v.shape, 0.0, f"prox must return an array of v's shape, {v.shape}")
    _expect(owner, not np.isfinite(result).all(), 0.0, "prox returned NaN or infinity")
    return result


@np.errstate(all="ignore")
def audit_penalty(penalty: Penalty, shape: tuple[int, int]) -> None:
    """Test `value`, `prox` and `conjugate` against each other, at coefficients of this shape."""
    probes = list(_probes(shape))
    for w in np.zeros(shape), *probes:
        _expect(penalty, not 0 <= penalty.value(w) < np.inf, 0.0, "value must be finite and never negative")
    _expect(penalty, penalty.conjugate(np.zeros(shape)), 1.0, "conjugate(0) must be minus the least value")
    for v in probes:
        for step in _STEPS:
            # (v − w)/step is a subgradient at w = prox(v), so there the Fenchel-Young inequality is tight.
            w = _prox_result(penalty, penalty.prox(v.copy(), step), v)
            u, value = (v - w) / step, penalty.value(w)
            size = value + np.vdot(np.abs(v), np.abs(w)) / step
            for other in v, 0.99 * w, 1.01 * w, w + 1e-3 * (probes[0] - w), *probes[::3]:
                tangent, above = value + np.vdot(u, other - w), penalty.value(other)
                _expect(penalty, tangent - above, size + above, "prox is not the minimiser of a convex value")
            inside = penalty.conjugate((1 - 1e-9) * u)  # u may lie on the edge of the conjugate's domain
            mismatch = abs(value + inside - np.vdot(u, w))
            _expect(penalty, mismatch, size + penalty.value(v), "conjugate(u) differs from u·w − value(w)")
            for stretch in 1.01, 3.0:
                for other in w, 1e3 * w, 1e3 * u:
                    lower = stretch * np.vdot(u, other) - penalty.value(other)
                    excess = lower - penalty.conjugate(stretch * u)
                    _expect(penalty, excess, abs(lower) + size, "conjugate is understated, or NaN")


@np.errstate(all="ignore")
def audit_constraint(constraint: Constraint, n_features: int) -> None:
    """Test that `prox` projects on a convex set under any diagonal metric, and that `conjugate` agrees."""
    random, ones = np.random.default_rng(0), np.ones(n_features)
    probes = list(_probes((n_features,)))
    members = [_prox_result(constraint, constraint.prox(v.copy(), ones, 0.0), v) for v in probes]
    for v, member in zip(probes, members, strict=True):
        metric = 10 ** random.uniform(-1, 1, n_features)
        w = constraint.prox(v.copy(), metric, 0.0)
        moved = np.abs(constraint.prox(w.copy(), ones, 0.0) - w).max()
        _expect(constraint, moved, np.abs(v).max() + np.abs(w).max(), "prox moves a point of the set")
        for other in members:
            size = metric @ ((np.abs(v) + np.abs(w)) * (np.abs(other) + np.abs(w)))
            complaint = "prox is not the nearest point of a convex set, under the metric that it is given"
            _expect(constraint, (metric * (v - w)) @ (other - w), size, complaint)
        if type(constraint).conjugate is not Constraint.conjugate:
            mismatch = abs(constraint.conjugate(v, 0.0, 1.0) - (v @ member - 0.5 * member @ member))
            _expect(constraint, mismatch, v @ v + member @ member, "conjugate does not agree with prox")
