"""An attribute that is computed on first use."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # type checkers know the standard one by name
    from functools import cached_property as cached_property  # noqa: TID251
else:

    class cached_property:
        """`functools.cached_property` without the lock that it has in Python 3.11.

        All instances share that lock, so a child forked while another thread holds it waits for ever.
        Here, threads that ask at once may each compute the value, and all get the first that was stored.
        """

        def __init__(self, compute: Callable[[Any], Any]) -> None:
            self.compute = compute
            self.__doc__ = compute.__doc__

        def __set_name__(self, owner: type, name: str) -> None:
            self.name = name

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            return vars(instance).setdefault(self.name, self.compute(instance))
