import io
import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file, make_blobs

import thalweg as tw
from thalweg.tables import TableModel
from thalweg.workflow import check_outputs, predicting


def csv(text: str) -> pl.DataFrame:
    return pl.read_csv(io.StringIO(text))


@pytest.mark.parametrize("options", ["--target sex --weight year", "--target body_mass_g"])
def test_batches_change_neither_predictions_nor_scores(thalweg, monkeypatch, options):
    thalweg(f"fit penguins.csv {options} --model m --alpha 0.01")
    whole, scores = thalweg("predict m penguins.csv").out, thalweg("evaluate m penguins.csv --json").out
    sizes, outputs = [], TableModel.outputs
    monkeypatch.setattr(TableModel, "outputs", lambda self, X: sizes.append(X.shape[0]) or outputs(self, X))
    monkeypatch.setattr(predicting, "_ROWS_AT_ONCE", 4)  # one batch has no row with a known sex
    parts = csv(thalweg("predict m penguins.csv").out)
    assert parts["prediction"].to_list() == pytest.approx(csv(whole)["prediction"].to_list())
    assert (max(sizes), len(parts)) == (4, 344)
    assert json.loads(thalweg("evaluate m penguins.csv --json").out) == pytest.approx(json.loads(scores))


def test_a_remark_is_not_repeated_for_every_batch(thalweg, monkeypatch):
    thalweg("fit penguins.csv --target species --model m --alpha 0.01")
    pl.read_csv("penguins.csv").head(50).with_columns(island=pl.format("isle {}", pl.row_index())).write_csv(
        "d.csv"
    )
    monkeypatch.setattr(predicting, "_ROWS_AT_ONCE", 7)
    first, second = thalweg("predict m d.csv").err.splitlines()
    assert "line 2, column 'island'" in first
    assert second.endswith("Further such cells are not listed.")


def test_a_late_error_leaves_the_output_as_it_was(thalweg, monkeypatch):
    thalweg("fit penguins.csv --target species --model m --alpha 0.01")
    Path("d.csv").write_text(Path("penguins.csv").read_text() + "Adelie,Dream,inf,18,190,3000,male,2008\n")
    Path("out.csv").write_text("old")
    monkeypatch.setattr(predicting, "_ROWS_AT_ONCE", 100)
    status, _, err = thalweg("predict m d.csv --output out.csv")
    assert (status, Path("out.csv").read_text()) == (1, "old")
    assert "line 346" in err
    assert not list(Path().glob(".*"))


def test_standard_input_gives_what_the_file_gives(thalweg, monkeypatch):
    def piped(line):
        with Path("penguins.csv").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return thalweg(line).out

    assert piped("fit - --target sex --alpha 1") == thalweg("fit penguins.csv --target sex --alpha 1").out
    assert piped("predict model.thalweg -") == thalweg("predict penguins.thalweg penguins.csv").out


def test_a_redirection_onto_the_input_is_refused(tmp_path):
    with (tmp_path / "d.csv").open("a") as sink, pytest.raises(ValueError, match="output is also an input"):
        check_outputs([sink.fileno()], [tmp_path / "d.csv"])


def test_libsvm_format_needs_no_target(thalweg):
    X, y = make_blobs(120, centers=12, n_features=5, random_state=0)
    dump_svmlight_file(X, y + 1, "blobs.svm", zero_based=False)
    assert json.loads(thalweg("fit blobs.svm --alpha 0.01 --json").out)["task"] == "classify"
    twin = tw.LinearClassifier(alpha=0.01).fit(X, y)
    out = csv(thalweg("predict blobs.thalweg blobs.svm --proba").out)
    assert_allclose(out.drop("prediction").to_numpy(), twin.predict_proba(X), atol=1e-6)
    assert json.loads(thalweg("evaluate blobs.thalweg blobs.svm --json").out)["accuracy"] == twin.score(X, y)
    assert "feature 1" in thalweg("show blobs.thalweg").out


def test_a_file_without_a_header_may_lack_the_target(thalweg):
    x = np.random.default_rng(0).normal(size=(40, 2))
    np.savetxt("train.csv", np.column_stack([x @ [1, -2], x]), delimiter=",")
    np.savetxt("new.csv", x, delimiter=",")
    thalweg("fit train.csv --target column_1 --alpha 0")
    assert_allclose(csv(thalweg("predict train.thalweg new.csv").out)["prediction"], x @ [1, -2])
