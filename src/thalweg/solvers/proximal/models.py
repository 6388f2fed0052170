"""Newton's method with an L1 term or a constraint: each direction solves the quadratic model with them."""

from collections.abc import Callable

import numpy as np

from thalweg._runtime.arrays import Array, to_host
from thalweg.linalg.conjugate_gradients import conjugate_gradients
from thalweg.linalg.qr_submatrices import QRSubmatrices
from thalweg.linalg.submatrices import Submatrices
from thalweg.objectives.hessians import hessian, hessian_root
from thalweg.objectives.preconditioners import diagonal
from thalweg.objectives.smooth import Point, Smooth
from thalweg.solvers.goals import Goal
from thalweg.solvers.newton.exact import ExactModel
from thalweg.solvers.newton.truncated import TruncatedModel
from thalweg.solvers.proximal import coordinate_descent
from thalweg.solvers.proximal.active_set import ActiveSet, QuadraticForm
from thalweg.solvers.proximal.admm import ADMM

EXACT_ROUNDS = 2000  # a limit that only cycling on rounding errors could reach
_FIRST_DAMPING = 1e-3  # of the diagonal
_TIGHT, _LOOSE = 1e-3, 0.3  # the forcing of conjugate gradients, on a steady face and on a changing one
_FOR_A_PROOF = 1e-14  # the same, once only a sharper dual point is lacking
_PIECEWISE_SOLVES = 30  # a piecewise loss's model holds only nearby, so a far minimiser is of no use
NEAR = 1e-3  # of the objective; after a larger step, a search with the old Hessian would be wasted
_ROUGH_ROUNDS = 12
_SHARE = 1e-2  # of the squared violation that a rough direction may leave


def _direction(
    method: ActiveSet | ADMM,
    quadratic: QuadraticForm,
    objective: Smooth,
    point: Point,
    guess: Array | None = None,
) -> Array:
    share, rounds = (
        (0.0, EXACT_ROUNDS) if quadratic.exact else (_SHARE, _ROUGH_ROUNDS if guess is None else 1)
    )
    move = method.minimise(quadratic, point.w.T.ravel(), point.gradient.T.ravel(), share, rounds, guess)
    return objective.centred(move.reshape(point.w.T.shape).T.copy())


def _inner_solver(objective: Smooth, general: bool, most_solves: float = np.inf) -> ActiveSet | ADMM:
    if general:
        return ADMM(objective)
    shape = objective.rows.n_features + 1, objective.rows.n_outputs
    return ActiveSet(objective.regularizer, shape, objective.fit_intercept, most_solves)


class ExactProximalModel(ExactModel):
    """With the Hessian at hand. The `general` model knows the regularizer only by its prox."""

    def __init__(self, goal: Goal, general: bool = False) -> None:
        super().__init__(goal)
        self.general = general
        self.method: ActiveSet | ADMM | None = None

    def direction(self, objective: Smooth, point: Point) -> Array:
        if self.decrement > NEAR * abs(point.value) and not objective.loss.quadratic:
            self.basis = None
        return super().direction(objective, point)

    def _refresh(self, objective: Smooth, point: Point) -> None:
        self.quadratic = self._quadratic(objective, point)
        self.added_diagonal = self.quadratic.jitter * self.quadratic.diagonal

    def _quadratic(self, objective: Smooth, point: Point) -> QuadraticForm:
        return Submatrices(to_host(hessian(objective, point)))

    def _solve(self, objective: Smooth, point: Point) -> Array:
        most_solves = _PIECEWISE_SOLVES if objective.loss.is_piecewise else np.inf
        self.method = self.method or _inner_solver(objective, self.general, most_solves)
        return _direction(self.method, self.quadratic, objective, point)


class StableProximalModel(ExactProximalModel):
    """By QR: much slower, and good for condition numbers up to 10¹² where Cholesky stops at 10⁶."""

    def _quadratic(self, objective: Smooth, point: Point) -> QuadraticForm:
        return QRSubmatrices(hessian_root(objective, point).upper)


class TruncatedProximalModel(TruncatedModel):
    """Also the quadratic itself, known only by its products."""

    jitter = 0.0

    def __init__(self, goal: Goal, budget: float, general: bool = False) -> None:
        super().__init__(goal, budget)
        self.damping = 0.0 if general else _FIRST_DAMPING
        self.general = general
        self.method: ActiveSet | ADMM | None = None

    def direction(self, objective: Smooth, point: Point) -> Array:
        self.method = self.method or _inner_solver(objective, self.general)
        self.objective, self.point = objective, point
        if self.preconditioner is None or not objective.loss.quadratic:
            self.preconditioner = diagonal(objective, point)
        self.diagonal = self.preconditioner.diagonal.T.ravel()
        self.last_free: Array | None = None
        sweeps = coordinate_descent.applies(objective.rows, objective.regularizer)
        if self.stuck or not sweeps or isinstance(self.method, ADMM):
            return _direction(self.method, self, objective, point)
        direction, go_on = coordinate_descent.coordinate_descent(
            objective, point, self.preconditioner, self.method.bounds
        )
        self.products += 5
        self.last_free = (point.w + direction)[:, 0] != 0
        return _direction(self.method, self, objective, point, direction[:, 0]) if go_on else direction

    def gap(self, objective: Smooth, point: Point, decrement: float) -> float:
        return decrement

    def judge(self, overshot: bool) -> None:
        """Dependent columns on a face send its solution far past the bounds. Levenberg's remedy."""
        self.damping = min(max(10 * self.damping, 1e-4), 1.0) if overshot else 0.2 * self.damping

    def _shaped(self, v: Array) -> Array:
        return v.reshape(self.point.w.T.shape).T

    def times(self, v: Array) -> Array:
        self.products += 1
        return self.objective.hessian_product(self.point, self._shaped(v)).T.ravel()

    def solver(self, free: Array, ridge: Array | None, firmness: Array) -> Callable[[Array], Array]:
        assert self.preconditioner is not None
        extra = self.damping * self.diagonal + (0.0 if ridge is None else ridge)
        preconditioner = self.preconditioner.restricted(
            self._shaped(free), None if ridge is None else self._shaped(ridge)
        )
        # While the face still changes, accuracy on it is wasted.
        steady = self.last_free is not None and np.count_nonzero(free != self.last_free) <= 1e-3 * free.sum()
        self.last_free = free.copy()

        forcing = _TIGHT if steady or self.objective.regularizer.region.budget else _LOOSE

        def solve(b: Array) -> Array:
            return conjugate_gradients(
                lambda v: (self.times(v) + extra * v) * free,
                lambda r: preconditioner.solve(self._shaped(r)).T.ravel(),
                b * free,
                _FOR_A_PROOF if self.stuck else forcing,
            )

        return lambda b: np.column_stack([solve(column) for column in b.T])
