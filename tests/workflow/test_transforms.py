import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics

import thalweg as tw
from thalweg.tables import Table, TableWarning
from thalweg.workflow import Options, prepare
from thalweg.workflow.preparation.transforms import inlier_range
from thalweg.workflow.training.folds import held_out_masks


def cars(rows=2000, noise=0.5):
    """Prices that fall by a share for each year and mile, with their true means."""
    random = np.random.default_rng(0)
    year, miles = random.integers(2000, 2021, rows), random.uniform(0, 2e5, rows)
    median = 30_000 * np.exp(0.12 * (year - 2020) - miles / 2e5)
    table = pl.DataFrame({"year": year, "miles": miles, "price": median * random.lognormal(0, noise, rows)})
    return table, median * np.exp(noise**2 / 2)


def line(rows=2000):
    """A target that is skewed only because its column is."""
    random = np.random.default_rng(0)
    x = random.exponential(10, rows)
    return pl.DataFrame({"x": x, "y": 5 + 2 * x + random.uniform(-1, 1, rows)})


@pytest.mark.parametrize("options", [{}, {"linear": True}, {"alpha": 1e-4}, {"kernel": "gaussian"}])
def test_the_logarithm_is_chosen_where_effects_multiply_and_gives_the_mean(options):
    table, means = cars(noise=0.3)
    model = tw.fit_table(table, "price", **options)
    assert model.units.log
    predictions = model.predict(table)
    assert predictions.mean() == pytest.approx(table["price"].mean(), rel=0.005)  # unsmeared, 4% less
    assert metrics.r2_score(means, predictions) > 0.99
    assert not tw.fit_table(line(), "y", **options).units.log


def test_the_scale_can_be_forced_either_way():
    table = line(100)
    model = tw.fit_table(table, "y", log=["x", "y"], alpha=0)
    slope, _ = np.polyfit(np.log(table["x"]), np.log(table["y"]), 1)
    first, second = model.predict(pl.DataFrame({"x": [5.0, 10.0]}))
    assert second / first == pytest.approx(2**slope)
    assert not tw.fit_table(cars(100)[0], "price", plain_target=True).units.log


def test_large_values_get_more_weight_where_one_slope_cannot_suit_all():
    x = np.random.default_rng(0).uniform(0, 4, 2000)
    table = pl.DataFrame({"x": x, "y": np.exp(x + 0.1 * x**2)})
    chosen, forced = (tw.fit_table(table, "y", linear=True, log=log) for log in ((), "y"))
    assert (chosen.units.weighted, forced.units.weighted) == (True, False)
    assert chosen.scores["rmse"] < 0.7 * forced.scores["rmse"]


def test_a_median_is_not_smeared():
    table, _ = cars()
    model = tw.fit_table(table, "price", loss="absolute")
    assert model.units.log
    assert np.mean(model.predict(table) > table["price"].to_numpy()) == pytest.approx(0.5, abs=0.01)


def test_the_rows_that_give_the_score_have_no_say_in_the_scale():
    table = line()
    (held,) = held_out_masks(prepare(Table("data", table, np.arange(2000)), Options("y")), 5, 0)
    spoilt = table.with_columns(y=np.where(held, np.exp(table["x"] / 5), table["y"]))
    honest, model = (tw.fit_table(rows, "y", linear=True) for rows in (table, spoilt))
    assert not model.units.log
    assert_allclose(model.search.errors, honest.search.errors)


@pytest.mark.parametrize("options", [{}, {"plain_target": True}, {"loss": "poisson"}])
@pytest.mark.parametrize("wild", [{"year": 20200}, {"miles": 1e9}, {"miles": -1e300, "year": 20200}])
def test_a_wild_row_gets_a_sane_prediction(options, wild):
    table, _ = cars(300, 0.1)
    row = pl.DataFrame({"year": 2010, "miles": 5e4} | wild)
    model = tw.fit_table(table, "price", linear=True, **options)
    with pytest.warns(TableWarning):
        assert 0 <= model.predict(row)[0] <= 2 * table["price"].max()


@pytest.mark.parametrize(("column", "value"), [("year", 20200), ("miles", 1e9), ("price", 1e9)])
@pytest.mark.parametrize("linear", [True, False])
def test_a_wild_training_row_does_not_spoil_the_others(column, value, linear):
    table, means = cars(500, 0.1)
    spoilt = table.clone()
    spoilt[7, column] = value
    model = tw.fit_table(spoilt, "price", linear=linear)
    assert_allclose(model.predict(table), means, rtol=0.1)
    assert any(f"row 7, column '{column}'" in note for note in model.notes)


def test_mild_extrapolation_stays_linear():
    x = np.arange(101.0)
    model = tw.fit_table(pl.DataFrame({"x": x, "y": 3 * x - 20}), "y")
    with pytest.warns(TableWarning, match="continues the trend"):
        assert_allclose(model.predict(pl.DataFrame({"x": [-40, 140]})), [-140, 400], rtol=1e-3)


def test_heavy_tails_and_rare_events_are_not_wild():
    random = np.random.default_rng(0)
    claims = random.lognormal(0, 2, 100_000)
    for y in (claims, claims * (random.random(len(claims)) < 0.002), np.append(np.arange(90), [1e6] * 10)):
        assert inlier_range(y) == (y.min(), y.max())
    assert inlier_range(np.array([-1e9, *range(50), 1e4])) == (0, 49)
