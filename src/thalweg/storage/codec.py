"""Models as JSON and a list of arrays.

None, booleans, finite numbers, text and lists are themselves. Every other value is a JSON object:
either `{"class": ..., "parameters": ..., "fitted": ...}` or one tag and its content.
"""

import math
import re
from typing import Any

import numpy as np
from scipy import sparse

from thalweg.kernels import Function, Kernel
from thalweg.losses import Loss
from thalweg.solvers import Inverse, InverseSqrt
from thalweg.storage.archive import Unreadable
from thalweg.storage.migrations import Stored, migrate
from thalweg.storage.schema import SCHEMA, Entry, Fields
from thalweg.storage.values import Invalid

_NAMES = {entry.cls: name for name, entry in SCHEMA.items()}
_FITTED = re.compile(r"[A-Za-z]\w*_")  # scikit-learn's convention for what `fit` learns
_SURROGATE = re.compile("[\ud800-\udfff]")


class Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []

    def encode_object(self, model: Any) -> dict[str, Any]:
        if isinstance(model, Function):
            raise TypeError(_refusal(model.function))
        if type(model) not in _NAMES:
            raise TypeError(_refusal(model))
        if callable(step := vars(model).get("step")) and not isinstance(step, Inverse | InverseSqrt):
            raise TypeError(
                "cannot save a model whose step is your own function, because model files hold no code. Use "
                "a number, InverseSqrt or Inverse from thalweg.solvers; or, to keep only the fit, first call "
                "set_params with such a step."
            )
        stored = _take_apart(model)
        node = {"class": stored.name, "parameters": self._encode_each(stored.parameters)}
        if stored.fitted:
            node["fitted"] = self._encode_each(stored.fitted)
        _check_fields(stored)  # a file that could not be loaded must not replace one that can
        _check_whole(model, stored)
        if output := getattr(model, "_sklearn_output_config", {}).get("transform"):
            node["output"] = output
        return node

    def _encode_each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self._encode(value) for name, value in values.items()}

    def _encode(self, value: Any) -> Any:
        match value:
            case np.generic() if value.dtype.kind in "biufU":
                return self._encode(value.item())
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case str() if _SURROGATE.search(value):  # JSON would join two of them into one character
                return {"code_points": [ord(character) for character in value]}
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self._encode(item) for item in value]
            case tuple():
                return {"tuple": self._encode(list(value))}
            case set() | frozenset():
                return {"set": self._encode(sorted(value, key=repr))}
            case dict():  # as pairs, because JSON's keys can only be text
                return {"dict": [self._encode(list(pair)) for pair in value.items()]}
            case sparse.sparray() | sparse.spmatrix() if value.ndim == 2:
                rows = value.tocsr()
                kind = "sparse" if isinstance(value, sparse.sparray) else "sparse_matrix"
                return {kind: self._encode([list(rows.shape), rows.data, rows.indices, rows.indptr])}
            case np.ndarray() if value.dtype == object:
                return {"objects": self._encode([list(value.shape), value.ravel().tolist()])}
            case np.ndarray():
                self.arrays.append(value)
                return {"array": len(self.arrays) - 1}
            case np.random.RandomState():
                return {"random_state": self._encode(value.get_state())}
        return self.encode_object(value)


class Decoder:
    def __init__(self, arrays: list[np.ndarray], version: int) -> None:
        self._arrays, self._version = arrays, version

    def decode_object(self, node: dict[str, Any]) -> Any:
        stored = Stored(
            node["class"], self._decode_each(node["parameters"]), self._decode_each(node.get("fitted", {}))
        )
        migrate(stored, self._version)
        if stored.name not in SCHEMA:
            raise Unreadable(f"holds a {stored.name!r}, which this release does not know. Upgrade Thalweg.")
        _check_fields(stored)
        model = _put_together(stored)
        _check_whole(model, stored)
        if "output" in node:
            if node["output"] not in ("default", "pandas", "polars"):
                raise Invalid(f"the output of {stored.name} must be 'default', 'pandas' or 'polars'")
            model.set_output(transform=node["output"])
        return model

    def _decode_each(self, nodes: dict[str, Any]) -> dict[str, Any]:
        return {name: self._decode(node) for name, node in nodes.items()}

    def _decode(self, node: Any) -> Any:
        match node:
            case list():
                return [self._decode(item) for item in node]
            case {"float": text}:
                return float(text)
            case {"code_points": numbers}:
                return "".join(map(chr, numbers))
            case {"tuple": items}:
                return tuple(self._decode(items))
            case {"set": items}:
                return set(self._decode(items))
            case {"dict": pairs}:
                return dict(self._decode(pairs))
            case {"objects": [shape, items]}:
                return np.fromiter(self._decode(items), dtype=object).reshape(shape)
            case {"array": number}:
                return self._arrays[number]
            case {"sparse": parts}:
                return _sparse_rows(*self._decode(parts))
            case {"sparse_matrix": parts}:
                return sparse.csr_matrix(_sparse_rows(*self._decode(parts)))
            case {"random_state": state}:
                return _random_state(self._decode(state))
            case dict():
                return self.decode_object(node)
        return node


def _attribute(fields: Fields, name: str) -> str:
    """The code's name for a stored field."""
    return (name in fields and fields[name].attribute) or name


def _take_apart(model: Any) -> Stored:
    name = _NAMES[type(model)]
    entry = SCHEMA[name]
    attributes = getattr(model, "cvargs", {}) | vars(model)  # a repeated splitter keeps n_splits in cvargs
    parameters = {key: attributes[_attribute(entry.parameters, key)] for key in entry.parameters}
    stored_names = {_attribute(entry.fitted, key): key for key in entry.fitted}
    fitted = {
        stored_names.get(attribute, attribute): value
        for attribute, value in attributes.items()
        if attribute in stored_names or _is_users_own(entry, attribute)
    }
    return Stored(name, parameters, fitted)


def _put_together(stored: Stored) -> Any:
    entry = SCHEMA[stored.name]
    model = entry.cls(
        **{_attribute(entry.parameters, key): value for key, value in stored.parameters.items()}
    )
    for key, value in stored.fitted.items():
        setattr(model, _attribute(entry.fitted, key), value)
    return model


def _is_users_own(entry: Entry, name: str) -> bool:
    """Whether this is an attribute that a user has added to an estimator, which is stored as it is."""
    return bool(
        entry.fitted and _FITTED.fullmatch(name) and name not in entry.fitted and not hasattr(entry.cls, name)
    )


def _is_fitted(stored: Stored) -> bool:
    return not stored.fitted.keys().isdisjoint(SCHEMA[stored.name].fitted)


def _check_fields(stored: Stored) -> None:
    entry = SCHEMA[stored.name]
    groups = [(stored.parameters, entry.parameters)]
    fitted = {key: value for key, value in stored.fitted.items() if not _is_users_own(entry, key)}
    if fitted:
        groups.append((fitted, entry.fitted))
    for values, fields in groups:
        if unknown := values.keys() - fields.keys():
            raise Invalid(f"{stored.name} has no field {min(unknown)!r}")
        for key, field in fields.items():
            if key not in values and field.required:
                raise Invalid(f"{stored.name} lacks {key}")
            if key in values and not field.accepts(values[key]):
                raise Invalid(f"{key} of {stored.name} must be {field.description}")


def _check_whole(model: Any, stored: Stored) -> None:
    entry = SCHEMA[stored.name]
    if entry.check and (_is_fitted(stored) or not entry.fitted):
        try:
            entry.check(model)
        except ValueError as error:
            raise Invalid(f"in {stored.name}, {str(error).rstrip('.')}") from None


def _sparse_rows(shape: list[int], data: Any, indices: Any, starts: Any) -> sparse.csr_array:
    """Compiled loops check no bounds. SciPy's own check skips an array that claims to be empty."""
    rows = sparse.csr_array((data, indices, starts), shape=tuple(shape))
    if (rows.indptr[1:] < rows.indptr[:-1]).any():
        raise ValueError("the rows of a sparse array overlap")
    rows.check_format(full_check=True)
    return rows


def _random_state(state: tuple) -> np.random.RandomState:
    _, key, position, *_ = state
    if not 0 <= position <= len(key) == 624:  # NumPy would read outside the key
        raise ValueError("not a state of the Mersenne Twister")
    generator = np.random.RandomState(0)
    generator.set_state(state)
    return generator


def _refusal(value: Any) -> str:
    name = type(value).__name__
    if isinstance(value, Loss):
        return (
            f"cannot save a model with the loss {name}, because model files hold no code. Use a loss from "
            f"thalweg.losses, or keep this model with pickle or joblib and import {name} where you load it."
        )
    if isinstance(value, Kernel) or callable(value):
        name = getattr(value, "__name__", name)
        return (
            f"cannot save a model with the kernel or function {name}, because model files hold no code. Use "
            'kernels from thalweg.kernels, or fit with kernel="precomputed" on its Gram matrix, or keep this '
            "model with pickle or joblib and import your code where you load it."
        )
    return (
        f"cannot save an object of type {name}: a model file holds only Thalweg's own classes, "
        "a Pipeline of them, scikit-learn's splitters and plain data. Use pickle or joblib for anything else."
    )
