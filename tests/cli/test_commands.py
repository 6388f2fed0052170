import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.pipeline import make_pipeline

import thalweg as tw


def csv(text: str) -> pl.DataFrame:
    return pl.read_csv(io.StringIO(text))


def test_fit_reports_and_saves(thalweg):
    status, out, err = thalweg("fit penguins.csv --target species")
    assert status == 0
    for part in ("Adelie, Chinstrap, Gentoo", "accuracy", "commonest class", "provably", "bill_length_mm"):
        assert part in out
    assert "optimum of the final fit, at the chosen terms and smoothing" in out
    assert "penguins.thalweg" in err
    assert out.split("Strongest")[0] in thalweg("show penguins.thalweg").out


@pytest.mark.parametrize(("loss", "features"), [("logistic", 7), ("squared_hinge --linear", 15)])
def test_predict_evaluate_and_python_agree(thalweg, loss, features):
    fit = json.loads(thalweg(f"fit penguins.csv --target species --loss {loss} --model m --json").out)
    assert (fit["rows"], fit["features"], fit["converged"]) == (344, features, True)
    assert fit["accuracy"] > 0.97
    assert fit["baseline"]["accuracy"] == pytest.approx(152 / 344)

    penguins = pd.read_csv("penguins.csv")
    out = csv(thalweg("predict m penguins.csv --proba").out)
    model, probabilities = tw.load("m"), out.drop("prediction").to_numpy()
    assert out.columns[1:] == [f"probability_{label}" for label in model.classes_]
    assert (
        list(out["prediction"])
        == list(model.predict(penguins))
        == list(model.classes_[probabilities.argmax(1)])
    )
    assert_allclose(probabilities, model.predict_proba(penguins))

    truth = penguins["species"]
    assert json.loads(thalweg("evaluate m penguins.csv --json").out) == pytest.approx(
        {
            "rows": 344,
            "accuracy": metrics.accuracy_score(truth, list(out["prediction"])),
            "log_loss": metrics.log_loss(truth, probabilities),
            "auc": metrics.roc_auc_score(truth, probabilities, multi_class="ovr"),
        }
    )


@pytest.mark.parametrize("loss", ["squared", "huber", "poisson"])
def test_regression_answers_in_the_targets_units(thalweg, loss):
    fit = thalweg(f"fit penguins.csv --target body_mass_g --loss {loss} --drop year --model m")
    assert "skipped 2 rows" in fit.err
    assert "year" not in fit.out
    assert thalweg("predict m penguins.csv --output out.csv").out == ""
    both = pd.read_csv("penguins.csv").join(pd.read_csv("out.csv")).dropna(subset="body_mass_g")
    scores = json.loads(thalweg("evaluate m penguins.csv --json").out)
    assert scores["rows"] == 342
    assert scores["r2"] == pytest.approx(metrics.r2_score(both["body_mass_g"], both["prediction"]))
    assert 200 < scores["mae"] < scores["rmse"] < 300
    assert "RMSE" in thalweg("evaluate m penguins.csv").out


@pytest.mark.parametrize(
    ("line", "source", "words"),
    [
        ("penguins.csv --linear", "cross-validation", "chosen by cross-validation"),
        ("penguins.csv --alpha 0.5 --l1-ratio 0.2", "given", "(L1 ratio 0.2), alpha 0.5, as given"),
        ("few.csv --linear", "default", "too few rows to cross-validate"),
    ],
)
def test_alpha_is_reported_with_its_source(thalweg, line, source, words):
    pl.read_csv("penguins.csv").head(2).write_csv("few.csv")
    fit = json.loads(thalweg(f"fit {line} --target body_mass_g --model m --json").out)
    assert (fit["alpha"], fit["alpha_source"]) == (tw.load("m").estimator.alpha_, source)
    assert words in thalweg("show m").out


def test_log_order_and_report_reach_the_model(thalweg):
    order = "island=Dream,Biscoe,Torgersen"
    line = f"fit penguins.csv --target body_mass_g --log body_mass_g --log bill_length_mm --order {order}"
    assert json.loads(thalweg(f"{line} --model m --report r.html --json").out)["log_target"]
    encoder = tw.load("m").encoder
    assert (encoder.log, encoder.order) == (["bill_length_mm"], {"island": ["Dream", "Biscoe", "Torgersen"]})
    assert "Torgersen" in Path("r.html").read_text(encoding="utf-8")
    assert thalweg("fit penguins.csv --target sex --order island").status == 2


def test_l1_counts_the_features_that_it_keeps(thalweg):
    out = thalweg("fit penguins.csv --target species --l1-ratio 1 --model m").out
    kept = tw.load("m").estimator.coef_.any(axis=0).sum()
    assert 0 < kept < 15
    assert f"15 from 7 columns, {kept} non-zero" in out


@pytest.mark.parametrize(
    ("estimator", "words"),
    [(tw.Lasso(), "L1, alpha 1\n"), (tw.LinearRegressor(tw.losses.Huber(2.0)), "Huber(delta=2.0)")],
)
def test_show_describes_any_estimator(thalweg, estimator, words):
    X = pd.read_csv("penguins.csv")
    y = X.pop("year")
    tw.save(make_pipeline(tw.TableEncoder(), estimator).fit(X, y), "m")
    assert words in thalweg("show m").out


def test_a_model_carries_over_between_file_forms(thalweg):
    thalweg("fit penguins.csv --target species --model m")
    expected = thalweg("predict m penguins.csv --proba").out
    penguins = pl.read_csv("penguins.csv", null_values="NA")
    penguins.write_parquet("a.parquet")
    penguins.select(penguins.columns[:0:-1]).rename(str.upper).write_csv(
        "b.csv", separator=";", decimal_comma=True
    )
    assert thalweg("predict m a.parquet --proba").out == expected
    assert thalweg("predict m b.csv --proba").out == expected


def test_a_saved_pipeline_works_too(thalweg):
    X = pd.read_csv("penguins.csv")
    y = X.pop("island")
    pipeline = make_pipeline(tw.TableEncoder(), tw.LinearClassifier()).fit(X, y)
    tw.save(pipeline, "m")
    assert list(csv(thalweg("predict m penguins.csv").out)["prediction"]) == list(pipeline.predict(X))
    assert "Converged" in thalweg("show m").out
    assert "--target" in thalweg("evaluate m penguins.csv").err
    scores = json.loads(thalweg("evaluate m penguins.csv --target island --json").out)
    assert scores["accuracy"] == pytest.approx(pipeline.score(X, y))
    tw.save(pipeline[-1], "m")
    assert "holds a LinearClassifier" in thalweg("predict m penguins.csv").err


def test_labels_spelt_differently_predict_but_get_no_score(thalweg):
    thalweg("fit penguins.csv --target species --model m")
    Path("test.csv").write_text(Path("penguins.csv").read_text().replace("Gentoo", "Gentoo."))
    assert len(csv(thalweg("predict m test.csv").out)) == 344
    status, out, err = thalweg("evaluate m test.csv")
    assert (status, out) == (1, "")
    assert "line 154, column 'species': the model does not know the label 'Gentoo.' (124 rows)" in err


def test_users_text_stays_text(thalweg):
    labels = np.repeat(["=1+1", "[red]\x1b[2J"], 5)
    pl.DataFrame({"[/b]\x1b[1m": np.arange(10), "y": labels, "\x07": 1}).write_csv("d.csv")
    fit, predict = thalweg("fit d.csv --target y"), thalweg("predict d.thalweg d.csv --proba")
    assert "[red]\\x1b[2J" in fit.out
    assert "[/b]" in fit.out
    assert set(csv(predict.out)["prediction"]) == {"'=1+1", "[red]\\x1b[2J"}
    assert not {"\x1b", "\x07"} & set(fit.out + fit.err + predict.out + predict.err)


def test_the_shape_of_the_model_is_as_asked(thalweg):
    line = "fit penguins.csv --target body_mass_g --model m --interactions none"
    assert thalweg(f"{line} --increasing year --decreasing bill_depth_mm").status == 0
    estimator = tw.load("m").estimator
    terms = {term.name: np.diff(term.values[: len(term.axes[0].knots), 0]) for term in estimator.terms_[2:4]}
    assert (estimator.monotone, len(estimator.terms_)) == ({"year": 1, "bill_depth_mm": -1}, 7)
    assert terms["bill_depth_mm"].max() <= 1e-12  # left alone, it rises
    status, _, err = thalweg(f"{line} --increasing year --decreasing year")
    assert (status, "also given with --increasing" in err) == (2, True)


def test_a_value_beyond_the_training_range_is_named_by_its_line(thalweg):
    Path("d.csv").write_text("x,y\n" + "".join(f"{x},{2 * x + x % 3}\n" for x in range(30)))
    Path("new.csv").write_text("x,y\n5,10\n50,100\n")
    thalweg("fit d.csv --target y")
    for command in ("predict", "evaluate"):
        err = thalweg(f"{command} d.thalweg new.csv").err
        assert "line 3, column 'x': '50' is outside the training range, 0 to 29" in err
        assert err.count("\n") == 1


def test_column_names_are_not_patterns(thalweg):
    Path("d.csv").write_text("^x$,*,^y$\n1,a,1\n2,a,2.5\n3,b,3\n4,b,5\n")
    assert json.loads(thalweg("fit d.csv --target ^y$ --json").out)["features"] == 2
    assert len(tw.load("d.thalweg").predict(pl.read_csv("d.csv"))) == 4


def test_a_fit_without_an_optimum_warns_once(thalweg):
    Path("d.csv").write_text("x,y\n" + "".join(f"{x},{x > 4}\n" for x in range(10)))
    status, out, err = thalweg("fit d.csv --target y --alpha 0")
    assert (status, err.count("Warning:")) == (0, 1)
    assert "Not converged" in out


@pytest.mark.parametrize(
    ("y", "caution"),
    [
        (np.arange(200) * 1.2, "close to perfect"),
        (np.arange(200) % 2, "no better than guessing"),
        (np.arange(200) == 7, "all of one class"),
    ],
)
def test_a_score_that_may_mislead_comes_with_a_caution(thalweg, y, caution):
    pl.DataFrame({"x": range(200), "y": y}).write_csv("d.csv")
    assert caution in thalweg("fit d.csv --target y").out
    assert caution in json.loads(thalweg("fit d.csv --target y --json").out)["cautions"][0]


def test_predict_names_an_empty_column_and_writes_only_csv(thalweg):
    Path("d.csv").write_text("a,b,y\n1,2,2\n2,1,4.5\n3,7,5\n4,3,9\n")
    thalweg("fit d.csv --target y")
    Path("new.csv").write_text("a,b\n1,\n2,\n")
    assert "line 2, column 'b': the cell is empty (2 rows" in thalweg("predict d.thalweg new.csv").err
    assert thalweg("predict d.thalweg new.csv --output out.xlsx").status == 2
