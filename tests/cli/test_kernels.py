import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles
from sklearn.pipeline import make_pipeline

import thalweg as tw
from thalweg.workflow import clustering
from thalweg.workflow.preparation import dataset

MOTIFS = ["GATTACAGATTACA", "CCGGTTAACCGGTT"]


def csv(text: str) -> pl.DataFrame:
    return pl.read_csv(io.StringIO(text))


def write_rings(rows=400):
    X, ring = make_circles(rows, factor=0.5, noise=0.05, random_state=0)
    pl.DataFrame({"a": X[:, 0], "b": 100 * X[:, 1], "ring": ring}).write_csv("rings.csv")
    return ring


def write_genes(rows=24):
    random = np.random.default_rng(0)
    genes = ["".join(random.choice(list("ACGT"), 20)) + MOTIFS[row % 2] for row in range(rows)]
    names = [f"gene{row}" for row in range(rows)]
    pl.DataFrame({"name": names, "dna": genes, "kind": ["a", "b"] * (rows // 2)}).write_csv("genes.csv")


@pytest.mark.parametrize("kernel", ["gaussian", "laplacian", "polynomial"])
def test_a_kernel_model_is_fitted_used_and_shown(thalweg, kernel):
    ring = write_rings(2000)
    fit = json.loads(thalweg(f"fit rings.csv --target ring --kernel {kernel} --json").out)
    assert (fit["loss"], fit["alpha_source"], fit["restricted"]) == ("hinge", "cross-validation", False)
    assert fit["accuracy"] > 0.99
    assert fit["converged"]
    out = csv(thalweg("predict rings.thalweg rings.csv --proba").out)
    assert_array_equal(out["prediction"], out["probability_1"] > 0.5)
    scores = json.loads(thalweg("evaluate rings.thalweg rings.csv --json").out)
    assert scores["accuracy"] == np.mean(out["prediction"].to_numpy() == ring)
    shown = thalweg("show rings.thalweg").out
    for part in (f"{kernel.title()}(", f"{fit['support']:,} rows", "provably"):
        assert part in shown
    assert "restricted" not in shown


def test_a_large_table_moves_to_centres_and_says_so(thalweg, monkeypatch):
    monkeypatch.setattr(dataset, "_EXACT_ROWS", 1000)
    monkeypatch.setattr(dataset, "_CENTERS_FOR_SQUARES", 50)
    write_rings(2000)
    status, out, err = thalweg("fit rings.csv --target ring --task regress --kernel gaussian")
    assert status == 0
    assert "restricted to 50 centres" in err
    assert "of the model restricted to its centres" in out
    assert tw.load("rings.thalweg").scores["r2"] > 0.9


def test_loss_alpha_and_weights_reach_the_model(thalweg):
    write_rings(40)
    table = pl.read_csv("rings.csv").with_columns(w=1 + pl.col("ring"))
    table.write_csv("rings.csv")
    thalweg("fit rings.csv --target ring --kernel gaussian --loss logistic --alpha 0.01 --weight w")
    model = tw.load("rings.thalweg")
    twin = tw.KernelClassifier("logistic", model.estimator.kernel_, 0.01)
    features = model.encoder.transform(table)
    twin.fit(features, table["ring"], sample_weight=table["w"])
    assert model.alpha_source == "given"
    assert_allclose(model.predict_proba(table), twin.predict_proba(features), atol=1e-6)


@pytest.mark.parametrize("kernel", ["spectrum", "mismatch", "gapped", "subsequence"])
def test_a_string_kernel_finds_the_sequences(thalweg, kernel):
    write_genes()
    status, out, err = thalweg(f"fit genes.csv --target kind --kernel {kernel}")
    assert status == 0
    assert "the sequences are in column 'dna'" in err
    assert f"{kernel.title()}(" in out
    Path("new.csv").write_text(f"id,dna\n1, {MOTIFS[1]}\n2,NN{MOTIFS[0]}\n3,\n")
    _, out, err = thalweg("predict genes.thalweg new.csv")
    assert csv(out)["prediction"].to_list()[:2] == ["b", "a"]
    assert "line 4, column 'dna': the sequence is empty" in err
    assert "left out (not the sequences)" in thalweg("show genes.thalweg").out


def test_a_saved_pipeline_with_a_kernel_is_shown(thalweg):
    ring = write_rings(40)
    model = make_pipeline(tw.TableEncoder(), tw.SVC()).fit(pl.read_csv("rings.csv").drop("ring"), ring)
    tw.save(model, "m")
    assert "Gaussian(" in thalweg("show m").out
    assert_array_equal(csv(thalweg("predict m rings.csv").out)["prediction"], ring)


@pytest.mark.parametrize("exact_rows", [400, 399])
def test_rings_are_clustered(thalweg, monkeypatch, exact_rows):
    monkeypatch.setattr(clustering, "_EXACT_ROWS", exact_rows)
    monkeypatch.setattr(clustering, "_CENTERS", 200)
    ring = write_rings()
    status, out, err = thalweg("cluster rings.csv --clusters 2 --drop ring")
    assert status == 0
    assert csv(out).to_dict(as_series=False) == {"cluster": (ring != ring[0]).astype(int).tolist()}
    assert ("200 centres" in err) == (exact_rows < 400)


@pytest.mark.parametrize("option", ["", "--kernel gapped"])
def test_sequences_are_clustered(thalweg, option):
    write_genes()
    status, out, _ = thalweg(f"cluster genes.csv --clusters 2 --output out.csv {option}")
    assert (status, out) == (0, "")
    assert pl.read_csv("out.csv")["cluster"].to_list() == [0, 1] * 12


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit rings.csv --target ring --kernel gausian", "Did you mean 'gaussian'?"),
        ("fit rings.csv --target ring --kernel gaussian --l1-ratio 1", "--l1-ratio cannot be used with"),
        ("fit rings.csv --target ring --kernel gaussian --alpha 0", "--alpha must be above 0"),
        ("fit rings.csv --target ring --kernel spectrum", "rings.csv: a string kernel needs a column of"),
        ("fit pairs.csv --target kind --kernel spectrum", "could be any of 'dna', 'other'"),
        ("fit genes.csv --target kind", "sequences in 'dna', add --kernel spectrum"),
        ("cluster rings.csv --clusters 0", "--clusters must be 1 or more"),
        ("cluster rings.csv --clusters 21", "20 rows cannot make 21 clusters"),
        ("cluster rings.csv --clusters 2 --drop a --drop b --drop ring", "no column to cluster by"),
        ("cluster rings.csv --clusters 2 --output rings.csv", "is also an input"),
    ],
)
def test_bad_input_gets_one_message(thalweg, line, cause):
    write_rings(20)
    write_genes()
    pl.read_csv("genes.csv").with_columns(other=pl.col("dna").str.reverse()).write_csv("pairs.csv")
    status, out, err = thalweg(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err
