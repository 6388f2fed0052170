"""Progress bars on stderr. In a fit, the length is the digits of accuracy gained."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

_QUIET_SECONDS = 0.3  # a shorter fit shows no bar


def gap_bar(wanted: bool, name: str = "gap") -> AbstractContextManager[Callable[[float, float], None] | None]:
    """Give a function that takes the relative gap, or what else has this name, and the tolerance."""
    return _gap_bar(name) if wanted else nullcontext()


@contextmanager
def _gap_bar(name: str) -> Iterator[Callable[[float, float], None]]:
    def show_gap(gap: float, tol: float) -> None:
        digits = math.log(min(max(gap, tol), 1.0)) / math.log(min(tol, 0.5))
        show(digits, f"{name} {gap:.1e} (target {tol:.0e})")

    with progress_bar(True, "fitting") as show:
        yield show_gap


@contextmanager
def progress_bar(wanted: bool, title: str) -> Iterator[Callable[[float, str], None]]:
    """Give a function that takes the share of the work that is done, and a few words on it."""
    if not wanted:
        yield lambda done, text: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns: list[Any] = [title, BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()]
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task, lock = bar.add_task("", total=1.0), threading.Lock()
    visible_from = time.perf_counter() + _QUIET_SECONDS

    def show(done: float, text: str) -> None:
        nonlocal visible_from
        with lock:
            bar.update(task, completed=min(done, 0.999), description=text)
            if time.perf_counter() < visible_from:
                return
            if console.is_terminal:
                bar.start()
            else:  # a log gets a line now and then
                console.print(f"{title}: {text}", highlight=False)
                visible_from = time.perf_counter() + 2.0

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
