"""Files that an earlier release wrote must open whole, and answer as they did then."""

import json
import zipfile

import numpy as np
import pytest
from saved_models import ANSWERS, FOLDER, KINDS, answers

import thalweg as tw
from thalweg.storage.schema import SCHEMA


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_answers_as_it_did(kind):
    now, then = answers(tw.load(FOLDER / f"{kind}.thalweg"), kind), json.loads(ANSWERS.read_text())[kind]
    assert now.keys() == then.keys()
    for method, values in then.items():
        if isinstance(values[0], str):
            assert now[method] == values
        else:
            np.testing.assert_allclose(now[method], values, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.startswith("table")])
def test_a_saved_table_model_still_gives_its_report(kind, tmp_path):
    tw.write_report(model := tw.load(FOLDER / f"{kind}.thalweg"), tmp_path / "report.html")
    assert f"Predicting {model.target}" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_every_class_that_holds_a_fit_is_in_a_saved_model():
    manifests = ""
    for path in FOLDER.glob("*.thalweg"):
        with zipfile.ZipFile(path) as archive:
            manifests += archive.read("model.json").decode()
    holders = [
        name
        for name in SCHEMA
        if not name.startswith(("losses", "penalties", "constraints", "solvers", "kernels", "splitters"))
    ]
    assert [name for name in holders if f'"class": "{name}"' not in manifests] == []
