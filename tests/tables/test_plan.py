"""A table with every kind of column: in partitions, in a model file, and as examples."""

import operator
import pickle
from datetime import date, timedelta
from functools import reduce
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import thalweg as tw
from thalweg.tables import TableEncoder
from thalweg.tables.columns import statistics

ROWS = 5000
ENCODER = TableEncoder(
    log=["price"], order={"size": ["S", "M", "L"]}, extrapolation=0.25, sparse_output=False
)


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    steps = np.arange(ROWS)
    frame = pl.DataFrame(
        {
            "drift": np.where(steps == 4000, 1e200, 1e9 + steps + random.normal(size=ROWS)),
            "price": [f"£{number:,}" for number in random.geometric(0.001, ROWS) // 10 * 10],
            "fuel": [
                f"{number:.1f} {'kmpl' if number < 22 else 'km/kg'}" for number in random.normal(20, 2, ROWS)
            ],
            "sold": [f"{date(2020, 1, 1) + timedelta(int(step) // 5):%d/%m/%Y}" for step in steps],
            "new": random.choice(["yes", "no"], ROWS),
            "size": random.choice(["S", "M", "L"], ROWS),
            "town": [f"{'tT'[step % 2]}{number}" for step, number in enumerate(random.zipf(2, ROWS))],
            "name": [" ".join(f"w{word}" for word in words) for words in random.integers(0, 15, (ROWS, 4))],
        }
    )
    return frame.select(pl.when(pl.Series(random.random(ROWS) > 0.03)).then(column) for column in frame)


@pytest.fixture(scope="module")
def whole(table):
    return clone(ENCODER).fit(table)


def test_partitions_give_the_same_encoder_as_the_whole(table, whole):
    plan = pickle.loads(pickle.dumps(ENCODER.plan(table.sample(500, seed=0))))
    edges = [0, 0, 1, 30, 2000, 2000, 4999, ROWS]
    summaries = [pickle.loads(pickle.dumps(plan.summarise(table[a:b]))) for a, b in pairwise(edges)]
    for order in (summaries, summaries[::-1]):
        merged = clone(ENCODER).finish(plan, reduce(operator.add, order))
        assert_array_equal(merged.get_feature_names_out(), whole.get_feature_names_out())
        assert [c.describe() for c in merged.columns_] == [c.describe() for c in whole.columns_]
        assert_allclose(merged.transform(table), whole.transform(table), atol=1e-9)


def test_a_summary_stays_small_and_follows_all_rows():
    values = np.sort(np.random.default_rng(0).exponential(size=300_000))
    total = reduce(operator.add, map(statistics.Sketch.of, np.split(values, 300)))
    assert len(pickle.dumps(total)) < 10_000
    moments = total.moments(-np.inf, np.inf)
    assert_allclose([moments.total, moments.mean, moments.std], [len(values), values.mean(), values.std()])
    assert_allclose(total.quantiles(5), np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9]), rtol=0.1)


def test_only_rare_levels_are_forgotten(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_KEPT", 20)
    parts = [
        pl.DataFrame({"x": ["a"] * 20 + ["b"] * 10 + [f"r{k}_{n}" for n in range(10)]}) for k in range(30)
    ]
    plan = TableEncoder().plan(parts[0])
    summary = reduce(operator.add, map(plan.summarise, parts))
    assert len(summary.columns[0]["levels"].frame) <= 40
    shares = {feature.name: feature.density for feature in TableEncoder().finish(plan, summary).features()}
    assert shares == {"x=a": 0.5, "x=b": 0.25, "x=(other)": 0.25}


def test_a_column_that_belies_its_sample_is_named():
    table = pl.DataFrame({"x": ["1", "2", "a", "b", "c"], "y": range(5)})
    plan = TableEncoder().plan(table.head(2))
    assert "not a number" in TableEncoder().finish(plan, plan.summarise(table)).left_out_["x"]


def test_all_ways_of_encoding_agree(table, whole, tmp_path):
    expected = whole.transform(table)
    assert [c.kind for c in whole.columns_] == ["number"] * 3 + ["date", "flag", "ordered", "symbol", "text"]
    assert expected.shape[1] == whole.n_features_out_ == len(whole.features())
    packed = clone(ENCODER).set_params(sparse_output=True).fit_transform(table)
    assert packed.has_canonical_format
    assert_array_equal(packed.toarray(), expected)
    assert_array_equal(whole.transform(table.to_pandas()), expected)
    assert_allclose(np.vstack([whole.transform(table[row]) for row in range(40)]), expected[:40])
    assert whole.transform(table.clear()).shape == (0, expected.shape[1])
    tw.save(whole, tmp_path / "encoder.thalweg")
    assert_array_equal(tw.load(tmp_path / "encoder.thalweg").transform(table), expected)
    assert_array_equal(pickle.loads(pickle.dumps(whole)).transform(table), expected)


@pytest.mark.parametrize("name", ["drift", "price", "fuel", "new", "size", "town"])
def test_examples_are_encoded_as_their_values_are(table, whole, name):
    (column,) = (column for column in whole.columns_ if column.name == name)
    examples = column.examples()[0]
    values = pl.Series(name, [None if value == "(missing)" else value for value in examples.values])
    rows = table[[0] * len(values)].with_columns(values)
    assert_allclose(examples.features.toarray(), whole.transform(rows)[:, whole.slices()[name]], atol=1e-9)
    assert 0.75 < examples.shares.sum() <= 1 + 1e-9


def test_the_examples_of_a_date_add_up_to_its_features(table, whole):
    trend, _, month, weekday = whole.columns_[3].examples()
    day = trend.values[:1].astype("datetime64[ms]")
    parts = [trend.features.toarray()[0]] + [
        bars.features.toarray()[bars.values.index(f"{day[0].item():{code}}")]
        for bars, code in ((month, "%b"), (weekday, "%a"))
    ]
    assert_allclose(sum(parts), whole.transform(table[0].with_columns(sold=day))[0, whole.slices()["sold"]])
