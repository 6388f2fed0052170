"""Archives that are intact, but whose contents have been tampered with."""

import copy
import io
import json
import random
import re
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from saved_models import FOLDER, KINDS, answers

import thalweg as tw
from thalweg.cli import display
from thalweg.tables import TableModel

NONSENSE = [None, -1, 0, 10**12, 1e308, "x", [], [[1]], {}, {"array": 0}, {"array": 99}, {"float": "nan"}]
RESHAPES = [lambda a: a[: len(a) // 2], lambda a: a.T, np.ravel, lambda a: np.full(a.shape, 10**9)]


def places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


def write(path, manifest, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(manifest))
        for number, array in enumerate(arrays):
            np.save(buffer := io.BytesIO(), array)
            archive.writestr(f"arrays/{number}.npy", buffer.getvalue())


def read(kind):
    with zipfile.ZipFile(FOLDER / f"{kind}.thalweg") as archive:
        manifest = json.loads(archive.read("model.json"))
        return manifest, [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]]


def edits(kind, count):
    """Files with one thing wrong: a value, an absent field or an array."""
    (manifest, arrays), chance = read(kind), random.Random(kind)
    for _ in range(count):
        changed, others = copy.deepcopy(manifest), list(arrays)
        node, key = chance.choice(list(places(changed["model"])))
        if (draw := chance.random()) < 0.6:
            node[key] = chance.choice(NONSENSE)
        elif draw < 0.75:
            del node[key]
        else:
            key = chance.randrange(len(arrays))
            others[key] = chance.choice(RESHAPES)(np.atleast_1d(arrays[key]))
        yield changed, others


def use(model, kind):
    answers(model, kind)
    if isinstance(model, TableModel):
        display.print_model(model, in_full=True)
        display.print_json(display.summary(model))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", KINDS)
def test_an_edited_file_is_refused_or_gives_a_model_that_can_be_used(kind, tmp_path):
    refusals = []
    for manifest, arrays in edits(kind, 40):
        write(tmp_path / "m.thalweg", manifest, arrays)
        try:
            model = tw.load(tmp_path / "m.thalweg")
        except ValueError as error:
            refusals.append(str(error))
            continue
        with suppress(ValueError):  # such as that the table lacks a column whose name was edited
            use(model, kind)
    assert refusals
    assert all("m.thalweg" in message for message in refusals)


@pytest.mark.parametrize(
    ("kind", "old", "new", "cause"),
    [
        (
            "table-regression",
            r'"offset": [^,]+',
            '"offset": null',
            "offset of model.Units must be a finite number",
        ),
        ("table-regression", r'"offset": [^,]+,', "", "model.Units lacks offset"),
        ("table-regression", r'"best": \d+', '"best": 99', "alphas does not match errors and best"),
        ("table-kernel", r'"temperature": [^,]+', '"temperature": 0', "temperature .* above 0"),
        ("ridge", r'"coef_": [^,]+,', "", "Ridge lacks coef_"),
        ("ridge", r'"n_features_in_": 3', '"n_features_in_": 4', "n_features_in_ does not match"),
        ("ridge", r'"version": 1', '"version": 0', "version"),
        ("additive-classifier", r'"start": \d+', '"start": 1', "terms_ does not match variables_"),
        ("additive-regressor", r'"missing": false', '"missing": true', "values does not match axes"),
        ("additive-regressor", r'"kind": "number"', '"kind": "levels"', "terms_ does not match variables_"),
        ("table-additive", r'"name": "size", "column"', '"name": "x", "column"', "encoder does not match"),
        ("svc", r'"C":', '"D":', "SVC has no field 'D'"),
    ],
)
def test_the_message_names_the_field(kind, old, new, cause, tmp_path):
    manifest, arrays = read(kind)
    write(tmp_path / "m.thalweg", json.loads(re.sub(old, new, json.dumps(manifest))), arrays)
    with pytest.raises(ValueError, match=rf"m\.thalweg is damaged: .*{cause}"):
        tw.load(tmp_path / "m.thalweg")


def test_too_few_coefficients_do_not_reach_compiled_code(tmp_path):
    model = tw.load(FOLDER / "mismatch.thalweg")
    model.dual_coef_ = model.dual_coef_[..., :1]
    with pytest.raises(ValueError, match="cannot save a damaged model: in KernelRegressor, dual_coef_"):
        tw.save(model, tmp_path / "m.thalweg")
    with pytest.raises(ValueError, match="damaged"):
        model.predict(KINDS["mismatch"][1])
