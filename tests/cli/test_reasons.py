"""`predict --explain` and `predict --interval`."""

import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import thalweg as tw


def predicted(thalweg, line):
    result = thalweg(f"predict m.thalweg {line}")
    assert result.status == 0, result.err
    return pl.read_csv(io.StringIO(result.out))


def parts_sum(frame):
    return frame[:, frame.columns.index("intercept") :].sum_horizontal().to_numpy()


@pytest.mark.parametrize(
    ("options", "total", "scale"),
    [
        ("--plain-target", "total", np.positive),
        ("--log body_mass_g --linear", "log_prediction", np.log),
        ("--loss poisson", "log_prediction", np.log),
    ],
)
def test_parts_add_up_to_a_number_as_in_python(thalweg, options, total, scale):
    thalweg(f"fit penguins.csv --target body_mass_g --model m.thalweg {options}")
    frame = predicted(thalweg, "penguins.csv --explain --interval 0.8")
    assert frame.columns[:5] == ["prediction", "lower", "upper", total, "intercept"]
    assert_allclose([parts_sum(frame), frame[total]], [scale(frame["prediction"].to_numpy())] * 2)
    model, table = tw.load("m.thalweg"), pl.read_csv("penguins.csv", null_values="NA")
    assert_allclose(frame[:, 3:].to_numpy(), model.explain(table).to_numpy())
    assert_allclose(frame["lower", "upper"].to_numpy().T, model.predict_interval(table, 0.8))
    assert frame.group_by(table["sex"]).agg(pl.col("sex").n_unique().alias("n"))["n"].max() == 1


@pytest.mark.parametrize("options", ["sex", "species", "species --loss hinge"])
def test_parts_add_up_to_the_log_odds(thalweg, options):
    thalweg(f"fit penguins.csv --model m.thalweg --target {options}")
    frame = predicted(thalweg, "penguins.csv --explain --proba")
    first, second = (
        np.array([row[f"probability_{row[side]}"] for row in frame.iter_rows(named=True)])
        for side in ("for", "against")
    )
    assert_allclose([parts_sum(frame), frame["log_odds"]], [np.log(first / second)] * 2, atol=1e-9)
    assert options == "sex" or frame["for"].equals(frame["prediction"])
    assert "predicts a class" in thalweg("predict m.thalweg penguins.csv --interval 0.9").err


def test_names_of_terms_stay_text_and_apart(thalweg):
    names = ["=1+1", "lower", "intercept", "a\x1bb"]
    values = np.random.default_rng(0).normal(size=(60, 4))
    pl.DataFrame(values, names).with_columns(y=values.sum(axis=1)).write_csv("odd.csv")
    thalweg("fit odd.csv --target y --model m.thalweg --interactions none")
    frame = predicted(thalweg, "odd.csv --explain --interval 0.9")
    assert frame.columns[5:] == ["'=1+1", "lower (term)", "intercept (term)", r"a\x1bb"]


def test_what_a_model_cannot_give_is_said(thalweg):
    thalweg("fit penguins.csv --target body_mass_g --model m.thalweg --kernel gaussian --alpha 0.01")
    assert predicted(thalweg, "penguins.csv --interval 0.9").width == 3
    assert "a kernel model is no sum" in thalweg("predict m.thalweg penguins.csv --explain").err
    assert "between 0 and 1" in thalweg("predict m.thalweg penguins.csv --interval 90").err
    model = tw.load("m.thalweg")
    model.noise = None  # as in a file from release 0.1.0
    tw.save(model, "m.thalweg")
    status, out, err = thalweg("predict m.thalweg penguins.csv --interval 0.9")
    assert (status > 0, out) == (True, "")
    assert "Fit it again" in err
