"""How a problem with a table is reported."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from difflib import get_close_matches

_LONGEST_QUOTE = 40


@dataclass(frozen=True)
class Remark:
    """Something about the cells of one column. `row` is the first such cell, counted from 0."""

    column: str
    row: int
    text: str
    routine: bool = False  # expected in any new data, so not worth a Python warning

    def __str__(self) -> str:
        return f"row {self.row}, column {quote(self.column)}: {self.text}"


class TableError(ValueError):
    """A table cannot be used. The argument is a message or a `Remark`."""


class EmptyFile(ValueError):
    """A file has no rows."""


class TableWarning(UserWarning):
    """Some cells could not be read and count as missing, or lie outside the range that training saw."""


_collected: ContextVar[list[Remark] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting_remarks() -> Iterator[list[Remark]]:
    """A list that takes the remarks of `warn_of` in place of warnings, whatever other threads do."""
    remarks: list[Remark] = []
    token = _collected.set(remarks)
    try:
        yield remarks
    finally:
        _collected.reset(token)


def warn_of(remarks: Iterable[Remark], stacklevel: int) -> None:
    if (collected := _collected.get()) is not None:
        collected.extend(remarks)
        return
    for remark in remarks:
        warnings.warn(str(remark), TableWarning, stacklevel=stacklevel + 1)


def quote(value: object) -> str:
    text = str(value)
    return f"'{text}'" if len(text) <= _LONGEST_QUOTE else f"'{text[: _LONGEST_QUOTE - 3]}...'"


def listing(values: Iterable[object], most: int = 6) -> str:
    quoted = [quote(value) for value in values]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def counted(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def suggestion(wanted: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or "" if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(wanted.casefold(), by_folded, n=1, cutoff=0.7)
    return f" Did you mean {quote(by_folded[near[0]])}?" if near else ""


def skipped(count: int, why: str, first: str) -> str:
    return f"skipped {counted(count, 'row')} {why} ({first if count == 1 else f'the first is {first}'})."
