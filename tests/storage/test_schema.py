"""The schema must follow the code, while the names in files stay as they are."""

import dataclasses
import inspect
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from saved_models import KINDS, NUMBERS, X, fitted
from sklearn import model_selection
from sklearn.pipeline import Pipeline

import thalweg as tw
from thalweg import estimators
from thalweg.storage import codec, migrations
from thalweg.storage.schema import SCHEMA
from thalweg.tables.columns import KINDS as COLUMNS

ENTRIES = {entry.cls: entry for entry in SCHEMA.values()}
RELEASED = Path(__file__).with_name("released_names.txt")  # on each line, a class and its fields


def attributes(fields):
    return {field.attribute or name for name, field in fields.items()}


@pytest.mark.parametrize("name", [name for name in SCHEMA if not name.startswith(("Pipeline", "splitters"))])
def test_an_entry_lists_the_arguments_of_its_class(name):
    entry = SCHEMA[name]
    assert attributes(entry.parameters) == set(inspect.signature(entry.cls).parameters)


def parts(value):
    if isinstance(value, list | tuple):
        for item in value:
            yield from parts(item)
    elif type(value) in ENTRIES:
        yield value
        yield from parts(list(vars(value).values()))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_an_entry_lists_all_that_a_fit_learns(kind, tmp_path):
    model = fitted(kind)
    tw.save(model, tmp_path / "m")
    for part in parts(model):
        if not (dataclasses.is_dataclass(part) or isinstance(part, Pipeline)):
            learnt = {name for name in vars(part) if name.endswith("_") and not name.startswith("_")}
            assert learnt <= attributes(ENTRIES[type(part)].fitted)


def test_every_public_class_with_parameters_has_an_entry():
    modules = estimators, tw.constraints, tw.kernels, tw.losses, tw.solvers
    members = [getattr(module, name) for module in modules for name in module.__all__]
    classes = {cls for cls in members if hasattr(cls, "get_params") and not inspect.isabstract(cls)}
    assert (classes | set(COLUMNS)) - ENTRIES.keys() == {tw.kernels.Function}  # which holds code


def test_no_released_name_has_left_the_format():
    for name, *fields in map(str.split, RELEASED.read_text().splitlines()):
        stored = migrations.Stored(name, {}, {})
        for field in fields:
            is_fitted = field.startswith("+")
            (stored.fitted if is_fitted else stored.parameters)[field.lstrip("+")] = np.zeros((2, 2))
        migrations.migrate(stored, 1)
        assert stored.parameters.keys() <= SCHEMA[stored.name].parameters.keys(), name
        assert stored.fitted.keys() <= SCHEMA[stored.name].fitted.keys(), name


def test_a_class_and_its_fields_can_be_renamed_without_changing_the_file(tmp_path, monkeypatch):
    class Renamed:
        def __init__(self, strength, **others):
            vars(self).update(others, strength=strength)

    tw.save(old := tw.Ridge(3.0).fit(X, NUMBERS), tmp_path / "old")
    entry = SCHEMA["Ridge"]
    parameters = entry.parameters | {"alpha": entry.parameters["alpha"].held_in("strength")}
    learnt = entry.fitted | {"coef_": entry.fitted["coef_"].held_in("slopes_")}
    monkeypatch.setitem(SCHEMA, "Ridge", type(entry)(Renamed, parameters, learnt))
    monkeypatch.setitem(codec._NAMES, Renamed, "Ridge")
    new = tw.load(tmp_path / "old")
    assert (new.strength, new.slopes_.tolist()) == (3.0, old.coef_.tolist())
    tw.save(new, tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "old") as first, zipfile.ZipFile(tmp_path / "new") as second:
        assert json.loads(first.read("model.json")) == json.loads(second.read("model.json"))


def test_a_file_gets_only_the_steps_that_came_after_it():
    fitted = {"ranges_": np.zeros((2, 3)), "totals_": np.zeros((1, 7))}
    old, new = (migrations.Stored("OnlineRegressor", {}, dict(fitted)) for _ in range(2))
    migrations.migrate(old, 1)
    migrations.migrate(new, 2)
    assert (old.fitted["window_"].shape, "window_" in new.fitted) == ((4, 4), False)


def test_an_attribute_that_a_user_added_is_kept(tmp_path):
    model = tw.Ridge()
    model.owner_ = "me"
    tw.save(model, tmp_path / "m")
    assert tw.load(tmp_path / "m").owner_ == "me"


@pytest.mark.parametrize(
    "splitter",
    [
        model_selection.KFold(3, shuffle=True, random_state=1),
        model_selection.GroupKFold(3),
        model_selection.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
        model_selection.GroupShuffleSplit(2, test_size=0.3, random_state=0),
        model_selection.TimeSeriesSplit(2, gap=1),
        model_selection.LeaveOneOut(),
        model_selection.LeavePGroupsOut(2),
        model_selection.PredefinedSplit([-1, 0, 1] * 8),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_a_saved_splitter_gives_the_same_folds(splitter, tmp_path):
    groups = np.arange(24) % 4
    model = tw.LinearRegressorCV(alphas=2, cv=splitter).fit(X, NUMBERS, groups=groups)
    tw.save(model, tmp_path / "m")
    np.testing.assert_array_equal(
        tw.load(tmp_path / "m").fit(X, NUMBERS, groups=groups).cv_scores_, model.cv_scores_
    )
