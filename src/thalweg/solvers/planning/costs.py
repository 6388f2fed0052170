"""What each route is expected to cost, in steps of a first-order method: two products with X and a loss.

An estimate is for one smooth problem; a kink multiplies all of them alike. It is infinite where the route is
not worth trying. Estimates come from shapes and counts, never from a clock, so that fits repeat exactly.
A wrong one costs time, and never accuracy.
"""

from math import inf

from thalweg._runtime.caching import cached_property
from thalweg._runtime.memory import allowance
from thalweg.objectives import Problem
from thalweg.objectives.hessians import coupled_outputs, factor_cost, forming_cost, is_small, iteration_cost
from thalweg.objectives.preconditioners import sample_cost
from thalweg.solvers.direct import interior
from thalweg.solvers.newton.lbfgs import sample_size
from thalweg.solvers.planning.traits import Trait
from thalweg.solvers.proximal import coordinate_descent, sparse_softmax
from thalweg.solvers.reductions import from_partitions, from_sample, working_set

NEWTON_STEPS = 6  # Hessians in a typical fit
_FAST = 25  # steps of a well preconditioned method without them
_QR = 5  # what orthogonal factors cost, in Cholesky factors
_LAST_RESORT = 1e30

_MOST_PARAMETERS = 5000  # a Hessian of 200 MB
_ALWAYS_FACTORED = 1500  # parameters, however little memory is allowed
_BYTES_FOR_A_HESSIAN = 64  # for each entry, with its partial sums and its factor
_FEW_FOR_QR = 300  # parameters, up to which QR is the first remedy for a Cholesky factor that has failed
_MOST_ON_FACES_BY_QR = 1000  # parameters; every face then costs a factorisation of its own
_MOST_COPIED = 2**27  # entries of a dense copy
_WEAK = 1e6  # C ‖x‖², beyond which an L2 penalty does little for the conditioning
_WORTH_COMPILING = 200_000  # entries; smaller dense fits are over before compiled code has loaded


def most_factored() -> int:
    """The most parameters whose Hessian fits in memory."""
    return int(min(_MOST_PARAMETERS, max(_ALWAYS_FACTORED, (allowance() / _BYTES_FOR_A_HESSIAN) ** 0.5)))


class Costs:
    """The methods are the entries of the table of routes; the properties are what several of them share."""

    def __init__(self, problem: Problem, traits: set[Trait]) -> None:
        self.problem, self.traits = problem, traits
        self.rows, self.loss, self.regularizer = problem.rows, problem.loss, problem.regularizer
        self.kinked, self.sparse = Trait.KINKED_LOSS in traits, Trait.SPARSE in traits
        self.wide = self.rows.n_features > self.rows.n_samples
        self.outputs = (
            self.rows.n_outputs if self.regularizer.opaque else coupled_outputs(self.rows, self.loss)
        )

    @cached_property
    def small(self) -> bool:
        return is_small(self.problem)

    @cached_property
    def weak_penalty(self) -> bool:
        """Whether the L2 penalty is slight beside the rows' lengths, as with one column in large units."""
        return not 0 < self.rows.mean_square < _WEAK * self.regularizer.l2 * self.rows.n_samples

    @cached_property
    def in_row_space(self) -> bool:
        """Whether the matrix to factor is XXᵀ rather than XᵀX.

        Only the penalty fixes what lies outside the rows' span, and a weak one drowns in XᵀX's rounding.
        """
        dependent = self.rows.n_features > max(self.rows.n_samples - self.problem.fit_intercept, 1)
        if not (dependent and self.traits >= {Trait.RIDGE_OR_NONE, Trait.IN_MEMORY, Trait.STORED}):
            return False
        return self.rows.n_features > 1.5 * self.rows.n_samples + 50 or self.weak_penalty

    @cached_property
    def factoring(self) -> float:
        """The cost of Newton's method with exact Hessians."""
        rows, problem = self.rows, self.problem
        size = self.outputs * (1 + (rows.n_samples if self.in_row_space else rows.n_features))
        if size > most_factored() or (self.wide and Trait.RECOMPUTED in self.traits):
            return inf
        factor, step = factor_cost(size), iteration_cost(rows) + rows.round_cost
        if self.in_row_space:
            basis = (rows.X.outer_cost() + 3 * factor_cost(rows.n_samples)) / problem.uses
            return (basis + factor * (1 if self.loss.quadratic else 3 * NEWTON_STEPS)) / step
        forming = forming_cost(rows, self.loss)
        if not self.loss.quadratic:
            return NEWTON_STEPS * (forming + factor) / step
        keeps_factor = self.regularizer.uniform and not self.regularizer.l2  # as a lasso path does
        return (forming / problem.uses + factor / (problem.uses if keeps_factor else 1)) / step

    # Routes that factor a matrix

    def cholesky(self) -> float:
        return inf if self.in_row_space else self.factoring

    def newton(self) -> float:
        """Unpenalised least squares has routes of its own, which find the solution of least norm."""
        return inf if self._least_squares else self.cholesky()

    def newton_qr(self) -> float:
        return _QR * self.newton()

    def least_squares_qr(self) -> float:
        return _QR * self.cholesky()

    def proximal_newton_qr(self) -> float:
        return self.newton_qr() if self.outputs * self.rows.n_features <= _MOST_ON_FACES_BY_QR else inf

    def row_space(self) -> float:
        return self.factoring if self.in_row_space and not self.small else inf

    def row_space_qr(self) -> float:
        if not self.in_row_space or self.rows.n_samples * self.rows.n_features > _MOST_COPIED:
            return inf
        return self.factoring * (1 if self.small else _QR)

    def dual_cholesky(self) -> float:
        """Its factor is in float32 and serves one value of alpha."""
        return self.row_space() if self.problem.uses == 1 else inf

    def group_newton(self) -> float:
        """It forms the Hessian, and factors only each group's part."""
        if self.factoring == inf or self.loss.is_piecewise:  # then a block's model may have no minimum
            return inf
        if self.small and self.problem.uses == 1 and not self.sparse:  # over before compiled code has loaded
            return inf
        forming = forming_cost(self.rows, self.loss) / (iteration_cost(self.rows) + self.rows.round_cost)
        hessians = 1 / self.problem.uses if self.loss.quadratic else NEWTON_STEPS
        return min(self.factoring, hessians * forming)

    def admm(self) -> float:
        return self.factoring if self.regularizer.opaque else inf

    def interior_point(self) -> float:
        """It needs a fraction of the Newton steps that the method of multipliers does."""
        return min(self.factoring, self._products) / 4 if interior.pays(self.problem) else inf

    # Routes that need only products with X

    @property
    def _least_squares(self) -> bool:
        return self.loss.quadratic and Trait.NO_PENALTY in self.traits

    @cached_property
    def _products(self) -> float:
        """The cost of Newton's method with conjugate gradients, which depends on the conditioning."""
        if self.kinked:  # few rows have curvature
            return 40 * _FAST
        if Trait.PARTITIONED in self.traits:  # there is nothing but the diagonal to precondition with
            return (100 if self.rows.X.collinear else 12) * _FAST
        if self.rows.X.collinear:
            return (16 if self.loss.quadratic else 8) * _FAST
        if not self.regularizer.smooth:
            if coordinate_descent.applies(self.rows, self.regularizer):
                return _FAST
            nearly_square = Trait.DENSE in self.traits and self.rows.n_features > self.rows.n_samples / 3
            return (15 if nearly_square else 4) * _FAST
        if self._dual_pays:  # they run only where that has given up
            return 10 * _FAST
        if self._sampling_pays:  # likewise
            return 20 * _FAST
        return (1 if self.sparse else 2 if self.loss.quadratic else 4) * _FAST

    def newton_cg(self) -> float:
        """Its scaled steps leave the rows' span, which the gap hardly sees without a firm penalty."""
        if self._least_squares or (self.loss.quadratic and self.in_row_space and self.weak_penalty):
            return inf
        return self._if_cheaper(self._products)

    def proximal_newton_cg(self) -> float:
        return self._if_cheaper(self._products)

    def group_descent(self) -> float:
        """It keeps a copy of the columns, and the eigenvectors of each group."""
        assert self.regularizer.groups is not None
        sizes, rows = self.regularizer.groups.sizes, self.rows
        copied = sizes @ sizes + (0 if self.sparse else rows.n_samples * rows.n_features)
        if copied > _MOST_COPIED or sizes.max() > _ALWAYS_FACTORED or self.loss.is_piecewise:
            return inf
        tall = not self.sparse and rows.n_samples > 10 * rows.n_features  # then the columns leave the cache
        cost = (4 if tall else 1 if self.loss.quadratic or self.sparse else 0.5) * _FAST
        return cost if cost < min(self.group_newton(), self.factoring) else inf

    def group_descent_budget(self) -> float:
        return 3 * self.factoring + 100

    def admm_cg(self) -> float:
        return 40 * self._products if self.regularizer.opaque else inf

    def least_squares_cg(self) -> float:
        return _LAST_RESORT / 2 if self.factoring == inf else inf

    def products_to_the_end(self) -> float:
        """Products keep the digits that a Gram matrix loses, and on many columns cost less than QR."""
        if self.outputs * self.rows.n_features <= _FEW_FOR_QR and self.factoring < inf:
            return inf
        if self.factoring == inf:
            return _LAST_RESORT if self.regularizer.smooth and self.newton_cg() == inf else inf
        return inf if self._least_squares or self.in_row_space else 2 * self.factoring

    def _if_cheaper(self, cost: float) -> float:
        """A rough route is of no use after an exact one."""
        return cost if cost < self.factoring else inf

    def cg_budget(self) -> float:
        """About what the exact routes cost. Then neither choice loses much."""
        if not self.regularizer.smooth:
            return (30 if self.kinked else 3) * self.factoring + 100
        return self.factoring * (5 if self.kinked else 1 / 3 if self._float32_ridge else 1)

    @cached_property
    def _dual_pays(self) -> bool:
        """Dual steps shrink with the rows' lengths, so they need a firm penalty."""
        rows = self.rows
        if self.factoring <= _FAST or rows.X.collinear:
            return False
        if not self.traits >= {Trait.RIDGE_OR_NONE, Trait.ON_HOST}:
            return False
        many_columns = self.sparse and rows.n_features > rows.n_samples / 10
        if self.loss.quadratic:
            only_hope = self.wide and self.factoring == inf
            pays = only_hope or ((self.wide or many_columns) and not self.weak_penalty)
            return pays and self.dual_residuals_budget() > _FAST
        if self.sparse:
            pays = many_columns or (self.kinked and self.factoring > 40 * _FAST)
        else:
            large = rows.n_features * rows.n_samples >= _WORTH_COMPILING
            # Nearly square rows slow Newton's method on a piecewise loss. A kink has `interior_point`.
            piecewise = self.loss.is_piecewise and not self.kinked
            suits = self.wide or (piecewise and 2 * rows.n_features > rows.n_samples)
            pays = Trait.DENSE in self.traits and suits and large
        return pays and rows.n_outputs == 1 and not self.weak_penalty

    def dual_residuals(self) -> float:
        return _FAST if self._dual_pays else inf

    def dual_residuals_budget(self) -> float:
        """On tall rows, a primal method that scales the columns may be far faster."""
        return min(self.factoring / 2, inf if self.wide else 4 * _FAST)

    def dual_coordinate_descent(self) -> float:
        return _FAST if self._dual_pays and not self.loss.quadratic else inf

    def dual_coordinate_descent_budget(self) -> float:
        return min(self.factoring, (40 if self.kinked else 4) * _FAST)

    # Routes with a Hessian from a sample of the rows, in float32

    @cached_property
    def _within_float32(self) -> bool:
        squares = self.rows.moments[1]
        return bool(((squares == 0) | ((squares > 1e-30) & (squares < 1e30))).all())

    @cached_property
    def _sampling_pays(self) -> bool:
        rows = self.rows
        if (
            self.factoring <= _FAST
            or self._dual_pays
            or not self.traits >= {Trait.RIDGE_OR_NONE, Trait.IN_MEMORY}
        ):
            return False
        cheap = self.outputs * sample_cost(rows, sample_size(rows)) <= 2 * _FAST * iteration_cost(rows)
        return cheap and self.outputs * rows.n_features**2 <= _MOST_PARAMETERS**2 and self._within_float32

    @cached_property
    def _float32_ridge(self) -> bool:
        """A factor in float32 takes half as long as the exact one, and a few steps make up for it."""
        single = self.loss.quadratic and self.problem.uses == 1 and not self._dual_pays
        return single and self.traits >= {Trait.DENSE, Trait.RIDGE_OR_NONE} and self._within_float32

    def lbfgs(self) -> float:
        if self.factoring <= _FAST or self._least_squares or (self.loss.quadratic and self.in_row_space):
            return inf
        if self._sampling_pays:
            return _FAST
        return self._if_cheaper(self.factoring / 2 + _FAST) if self._float32_ridge else inf

    def sampled_float32(self) -> float:
        """On recomputed features an exact Hessian costs hundreds of passes."""
        exact_will_do = self.factoring < inf and (self.small or self._least_squares)
        return inf if exact_will_do else 0.0

    def sampled_newton(self) -> float:
        """Without a penalty, only an exact Hessian gives a proof."""
        return self.sampled_float32() if self.regularizer.l2 or self.factoring == inf else inf

    # Routes that shrink the problem, or find a start, and leave the work to the others

    def from_sample(self) -> float:
        return 0.0 if from_sample.pays(self.problem) else inf

    def from_partitions(self) -> float:
        return 0.0 if from_partitions.pays(self.problem) and self.factoring <= self._products else inf

    def working_set(self) -> float:
        one_pass_will_do = self.loss.quadratic and self.factoring < _FAST
        return 0.0 if working_set.pays(self.problem) and not (one_pass_will_do or self.small) else inf

    def sparse_softmax(self) -> float:
        return 0.0 if sparse_softmax.pays(self.problem) and not self.small else inf
