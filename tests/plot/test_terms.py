"""What is drawn is checked against the model's own predictions, and against the rule that made the data."""

import numpy as np
import polars as pl
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from scipy.special import logit

import thalweg as tw

ROWS = 800


def drawn(model, name, **options):
    ax = tw.plot.term(model, name, ax=Figure().add_subplot(), **options)
    ax.figure.draw_without_rendering()
    return ax


def marks(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def ticks(axis):
    return {
        label.get_text(): place
        for label, place in zip(axis.get_ticklabels(), axis.get_ticklocs(), strict=True)
    }


@pytest.fixture(scope="module")
def coded():
    """A wave in `x`, which also has blanks and two codes; and levels whose names look like mathematics."""
    random = np.random.default_rng(0)
    x, case = random.uniform(0, 10, ROWS), random.integers(10, size=ROWS)
    level = random.choice(["$a_$", "_b", r"\c"], ROWS, p=[0.75, 0.2, 0.05])
    y = np.choose(np.minimum(case, 3), [3, -3, 2, np.sin(x)]) + 2 * (level == "_b")
    table = pl.DataFrame({"x": np.choose(np.minimum(case, 3), [-999, 9999, np.nan, x]), "$k$": level})
    return tw.AdditiveRegressor(interactions="none").fit(table, y + random.normal(size=ROWS) / 3), table


def test_a_curve_is_the_models_effect_with_codes_and_blanks_apart(coded):
    model, _ = coded
    ax = drawn(model, "x")
    x, y = marks(ax, "curve")[0].get_data()
    effect = model.explain(pl.DataFrame({"x": [*x, -999, 9999, None], "$k$": "_b"}, strict=False))["x"]
    places, apart = marks(ax, "apart")[0].get_data()
    assert np.append(y, apart) == pytest.approx(effect.to_numpy())
    named = {label.split()[0]: place for label, place in ticks(ax.xaxis).items()}
    assert [named[label] for label in ("-999", "9999", "(missing)")] == places.tolist()
    assert np.ptp(x) > 0.45 * np.ptp(ax.get_xlim())


def test_the_band_is_narrow_and_holds_the_truth(coded):
    model, table = coded
    ax = drawn(model, "x")
    band = marks(ax, "band")[0].get_paths()[0]
    x, rows = np.linspace(0.2, 9.8, 50), table["x"].to_numpy()
    mean = np.select([rows < 0, rows > 10, np.isnan(rows)], [3, -3, 2], np.sin(rows)).mean()
    assert band.contains_points(np.c_[x, np.sin(x) - mean]).mean() > 0.8
    assert not band.contains_points(np.c_[x, np.sin(x) - mean + 0.4]).any()


def test_levels_keep_their_names_and_a_rare_one_has_a_wider_interval(coded):
    model, _ = coded
    ax = drawn(model, "$k$")
    names = [label.split()[0] for label in ticks(ax.yaxis)]
    effect = model.explain(pl.DataFrame({"x": 1.0, "$k$": names}))["$k$"].to_numpy()
    assert marks(ax, "levels")[0].get_xdata() == pytest.approx(effect)
    widths = dict(zip(names, np.ptp(marks(ax, "intervals")[0].get_segments(), axis=1)[:, 0], strict=True))
    assert widths["$a_$"] < widths["_b"] < widths[r"\c"]
    assert ax.get_ylabel() == "$k$"


def test_a_table_model_is_drawn_in_its_own_units():
    random = np.random.default_rng(0)
    size, days = np.exp(random.uniform(0, 7, 300)), random.integers(0, 700, 300)
    price = size**0.5 * np.exp(days / 700 + random.normal(size=300) / 20)
    table = pl.DataFrame({"size": size, "sold": np.datetime64("2020-01-01") + days, "price": price})
    model = tw.fit_table(table, "price", log=["size", "price"])
    ax = drawn(model, "size")
    x, y = marks(ax, "curve")[0].get_data()
    assert (ax.get_xscale(), ticks(ax.xaxis)["100"], ticks(ax.yaxis)["+100%"]) == ("log", 100, 1)
    assert np.polyfit(np.log(x), np.log1p(y), 1)[0] == pytest.approx(0.5, abs=0.01)
    for label, place in ticks(drawn(model, "sold").xaxis).items():
        assert place == date2num(np.datetime64(label))


def test_two_classes_are_drawn_as_odds():
    random = np.random.default_rng(0)
    x = random.normal(size=300)
    model = tw.fit_table(pl.DataFrame({"x": x, "y": np.where(x > random.logistic(size=300), "b", "a")}), "y")
    ax = drawn(model, "x")
    x, y = marks(ax, "curve")[0].get_data()
    assert np.ptp(y - logit(model.predict_proba(pl.DataFrame({"x": x}))[:, 1])) < 1e-9
    assert ax.get_ylabel() == "odds of b"
    for label, place in ticks(ax.yaxis).items():
        assert np.exp(place if label[0] == "×" else -place) == pytest.approx(float(label[1:]))


def test_several_classes_get_a_line_each_or_one_is_chosen():
    x = np.random.default_rng(0).normal(size=(300, 2))
    model = tw.AdditiveClassifier().fit(
        x[:, :1], np.array(["a", "b", "c"])[np.digitize(x.sum(axis=1), [-1, 1])]
    )
    assert [text.get_text() for text in drawn(model, "x0").get_legend().get_texts()] == ["a", "b", "c"]
    ((across, up),) = (line.get_data() for line in marks(drawn(model, "x0", label="c"), "curve"))
    scores = model.decision_function(across[:, None])
    assert np.ptp(up - (scores[:, 2] - scores.mean(axis=1))) < 1e-9
    with pytest.raises(ValueError, match="classes are"):
        drawn(model, "x0", label="d")


def test_a_heat_map_has_the_pairs_effects_and_no_colour_without_rows():
    random = np.random.default_rng(0)
    table = pl.DataFrame({"n": random.integers(0, 5, ROWS), "kind": random.choice(["p", "q", "r"], ROWS)})
    table = table.filter((pl.col("n") != 4) | (pl.col("kind") != "r"))
    y = table["n"].to_numpy() * (table["kind"] == "p").to_numpy() + random.normal(size=len(table)) / 5
    model = tw.AdditiveRegressor(interactions=[("n", "kind")]).fit(table, y)
    ax = drawn(model, ("kind", "n"))
    cells = pl.DataFrame([{"n": int(n), "kind": kind} for kind in ticks(ax.yaxis) for n in ticks(ax.xaxis)])
    shown = marks(ax, "cells")[0].get_array().ravel()
    assert cells.filter(shown.mask).rows() == [(4, "r")]
    assert shown.compressed() == pytest.approx(model.explain(cells)["n × kind"].to_numpy()[~shown.mask])


def test_a_text_shows_its_strongest_words():
    random = np.random.default_rng(0)
    words = random.choice([f"w{a}{b}" for a in "abcdefgh" for b in "abcdefgh"], (300, 8))
    y = (words == "wab").any(axis=1) + random.normal(size=300) / 10
    model = tw.AdditiveRegressor().fit(pl.DataFrame({"note": list(map(" ".join, words))}), y)
    assert next(iter(ticks(drawn(model, "note").yaxis))).startswith("wab (")


def test_what_cannot_be_drawn_is_refused(coded):
    with pytest.raises(ValueError, match=r"no term 'z'.*x"):
        drawn(coded[0], "z")
    with pytest.raises(ValueError, match="not additive"):
        drawn(tw.LinearRegressor().fit([[0], [1]], [0, 1]), "x0")
