"""Keeping notes few where batch after batch, or file after file, gives the same one."""

import re
from collections.abc import Callable, Iterable

OnNote = Callable[[str], object]  # is given each note

# What differs between notes of one kind. A column's name is part of the kind.
_PARTICULARS = re.compile(r"(column '.*?'(?=[: ]))| ?('.*'|\(.*\)|[0-9][0-9.,e+-]*)")


def kind_of(note: str) -> str:
    return _PARTICULARS.sub(r"\1", note)


def without_repeats(notes: Iterable[str], source: str) -> list[str]:
    """The first note of each kind on the files of `source`, and whether there were more."""
    kinds: dict[str, list[str]] = {}
    for note in notes:
        place, _, text = note.removeprefix(source).partition(": ")
        column = place.partition(", column ")[2]
        kinds.setdefault(column + kind_of(text), []).append(note)
    return [first + " There are more such cases further on." * bool(rest) for first, *rest in kinds.values()]
