"""The default model of `fit_table`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

import thalweg as tw
from thalweg.tables import Table, TableWarning
from thalweg.workflow import Options, prepare
from thalweg.workflow.preparation import fallback
from thalweg.workflow.training.validation import run_folds


def prepared(frame, **options):
    table = Table("data", frame, np.arange(frame.height))
    return prepare(table, Options("y", **options)), table.notes


def test_curves_and_pairs_are_the_default():
    a, b, noise = np.random.default_rng(0).uniform(-1, 1, (3, 2000))
    table = pl.DataFrame({"a": a, "b": b, "y": a**2 + a * b + 0.1 * noise})
    pairs, curves, lines = (
        r2_score(table["y"], tw.fit_table(table, "y", **options).predict(table))
        for options in ({}, {"interactions": "none"}, {"linear": True})
    )
    variances = np.array([4 / 45, 1 / 9, 0.01 / 3])
    assert_allclose([curves, pairs], variances.cumsum()[:2] / variances.sum(), atol=0.04)
    assert lines < 0.02


@pytest.mark.parametrize(
    "linear", [{"linear": True}, {"alpha": 0}, {"l1_ratio": 1}, {"loss": "absolute"}, {"kernel": "gaussian"}]
)
def test_options_of_other_models_rule_it_out(linear):
    assert not Options("y", **linear).additive
    for additive in ({"interactions": "none"}, {"monotone": {"x": -1}}):
        with pytest.raises(ValueError, match=r"^--(interactions|decreasing) needs an additive model, and --"):
            Options("y", **linear, **additive)


def test_a_libsvm_file_gets_a_linear_model(tmp_path):
    (path := tmp_path / "d.svm").write_text("".join(f"{x % 2} 1:{x} 2:{x % 2}\n" for x in range(20)))
    assert type(tw.fit_table(path).estimator) is tw.LinearClassifier
    with pytest.raises(ValueError, match="a LIBSVM file gets a linear one"):
        tw.fit_table(path, interactions="pairs")


def test_too_many_curves_give_way_to_lines_unless_they_are_asked_for(monkeypatch):
    monkeypatch.setattr(fallback, "_MOST_CURVES", 5)
    frame = pl.DataFrame({"a": range(30), "b": np.arange(30) % 7, "y": ["p", "q", "r"] * 10})
    dataset, notes = prepared(frame)
    assert not dataset.options.additive
    assert "curves for 2 columns and 3 classes" in notes[0]
    assert prepared(frame, interactions="none")[0].options.additive


def test_text_alone_gets_a_linear_model():
    words = np.random.default_rng(0).choice([f"word{letter}" for letter in "abcdefghijklmnop"], (200, 12))
    frame = pl.DataFrame({"text": list(map(" ".join, words)), "y": np.arange(200) % 2})
    assert not prepared(frame)[0].options.additive
    dataset, _ = prepared(frame.with_columns(x=np.arange(200) % 7))
    assert [variable.kind for variable in dataset.encoding.encoder.variables()] == ["number", "text"]


def test_the_rows_that_give_the_score_have_no_say_in_their_predictions():
    random = np.random.default_rng(0)
    x = random.exponential(10, 2000)
    frame = pl.DataFrame({"x": x, "y": 5 + 2 * x + random.uniform(-1, 1, 2000)})
    (honest,) = run_folds(prepared(frame)[0])
    frame[honest.rows, "y"] = np.exp(x[honest.rows] / 5)
    (spoilt,) = run_folds(prepared(frame)[0])
    assert_allclose(spoilt.outputs, honest.outputs)


@pytest.mark.parametrize("copies", [1, 4])
def test_a_small_table_of_noise_is_not_overfitted(copies):
    values = np.random.default_rng(0).normal(size=(40, 5))
    table = pl.DataFrame(np.tile(values, (copies, 1)), schema=[*"abcd", "y"])
    assert tw.fit_table(table, "y").predict(table).std() < 0.4


def test_steady_growth_goes_on_but_not_for_ever():
    month = np.arange(30)
    sales = 50 * 1.12**month * np.random.default_rng(0).lognormal(0, 0.02, 30)
    model = tw.fit_table(pl.DataFrame({"month": month, "sales": sales}), "sales")
    with pytest.warns(TableWarning) as said:
        soon, late = model.predict(pl.DataFrame({"month": [40, 1e300]}, strict=False))
    assert soon == pytest.approx(50 * 1.12**40, rel=0.05)
    assert late == pytest.approx(sales.max() + 10 * np.ptp(sales))
    assert "outside the training range, 0 to 29" in str(said[0].message)
    assert "row 1: the prediction is held at its limit" in str(said[1].message)


@pytest.mark.parametrize(("lowest", "expected"), [(10, -20), (2.5, 0)])
def test_a_trend_crosses_zero_unless_the_targets_stop_there(lowest, expected):
    random = np.random.default_rng(0)
    x = random.uniform(0, 20, 300)
    model = tw.fit_table(pl.DataFrame({"x": x, "y": lowest + x + random.uniform(-2.5, 2.5, 300)}), "y")
    with pytest.warns(TableWarning):
        assert model.predict(pl.DataFrame({"x": [-30.0]}))[0] == pytest.approx(expected, rel=0.1)


def test_rare_large_targets_are_not_slips():
    y = np.random.default_rng(0).uniform(100, 500, 2000)
    y[:14] *= 1000
    dataset, notes = prepared(pl.DataFrame({"x": np.arange(2000) % 50, "y": y}))
    assert (dataset.winsorised_y == y).all()
    assert notes == []
