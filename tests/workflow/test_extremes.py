import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import thalweg as tw


@pytest.mark.parametrize("giant", [2e9, 1e11])  # wild in the column alone, and in the target too
@pytest.mark.parametrize("linear", [True, False])
def test_a_giant_that_shows_in_a_column_and_the_target_is_real(giant, linear):
    random = np.random.default_rng(0)
    people = np.append(giant, random.lognormal(15, 1.4, 190))
    table = pl.DataFrame({"people": people, "output": 5 * people * random.lognormal(0, 0.02, 191)})
    model = tw.fit_table(table, "output", linear=linear)
    assert_allclose(model.predict(pl.DataFrame({"people": [giant, 1e8]})), [5 * giant, 5e8], rtol=0.06)
    assert [note for note in model.notes if not note.endswith("It is kept.")] == []


def test_large_targets_that_share_a_level_are_real():
    random = np.random.default_rng(0)
    kind = np.where(np.arange(1000) < 8, "wholesale", random.choice(["shop", "web"], 1000))
    table = pl.DataFrame(
        {"kind": kind, "y": np.where(kind == "wholesale", 1e5, 100) + random.normal(size=1000)}
    )
    assert tw.fit_table(table, "y").predict(table[:1]) == pytest.approx(1e5, rel=0.02)


def test_a_slip_in_the_target_does_not_hide_a_good_fit():
    x = np.arange(200.0)
    model = tw.fit_table(pl.DataFrame({"x": x, "y": np.where(x == 7, 1e6, x)}), "y")
    assert model.scores["r2"] < 0.1 < 0.99 < model.validation.ordinary_r2


@pytest.mark.parametrize("rows", [3, 12, 200])
def test_an_exact_line_is_found(rows):
    x = np.arange(1.0, rows + 1)
    table = pl.DataFrame({"x": x, "y": 2 * x + 1})
    assert_allclose(tw.fit_table(table, "y").predict(table), 2 * x + 1, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::thalweg.tables.TableWarning")
def test_only_a_clear_trend_is_followed_and_not_to_a_slip():
    x, noise = np.arange(100.0), np.random.default_rng(0).normal(size=100)
    new = pl.DataFrame({"x": [-50.0, 600.0, 1e6]})
    clear, faint = (
        tw.fit_table(pl.DataFrame({"x": x, "y": 200 + x + s * noise}), "y", linear=True) for s in (1, 40)
    )
    assert_allclose(clear.predict(new), [150, 800, 348.5], rtol=0.01)
    assert faint.predict(new)[1] == faint.predict(new)[2] < 400
