"""What all kernel machines share: the steps of a fit, and their scores."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from thalweg import kernels, losses
from thalweg._runtime import threads
from thalweg._runtime.arrays import Array, on_dask
from thalweg._runtime.caching import cached_property
from thalweg.estimators import inputs
from thalweg.estimators.absent_classes import AbsentClasses
from thalweg.estimators.base import Classifier, Model, Regressor, Settings, by_partition
from thalweg.estimators.kernel import exact, pairs
from thalweg.estimators.kernel.expansion import Expansion
from thalweg.estimators.kernel.objects import read_objects, support_points, tag_input
from thalweg.estimators.kernel.polynomial import count_monomials, fit_monomials
from thalweg.estimators.kernel.restricted import choose_centres, fit_restricted
from thalweg.estimators.kernel.task import FitOptions, KernelTask, Machines
from thalweg.estimators.linear_model import linear_scores
from thalweg.estimators.one_class import OnlyOneClass
from thalweg.estimators.training import Targets, conclude
from thalweg.kernels.check import refute, refuted_by
from thalweg.kernels.features.monomials import Monomials
from thalweg.kernels.points import Points
from thalweg.kernels.rows import dense
from thalweg.solvers.solution import Solution, Watch

MEMORY = 1e9
_SYMMETRY_SAMPLE = 12
_SCORES_AT_ONCE = 2**22  # one-vs-one has many outputs, so rows take turns
_WORTH_FLOAT32 = 2e6  # nanoseconds of kernel values


def _fit(kernel: kernels.Kernel, X: Any, kept: Array, task: KernelTask) -> Machines:
    """On the kernel's values, or on its features if it is linear; and by the planner's shortcuts."""
    shortcuts = task.shortcuts(count_monomials(kernel, X))
    small_pairs = "small_pairs" in shortcuts

    def rows() -> Any:
        return X if len(kept) == X.shape[0] else X[kept]

    if "monomials" in shortcuts:
        return fit_monomials(kernel, rows(), task, "monomials", small_pairs)
    if task.centres is None:
        found = exact.fit_exact(task, rows() if type(kernel) is kernels.Linear else None, small_pairs)
    else:
        found = fit_restricted(task)
    if "monomials_if_rounded" in shortcuts and found.met_rounding:
        remedy = fit_monomials(kernel, rows(), task, "monomials_if_rounded", small_pairs)
        return min(remedy, found, key=lambda machines: machines.gap)
    return found


class KernelModel(Model):
    """Subclasses say what to fit: `_loss`, `_settings`, `_kernel` and `_alpha`."""

    kernel_: kernels.Kernel
    support_vectors_: Any
    monomial_coef_: Any
    alpha_: Any
    _tol_only_tightens = False  # see `FitOptions`

    def _kernel(self) -> Any:
        """What `as_kernel` takes."""
        raise NotImplementedError

    def _alpha(self, targets: Targets) -> Array | float:
        """The penalty's strength: a number, or one for each output."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        return tag_input(super().__sklearn_tags__(), getattr(self, "kernel", None))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dual_coef_")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_expansion"}

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model and prove how close it is to the optimum.

        `X` holds whatever the kernel takes. A `sample_weight` of k counts as k copies of the row.
        """
        with self._fitting() as (settings, watch):
            self._forget_function()
            kernel = kernels.as_kernel(self._kernel())
            if on_dask(X):
                from thalweg.estimators.partitioned.kernel import fit_partitions

                fit_partitions(self, kernel, X, y, sample_weight, settings, watch)
            else:
                self._fit_objects(kernel, X, y, sample_weight, settings, watch)
            self._expansion  # noqa: B018 (so that the first prediction is as fast as the others)
        return self

    def _forget_function(self) -> None:
        """A fit sets only those of these attributes that its kernel needs."""
        self._forget("coef_", "monomial_axes_", "monomial_coef_", "_expansion")

    def _forget(self, *attributes: str) -> None:
        for name in vars(self).keys() & attributes:
            delattr(self, name)

    def _fit_objects(
        self, kernel: kernels.Kernel, X: Any, y: Any, sample_weight: Any, settings: Settings, watch: Watch
    ) -> None:
        X = read_objects(self, kernel, X, reset=True)
        weights = inputs.row_weights(sample_weight, X)
        self.kernel_ = kernel.fitted(X, weights)
        try:
            targets = self._checked_targets(y, weights, settings)
        except OnlyOneClass as only:
            self._keep_constant(X, only, settings)
            return
        kept = np.flatnonzero(targets.weights)
        targets = targets._replace(y=targets.y[kept], weights=targets.weights[kept])
        targets.loss.check(targets.y)
        self._solve(X, kept, targets, settings, watch)

    def _keep_constant(self, X: Any, only: OnlyOneClass, settings: Settings) -> None:
        self.classes_, no_rows = only.classes, np.zeros(0, np.intp)
        intercepts, self.certificate_ = only.constant(
            settings.loss, settings.fit_intercept, self._one_vs_one()
        )
        self._keep(X, no_rows, None, np.zeros((len(intercepts), 0)), intercepts)
        self.n_support_, self.alpha_, self.n_iter_ = np.zeros(len(only.classes), np.intp), 0.0, 0

    def _points(self, X: Any, kept: Array) -> Points:
        if len(kept) == X.shape[0]:
            return self.kernel_.points(X)
        everything = self.kernel_.points(X)  # it checks the values
        return everything.take(kept) if self.kernel_.domain == "gram" else self.kernel_.points(X[kept])

    def _solve(self, X: Any, kept: Array, targets: Targets, settings: Settings, watch: Watch) -> None:
        alpha, tol, intercept = np.asarray(self._alpha(targets)), settings.tol, settings.fit_intercept
        centers, budget = getattr(self, "centers", None), getattr(self, "memory", MEMORY)
        points, codes = self._points(X, kept), self._codes(targets)
        paired = codes if self._one_vs_one() else None
        linear = type(self.kernel_) is kernels.Linear
        # A table mirrors one triangle, so symmetry is tested before it is made.
        valid = self.kernel_.definite or refute(points.take(slice(_SYMMETRY_SAMPLE))) is None
        if centers is None:
            points, budget = exact.tabulated(points, budget)
        valid = self.kernel_.definite or (valid and refute(points) is None)

        centres = None
        if not linear and (centers is not None or not np.all(alpha)):
            count, seed = len(kept) if centers is None else centers, getattr(self, "random_state", None)
            centres = choose_centres(points, targets.weights, count, seed, codes)
        options = FitOptions(intercept, tol, budget, watch, self._tol_only_tightens)
        fit = _fit(self.kernel_, X, kept, KernelTask(points, targets, alpha, paired, centres, options))
        coefficients, solutions = fit.coefficients, fit.solutions
        if linear:
            self.coef_ = fit.feature_coefficients
        if fit.monomial_axes is not None:
            self.monomial_axes_, self.monomial_coef_ = fit.monomial_axes, fit.monomial_coefficients
        if centres is None:
            chosen, restricted = np.arange(len(kept)), False
            valid = self.kernel_.definite or (valid and not refuted_by(points, coefficients))
        else:
            chosen, restricted = centres, centers is not None or not coefficients.any(axis=0).all()

        intercepts = np.concatenate([solution.w[-1] for solution in solutions])
        self._keep(X, kept[chosen], None if codes is None else codes[chosen], coefficients, intercepts)
        self._conclude(alpha, solutions, valid, restricted)

    def _conclude(self, alpha: Array, solutions: list[Solution], valid: bool, restricted: bool) -> None:
        """`valid` says that the kernel passed for positive semi-definite."""
        self.alpha_ = float(alpha) if np.ndim(alpha) == 0 else alpha
        proof = conclude(solutions)
        self.certificate_ = replace(proof, proven=proof.proven and valid, restricted=restricted)
        self._report(solutions)

    def _keep(self, X: Any, rows: Array, codes: Array | None, coefficients: Array, intercepts: Array) -> None:
        used = np.flatnonzero(coefficients.any(axis=0))
        if codes is not None:
            used = used[np.argsort(codes[used], kind="stable")]
            self.n_support_ = np.bincount(codes[used], minlength=codes.max() + 1)
        self.support_, self.dual_coef_ = rows[used], coefficients[:, used] + 0.0
        self.support_vectors_ = np.empty((0, 0)) if self.kernel_.domain == "gram" else X[self.support_]
        self.intercept_ = intercepts[0] if isinstance(self, Regressor) and self._one_target() else intercepts

    def _codes(self, targets: Targets) -> Array | None:
        """Each row's class."""
        return None

    def _one_vs_one(self) -> bool:
        return False

    def _dual_rows(self) -> Array:
        """`dual_coef_` as a dense array, with a column for each support vector."""
        return np.atleast_2d(self.dual_coef_)

    @cached_property
    def _expansion(self) -> Expansion | None:
        """None where scores need no kernel."""
        if hasattr(self, "coef_") or hasattr(self, "monomial_coef_") or not len(self.support_):
            return None
        support = support_points(self)
        coefficients, intercepts = self._dual_rows(), np.atleast_1d(self.intercept_)
        return Expansion(support, coefficients, intercepts, getattr(self, "n_support_", None))

    def _by_chunks(self, X: Any, work: Callable[[Any], Array]) -> Array:
        if not hasattr(self, "dual_coef_"):
            check_is_fitted(self)
        X = read_objects(self, self.kernel_, X, reset=False)
        cuts = threads.spans(X.shape[0], -(-X.shape[0] * np.size(self.intercept_) // _SCORES_AT_ONCE))
        with threads.using(getattr(self, "n_threads", None)):
            return work(X) if len(cuts) == 1 else np.concatenate([work(X[cut]) for cut in cuts])

    def _outputs(self, X: Any) -> Array:
        """(rows, outputs), for objects that have been read."""
        if hasattr(self, "coef_"):
            return linear_scores(X, self.coef_, self.intercept_)
        if hasattr(self, "monomial_coef_"):
            self.kernel_.points(X)  # it checks the values
            monomials = Monomials(self.monomial_axes_, int(self.kernel_.get_params()["degree"]))
            return monomials.times(X, self.monomial_coef_.T) + self.intercept_
        if self.kernel_.domain == "gram" and not np.isfinite(X.sum()):
            raise inputs.explain_bad_values(X, "X")
        if self._expansion is None:
            if self.kernel_.domain != "gram":
                self.kernel_.points(X)  # it checks the values
            return np.tile(self.intercept_, (X.shape[0], 1))
        return self._expansion.scores(self._expansion.support.alike(X))

    def _scores(self, X: Any) -> Array:
        return self._by_chunks(X, self._outputs)


class KernelClassifierBase(KernelModel, Classifier):
    def _codes(self, targets: Targets) -> Array:
        return targets.y.argmax(axis=1) if targets.y.shape[1] > 1 else (targets.y[:, 0] > 0).astype(np.intp)

    def _one_vs_one(self) -> bool:
        return len(self.classes_) > 2 and isinstance(self._loss(), losses.Hinge)

    def _add_absent_classes(self, absent: AbsentClasses) -> None:
        self._forget("_expansion")
        by_pairs = self._one_vs_one()
        # The output of a fit to two classes is positive for the second, but a pair's for the first.
        sign = -1.0 if by_pairs and len(absent.present) == 2 else 1.0
        for name in vars(self).keys() & {"dual_coef_", "coef_", "monomial_coef_"}:
            old = getattr(self, name)
            fitted = sign * dense(old)
            if not by_pairs:
                new = absent.coefficients(fitted)
            elif name == "dual_coef_" and len(fitted) == len(absent.present) - 1:
                new = absent.by_rival(fitted, self.n_support_)
            else:
                new = absent.by_pair(fitted)
            setattr(self, name, type(old)(new) if scipy.sparse.issparse(old) else new)
        self.intercept_ = (absent.pair_intercepts if by_pairs else absent.intercepts)(sign * self.intercept_)
        self.n_support_ = absent.by_class(self.n_support_)

    def _class_scores(self, outputs: Array) -> Array:
        return pairs.class_scores(outputs, len(self.classes_)) if self._one_vs_one() else outputs

    def _scores(self, X: Any) -> Array:
        return self._by_chunks(X, lambda chunk: self._class_scores(self._outputs(chunk)))

    def _winners(self, outputs: Array) -> Array:
        """Each row's class."""
        scores = self._class_scores(outputs)
        return (scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)

    def _contest(self, outputs: Array, errors: Array) -> tuple[Array, Array]:
        """Each row's class, and whether outputs this far off could give another."""
        if outputs.shape[1] == 1:
            return self._winners(outputs), ~(np.abs(outputs[:, 0]) > errors[:, 0])
        if self._one_vs_one():
            least, most = pairs.vote_range(outputs, errors, len(self.classes_))
        else:
            least, most = outputs - errors, outputs + errors
        beaten = (most < least.max(axis=1, keepdims=True)).sum(axis=1)
        return least.argmax(axis=1), beaten < len(self.classes_) - 1

    def _predict_codes(self, X: Any) -> Array:
        """Scores in float32 settle nearly every row. The rest get float64, so the classes are the same."""
        expansion = self._expansion
        if expansion is None or self.kernel_.domain != "vectors":
            return self._winners(self._outputs(X))
        queries = expansion.support.alike(X)
        large = len(queries) * len(expansion.support) * queries.cost > _WORTH_FLOAT32
        if not large or (single_precision := queries.float32()).dtype != expansion.float32.support.dtype:
            return self._winners(expansion.scores(queries))
        codes, doubts = self._contest(
            expansion.float32.scores(single_precision), expansion.errors(single_precision)
        )
        if doubts.any():
            codes[doubts] = self._winners(expansion.scores(queries.take(np.flatnonzero(doubts))))
        return codes

    @by_partition
    def predict(self, X: Any) -> Array:
        codes = self._by_chunks(X, self._predict_codes)
        return self.classes_[codes]
