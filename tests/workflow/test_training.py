from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from thalweg import LinearRegressor, workflow
from thalweg.estimators.calibration import fit_temperature
from thalweg.tables import Table, read_table
from thalweg.workflow import Options, prepare, train
from thalweg.workflow.training import linear_search
from thalweg.workflow.training.folds import NEVER, assign_folds

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


def table_of(**columns) -> Table:
    frame = pl.DataFrame(columns)
    return Table("data", frame, np.arange(frame.height))


def evaluate(model, table):
    return workflow.evaluate(model, [table], lambda _: None)


def trained(table: Table, target="y", **options):
    return train(prepare(table, Options(target, **options)))


def test_markers_are_labels_if_no_number_column_uses_them():
    table = table_of(x=["1", "2", "3", "4", "5", "6", "?"], y=["NA", "NA", "EU", "EU", "None", "None", "?"])
    model = trained(table)
    assert model.classes_.tolist() == ["EU", "NA", "None"]
    assert "'NA', 'None' in column 'y' is read as a class" in table.notes[0]
    assert evaluate(model, table_of(x=[1, 2], y=["NA", "?"]))["rows"] == 1


def test_markers_are_missing_if_number_columns_use_them():
    table = read_table(PENGUINS)
    assert prepare(table, Options("sex")).classes.tolist() == ["female", "male"]
    assert "skipped 11 rows where 'sex' is empty or holds 'NA'" in table.notes[0]


@pytest.mark.parametrize(
    ("y", "options", "classes"),
    [
        (["b", " B", "b", "a"], {}, ["a", "b"]),
        (["+1", "-1", "1.0", "-1"], {}, [-1, 1]),
        ([True, False], {}, [False, True]),
        (["10", "9", "2"] * 3, {}, [2, 9, 10]),
        (["01", "02", "01"], {}, ["01", "02"]),
        ([f"{n:05}" for n in range(12)] * 3, {}, [f"{n:05}" for n in range(12)]),
        ([0.5, 1.5, 0.5], {"task": "classify"}, ["0.5", "1.5"]),
        ([0.5, 1.5, 0.5], {}, None),
        ([1, 2, 3, 4], {}, None),
        ([timedelta(hours=hours) for hours in (1, 2, 4)], {}, None),
        ([0, 1, 2] * 3, {"loss": "poisson"}, None),
    ],
)
def test_task_and_classes_on_tiny_tables(y, options, classes):
    table = table_of(x=np.arange(len(y)), y=y)
    model = trained(table, **options)
    assert repr(None if model.classes_ is None else model.classes_.tolist()) == repr(classes)
    assert evaluate(model, table)["rows"] == len(y)


def test_copies_of_a_row_do_not_inflate_the_score():
    random = np.random.default_rng(0)
    table = table_of(x=[f"v{i}" for i in range(200)] * 4, y=np.tile(random.normal(size=200), 4))
    model = trained(table, alpha=1e-3)
    assert evaluate(model, table)["r2"] > 0.9
    assert model.scores["r2"] < 0.05


def test_copies_of_a_row_do_not_weaken_the_penalty():
    random = np.random.default_rng(0)
    table = table_of(x=[f"v{i}" for i in range(200)] * 4, y=np.tile(random.normal(size=200), 4))
    assert evaluate(trained(table, linear=True), table)["r2"] < 0.1


@pytest.mark.parametrize(("rows", "folds"), [(100, 5), (2000, 1)])
def test_alpha_is_chosen_without_the_rows_that_score_it(monkeypatch, rows, folds):
    searched, chosen, search = [], [], linear_search.search

    def spy(dataset, *arguments):
        searched.append(len(dataset.y))
        chosen.append((choice := search(dataset, *arguments)).alpha)
        return choice

    monkeypatch.setattr(linear_search, "search", spy)
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    model = trained(table_of(x=x, y=x + noise), linear=True)
    assert searched == [rows * 4 // 5] * folds
    assert model.validation.rows == folds * rows // 5
    assert type(model.estimator) is LinearRegressor
    assert (model.estimator.alpha, model.alpha_source) == (np.median(chosen), "cross-validation")


def test_the_chosen_alpha_follows_the_noise():
    random = np.random.default_rng(0)
    X, noise = random.normal(size=(30, 100)), random.normal(size=100)
    columns = {f"x{j}": column for j, column in enumerate(X)}
    clean, noisy = (
        trained(table_of(**columns, y=X.sum(axis=0) + size * noise), linear=True) for size in (0.01, 30)
    )
    assert clean.estimator.alpha < 0.01 < 1 < noisy.estimator.alpha


def test_rows_that_merely_coincide_are_split():
    x = np.arange(400) % 2
    model = trained(table_of(x=x, y=np.where(np.arange(400) < 320, x, 1 - x)))
    assert model.scores["accuracy"] == pytest.approx(0.8)


def test_every_class_stays_in_training():
    y = np.array([0] * 50 + [1, 1, 2])
    folds = assign_folds(pl.DataFrame({"x": np.arange(53)}), y, 5, stratify=True)
    assert np.bincount(folds[:50]).tolist() == [10] * 5
    assert folds[50] != folds[51]
    assert folds[52] == NEVER


def test_weights_count_as_copies_of_the_rows():
    x, y, w = ["a", "a", "b", "b", "b"], [1.0, 2, 7, 9, 99], [1, 3, 2, 1, 0]
    weighted, repeated = table_of(x=x, y=y, w=w), table_of(x=np.repeat(x, w), y=np.repeat(y, w))
    ours, twin = trained(weighted, weight="w", alpha=0.1), trained(repeated, alpha=0.1)
    assert_allclose(ours.predict(repeated.frame), twin.predict(repeated.frame))
    assert evaluate(ours, weighted)["mae"] == pytest.approx(evaluate(twin, repeated)["mae"])


def test_the_temperature_is_recovered_and_never_gives_certainty():
    random = np.random.default_rng(0)
    z = random.normal(size=20_000)
    scores = np.column_stack([np.zeros_like(z), z])
    y = (random.random(len(z)) < expit(z / 0.4)).astype(int)
    assert fit_temperature(scores, y, None) == pytest.approx(0.4, rel=0.05)
    assert expit(1 / fit_temperature(np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4), None)) < 0.96


def test_copies_stay_together_though_each_has_its_own_time():
    copied = np.tile(np.random.default_rng(0).normal(size=(6, 50)), 3)
    inputs = pl.DataFrame({"entered": np.arange(150), **{f"x{j}": copied[j] for j in range(5)}})
    folds = assign_folds(inputs, copied[5], 5, stratify=False)
    assert folds.tolist() == folds[:50].tolist() * 3
