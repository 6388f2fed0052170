"""alpha · penalty and the constraint as one function, since a proof needs the conjugate of their sum."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse

from thalweg._runtime.arrays import EPSILON, Array
from thalweg._runtime.caching import cached_property
from thalweg._runtime.parameters import is_built_in
from thalweg.regularizers.constraints import Box, Constraint
from thalweg.regularizers.dykstra import Meeting, alternate
from thalweg.regularizers.groups import Groups
from thalweg.regularizers.penalties import L2, ElasticNet, GroupLasso, Penalty, Quadratic, Terms

_ROUNDING = 1e-11  # of the largest coefficient, after a sum over all of them
_FAR = 1e6  # a pull that overcomes any penalty's kink
_EVERYWHERE = Box()


def _flat(factor: Any) -> Any:
    """A number as it is, and a column as a vector."""
    return factor[:, 0] if isinstance(factor, np.ndarray) else factor


class DualPoint(NamedTuple):
    """A vector u near the one that was asked about, and the largest t ≤ 1 with a finite conjugate at t·u."""

    u: Array
    scale: float
    conjugate: float  # at scale · u


@dataclass(frozen=True, eq=False)
class Regularizer:
    """R(w) = alpha · penalty(w) on the constraint set, for coefficients of shape (features, outputs).

    Solvers see it in two parts. The quadratic part, `l2` and `matrix`, joins the loss's gradient and Hessian.
    The rest is known by its `prox` and, if it is not `opaque`, also as `l1` and the `region`'s bounds.
    """

    alpha: float = 0.0
    penalty: Penalty = L2()  # noqa: RUF009 (never changed)
    constraint: Constraint | None = None

    @classmethod
    def elastic_net(cls, l1: float, l2: float, constraint: Constraint | None = None) -> "Regularizer":
        return cls(l1 + l2, ElasticNet(l1 / (l1 + l2 or 1.0)), constraint)

    @cached_property
    def _terms(self) -> Terms | None:
        """The penalty's, times alpha. None for a penalty of another form."""
        if not self.alpha:
            return Terms()
        if not is_built_in(self.penalty) or (terms := self.penalty.terms()) is None:
            return None
        matrix = None if terms.matrix is None else self.alpha * terms.matrix
        return Terms(self.alpha * terms.l1, self.alpha * terms.l2, matrix)

    @cached_property
    def l1(self) -> Any:
        """The factor on |w|: a number, or a column with one for each feature."""
        return self._terms.l1 if self._terms else 0.0

    @cached_property
    def l2(self) -> Any:
        """The factor on w²/2: a number, or a column with one for each feature."""
        return self._terms.l2 if self._terms else 0.0

    @cached_property
    def matrix(self) -> Any:
        """The matrix of a quadratic form in w, dense or sparse; or None."""
        return self._terms.matrix if self._terms else None

    @cached_property
    def dense_matrix(self) -> Array:
        return self.matrix.toarray() if scipy.sparse.issparse(self.matrix) else self.matrix

    @cached_property
    def has_l1(self) -> bool:
        return isinstance(self.l1, np.ndarray) or self.l1 > 0

    @cached_property
    def opaque(self) -> bool:
        """Whether the penalty or the set is known only through its prox."""
        return self._terms is None or not (self.constraint is None or self.constraint.described)

    @cached_property
    def uniform(self) -> bool:
        """Whether `l1` and `l2` are the whole penalty, and are the same for all features."""
        plain = not isinstance(self.l1, np.ndarray) and not isinstance(self.l2, np.ndarray)
        return plain and self.matrix is None and not self.opaque

    @cached_property
    def smooth(self) -> bool:
        """Whether there is only the quadratic part."""
        return self.constraint is None and self._terms is not None and not self.has_l1

    @cached_property
    def groups(self) -> Groups | None:
        """Those of a group lasso without a constraint."""
        grouped = type(self.penalty) is GroupLasso and self.alpha > 0 and self.constraint is None
        return cast(GroupLasso, self.penalty).partition if grouped else None

    @property
    def group_l1_ratio(self) -> float:
        return cast(GroupLasso, self.penalty).l1_ratio

    @property
    def strongly_convex(self) -> bool:
        return bool(np.all(self.l2 > 0))

    @property
    def favours_zeros(self) -> bool:
        """Whether 0 is feasible for every coefficient, and a kink or a bound holds many of them there."""
        if self.opaque or self.smooth or self.matrix is not None:
            return self.groups is not None
        if self.constraint is None:
            return True
        (lower, upper), budget = self.constraint.bounds(), self.constraint.budget
        held = self.has_l1 or (budget and budget.power == 1) or np.all((lower == 0) | (upper == 0))
        return bool(held and np.all((lower <= 0) & (upper >= 0)))

    @property
    def couples_outputs(self) -> bool:
        return self._terms is None

    @property
    def region(self) -> Constraint:
        return self.constraint or _EVERYWHERE

    def restricted(self, columns: Array) -> "Regularizer":
        """R on these features when all others are 0."""
        penalty = self.penalty.restricted(columns) if self.alpha else _NONE.penalty
        return Regularizer(self.alpha, penalty, self.constraint and self.constraint.restricted(columns))

    def value(self, w: Array) -> float:
        return self.alpha and self.alpha * self.penalty.value(w)

    def quadratic_gradient(self, w: Array) -> Array:
        """The gradient of the quadratic part, which is also its Hessian times `w`."""
        return self.l2 * w if self.matrix is None else self.matrix @ w

    def gradient(self, w: Array) -> Array:
        """The penalty's smallest subgradient. Of an opaque penalty, it is 0."""
        gradient = self.quadratic_gradient(w)
        return gradient + self.l1 * np.sign(w) if self.has_l1 else gradient

    def rise(self, w: Array, move: Array) -> float:
        """How much the part that is not quadratic rises over a move."""
        if self._terms is None:
            return self.value(w + move) - self.value(w)
        if not self.has_l1:
            return 0.0
        rises = np.where(w * (w + move) > 0, np.sign(w) * move, np.abs(w + move) - np.abs(w))  # exact
        return np.sum(self.l1 * rises)

    # Proximal steps

    def steps(self, wanted: Array) -> Array:
        """The nearest column of step sizes, one for each feature, that `prox` can take."""
        return wanted if self._terms else np.broadcast_to(self.penalty.steps(wanted), wanted.shape)

    def prox(self, v: Array, steps: Array) -> Array:
        """argmin over w of the part of R that is not quadratic, plus ½ Σ (w − v)²/steps."""
        if self._joint:
            metric, l1 = 1 / steps[:, 0], _flat(self.l1)
            return np.column_stack([self.region.prox(column, metric, l1) for column in v.T])
        if self.constraint is None:
            return self._penalty_prox(v, steps)
        return self.project(self._alternate(v, steps).shrunk, 1 / steps[:, 0])

    @cached_property
    def _joint(self) -> bool:
        """Whether the set's own prox and conjugate can take in the penalty."""
        weighted_box = isinstance(self.region, Box) and self.matrix is None and not self.opaque
        return self.uniform or weighted_box

    def _penalty_prox(self, v: Array, steps: Array) -> Array:
        if self._terms:
            return v - np.clip(v, -steps * self.l1, steps * self.l1)
        return self.penalty.prox(v, self.alpha * self.penalty.steps(steps))

    def _alternate(self, v: Array, steps: Array) -> Meeting:
        project = partial(self.project, metric=1 / steps[:, 0])
        return alternate(partial(self._penalty_prox, steps=steps), project, v, steps)

    def project(self, w: Array, metric: Array) -> Array:
        """The nearest feasible coefficients, under a diagonal metric."""
        return np.column_stack([self.region.prox(column, metric, 0.0) for column in w.T])

    def contains(self, w: Array) -> bool:
        """Whether the coefficients lie in the constraint set, to within rounding."""
        if self.constraint is None:
            return True
        return bool(np.abs(self.project(w, np.ones(len(w))) - w).max() <= _ROUNDING * np.abs(w).max())

    def clipped(self, w: Array) -> Array:
        """Coefficients with intercepts below them, put back in the set if rounding took them out."""
        if self.constraint is None:
            return w
        if not self.constraint.described:
            w[:-1] = self.project(w[:-1], np.ones(len(w) - 1))
            return w
        np.clip(w[:-1].T, *self.constraint.bounds(), out=w[:-1].T)
        if budget := self.constraint.budget:
            used = np.linalg.norm(w[:-1], budget.power, axis=0) / budget.radius
            w[:-1] /= used if budget.spent else np.maximum(used, 1.0)
        return w

    # Duality

    def dual_point(self, w: Array, u: Array, error: Array) -> DualPoint:
        """For a `u` that is known only to within `error`, the value that best matches optimality at `w`."""
        if self._joint:
            return self._joint_dual_point(np.minimum(np.maximum(self.gradient(w), u - error), u + error))
        if isinstance(self.penalty, Quadratic) and self.matrix is not None and self.constraint is None:
            conjugate = self.alpha * self.penalty.conjugate_near(u / self.alpha, w, error / self.alpha)
            return DualPoint(u, 1.0, conjugate) if conjugate < np.inf else DualPoint(u, 0.0, 0.0)

        # A proximal gradient step gives subgradients of the penalty and normals of the set.
        units = np.where(error > 0, error / (error.max() or 1.0), 1.0)  # the columns' own
        steps = self.steps((np.abs(w * units).max() or 1.0) / (np.abs(u / units).max() or 1.0) / units**2)
        v = w + steps * (u - self.quadratic_gradient(w))
        if self.constraint is None:
            u = np.clip((v - self._penalty_prox(v, steps)) / steps, u - error, u + error)
            scale = self.penalty.dual_scale(u / self.alpha)
            return DualPoint(u, scale, self.alpha * self.penalty.conjugate(scale * (u / self.alpha)))
        # The conjugate of a sum is at most the sum of the conjugates, however u is shared between them.
        _, boundary, normal = self._alternate(v, steps)
        rest, scale, conjugate = self._unconstrained.dual_point(w, u - normal, error)
        support = max(np.vdot(normal, boundary), np.vdot(normal, w))  # only rounding can favour w
        return DualPoint(rest + normal, scale, conjugate + scale * support)

    @cached_property
    def _unconstrained(self) -> "Regularizer":
        return replace(self, constraint=None)

    def _joint_dual_point(self, u: Array) -> DualPoint:
        scale = 1.0
        if not (self.strongly_convex or self.region.budget):
            lower, upper = self.region.bounds()
            unopposed = np.maximum(u.T * np.isinf(upper), -u.T * np.isinf(lower)).T * (self.l2 == 0)
            if (too_large := unopposed > self.l1).any():
                l1 = np.broadcast_to(self.l1, u.shape)
                scale = (l1[too_large] / unopposed[too_large]).min() * (1 - 2 * EPSILON)
        return DualPoint(u, scale, self.conjugate(scale * u))

    def conjugate(self, u: Array) -> float:
        """R*(u), where the set's own conjugate can take in the penalty."""
        l1, l2 = _flat(self.l1), _flat(self.l2)
        return sum(self.region.conjugate(column, l1, l2) for column in u.T)

    def dual_norm(self, u: Array) -> float:
        """The least multiple of R whose kink holds w at 0 against a pull of u; 0 if it has no kink."""
        if self._terms is None:
            far = _FAR / (np.abs(u).max() or 1.0)
            scale = self.penalty.dual_scale(far * u)
            return 1 / (far * scale * self.alpha) if 0 < scale < 1 else 0.0
        lower, upper = self.region.bounds()
        pull = np.maximum(u.T * (upper > 0), -u.T * (lower < 0)).T
        return float(np.divide(pull, self.l1, out=np.zeros_like(pull), where=self.l1 > 0).max())

    def least_value(self, shape: tuple[int, ...]) -> float:
        """A lower bound on R."""
        return -self.conjugate(np.zeros(shape)) if self.constraint is not None and self._joint else 0.0

    @cached_property
    def unpenalised(self) -> Any:
        """Whether a coefficient, or each in a column, is known to be free to grow at no cost."""
        if self.opaque or self.region.budget:
            return False
        if self.matrix is not None:
            return (self.matrix.diagonal() == 0)[:, None]
        return (self.l1 == 0) & (self.l2 == 0)

    def recession(self, direction: Array) -> Array:
        """The part of a direction that can be followed for ever at no cost."""
        lower, upper = self.region.bounds()
        unbounded = np.transpose(np.where(direction.T > 0, np.isinf(upper), np.isinf(lower)))
        return direction * unbounded * self.unpenalised


_NONE = Regularizer()
