"""The `thalweg` command."""

import os
import sys
import warnings
from collections.abc import Sequence

from thalweg.cli.startup import trim_startup

_INTERRUPTED = 130  # what a shell reports for SIGINT


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. Bad input ends in one plain message and status 1."""
    if arguments is None:  # the process is ours
        trim_startup()
    try:
        _run(arguments)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:
        # Python flushes once more on the way out, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)


def _run(arguments: Sequence[str] | None) -> None:
    from thalweg.cli.commands import app
    from thalweg.cli.text import tell

    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            try:
                app(arguments, prog_name="thalweg")
            finally:
                sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    except MemoryError:
        problem = "out of memory. Use fewer rows, or leave columns out with --drop."
    except ValueError as error:
        problem = str(error)
    tell(f"Error: {problem}")
    sys.exit(1)
