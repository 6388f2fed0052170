"""Intervals hold their stated share of new rows, overall and where the noise is low or high."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import thalweg as tw

pytestmark = pytest.mark.filterwarnings("ignore:.*outside the training range")


def table(kind, count, seed):
    """The rows, and which of them are the noisier ones."""
    random = np.random.default_rng(seed)
    (a, b), shop = random.uniform(-2, 2, (2, count)), random.choice(list("pqr"), count)
    normal, skewed = random.normal(size=count), random.exponential(size=count)
    y, noisy = {
        "by a number": (a + 0.4 * np.exp(0.7 * b) * normal, b > 0),
        "skewed, by a level": (a + (skewed - 1) * np.where(shop == "p", 2.0, 0.4), shop == "p"),
        "multiplying": (np.exp(a + 0.4 * normal), a > 0),
        "counts": (random.poisson(np.exp(1 + a)), a > 0),
        "mostly zero": (100 * skewed * (random.logistic(size=count) < a - 1), a > 0),
    }[kind]
    return pl.DataFrame({"a": a, "b": b, "shop": shop, "y": y}), noisy


def covered(model, rows, level=0.9):
    lower, upper = model.predict_interval(rows, level)
    return (lower <= rows["y"].to_numpy()) & (rows["y"].to_numpy() <= upper)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("by a number", {}),
        ("by a number", {"linear": True}),
        ("skewed, by a level", {}),
        ("multiplying", {}),
        ("counts", {"loss": "poisson"}),
        ("mostly zero", {}),
    ],
)
def test_coverage_is_as_stated_in_quiet_and_noisy_rows(kind, options):
    model = tw.fit_table(table(kind, 10_000, 0)[0], "y", **options)
    new, noisy = table(kind, 20_000, 1)
    inside, (lower, upper) = covered(model, new), model.predict_interval(new)
    assert inside.mean() == pytest.approx(0.9, abs=0.025)  # 2,000 held-out rows leave 0.007
    assert [inside[noisy].mean(), inside[~noisy].mean()] == pytest.approx([0.9, 0.9], abs=0.045)
    assert (upper - lower)[noisy].mean() > 2 * (upper - lower)[~noisy].mean()
    if kind == "counts":
        assert_array_equal([lower, upper], np.abs(np.round([lower, upper])))
    elif kind != "mostly zero":
        assert covered(model, new, 0.5).mean() == pytest.approx(0.5, abs=0.035)
    if kind.startswith("skewed"):
        predictions = model.predict(new)
        assert (upper - predictions).mean() > 1.7 * (predictions - lower).mean()  # 2.1 for this noise


def test_small_tables_cover_on_average():
    new, _ = table("by a number", 5000, 0)
    models = (tw.fit_table(table("by a number", 80, seed)[0], "y") for seed in range(1, 13))
    assert np.mean([covered(model, new).mean() for model in models]) == pytest.approx(0.9, abs=0.03)


def test_the_share_is_of_the_weight():
    rows, noisy = table("skewed, by a level", 1500, 0)
    rows = rows.drop("shop").with_columns(weight=np.where(noisy, 9.0, 1.0))
    new, noisy = table("skewed, by a level", 20_000, 1)
    inside = covered(tw.fit_table(rows, "y", weight="weight"), new)
    assert np.average(inside, weights=np.where(noisy, 9.0, 1.0)) == pytest.approx(0.9, abs=0.03)


def test_a_level_beyond_the_held_out_rows_is_refused():
    rows, _ = table("by a number", 39, 0)
    model = tw.fit_table(rows, "y", linear=True)
    assert covered(model, rows, 0.95).mean() > 0.9
    with pytest.raises(ValueError, match=r"highest that they support is 0\.95\."):
        model.predict_interval(rows, 0.99)
