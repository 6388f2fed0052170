"""The worst misses and the table of thresholds."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import precision_score, recall_score

import thalweg as tw
from thalweg.report import render_report
from thalweg.workflow.training.summaries import summarise_classes


def test_the_worst_miss_is_found_by_its_line_after_skipped_rows(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    lines = ["x,y", "1,", *(f"{a:.3f},{b:.3f}" for a, b in zip(x, 10 * x + noise, strict=True))]
    lines[76] = "-1,12.125"
    (path := tmp_path / "table.csv").write_text("\n".join(lines))
    tw.fit_table(path, "y", model=tmp_path / "model")
    model = tw.load(tmp_path / "model")
    assert model.validation.miss_places[0] == "line 77"
    assert model.validation.misses[0] == pytest.approx([12.125, -10], abs=0.5)
    assert all(text in render_report(model) for text in ("line 77", ">12.125<"))


def test_a_wrong_label_is_the_worst_miss_of_a_classifier():
    x = np.linspace(-3, 3, 200)
    y = np.where(x > 0, "up", "down")
    y[170] = "down"
    held = tw.fit_table(pl.DataFrame({"x": x, "y": y}), "y", alpha=0.01).validation
    assert (held.miss_places[0], *held.misses[0, :2]) == ("row 170", 0, 1)
    assert (held.misses[:, 2] < held.misses[:, 3]).all()


def test_precision_and_recall_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    chances, weights = random.dirichlet([1, 1, 0.3], 500), random.random(500)
    y = (random.random((500, 1)) > chances.cumsum(axis=1)).sum(axis=1)
    table = summarise_classes(y, np.log(chances), weights)["thresholds"][2]
    assert {0.1, 0.5} <= set(table[:, 0])
    for threshold, *rates in table:
        flagged = chances[:, 2] >= threshold
        expected = [
            score(y == 2, flagged, sample_weight=weights) for score in (precision_score, recall_score)
        ]
        assert rates == pytest.approx([np.average(flagged, weights=weights), *expected])
