import numpy as np
import polars as pl
import pytest

from thalweg import KernelRegressor, kernels
from thalweg.tables import Table
from thalweg.workflow import Options, prepare, train
from thalweg.workflow.training.folds import held_out_masks
from thalweg.workflow.training.kernel_search import GridPoint, descend


def prepared(kernel="gaussian", loss=None, **columns):
    frame = pl.DataFrame(columns)
    return prepare(Table("data", frame, np.arange(frame.height)), Options("y", kernel=kernel, loss=loss))


def waves(rows, noise):
    random = np.random.default_rng(0)
    x = random.uniform(0, 40, rows)
    return {"x": x, "y": np.sin(x) + random.normal(0, noise, rows)}


def test_the_search_beats_the_default_width():
    dataset = prepared(**waves(200, 0.1))
    default = KernelRegressor().fit(dataset.features, dataset.y).score(dataset.features, dataset.y)
    assert default < 0.2 < 0.95 < train(dataset).scores["r2"]


def test_the_rows_that_give_the_score_have_no_say_in_the_choice():
    columns = waves(2000, 0.3)
    (held,) = held_out_masks(prepared(**columns), 5, 0)
    honest = train(prepared(**columns))
    spoilt = train(prepared(x=columns["x"], y=np.where(held, -columns["y"], columns["y"])))
    assert spoilt.scores["r2"] < 0 < honest.scores["r2"]
    assert spoilt.estimator.kernel_ == honest.estimator.kernel_
    assert spoilt.estimator.alpha_ == honest.estimator.alpha_


def test_counts_are_scored_on_their_own_scale():
    columns = waves(100, 0.0)
    counts = np.random.default_rng(0).poisson(30 * np.exp(columns["y"]))
    assert train(prepared(loss="poisson", x=columns["x"], y=counts)).scores["r2"] > 0.8


def test_the_descent_follows_a_diagonal_valley():
    def error(point):
        return 1 + 10 * (point[0] + point[1] - 1) ** 2 + 0.1 * (point[1] - 4) ** 2 - point.log / 2

    assert descend(error, GridPoint(0, 1), GridPoint(True, True, True), 1) == (-3, 4, 1)
    assert descend(error, GridPoint(0, -2), GridPoint(alpha=True), 1) == (0, 1, 0)


@pytest.mark.parametrize(
    ("alphabet", "length", "k"), [("ACGT", 200, 6), ("ACDEFGHIKLMNPQRSTVWY", 200, 3), ("ab", 9, 3)]
)
def test_the_word_length_suits_the_alphabet(alphabet, length, k):
    letters = np.random.default_rng(0).choice(list(alphabet), (20, length))
    dataset = prepared("spectrum", s=["".join(row) for row in letters], y=["u", "v"] * 10)
    assert dataset.kernel_plan.kernel == kernels.Spectrum(k).normalized()
