"""A base for small objects that are nothing but their constructor's arguments."""

from typing import Any, Self

import numpy as np


class Parameters:
    """Gives `clone`, `loss__delta` in a grid search, equality and a readable repr."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(vars(self))

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - vars(self).keys():
            raise ValueError(f"{self!r} has no parameter {min(unknown)!r}.")
        vars(self).update(params)
        return self

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, getattr(other, name)) for name, value in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"
