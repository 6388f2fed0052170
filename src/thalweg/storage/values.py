"""The words in which `schema` says what a field must hold."""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse


class Invalid(ValueError):
    """A model breaks the schema. The message is a clause that names the field."""


@dataclass(frozen=True)
class Field:
    """What a stored field must hold, and where the code keeps it."""

    description: str
    accepts: Callable[[Any], Any]
    attribute: str | None = None  # the code's name for the field, if that is not the stored name
    required: bool = True

    def __or__(self, other: "Field") -> "Field":
        return Field(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def held_in(self, attribute: str) -> "Field":
        """The same field, for a class that has renamed it."""
        return replace(self, attribute=attribute)

    def optional(self) -> "Field":
        """The same field, which a file may lack."""
        return replace(self, required=False)


def instance(*classes: type) -> Field:
    return Field(
        " or ".join(f"a {cls.__name__}" for cls in classes), lambda value: isinstance(value, classes)
    )


def one_of(*choices: str) -> Field:
    return Field(" or ".join(map(repr, choices)), lambda value: isinstance(value, str) and value in choices)


def number(description: str, condition: Callable[[Any], bool]) -> Field:
    return Field(description, lambda value: isinstance(value, numbers.Real) and condition(value))


def list_of(item: Field) -> Field:
    return Field(
        f"a list in which each item is {item.description}",
        lambda value: isinstance(value, list | tuple) and all(map(item.accepts, value)),
    )


def dict_of(key: Field, item: Field) -> Field:
    return Field(
        f"a dictionary from {key.description} to {item.description}",
        lambda value: (
            isinstance(value, dict)
            and all(map(key.accepts, value))
            and all(map(item.accepts, value.values()))
        ),
    )


def array(*shape: int | None, of: str = "finite numbers") -> Field:
    """An array of this shape, in which None stands for any length."""
    dtype_kinds, condition = _ELEMENTS[of]

    def accepts(value: Any) -> bool:
        return bool(
            isinstance(value, np.ndarray)
            and value.ndim == len(shape)
            and all(wanted in (None, found) for wanted, found in zip(shape, value.shape, strict=True))
            and value.dtype.kind in dtype_kinds
            and np.all(condition(value))
        )

    lengths = ", ".join("any" if length is None else str(length) for length in shape)
    return Field(f"an array of {of} with shape ({lengths})", accepts)


def or_as_list(field: Field) -> Field:
    """An array that users may set by hand, and then write as nested lists."""

    def accepts(value: Any) -> bool:
        try:
            return field.accepts(np.array(value) if isinstance(value, list | tuple) else value)
        except ValueError:  # rows of different lengths
            return False

    return Field(field.description, accepts)


def _are_labels(values: np.ndarray) -> bool:
    labels = values.tolist()
    plain = all(isinstance(label, str | bytes | numbers.Real | np.bool_) for label in labels)
    alike = len({isinstance(label, str) for label in labels}) == 1
    return (values.dtype != object or (plain and alike)) and len(set(labels)) == len(labels) > 1


# For each kind of element: NumPy's codes for its types, and what else must hold.
_ELEMENTS: dict[str, tuple[str, Callable[[np.ndarray], Any]]] = {
    "numbers": ("fiub", lambda _: True),
    "finite numbers": ("fiub", np.isfinite),
    "finite floats": ("f", np.isfinite),
    "non-negative numbers": ("fiu", lambda values: np.isfinite(values) & (values >= 0)),
    "whole numbers": ("iu", lambda values: values >= 0),
    "booleans": ("b", lambda _: True),
    "strings": ("OU", lambda values: [isinstance(value, str) for value in values]),
    "two or more distinct labels": ("biufOUSMm", _are_labels),
}

ANYTHING = Field("anything", lambda _: True)
NONE = Field("None", lambda value: value is None)
TEXT = Field("text", lambda value: isinstance(value, str))
BOOLEAN = Field("true or false", lambda value: isinstance(value, bool | np.bool_))
REAL = number("a number", lambda _: True)
LIMIT = number("a number other than NaN", lambda value: not math.isnan(value))
FINITE = number("a finite number", math.isfinite)
NON_NEGATIVE = number("a finite number of 0 or more", lambda value: 0 <= value < math.inf)
POSITIVE = number("a finite number above 0", lambda value: 0 < value < math.inf)
SHARE = number("a number from 0 to 1", lambda value: 0 <= value <= 1 + 1e-9)  # a sum of shares is rounded
COUNT = number(
    "a whole number of 0 or more",
    lambda value: isinstance(value, numbers.Integral) and 0 <= int(value) < 2**63,
)
POSITIVE_COUNT = Field("a whole number above 0", lambda value: COUNT.accepts(value) and value > 0)
VECTOR, MATRIX = array(None), array(None, None)
SPARSE = Field(
    "a sparse matrix of finite numbers",
    lambda value: sparse.issparse(value) and VECTOR.accepts(value.tocsr().data),
)
