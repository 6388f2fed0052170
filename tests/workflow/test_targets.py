import numpy as np
import pandas as pd
import polars as pl
import pytest

import thalweg as tw
from thalweg.tables import Table
from thalweg.workflow.preparation.totals import skip_totals

NORTH, SOUTH, WEST = [12.5, 12.5, 30, 41, 8], [20], [7, 0, 33, 19.25, 28]
ROWS, GROUPS = [*NORTH, *SOUTH, *WEST], [*NORTH, 104, *SOUTH, 20, *WEST, 87.25]


def without_totals(y):
    table = Table("t", pl.DataFrame({"y": list(map(str, y))}), np.arange(len(y)))
    skip_totals(table, "y")
    assert len(table.notes) == (table.frame.height < len(y))
    return table.frame["y"].cast(float).to_list()


@pytest.mark.parametrize("step", [1, -1], ids=["below", "above"])
@pytest.mark.parametrize("y", [[*ROWS, 211.25], [*ROWS, 211.3, 19.2], GROUPS, [*GROUPS, 211.25]])
def test_totals_and_subtotals_are_skipped(y, step):
    assert without_totals(y[::step]) == ROWS[::step]


@pytest.mark.parametrize(
    "y",
    [[*ROWS, 250], [1, 1, 2, 1, 1, 6], [2**k for k in range(14)], [0, 1, 0, 1] * 5, np.repeat(ROWS, 2)],
    ids=["another sum", "small counts", "doubling", "labels", "pairs"],
)
def test_rows_that_add_up_by_chance_are_data(y):
    assert without_totals(y) == list(y)


def test_a_total_in_any_language_leaves_the_model_as_it_is():
    table = pl.DataFrame({"shop": ["a", "b"] * 10, "units": range(20), "sales": np.arange(20) * 3.5 + 1})
    total = table.sum().with_columns(shop=pl.lit("Gesamt"))
    model = tw.fit_table(pl.concat([table, total]), "sales")
    assert model.scores == tw.fit_table(table, "sales").scores
    assert "1 row of totals" in model.notes[0]


def test_a_code_for_a_gap_is_no_target():
    model = tw.fit_table(pl.DataFrame({"x": range(23), "y": [*range(20), -999, -999, -999]}), "y")
    assert model.scores["r2"] > 0.99
    assert "3 rows where 'y' has the gap code -999" in model.notes[0]


def test_spellings_of_yes_and_no_are_two_classes():
    table = pl.DataFrame({"x": range(20), "y": ["No", "No", "N", "no", "No"] * 2 + ["Yes"] * 9 + ["TRUE"]})
    model = tw.fit_table(table, "y")
    assert model.predict(table).tolist() == ["No"] * 10 + ["Yes"] * 10
    assert model.classes_.tolist() == ["No", "Yes"]


def test_a_nullable_boolean_target_is_predicted_as_booleans():
    table = pd.DataFrame({"x": range(21), "y": pd.array([None] + [False] * 10 + [True] * 10)})
    assert tw.fit_table(table, "y").predict(table[1:]).tolist() == [False] * 10 + [True] * 10
