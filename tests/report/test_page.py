"""The page is parsed, and what a reader would see is checked."""

import re
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest

import thalweg as tw
from thalweg.report import render_report

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
AWKWARD = ["<b>", "[red]", "$x$", "_a", "{{x}}", "</svg>", "=1+1", '"><img src=x>', "価格", "מחיר", "&amp;"]


class Page(HTMLParser):
    def __init__(self, model):
        super().__init__()
        self.tags, self.pieces, self.rows, self.images = [], [], [], []
        self.feed(render_report(model).replace("<wbr>", ""))
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, *(name for name, _ in attributes)))
        if tag == "tr":
            self.rows.append([])
        elif tag == "img":
            kind, _, content = dict(attributes)["src"].partition(",")
            assert kind == "data:image/svg+xml;base64"
            self.images.append(
                " ".join(" ".join(ElementTree.fromstring(b64decode(content)).itertext()).split())
            )
        assert all(value.startswith("#") for name, value in attributes if name == "href")

    def handle_data(self, data):
        if self.lasttag != "style":
            self.pieces.append(data)
            if self.lasttag in ("td", "th", "bdi", "b") and self.rows and data.strip():
                self.rows[-1].append(data.strip())


@pytest.fixture(scope="module")
def species():
    return tw.fit_table(PENGUINS, "species")


def test_a_classifiers_page_has_its_scores_matrix_and_charts(species):
    page, held = Page(species), species.validation
    assert f"got species right {held.scores['accuracy']:.1%} of the time" in page.text
    accuracy = next(row for row in page.rows if row[:1] == ["accuracy"])
    assert accuracy[1:3] == [f"{held.scores['accuracy']:.4f}", f"{152 / 344:.4f}"]
    gentoo = next(row for row in page.rows if row[:1] == ["Gentoo"])
    assert sum(int(cell.replace("·", "0")) for cell in gentoo[1:4]) == 124
    for heading in "ROC curve", "Calibration", "Worst misses", "Convergence", "provably within":
        assert heading in page.text
    assert "for the final fit, at the chosen terms and smoothing" in page.text
    assert f"Flagging Chinstrap, which is {68 / 344:.0%} of the rows" in page.text
    assert not {"script", "link", "iframe"} & {tag for tag, *_ in page.tags}


def test_a_regressions_page_has_residuals_and_says_what_was_skipped():
    page = Page(tw.fit_table(PENGUINS, "body_mass_g", drop=["year"]))
    for words in "Predicted against actual", "Size of the errors", "skipped 2 rows", "flipper_length_mm":
        assert words in page.text
    assert ["year", "left out (as asked)"] in page.rows
    assert "better than guessing" not in page.text


def test_the_summary_gives_the_error_in_the_targets_currency():
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    model = tw.fit_table(pl.DataFrame({"x": x, "y": [f"£{y:,.0f}" for y in 1e3 * (50 + 5 * x + noise)]}), "y")
    assert f"off by £{model.scores['mae']:,.0f} on average" in Page(model).text


def test_the_page_depends_on_the_saved_model_alone(species, tmp_path):
    tw.save(species, tmp_path / "model")
    with matplotlib.rc_context({"text.usetex": True, "lines.linewidth": 9}):
        tw.write_report(tw.load(tmp_path / "model"), tmp_path / "page.html")
        assert matplotlib.rcParams["lines.linewidth"] == 9
    assert (tmp_path / "page.html").read_bytes() == render_report(species).encode()


def test_a_refused_model_leaves_the_old_page(tmp_path):
    (path := tmp_path / "page.html").write_text("old")
    with pytest.raises(TypeError, match="fit_table"):
        tw.write_report(tw.LinearClassifier(), path)
    assert path.read_text() == "old"


def test_names_and_labels_stay_text():
    def page(names):
        random = np.random.default_rng(0)
        codes = np.arange(330) % len(names)
        labels = np.array(names)
        columns = {
            names[1]: labels[(codes + random.integers(2, size=330)) % len(names)],
            names[0]: labels[codes],
        }
        columns |= {name: codes + random.normal(size=330) for name in names[5:8]}
        return Page(tw.fit_table(pl.DataFrame(columns | {names[2]: ["same"] * 330}), names[0]))

    awkward, plain = page(AWKWARD), page([f"name{letter}" for letter in "abcdefghijk"])
    assert set(awkward.tags) == set(plain.tags)
    assert len(awkward.images) == len(plain.images)
    assert set(AWKWARD) <= {row[0] for row in awkward.rows if row}
    assert "Predicting <b>" in awkward.text
    assert not [name for name in AWKWARD for image in awkward.images if name in image]


def test_control_characters_are_shown_and_do_not_act(species):
    page = Page(replace(species, target="a\u202eb", notes=["bell\x07"], source="\udcff.csv"))
    assert all(shown in page.text for shown in ("a\\u202eb", "bell\\x07", "\\udcff.csv"))
    assert not re.search("[\u202e\x07\udcff]", page.text)


def test_the_summary_warns_of_what_would_mislead(species):
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    assert "no better than guessing" in Page(tw.fit_table(pl.DataFrame({"x": x, "y": noise}), "y")).text
    assert "gives the answer away" in Page(tw.fit_table(pl.DataFrame({"x": x, "y": 2 * x}), "y")).text
    assert "no held-out score" in Page(tw.fit_table(pl.DataFrame({"x": [1, 2], "y": ["a", "b"]}), "y")).text


def test_an_unconverged_fit_is_not_called_proven(species, monkeypatch):
    stopped = replace(species.estimator.certificate_, converged=False, proven=False, gap=0.25)
    monkeypatch.setattr(species.estimator, "certificate_", stopped)
    text = Page(species).text
    assert "The fit stopped before" in text
    assert "an estimated 2.5e-01" in text
    assert "provably" not in text


def test_the_page_stays_small_with_many_classes_and_columns():
    random = np.random.default_rng(0)
    codes = np.arange(400) % 40
    table = pl.DataFrame(random.normal(size=(40, 70))[codes] + 3 * random.normal(size=(400, 70)))
    page = Page(tw.fit_table(table.with_columns(y=pl.Series([f"k{code}" for code in codes])), "y", alpha=0.1))
    assert "Commonest mistakes" in page.text
    assert len(page.images) <= 16
    assert "Confusion matrix" not in page.text
    assert set(table.columns) <= {row[0] for row in page.rows if row}


@pytest.mark.parametrize(("kernel", "expected"), [(None, "points to 1"), ("gaussian", "likeness to")])
def test_a_libsvm_file(tmp_path, kernel, expected):
    values = np.random.default_rng(0).normal(size=(60, 2))
    (path := tmp_path / "data.svm").write_text(
        "".join(f"{int(a > 0)} 1:{a:.3f} 4:{b:.3f}\n" for a, b in values)
    )
    assert expected in Page(tw.fit_table(path, "label", kernel=kernel)).text


def test_a_linear_models_page_has_its_validation_curve():
    assert "Validation curve" in Page(tw.fit_table(PENGUINS, "sex", linear=True)).text


def test_a_pair_is_a_heat_map_whose_labels_stay_text():
    random = np.random.default_rng(0)
    first, second = random.integers(3, size=(2, 400))
    second[first == 0] %= 2
    labels, y = np.array(AWKWARD), 5 * (first == second) + random.normal(size=400)
    model = tw.fit_table(pl.DataFrame({"<i>": labels[first], "</td>": labels[5 + second], "y": y}), "y")
    page = Page(model)
    assert any(set(AWKWARD[5:8]) <= set(row) for row in page.rows)
    assert "<i> × </td>" in page.text
    assert render_report(model).count('<td class="empty">') == 1
    assert page.tags.count(("td", "style", "title")) == 8


def test_a_long_name_can_wrap_between_its_words(species):
    assert "net_<wbr>sales<wbr>Total.<wbr>v2.5" in render_report(
        replace(species, target="net_salesTotal.v2.5")
    )


def test_a_kernel_term_is_named_and_not_drawn():
    X = np.random.default_rng(0).normal(size=(300, 3))
    table = pl.DataFrame(X).with_columns(y=np.sin(X.sum(axis=1)))
    model = tw.fit_table(table, "y", interactions="all")
    name = model.estimator.terms_[-1].name
    assert f"{name}. A kernel term" in Page(model).text
    with pytest.raises(ValueError, match="cannot be drawn"):
        tw.plot.term(model, name)
