"""Effects are checked against the rule that made the data, or against the model's own predictions."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import thalweg as tw
from thalweg.readings.wording import factor, percent, quantity
from thalweg.report import strongest_effects
from thalweg.report.effects import effects

ROWS = 600


@pytest.fixture
def random():
    return np.random.default_rng(0)


def fitted(y, options=None, **columns):
    return tw.fit_table(pl.DataFrame({**columns, "y": y}), "y", **options or {})


def by_name(model):
    return {effect.name: effect for effect in effects(model, 20)}


def test_amounts_are_in_the_users_units_and_ranked_by_spread(random):
    x, z = random.normal(size=(2, ROWS)) * [[50], [1]]
    colour = random.choice(["red", "blue"], ROWS)
    model = fitted(-3 * x + z + 20 * (colour == "red"), {"alpha": 0}, z=z, colour=colour, x=x)
    first, second, third = effects(model, 5)
    assert (first.name, second.name, third.name) == ("x", "colour", "z")
    assert np.polyfit(first.values, first.readings[:, 0], 1)[0] == pytest.approx(-3)
    assert second.importance == pytest.approx(10 / 150, rel=0.1)
    assert strongest_effects(model, 2)[1] == ("colour", "blue → red", "y +20")


def test_a_logged_column_and_a_logged_target_give_a_power_law(random):
    size = np.exp(random.normal(size=ROWS))
    model = fitted(5 * size**1.5 * np.exp(random.normal(size=ROWS) / 100), {"log": ["size"]}, size=size)
    (effect,) = effects(model, 5)
    assert model.units.log
    assert np.polyfit(np.log(effect.values), np.log1p(effect.readings[:, 0]), 1)[0] == pytest.approx(
        1.5, 0.01
    )
    factor = (float(effect.end) / float(effect.start)) ** 1.5
    assert float(effect.move.removeprefix("×")) == pytest.approx(factor, rel=0.05)


def test_poisson_effects_are_percentages():
    town = np.repeat(["a", "b"], 4)
    model = fitted([1, 3, 2, 2, 3, 3, 2, 4], {"loss": "poisson", "alpha": 1e-9}, town=town)
    assert strongest_effects(model, 1) == [("town", "a → b", "y +50%")]


@pytest.mark.parametrize("classes", [2, 3])
def test_chances_have_the_odds_ratios_of_the_predictions(random, classes):
    x = random.normal(size=ROWS)
    model = fitted(
        np.array(["a", "b", "c"])[np.digitize(x + random.normal(size=ROWS), [0, 1][: classes - 1])], x=x
    )
    (effect,) = effects(model, 5)
    chances = model.predict_proba(pl.DataFrame({"x": effect.values}))
    readings = effect.readings if classes == 3 else np.exp(effect.readings * [0, 1])  # two are told as odds
    assert effect.classes == {2: ["b"], 3: ["a", "b", "c"]}[classes]
    offsets = np.log(readings / readings[:, :1]) - np.log(chances / chances[:, :1])
    assert np.ptp(offsets, axis=0) == pytest.approx(0, abs=1e-9)


def test_a_kernel_model_shows_the_bend_that_it_learnt(random):
    x, z = random.uniform(-2, 2, size=(2, ROWS))
    found = by_name(fitted(x**2 + z / 4 - 2, {"kernel": "gaussian"}, z=z, x=x))
    assert list(found) == ["x", "z"]
    assert np.ptp(found["x"].readings[:, 0] - found["x"].values ** 2) < 0.15
    assert np.ptp(found["z"].readings[:, 0] - found["z"].values / 4) < 0.15


def test_a_date_has_a_trend_and_weekdays_in_their_order(random):
    days = random.integers(0, 200, ROWS)
    dates = np.datetime64("2024-01-01") + days  # a Monday
    trend, week = effects(fitted(days - 100 + 30.0 * (days % 7 == 5), {"alpha": 1e-9}, sold=dates), 2)
    assert trend.kind == "dates"
    assert np.ptp(trend.readings) == pytest.approx(np.ptp(trend.values) / np.timedelta64(1, "D"), rel=1e-3)
    assert week.values.tolist() == ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    assert week.readings.argmax() == 5


@pytest.mark.parametrize(("linear", "reading"), [(True, "chance"), (False, "odds")])
def test_the_strongest_words_come_first(random, linear, reading):
    liked = random.random(ROWS) < 0.5
    filler = random.choice([f"w{a}{b}" for a in "abcdefgh" for b in "abcdefgh"], (ROWS, 12))
    texts = [
        " ".join([*words, "superb" if good else "dreadful"])
        for words, good in zip(filler, liked, strict=True)
    ]
    model = fitted(np.where(liked, "pos", "neg"), {"linear": linear}, review=texts, x=random.random(ROWS))
    effect = by_name(model)["review"]
    assert (effect.start.split()[0], effect.end.split()[0]) == ("“dreadful”", "“superb”")
    assert effect.subject == f"{reading} of “pos”"


def test_a_string_kernel_reveals_a_planted_motif(random):
    bound = random.random(200) < 0.5
    texts = ["".join(letters) for letters in random.choice(list("ACGT"), (200, 40))]
    texts = [
        text[:20] + "GATTAC" + text[26:] if yes else text for text, yes in zip(texts, bound, strict=True)
    ]
    (effect,) = effects(fitted(bound, {"kernel": "spectrum"}, dna=texts), 5)
    assert effect.values[0, -1] in "GATTAC"


def test_many_levels_are_cut_to_those_that_matter(random):
    shop = random.integers(0, 300, 5 * ROWS)
    y = random.normal(size=len(shop)) + 9 * (shop == 7) - 9 * (shop == 11)
    (effect,) = effects(fitted(y, shop=[f"shop {chr(0x4E00 + one)}" for one in shop]), 5)
    assert (effect.values[0], effect.values[-1]) == ("shop \u4e07", "shop \u4e0b")
    assert (len(effect.values), effect.partial) == (12, True)


def test_columns_that_the_penalty_removes_have_no_effect(random):
    x, z = random.normal(size=(2, ROWS))
    y = random.random(ROWS) < expit(3 * x)
    assert list(by_name(fitted(y, {"l1_ratio": 1, "alpha": 0.1}, x=x, z=z))) == ["x"]
    assert strongest_effects(fitted(y, {"l1_ratio": 1, "alpha": 10}, x=x, z=z), 5) == []


def test_rounding_never_hides_what_matters():
    assert list(map(factor, np.log([1, 1.04, 0.025, 1e-300]))) == ["×1", "×1.04", "÷40", "÷10³⁰⁰"]
    assert [percent(share) for share in (0, 1e-5, 0.034, 0.5, 0.996, 0.99999, 1)] == (
        ["0%", "<0.1%", "3.4%", "50%", "99.6%", ">99.9%", "100%"]
    )
    assert [quantity(2017.0, 9), quantity(48213.0), quantity(1.8e9 + 60, 600), quantity(-0.012345)] == (
        ["2017", "48,200", "1,800,000,060", "−0.0123"]
    )


def test_the_example_starts_from_a_value_that_most_rows_have(random):
    x = np.where(random.random(ROWS) < 0.9, 0, random.integers(1, 4, ROWS))
    (effect,) = effects(fitted(5.0 * (x == 2) + random.normal(size=ROWS) / 100 - 1, x=x), 5)
    assert (effect.start, effect.end, effect.move) == ("0", "2", "+5")
