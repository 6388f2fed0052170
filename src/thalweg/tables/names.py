"""Finding columns by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from thalweg.tables.messages import TableError, listing, quote, suggestion


def words(name: str) -> list[str]:
    """The words of a name, in lower case: `Body mass`, `body_mass` and `bodyMass` have the same."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\s_-]+", spaced.casefold())


def literal(name: str) -> str:
    """A name that Polars cannot take for a pattern: `^x$` gets a space, which matching ignores."""
    return f"{name} " if name.startswith("^") and name.endswith("$") else name


def match_names(wanted: Sequence[str], available: Sequence[str]) -> list[str]:
    """The available name for each wanted one: itself, or else the only one with the same words."""
    exact, taken = set(available), set(wanted)
    if taken <= exact:
        return list(wanted)
    spare = [name for name in available if name not in taken]
    alike = defaultdict(list)
    for name in spare:
        alike["".join(words(name))].append(name)
    found = [[name] if name in exact else alike["".join(words(name))] for name in wanted]

    absent = [name for name, matches in zip(wanted, found, strict=True) if not matches]
    if absent:
        hint = suggestion(absent[0], spare) if len(absent) == 1 else ""
        subject = "is no column" if len(absent) == 1 else "are no columns"
        hint = hint or f" The columns are {listing(available, most=12)}."
        raise TableError(f"there {subject} {listing(absent)}.{hint}")
    for name, matches in zip(wanted, found, strict=True):
        if len(matches) > 1:
            raise TableError(f"column {quote(name)} could be any of {listing(matches)}.")
    return [matches[0] for matches in found]
