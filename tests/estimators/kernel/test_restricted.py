"""Fits on centres against CVXPY, on every way of holding the features."""

from itertools import combinations

import numpy as np
import pytest
import reference
from scipy.spatial.distance import cdist

import thalweg as tw
from thalweg._runtime import threads
from thalweg.estimators.kernel import restricted
from thalweg.estimators.kernel.restricted import choose_centres, fit_restricted
from thalweg.estimators.kernel.task import FitOptions, KernelTask
from thalweg.estimators.training import Targets
from thalweg.kernels import Gaussian
from thalweg.kernels.points import Tabulated
from thalweg.losses.softmax import Softmax
from thalweg.matrices import strips
from thalweg.objectives import hessians
from thalweg.solvers.solution import Shortfall, Watch

LOSSES = {
    "squared": tw.losses.Squared(),
    "huber": tw.losses.Huber(),
    "absolute": tw.losses.Absolute(),
    "epsilon_insensitive": tw.losses.EpsilonInsensitive(),
    "poisson": tw.losses.Poisson(),
    "quartic": tw.losses.Quartic(),
    "logistic": tw.losses.Logistic(),
    "hinge": tw.losses.Hinge(),
    "squared_hinge": tw.losses.SquaredHinge(),
    "softmax": Softmax(),
}
ROWS, CENTRES = 240, 20


@pytest.fixture(params=["dense", "slow-kernel", "held", "partly-held", "streamed"])
def memory(request, monkeypatch):
    """Except for "dense", small data takes the routes of large data."""
    if request.param != "dense":
        monkeypatch.setattr(restricted, "_FEW_OPERATIONS", 0)
        monkeypatch.setattr(hessians, "_SMALL", 0)
        monkeypatch.setattr(strips, "_STRIP_ENTRIES", 2000)
        monkeypatch.setattr("thalweg.kernels.features.nystrom._LEAST_ROWS", 1)
    if request.param == "slow-kernel":
        monkeypatch.setattr(restricted, "_SLOW_KERNEL", 0)
    return {"partly-held": 2 * ROWS * CENTRES + 20 * CENTRES**2, "streamed": 1}.get(request.param, 1e9)


def fit(kind, points, chosen, y, alpha, memory=1e9, weights=None, **options):
    options = {"fit_intercept": True, "tol": None, "watch": Watch(), "threads": 2} | options
    signed = 2.0 * y - 1 if kind in reference.CLASSIFICATION else y
    columns = np.eye(3)[y] if kind == "softmax" else signed.reshape(len(y), -1)
    weights = np.ones(len(y)) if weights is None else weights
    targets = Targets(LOSSES[kind], columns, weights, kind == "softmax")
    with threads.using(options.pop("threads")), np.errstate(all="ignore"):
        codes = options.pop("pairs", None)
        found = fit_restricted(
            KernelTask(points, targets, alpha, codes, chosen, FitOptions(budget=memory, **options))
        )
    intercepts = np.concatenate([solution.w[-1] for solution in found.solutions])
    return np.vstack([found.coefficients.T, intercepts]), found.solutions


def gaussian(X, gamma):
    gram = np.exp(-gamma * cdist(X, X, "sqeuclidean").astype(np.longdouble))
    return Gaussian(gamma).fitted(X, np.ones(len(X))).points(X), gram


def objective(kind, gram, chosen, y, w, alpha, weights=None):
    a = w[:-1]
    penalty = 0.5 * alpha * float((a * (gram[np.ix_(chosen, chosen)] @ a)).sum())
    return reference.objective(kind, gram[:, chosen], y, a.T, w[-1], 0.0, weights=weights) + penalty


def whitened(gram, chosen):
    """Features from eigenvectors, where the fit takes them from a Cholesky factor."""
    gram = gram.astype(float)
    values, vectors = np.linalg.eigh(gram[np.ix_(chosen, chosen)])
    real = values > 1e-13 * values[-1]
    return gram[:, chosen] @ (vectors[:, real] / np.sqrt(values[real]))


def check(kind, gram, chosen, y, w, solution, alpha, weights=None, **options):
    best = reference.optimum(kind, whitened(gram, chosen), y, alpha, weights=weights, **options)
    reached = objective(kind, gram, chosen, y, w, alpha, weights)
    assert solution.proven
    assert solution.shortfall is None
    assert solution.objective == pytest.approx(reached, rel=1e-8)
    assert reached - best <= solution.gap + 1e-10 * abs(best)
    assert solution.gap <= (1e-3 if kind in reference.KINKED else 1e-6) * solution.scale


@pytest.mark.parametrize("kind", LOSSES)
def test_every_loss_reaches_the_restricted_optimum(kind, memory):
    X, y = reference.make_data(kind, ROWS, 4)
    weights, chosen = np.random.default_rng(1).uniform(0.2, 3, ROWS), np.arange(CENTRES)
    points, gram = gaussian(X, 0.25)
    w, (solution,) = fit(kind, points, chosen, y, 1e-3, memory, weights)
    check(kind, gram, chosen, y, w, solution, 1e-3, weights)


@pytest.mark.parametrize("kind", ["squared", "logistic", "absolute"])
@pytest.mark.parametrize(("alpha", "intercept"), [(0.0, True), (1e-3, False)])
def test_no_penalty_and_no_intercept(kind, alpha, intercept, memory):
    X, y = reference.make_data(kind, ROWS, 4)
    (points, gram), chosen = gaussian(X, 0.25), np.arange(CENTRES)
    w, (solution,) = fit(kind, points, chosen, y, alpha, memory, fit_intercept=intercept)
    check(kind, gram, chosen, y, w, solution, alpha, fit_intercept=intercept)
    assert intercept or not w[-1].any()


@pytest.mark.parametrize("kind", ["squared", "hinge"])
def test_the_proof_holds_for_the_expansion_when_centres_are_dependent(kind, memory):
    X, y = reference.make_data(kind, ROWS, 2)
    X[1] = X[0]
    (points, gram), chosen = gaussian(X, 0.02), np.arange(80)
    w, (solution,) = fit(kind, points, chosen, y, 1e-5, memory)
    check(kind, gram, chosen, y, w, solution, 1e-5)
    assert w[0] * w[1] == 0
    assert np.count_nonzero(w) < 60


def test_a_tolerance_beyond_float32_is_met(memory):
    X, y = reference.make_data("logistic", ROWS, 4)
    _, (solution,) = fit("logistic", gaussian(X, 0.25)[0], np.arange(CENTRES), y, 1e-4, memory, tol=1e-12)
    assert solution.shortfall is None
    assert solution.gap <= 1e-12 * solution.scale


def test_rounding_in_huge_coefficients_counts_against_the_proof():
    X, y = reference.make_data("squared", ROWS, 2)
    (points, gram), chosen = gaussian(X, 0.02), np.arange(80)
    w, (solution,) = fit("squared", points, chosen, y, 0.0, tol=1e-13)
    assert solution.shortfall is Shortfall.ROUNDING
    assert abs(objective("squared", gram, chosen, y, w, 0.0) - solution.objective) <= solution.gap


def test_many_classes_share_one_sampled_hessian(memory, monkeypatch):
    monkeypatch.setattr("thalweg.objectives.preconditioners._MOST_ENTRIES", 0)
    X, y = reference.make_data("softmax", ROWS, 4)
    (points, gram), chosen = gaussian(X, 0.25), np.arange(CENTRES)
    w, (solution,) = fit("softmax", points, chosen, y, 1e-3, memory)
    check("softmax", gram, chosen, y, w, solution, 1e-3)


def test_pairs_are_divided_by_the_whole_weight(memory):
    X, classes = reference.make_data("softmax", ROWS, 4)
    (points, gram), chosen = gaussian(X, 0.25), np.arange(3 * CENTRES)
    weights, features = np.random.default_rng(1).uniform(0.2, 3, ROWS), whitened(gram, chosen)
    w, solutions = fit("hinge", points, chosen, classes, 1e-3, memory, weights, pairs=classes)
    for k, (first, second) in enumerate(combinations(range(3), 2)):
        rows, y, a = np.isin(classes, [first, second]), classes == first, w[:-1, k]
        share = weights[rows].sum() / weights.sum()
        best = share * reference.optimum(
            "hinge", features[rows], y[rows], 1e-3 / share, weights=weights[rows]
        )
        losses = np.maximum(1 - (2 * y - 1) * (gram[:, chosen] @ a + w[-1, k]), 0)
        reached = (weights * rows) @ losses / weights.sum() + 5e-4 * a @ gram[np.ix_(chosen, chosen)] @ a
        assert solutions[k].objective == pytest.approx(float(reached), rel=1e-9)
        assert reached - best <= solutions[k].gap + 1e-12 <= 1e-3 * best


def test_each_output_has_its_own_alpha(memory):
    X, y = reference.make_data("huber", ROWS, 4)
    (points, gram), chosen, alphas = gaussian(X, 0.25), np.arange(CENTRES), np.array([1e-2, 1e-4])
    w, solutions = fit("huber", points, chosen, np.column_stack([y, -y]), alphas, memory)
    for k, sign in enumerate([1, -1]):
        check("huber", gram, chosen, sign * y, w[:, k, None], solutions[k], alphas[k])


@pytest.mark.parametrize("kind", ["squared", "hinge", "softmax"])
def test_threads_do_not_change_the_result(kind, memory):
    X, y = reference.make_data(kind, ROWS, 4)
    points = gaussian(X, 0.25)[0]
    one, three = (fit(kind, points, np.arange(CENTRES), y, 1e-3, memory, threads=n)[0] for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize("scale", [1.0, 0.0, -1.0])
@pytest.mark.parametrize("kind", ["squared", "hinge"])
def test_indefinite_and_empty_kernels_fit(kind, scale, memory):
    X, y = reference.make_data(kind, ROWS, 4)
    gram, chosen = scale * np.tanh(X @ X.T), np.arange(CENTRES)
    w, (solution,) = fit(kind, Tabulated.square(gram), chosen, y, 1e-2, memory)
    assert solution.objective == pytest.approx(objective(kind, gram, chosen, y, w, 1e-2))
    assert scale > 0 or not w[:-1].any()


def test_an_expired_clock_gives_the_start(memory):
    X, y = reference.make_data("logistic", ROWS, 4)
    w, (solution,) = fit("logistic", gaussian(X, 1)[0], np.arange(CENTRES), y, 1e-3, memory, watch=Watch(0.0))
    assert solution.shortfall is Shortfall.TIME
    assert np.isfinite(w).all()


def test_refusals_name_the_cause():
    points = Tabulated.square(np.full((3, 3), np.nan))
    with pytest.raises(ValueError, match="NaN or infinity"):
        fit("squared", points, np.arange(2), np.arange(3.0), 1.0)
    with pytest.raises(ValueError, match="at most 11,180"):
        fit("squared", points, np.zeros(20_000, int), np.arange(3.0), 1.0)


def test_centres_are_weighted_rows_from_every_class():
    points = gaussian(np.random.default_rng(0).normal(size=(1000, 2)), 1.0)[0]
    weights, classes = np.tile([0.0, 1.0, 50.0, 1.0], 250), np.zeros(1000, int)
    classes[[1, 5, 9]] = 1, 2, 2
    chosen = choose_centres(points, weights, 40, None, classes)
    assert len(chosen) == 40
    assert (np.diff(chosen) > 0).all()
    assert weights[chosen].all()
    assert (weights[chosen] == 50).sum() > 30
    assert {1, 5, 9} <= set(chosen)
    np.testing.assert_array_equal(chosen, choose_centres(points, weights, 40, None, classes))
    assert set(chosen) != set(choose_centres(points, weights, 40, 1, classes))
    np.testing.assert_array_equal(choose_centres(points, weights, 750, None, None), np.flatnonzero(weights))


def test_centres_find_a_small_distant_cluster():
    X = np.random.default_rng(0).normal(scale=0.1, size=(400, 2))
    X[:3] += 5
    assert choose_centres(gaussian(X, 1.0)[0], np.ones(400), 40, None, None)[0] < 3


@pytest.mark.parametrize("count", [1, 2, 9])
@pytest.mark.parametrize("value", [0.0, 1.0, -1.0])
def test_centres_are_distinct_when_the_kernel_cannot_tell_rows_apart(count, value):
    points = Tabulated.square(np.full((50, 50), value))
    assert len(set(choose_centres(points, np.ones(50), count, None, np.arange(50) % 5))) == count


@pytest.mark.parametrize("kind", ["squared", "quartic", "absolute"])
def test_the_gap_covers_the_rounding_of_a_few_distant_centres(kind):
    """Their kernel values lose four digits more than those of the median centre, and carry the model."""
    X, y = reference.make_data(kind, ROWS, 2)
    X[:30], y[:30] = 50 + 0.1 * X[:30], 30 * np.random.default_rng(0).normal(size=30)
    (points, gram), chosen = gaussian(X, 1.0), np.arange(80)
    w, (solution,) = fit(kind, points, chosen, y, 1e-9)
    assert abs(objective(kind, gram, chosen, y, w, 1e-9) - solution.objective) <= solution.gap
