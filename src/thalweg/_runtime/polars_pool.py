"""Polars' threads do not survive a fork, and Polars cannot start them again: a query would never end."""

import threading
from functools import cache

from narwhals.dependencies import is_polars_dataframe

from thalweg._runtime.forks import is_forked, on_fork

# The trial takes a millisecond. Many short waits, unlike one long one, outlast a stall of the machine.
_WAITS, _WAIT_SECONDS = 100, 0.01


def require_polars() -> None:
    """Refuse in a forked child whose parent had started Polars' threads."""
    if (trial := _trial()) and trial.is_alive():
        raise RuntimeError(
            "Tables cannot be used in this process: it was forked after its parent had used Polars, whose "
            'threads do not survive a fork. Start it with multiprocessing.get_context("spawn") or with '
            "joblib, or fork before any table is read."
        )


def require_polars_for(data: object) -> None:
    """`require_polars`, if these data are a Polars frame. Even its conversion to NumPy needs the threads."""
    if is_polars_dataframe(data):
        require_polars()


@cache
def _trial() -> threading.Thread | None:
    """A thread that gives Polars' threads a little work. It is still alive if there are none."""
    if not is_forked():
        return None
    import polars as pl

    pl.thread_pool_size()  # starts them, unless the parent has
    thread = threading.Thread(target=lambda: pl.Series([2, 1]).sort(), daemon=True)
    thread.start()
    for _ in range(_WAITS):
        thread.join(_WAIT_SECONDS)
    return thread


on_fork(after_in_child=_trial.cache_clear)
