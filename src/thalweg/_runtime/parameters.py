"""A base for small objects that are nothing but their constructor's arguments."""

from typing import Any, Self

import numpy as np

from thalweg._runtime.caching import cached_property


def is_built_in(instance: object) -> bool:
    """Whether its class is Thalweg's own. The formulas of any other are audited before a proof uses them."""
    return type(instance).__module__.partition(".")[0] == "thalweg"


def _equal(first: Any, second: Any) -> bool:
    if hasattr(first, "nnz") and hasattr(second, "nnz"):  # sparse matrices
        return first.shape == second.shape and (first != second).nnz == 0
    return np.array_equal(first, second)


class Parameters:
    """Gives `clone`, `loss__delta` in a grid search, equality and a readable repr.

    A class may keep what it derives from its arguments in cached properties. Those are no parameters.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not self._is_derived(name)}

    def _is_derived(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), cached_property)

    def __getstate__(self) -> dict[str, Any]:
        """So a copy or a pickle derives everything anew."""
        return Parameters.get_params(self)

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"{self!r} has no parameter {min(unknown)!r}.")
        self.__dict__ = self.__getstate__() | params
        return self

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            _equal(value, getattr(other, name)) for name, value in self.__getstate__().items()
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.__getstate__().items())
        return f"{type(self).__name__}({arguments})"
