"""Monotone effects hold for the whole prediction, and the bounded fit is the optimum that it claims."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import thalweg as tw
from thalweg.additive import monotone
from thalweg.tables.columns import Variable

pytestmark = pytest.mark.filterwarnings("ignore::thalweg.tables.TableWarning")

VARIABLES = [*(Variable(name, name) for name in "abcd"), Variable("g", "g", "levels", list("wxyz"))]
SIGNS = {"a": 1, "b": -1}


def interacting(n, random):
    """Rows whose score breaks both directions in places, through pairs and through a triple."""
    X = np.column_stack([random.uniform(-1, 1, (n, 4)), random.integers(0, 4, n)])
    a, b, c, d, g = X.T
    score = a - b + 2 * a * b + 2 * a * c + np.sin(4 * a) + b * (g - 1.5) + 3 * c * d * (g == 1)
    X[:, :3][random.random((n, 3)) < 0.05] = np.nan
    return X, score


def least_step(score, variable, sign, random):
    """Along dense lines far beyond the range, through rows with missing values and unknown levels."""
    rows = np.column_stack([random.uniform(-1.3, 1.3, (300, 4)), random.integers(-1, 4, 300)])
    rows[:, :4][random.random((300, 4)) < 0.1] = np.nan
    line = np.sort([*np.linspace(-1.1, 1.1, 150), -50, -5, -2, 2, 5, 50])
    grid = np.repeat(rows, len(line), axis=0)
    grid[:, variable] = np.tile(line, len(rows))
    return (sign * np.diff(score(grid).reshape(len(rows), -1))).min()


@pytest.mark.parametrize(
    ("loss", "interactions"),
    [
        ("squared", "all"),
        ("logistic", "pairs"),
        ("poisson", [("a", "b"), ("a", "c"), ("b", "g")]),
        ("huber", "none"),
    ],
)
def test_the_whole_score_is_monotone(loss, interactions):
    random = np.random.default_rng(0)
    X, score = interacting(1000, random)
    noisy = score + 0.4 * random.normal(size=len(X))
    y = {"logistic": noisy > 0, "poisson": random.poisson(np.exp(score / 2))}.get(loss, noisy)
    kind = tw.AdditiveClassifier if loss == "logistic" else tw.AdditiveRegressor
    model = kind(loss, interactions=interactions, monotone=SIGNS, variables=VARIABLES)
    model.fit(X, y, sample_weight=random.uniform(0.2, 3, len(X)))
    assert model.certificate_.converged
    assert model.certificate_.proven
    assert ("a × c" in [term.name for term in model.terms_]) == (interactions != "none")
    assert (not model.terms_[-1].axes) == (interactions == "all")
    for variable, sign in enumerate(SIGNS.values()):
        assert least_step(getattr(model, "decision_function", model.predict), variable, sign, random) >= 0


def test_a_true_direction_costs_no_accuracy_and_keeps_its_pairs():
    random = np.random.default_rng(1)
    X = random.uniform(0, 1, (2000, 3))
    truth = 4 * X[:, 0] * X[:, 1] + 3 * X[:, 0] ** 2 * X[:, 2]
    y = truth + 0.3 * random.normal(size=len(X))

    def error(**options):
        return np.std(
            tw.AdditiveRegressor(**options).fit(X[:1000], y[:1000]).predict(X[1000:]) - truth[1000:]
        )

    assert error(monotone={0: 1, 1: 1}) < min(error(), 0.6 * error(interactions="none"))


@pytest.mark.parametrize("interactions", ["none", [(0, 1)]])
def test_data_against_the_direction_give_a_flat_effect(interactions):
    random = np.random.default_rng(2)
    X = random.uniform(0, 1, (500, 2))
    y = -3 * X[:, 0] * (1 + X[:, 1]) + 5 * X[:, 1] + 0.1 * random.normal(size=500)
    model = tw.AdditiveRegressor(interactions=interactions, monotone={0: 1}).fit(X, y)
    line = np.linspace(-5, 5, 101)
    assert model.certificate_.converged
    assert np.ptp(model.predict(np.column_stack([line, np.full(101, 0.3)]))) < 1e-3
    assert np.diff(model.predict([[0.5, 0.1], [0.5, 0.9]])) == pytest.approx(0.8 * 3.5, abs=0.5)


def test_the_fit_agrees_with_cvxpy_under_conditions_on_a_grid(monkeypatch):
    """The reference leaves the surfaces free, and states monotonicity row by row, for every cell."""
    random, designs, fix = np.random.default_rng(3), [], monotone._with_fixed_shapes
    monkeypatch.setattr(
        monotone, "_with_fixed_shapes", lambda design, *rest: designs.append(design) or fix(design, *rest)
    )
    X = random.integers(0, 5, (300, 3)) / 2 - 1
    y = X[:, 0] - X[:, 1] + 2 * X[:, 0] * (X[:, 1] + X[:, 2]) + 0.5 * random.normal(size=300)
    model = tw.AdditiveRegressor(interactions=[(0, 1), (0, 2)], monotone={0: 1, 1: -1}).fit(X, y)

    (design,) = designs
    cells = np.stack(np.meshgrid(*[np.linspace(-1, 1, 5)] * 3, indexing="ij"), axis=-1).reshape(-1, 3)
    grid = design.matrix(cells).dense().reshape(5, 5, 5, -1)
    u, intercept = cp.Variable(grid.shape[-1]), cp.Variable()
    steps = [sign * np.diff(grid, axis=axis).reshape(100, -1) @ u >= 0 for axis, sign in [(0, 1), (1, -1)]]
    scores = design.matrix(X).dense() @ u + intercept
    prior = cp.sum_squares(np.linalg.cholesky(design.precision().toarray()).T @ u)
    best = cp.Problem(cp.Minimize((cp.sum_squares(scores - y) / len(y) + model.alpha_ * prior) / 2), steps)
    best.solve(solver="CLARABEL")
    assert max(step.dual_value.max() for step in steps) > 1e-3
    assert model.certificate_.objective == pytest.approx(best.value, rel=1e-3)
    assert model.predict(X) == pytest.approx(scores.value, abs=0.01)


def test_dates_lose_their_cycles_and_ordered_levels_keep_their_order(tmp_path):
    random = np.random.default_rng(4)
    days, sizes = pd.date_range("2020-01-01", periods=900), ["small", "medium", "large"]
    size = pd.Categorical.from_codes(random.integers(0, 3, 900), sizes, ordered=True)
    y = (
        np.arange(900) / 300
        + (days.day_of_week == 0)
        + np.array([0, 2, 1])[size.codes]
        + random.normal(size=900)
    )
    model = tw.AdditiveRegressor(monotone={"day": 1, "size": 1})
    tw.save(model.fit(pd.DataFrame({"day": days, "size": size}), y), tmp_path / "model")
    grid = pd.MultiIndex.from_product([days, sizes], names=["day", "size"]).to_frame(index=False)
    predictions = tw.load(tmp_path / "model").predict(grid).reshape(900, 3)
    assert np.diff(predictions, axis=0).min() >= 0
    assert np.diff(predictions, axis=1).min() >= 0
    assert predictions[-1, 2] - predictions[0, 0] == pytest.approx(4.5, abs=0.7)


def test_positions_count_the_columns_of_a_table_even_if_they_are_left_out():
    random = np.random.default_rng(6)
    table = pd.DataFrame({"same": 1.0, "a": random.normal(size=200), "b": random.normal(size=200)})
    model = tw.AdditiveRegressor(interactions="none", monotone={0: 1, 1: -1})
    parts = model.fit(table, table.a + table.b + 0.1 * random.normal(size=200)).explain(table)
    assert parts["a"].std() < 1e-6
    assert parts["b"].std() == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(
    ("directions", "message"),
    [
        ({"g": 1}, "levels have no order"),
        ({"nothing": 1}, "monotone names 'nothing'"),
        ({"a": 2}, "Use 1 to rise"),
        ({"a": 1, 0: -1}, "conflict"),
        ([1, 0, 0, 0, 0], "must be a dict"),
        ({"a": 1}, "two classes"),
    ],
)
def test_bad_directions_get_clear_errors(directions, message):
    X, _ = interacting(30, np.random.default_rng(5))
    with pytest.raises(ValueError, match=message):
        tw.AdditiveClassifier(monotone=directions, variables=VARIABLES).fit(X, np.arange(30) % 3)
