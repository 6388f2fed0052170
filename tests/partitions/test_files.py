"""Files beyond `memory` give the model that the same rows give in memory, and leave nothing behind."""

import errno
import gzip
import os
import signal
import stat
import subprocess

import numpy as np
import polars as pl
import pytest
from processes import python_command
from sklearn.datasets import dump_svmlight_file
from table_parts import SMALL, sales, spoil, write_parts

import thalweg as tw
from thalweg.partitions import workers
from thalweg.partitions.executors import local

TABLE = sales()


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.iterdir())


def in_parts(data, target, **options):
    model = tw.fit_table(data, target, memory=SMALL, **options)
    assert any("in parts" in note for note in model.notes)
    assert model.estimator.certificate_.converged
    return model


def assert_alike(found, expected, table=TABLE):
    assert found.rows == expected.rows
    assert list(found.encoder.get_feature_names_out()) == list(expected.encoder.get_feature_names_out())
    objectives = (model.estimator.certificate_.objective for model in (found, expected))
    assert next(objectives) == pytest.approx(next(objectives), rel=1e-5)
    outputs = (model.outputs(model.encoder.transform(table)) for model in (found, expected))
    np.testing.assert_allclose(*outputs, rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("sold", {"weight": "weight", "drop": "price", "order": {"grade": ["low", "fair", "high"]}}),
        ("price", {"log": ["price", "size"], "l1_ratio": 1.0, "weight": "weight"}),
        ("price", {"loss": "huber", "plain_target": True}),
        ("age", {"loss": "poisson"}),
        ("shop", {}),
    ],
)
def test_the_model_is_the_one_in_memory(tmp_path, target, options):
    found = in_parts(write_parts(tmp_path / "parts", TABLE), target, alpha=1e-3, **options)
    assert_alike(found, tw.fit_table(TABLE, target, alpha=1e-3, **options))


@pytest.mark.parametrize("target", ["price", "sold"])
def test_an_additive_model_is_the_default_and_the_one_in_memory(tmp_path, target):
    table = TABLE.head(3000).drop("weight")
    found, expected = in_parts(write_parts(tmp_path / "parts", table), target), tw.fit_table(table, target)
    assert [term.name for term in found.estimator.terms_] == [term.name for term in expected.estimator.terms_]
    outputs = (model.outputs(model.encoder.transform(table)) for model in (found, expected))
    np.testing.assert_allclose(*outputs, rtol=0.02, atol=0.02)
    if target == "price":
        new = TABLE.tail(3000).filter(pl.col("size").is_between(0.1, 10))
        lower, upper = found.predict_interval(new)
        assert new["price"].is_between(pl.Series(lower), pl.Series(upper)).mean() == pytest.approx(
            0.9, abs=0.04
        )


def test_parts_that_differ_in_every_way(tmp_path):
    table = TABLE.sort("sold").drop("price")
    table[-2, "shop"] = table[-3, "shop"] = "a new shop"
    table[-1, "sold"] = "returned"
    (folder := tmp_path / "parts").mkdir()
    (folder / "0.csv").touch()
    table[:2500].write_csv(folder / "1.csv")
    table[:0].write_csv(folder / "2.csv")
    table[2500:4000].select(reversed(table.columns)).rename({"size": "Size"}).write_parquet(folder / "3.pq")
    (folder / "4.csv.gz").write_bytes(gzip.compress(table[4000:].write_csv(separator="\t").encode()))
    found = in_parts(folder, "sold", alpha=1e-3)
    assert found.classes_.tolist() == ["no", "returned", "yes"]
    assert "shop=a new shop" in found.encoder.get_feature_names_out()
    assert_alike(found, tw.fit_table(table, "sold", alpha=1e-3), table)


def test_a_file_with_only_words_where_the_others_have_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("thalweg.workflow.large.parts._GROUP_BYTES", 0)  # a part for each file
    table, row = TABLE.cast({"price": pl.String, "age": pl.String}), pl.int_range(pl.len())
    table = table.with_columns(
        price=pl.when(row >= 150).then("price").otherwise(pl.lit("POA")),
        age=pl.when(row < 5850).then("age").otherwise(pl.lit("unknown")),
    )
    options = {"alpha": 1e-3, "plain_target": True}
    found = in_parts(write_parts(tmp_path / "parts", table, count=40), "price", **options)
    assert_alike(found, tw.fit_table(table, "price", **options))


def test_choices_from_the_sample_are_nearly_those_from_all_rows(tmp_path):
    TABLE.write_csv(path := tmp_path / "sales.csv")
    found = in_parts(
        path, "price", linear=True, log="size", model=tmp_path / "model", report=tmp_path / "report.html"
    )
    expected = tw.fit_table(TABLE, "price", linear=True, log="size")
    assert found.units.log
    assert found.search.alphas[found.search.best] == found.estimator.alpha_
    assert found.validation.rows < expected.validation.rows * 2
    assert found.scores["r2"] == pytest.approx(expected.scores["r2"], abs=0.06)
    np.testing.assert_allclose(tw.load(tmp_path / "model").predict(TABLE), expected.predict(TABLE), rtol=0.1)
    assert "6,000" in (tmp_path / "report.html").read_text()


def test_a_rare_class_is_sampled_more_often_and_weighted_less(tmp_path):
    table = sales(20_000).with_columns(sold=pl.col("price") > pl.col("price").quantile(0.998)).drop("price")
    found = in_parts(write_parts(tmp_path / "parts", table, suffix="parquet"), "sold")
    assert found.scores["auc"] > 0.9
    assert found.validation.baseline["accuracy"] == pytest.approx(0.998, abs=5e-4)


def test_notes_and_limits_come_from_all_rows(tmp_path):
    table = TABLE.with_columns(pl.col("price").cast(pl.String))
    for row, cell in {10: None, 2500: None, 5990: None, 4100: "0", 4200: "1e9"}.items():
        table[row, "price"] = cell
    found = in_parts(write_parts(tmp_path / "parts", table), "price", linear=True, log="size")
    assert "skipped 3 rows where 'price' is empty (the first is line 12 of 0.csv)." in found.notes
    assert any(
        note.startswith("line 202 of 2.csv, column 'price': 1000000000 is far") for note in found.notes
    )
    assert not found.units.log
    assert found.units.high == tw.fit_table(table, "price", linear=True, log="size").units.high


def test_a_kernel_model_has_centres(tmp_path, monkeypatch):
    monkeypatch.setattr("thalweg.workflow.large.steps._CENTERS", 40)
    x = np.random.default_rng(0).uniform(-3, 3, 6000)
    table = pl.DataFrame({"x": x, "y": np.sin(3 * x)})
    found = in_parts(write_parts(tmp_path / "parts", table), "y", kernel="gaussian", alpha=1e-6)
    assert found.estimator.certificate_.restricted
    np.testing.assert_allclose(found.predict(table), table["y"], atol=0.05)


def test_libsvm_format(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 8)) * (random.random((6000, 8)) < 0.5) * np.logspace(-1, 1, 6000)[:, None]
    X[:-5, -1] = 0
    dump_svmlight_file(X, X[:, 0] + random.normal(size=6000) > 0, path := str(tmp_path / "data.svm"))
    found = in_parts(path, None, alpha=1e-3)
    np.testing.assert_allclose(found.encoder.spreads, X.std(axis=0))
    np.testing.assert_allclose(
        found.estimator.coef_, tw.fit_table(path, alpha=1e-3).estimator.coef_, atol=1e-5
    )


def test_each_file_is_parsed_once(tmp_path, monkeypatch):
    from thalweg.tables.reading import files

    opened, original = [], files.open_stream
    monkeypatch.setattr(files, "open_stream", lambda path: opened.append(path) or original(path))
    in_parts(write_parts(tmp_path / "parts", TABLE), "sold", alpha=1e-3)
    assert len(opened) == len(set(opened)) == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,2,shop 1,low,1,9.5,yes,surplus", r"2\.csv: line 1500 has 8 values"),
        ("inf,2,shop 1,low,1,9.5,yes", r"line 1500 of 2\.csv, column 'size': 'inf' is infinite"),
        ("1,2,shop 1,low,-1,9.5,yes", r"line 1500 of 2\.csv, column 'weight': '-1' is negative"),
    ],
)
def test_a_bad_line_is_named_and_no_model_is_written(tmp_path, line, message):
    parts = write_parts(tmp_path / "parts", TABLE)
    spoil(tmp_path / "parts" / "2.csv", 1500, line)
    with pytest.raises(ValueError, match=message):
        in_parts(parts, "sold", weight="weight", model=tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("writer", [local, workers], ids=["parts", "fit"])
def test_a_full_disk(tmp_path, monkeypatch, scratch, writer):
    class OnAFullDisk(writer.SpillFile):
        def write(self, value):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(writer, "SpillFile", OnAFullDisk)
    monkeypatch.setattr(workers, "_LOCAL_BYTES", 0)
    with pytest.raises(OSError, match=f"no room left for scratch files in {scratch}"):
        in_parts(write_parts(tmp_path / "parts", TABLE), "sold", loss="hinge", alpha=1e-2)


@pytest.mark.skipif(os.name != "posix", reason="signals")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_scratch_files_are_private_and_go_on_a_signal(tmp_path, scratch, ending):
    script = f"""
        import signal, time, thalweg as tw
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def wait(note):
            print(flush=True)
            time.sleep(60)
        tw.fit_table({write_parts(tmp_path / "parts", TABLE)!r}, "sold", memory={SMALL!r}, on_note=wait)
    """
    with subprocess.Popen(python_command(script), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            (folder,) = scratch.iterdir()
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
            assert list(folder.iterdir())
        finally:
            process.send_signal(ending)
        assert process.wait(30) in (-ending, 128 + ending)
