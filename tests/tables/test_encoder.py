import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from thalweg.tables import TableEncoder, TableWarning, read_table

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


def encoded(train, test=None, **parameters) -> dict[str, list[float]]:
    """The features of `test` by name, for an encoder fitted to a single column x."""
    encoder = TableEncoder(sparse_output=False, **parameters).fit(pl.DataFrame({"x": train}))
    features = encoder.transform(pl.DataFrame({"x": train if test is None else test}))
    return dict(zip(encoder.get_feature_names_out(), features.T.round(9).tolist(), strict=True))


@pytest.mark.parametrize(
    "values",
    [
        [1, 3, None],
        [1.0, 3.0, np.nan],
        [" 1", "3.0 ", "n/a"],
        [1e300, 3e300, None],
        [1e-300, 3e-300, None],
        [2**50 + 1000, 2**50 + 3000, None],
        [Decimal(1), Decimal(3), None],
        [False, True, None],
        ["no", "YES", ""],
        [time(1), time(3), None],
        [timedelta(1), timedelta(3), None],
        [date(2024, 1, 1), date(2024, 1, 3), None],
        ["2024-01-01", "2024/01/03", "NA"],
        ["1 Jan 2024", "January 3, 2024", None],
        ["01-JAN-2024", "3 january 2024", None],
    ],
)
def test_quantities_are_standardised_and_gaps_flagged(values):
    assert encoded(values) == {"x": [-1, 1, 0], "x=(missing)": [0, 0, 1]}


def test_new_data_is_parsed_as_in_training():
    assert encoded([1, 3], ["5", "?"]) == {"x": [3, 0]}
    assert encoded([True, False], [0, 1]) == {"x": [-1, 1]}
    assert encoded(["1", "1", "a", "a"], [1.0]) == {"x=1": [1], "x=a": [0]}


def test_spellings_of_a_level_are_folded():
    features = encoded(["Café", "Café", " CAFE\u0301 ", "New York", "New\u00a0york"])
    assert features == {"x=Café": [1, 1, 1, 0, 0], "x=New York": [0, 0, 0, 1, 1]}


def test_rare_and_unseen_levels_share_an_indicator():
    features = encoded(["a", "a", "b", "c"], ["A", "b", "z", None])
    assert features == {"x=a": [1, 0, 0, 0], "x=(other)": [0, 1, 1, 1]}


def test_an_unseen_level_has_no_effect_if_nothing_was_rare():
    encoder = TableEncoder().fit(pl.DataFrame({"x": ["a", "a", "b", "b"]}))
    features, (remark,) = encoder.encode(pl.DataFrame({"x": ["a", "z"]}))
    assert features.tolist() == [[1, 0], [0, 0]]
    assert (remark.column, remark.row) == ("x", 1)


def test_markers_stay_apart_as_levels_but_match_any_gap():
    assert list(encoded(["NA", "None", "EU"] * 2)) == ["x=EU", "x=NA", "x=None"]
    assert encoded(["?", "?", "a", "a"], [None, "a"]) == {"x=?": [1, 0], "x=a": [0, 1]}


def test_the_number_of_levels_is_bounded():
    table = pl.DataFrame({"x": [f"v{i % 300}" for i in range(900)]})
    features = TableEncoder(max_levels=100).fit_transform(table)
    assert sparse.issparse(features)
    assert features.shape == (900, 101)
    assert_array_equal(features.sum(axis=1), 1)


def test_stray_words_leave_a_column_numeric_and_warn():
    with pytest.warns(TableWarning, match="row 200, column 'x': 'about 5' is not a number"):
        features = encoded([*map(str, range(200)), "about 5", "unknown", "unknown"])
    assert list(features) == ["x", "x=(missing)"]


def test_a_few_numbers_and_a_common_word_are_symbols():
    assert list(encoded(["0", "1", "2", "3+"] * 5)) == ["x=0", "x=1", "x=2", "x=3+"]


def test_categorical_numbers_are_symbols():
    encoder = TableEncoder().fit(pd.DataFrame({"x": pd.Categorical([7, 7, 9, 9])}))
    assert encoder.get_feature_names_out().tolist() == ["x=7", "x=9"]


def test_ordered_levels_are_cumulative():
    order = {"X": ["none", "S", "M", "L"]}
    assert encoded(["m", "S", "None", "L", " s", None], order=order) == {
        "x>=S": [1, 1, 0, 1, 1, 1],  # a gap counts as the median
        "x>=M": [1, 0, 0, 1, 0, 0],
        "x>=L": [0, 0, 0, 1, 0, 0],
        "x=(missing)": [0, 0, 0, 0, 0, 1],
    }
    assert encoded([3.0, 1.0], order={"x": [3, 2, 1]}) == {"x>=2": [0, 1], "x>=1": [0, 1]}
    with pytest.warns(TableWarning, match="'XL' is not among the ordered levels"):
        assert encoded(["S", "M", "M"], ["XL"], order={"x": ["S", "M"]}) == {"x>=M": [1]}


def test_logarithms():
    assert encoded([1, 100], [10, 1000], log=["x"]) == {"log(x)": [0, 2]}
    assert encoded(["£10", "£1,000", "£0"], log=["x"]) == {"log(x)": [-1, 1, -1], "x=0": [0, 0, 1]}
    with pytest.warns(TableWarning, match="row 1, column 'x': '-5' has no logarithm"):
        assert encoded([1, 100], [100, -5, 0], log=["x"]) == {"log(x)": [1, -1, -1]}


@pytest.mark.parametrize(
    ("values", "parameters", "cause"),
    [
        ([1, -2], {"log": ["x"]}, "row 1, column 'x': -2 is negative"),
        (["a", "b"], {"log": ["x"]}, "not read as numbers"),
        ([1, 2], {"log": ["y"]}, "no column 'y'"),
        (["a", "c"], {"order": {"x": ["a", "b"]}}, "row 1, column 'x': 'c' is not among"),
        (["a", "b"], {"order": {"x": ["a", "A", "b"]}}, "different levels"),
        (["a", "b"], {"order": {"x": "ab"}}, "a list of levels"),
        ([1, 2], {"extrapolation": -1}, "extrapolation"),
    ],
)
def test_impossible_requests_are_refused(values, parameters, cause):
    with pytest.raises(ValueError, match=cause):
        encoded(values, **parameters)


@pytest.mark.filterwarnings("ignore:.*is far outside")
def test_extrapolation_is_bounded_only_on_request():
    assert encoded([0, 4], [5.0, 1e9, -1e9], extrapolation=0.5) == {"x": [1.5, 2, -2]}
    assert encoded([0, 4], [1002]) == {"x": [500]}
    _, (remark,) = (
        TableEncoder(extrapolation=0.5).fit(pl.DataFrame({"x": [0, 4]})).encode(pl.DataFrame({"x": [9]}))
    )
    assert remark.text == "'9' is far outside 0 to 4 and counts as 6."


@pytest.mark.filterwarnings("ignore:.*is far outside")
def test_wild_training_values_set_neither_range_nor_scale():
    usual = np.linspace(0, 100, 300).tolist()
    wild = encoded([*usual, 1e300, 9e8, -1e7], [50.0, 1e6], extrapolation=0.25)
    assert_allclose(wild["x"], encoded([*usual, 125.0, 125.0, -25.0], [50, 125])["x"], atol=0.01)


@pytest.mark.filterwarnings("ignore:.*is far outside")
def test_a_tail_on_one_side_does_not_widen_the_other():
    years = [1990] * 2 + [2020] * 8  # their mean is 2014
    assert encoded(years, [2060, 1900], extrapolation=0.5) == encoded(years, [2026, 1975])


def test_a_long_tail_or_a_rare_value_is_not_wild():
    for values in (np.random.default_rng(0).lognormal(size=500), np.arange(500) // 498):
        assert encoded(values, extrapolation=0) == encoded(values)


def test_useless_columns_are_left_out_and_not_needed_later():
    table = pl.DataFrame(
        {
            "step": [1, 2, 3],
            "customer_id": [1, 2, 3],
            "code": ["a", "b", "c"],
            "same": [0.3, 0.1 + 0.2, 0.3],
            "blank": ["", "NA", None],
            "lists": [[1], [2], [3]],
            "nothing": [None] * 3,
        }
    )
    encoder = TableEncoder().fit(table)
    assert list(encoder.left_out_) == table.columns[1:]
    assert encoder.transform(table.select("step")).shape == (3, 1)


def test_times_get_the_cycles_that_training_covers():
    times = pl.datetime_range(datetime(2024, 1, 1), datetime(2024, 2, 1), "5h", eager=True)
    features = encoded(times, ["2024-01-06T12:30:00+05:30"])
    assert [name for name, (value,) in features.items() if value == 1] == ["x weekday=Sat", "x hour=07"]
    assert not any("month" in name for name in features)
    assert features == encoded(times, [datetime(2024, 1, 6, 7, tzinfo=UTC)])


def test_columns_match_by_name():
    train = pl.DataFrame({"body_mass": [1, 3], "age": [30, 10]})
    test = pl.DataFrame({"extra": ["?"], "AGE": [10], "Body mass": [3]})
    assert TableEncoder().fit(train).transform(test).tolist() == [[1, -1]]


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        ({"hieght": [1]}, "no column 'height'. Did you mean 'hieght'"),
        ({"Height": [1], "HEIGHT": [2]}, "could be any of"),
        ({"height": [[1], [2]]}, "'height' holds List values"),
        ({"height": [1, np.inf]}, "row 1, column 'height': 'inf' is infinite"),
        ({"height": ["tall", "short", "tall"]}, "'tall' is not a number"),
    ],
)
def test_bad_new_data_is_refused(test, cause):
    encoder = TableEncoder().fit(pl.DataFrame({"height": [1, 2]}))
    with pytest.raises(ValueError, match=cause):
        encoder.transform(pl.DataFrame(test, strict=False))


def test_bad_training_input_is_refused():
    with pytest.raises(TypeError, match="pandas or Polars"):
        TableEncoder().fit(np.ones((2, 2)))
    with pytest.raises(ValueError, match=r"'x' is left out \(constant\)"):
        TableEncoder().fit(pl.DataFrame({"x": [1, 1]}))
    with pytest.raises(ValueError, match="max_levels"):
        TableEncoder(max_levels=0).fit(pl.DataFrame({"x": [1, 2]}))


def test_text_pandas_polars_dense_and_sparse_agree():
    text = read_table(PENGUINS).frame
    encoder = TableEncoder().fit(text)
    expected = encoder.transform(text)
    frames = (
        pd.read_csv(PENGUINS),
        pd.read_csv(PENGUINS).convert_dtypes(),
        pl.scan_csv(PENGUINS, null_values="NA"),
    )
    for frame in frames:
        assert_allclose(encoder.transform(frame), expected)
    assert_allclose(TableEncoder(sparse_output=True).fit_transform(text).toarray(), expected)


def test_pandas_types_equal_polars_types():
    columns = {
        "flag": [True, None, False, True],
        "day": [date(2024, 1, 1), None, date(2024, 1, 9), date(2024, 3, 1)],
        "time": [datetime(2024, 1, day, day, tzinfo=UTC) for day in (1, 2, 3, 4)],
        "span": [timedelta(hours=hours) for hours in (1, 2, 3, 5)],
    }
    frame = pd.DataFrame(columns, index=[9, 9, 3, 1])
    frame["time"] = frame["time"].dt.tz_convert("Asia/Tokyo")
    frame[0] = ["a", 1, "a", 1]
    expected = TableEncoder().fit_transform(pl.DataFrame(columns | {"0": ["a", "1", "a", "1"]}))
    assert_allclose(TableEncoder().fit_transform(frame), expected)


@pytest.mark.parametrize("convert", [pl.DataFrame.clone, pl.DataFrame.to_pandas])
@pytest.mark.parametrize("text", [False, True])
def test_a_wide_table_is_encoded_as_its_columns_are_alone(convert, text):
    random = np.random.default_rng(0)
    train, test = (
        pl.DataFrame(np.where(random.random((9, 60)) < 0.05, np.nan, random.normal(size=(9, 60))))
        for _ in "ab"
    )
    if text:
        test = test.with_columns(column_1=pl.lit("£1"), column_2=pl.col("column_2").cast(pl.String))
    features, remarks = TableEncoder(extrapolation=0.5).fit(train).encode(convert(test[:, ::-1]))
    alone = [TableEncoder(extrapolation=0.5).fit(column.to_frame()).encode(test) for column in train]
    assert_array_equal(features, np.hstack([part for part, _ in alone]))
    assert remarks == [remark for _, some in alone for remark in some] != []


def test_it_works_in_a_grid_search_and_pickles():
    X = pd.read_csv(PENGUINS)
    y = X.pop("species")
    pipeline = make_pipeline(TableEncoder().set_output(transform="pandas"), LogisticRegression())
    search = GridSearchCV(clone(pipeline), {"tableencoder__min_rows": [2, 100]}, cv=2).fit(X, y)
    assert pickle.loads(pickle.dumps(search)).score(X, y) > 0.95


def test_polars_input_needs_neither_pandas_nor_pyarrow():
    script = f"""
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("pandas", "pyarrow"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Absent())
from thalweg.tables import TableEncoder, read_table
print(TableEncoder().fit_transform(read_table({str(PENGUINS)!r}).frame).shape)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "(344, 18)"
