"""How much memory a fit may take, and how much some rows will need."""

import math
import re
from contextlib import suppress

import polars as pl

from thalweg._runtime import limits
from thalweg.tables.messages import quote

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt])(i?)b?\s*", re.IGNORECASE)
LEAST_MEMORY = 1e6  # bytes; a smaller figure was meant as megabytes or gigabytes
_DEFAULT_SHARE = 0.5  # of the machine's memory; the rest is for other programs
_PROGRAM = 5e8  # bytes that the libraries, compiled code and the allocators' slack take
# Peak bytes of a fit in memory, with its copies for validation: for a cell, and for a byte of free text.
_CELL, _TEXT_BYTE = 110, 22
_SHORT_CELL = 24  # bytes; longer than most numbers, dates and names
_LIST_BYTE = 6  # for each byte of the pairs in LIBSVM format
SCORE_BYTES = 64  # for each row and class: a score, its slope and curvature, and their temporaries
SOLVERS_SHARE = 0.5  # of the room, for Hessians and kernel values; the rows take the rest


def memory_limit(given: float | str | None) -> float:
    """Bytes, from a number of them or from text such as `2GB` or `1.5GiB`. None gives the default."""
    if given is None:
        return _DEFAULT_SHARE * limits.memory()
    size = math.nan
    if isinstance(given, str) and (found := _SIZE.fullmatch(given)):
        size = float(found[1]) * (1024 if found[3] else 1000) ** ("kmgt".index(found[2].lower()) + 1)
    else:
        with suppress(ValueError):
            size = float(given)
    if not LEAST_MEMORY <= size < math.inf:
        raise ValueError(
            f"--memory must be a size of at least 1MB, such as 800MB or 2GB, not {quote(given)}."
        )
    return size


def available_for_rows(memory: float) -> float:
    """The bytes left after the program's own needs; at least a quarter of the limit, however low that is."""
    return max(memory - _PROGRAM, memory / 4)


def working_bytes(frame: pl.DataFrame) -> float:
    """About the most that a fit in memory would take for these rows."""
    kinds = frame.dtypes
    size = _CELL * frame.height * sum(kind != pl.Null for kind in kinds)
    if any(kind.is_nested() for kind in kinds):
        size += _LIST_BYTE * int(frame.estimated_size())
    elif frame.estimated_size() > _SHORT_CELL * frame.height:
        texts = (values.estimated_size() for values in frame if values.dtype == pl.String)
        size += _TEXT_BYTE * sum(max(0, int(text) - _SHORT_CELL * frame.height) for text in texts)
    return size
