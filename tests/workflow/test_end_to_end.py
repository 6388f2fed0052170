import os
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import metrics

import thalweg as tw
from thalweg.matrices import Sparse
from thalweg.workflow import end_to_end
from thalweg.workflow.training.summaries import summarise_classes, summarise_errors

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


def test_a_path_and_either_frame_give_the_same_model(tmp_path):
    frame = pd.read_csv(PENGUINS)
    model = tw.fit_table(PENGUINS, "sex", drop="year", model=tmp_path / "m")
    for other in (frame, pl.read_csv(PENGUINS, null_values="NA")):
        twin = tw.fit_table(other, "sex", drop=["year"])
        assert twin.scores == pytest.approx(model.scores)
        assert_allclose(twin.predict_proba(frame), model.predict_proba(frame))
    loaded = tw.load(tmp_path / "m")
    assert (loaded.scores, loaded.notes, loaded.source) == (model.scores, model.notes, "penguins.csv")
    assert loaded.validation.confusion.sum() == 333


def test_a_linear_model_keeps_its_search(tmp_path):
    tw.fit_table(PENGUINS, "sex", linear=True, model=tmp_path / "m")
    loaded = tw.load(tmp_path / "m")
    assert loaded.search.alphas[loaded.search.best] == loaded.estimator.alpha_


def test_columns_may_be_labelled_by_numbers():
    X = np.random.default_rng(0).normal(size=(30, 3))
    model = tw.fit_table(pd.DataFrame(X), 0, drop=2, alpha=0)
    assert_allclose(model.predict(pd.DataFrame(X)), np.polyval(np.polyfit(X[:, 1], X[:, 0], 1), X[:, 1]))


def test_a_table_of_middling_size_needs_no_compiled_code(monkeypatch):
    monkeypatch.setattr(Sparse, "from_dense", None)
    level = np.arange(30_000) % 18
    table = pl.DataFrame({name: np.roll(level, k).astype(str) for k, name in enumerate("abcd")})
    model = tw.fit_table(table.select(pl.all() + " is a level").with_columns(y=level), "y", alpha=1e-6)
    assert model.estimator.n_features_in_ * model.rows > 2**21
    assert model.scores["r2"] > 0.99


def test_a_model_file_holds_neither_rows_nor_folders(tmp_path):
    sizes = []
    for rows in (3000, 30_000):
        x, noise = np.random.default_rng(0).normal(size=(2, rows))
        pl.DataFrame({"x": x, "y": x + noise}).write_csv(tmp_path / "d.csv")
        tw.fit_table(tmp_path / "d.csv", "y", model=tmp_path / "m")
        with zipfile.ZipFile(tmp_path / "m") as archive:
            content = b"".join(map(archive.read, archive.namelist()))
        assert tmp_path.name.encode() not in content
        sizes.append(len(content))
    assert sizes[1] < 1.1 * sizes[0]


def test_prices_are_read_as_they_are_written():
    prices = [f"£{1000 + 100 * size:,}" for size in range(40)]
    model = tw.fit_table(pl.DataFrame({"size": range(41), "price": [*prices, "POA"]}), "price")
    assert model.predict(pl.DataFrame({"size": [10]}))[0] == pytest.approx(2000, abs=1)
    assert any("skipped 1 row where 'price' is not a number but 'POA'" in note for note in model.notes)


@pytest.mark.parametrize("step", ["save", "write_report"])
def test_neither_file_is_replaced_unless_both_are(tmp_path, monkeypatch, step):
    def fail(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("thalweg.report.render_report", lambda _: "new")
    monkeypatch.setattr(end_to_end, step, fail)
    paths = {name: tmp_path / name for name in ("model", "report")}
    for path in paths.values():
        path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        tw.fit_table(PENGUINS, "species", alpha=1, **paths)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_output_that_is_the_data_is_refused_before_reading(tmp_path, link):
    (tmp_path / "d.csv").write_text("")
    link(tmp_path / "d.csv", tmp_path / "alias")
    with pytest.raises(ValueError, match="alias is also an input"):
        tw.fit_table(tmp_path / "d.csv", "y", report=tmp_path / "alias")


@pytest.mark.parametrize("count", [2, 3])
def test_the_summaries_of_classes_agree_with_the_rows(count):
    random = np.random.default_rng(0)
    scores, weights = 2 * random.normal(size=(20_000, count)), random.uniform(1, 2, 20_000)
    y = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)  # drawn from the softmax
    found = summarise_classes(y, scores, weights)
    assert_allclose(found["confusion"], metrics.confusion_matrix(y, scores.argmax(1), sample_weight=weights))
    area = metrics.roc_auc_score(y == 1, softmax(scores, axis=1)[:, 1], sample_weight=weights)
    assert metrics.auc(*found["roc"][1].T) == pytest.approx(area, abs=1e-3)
    assert_allclose(found["calibration"][:, 0], found["calibration"][:, 1], atol=0.035)


def test_the_summaries_of_errors_agree_with_their_law():
    random = np.random.default_rng(0)
    predictions = random.normal(size=60_000)
    found = summarise_errors(predictions + random.uniform(0, 1, 60_000), predictions, None)
    residuals = found["residuals"]
    assert_allclose(residuals[:, 1] - residuals[:, 0], 0.5, atol=0.03)
    assert_allclose(residuals[:, 2:].mean(axis=0), [0.05, 0.25, 0.5, 0.75, 0.95], atol=0.01)
    assert_allclose(found["histogram"][:, 2], 0.98 / 40, rtol=0.1)
