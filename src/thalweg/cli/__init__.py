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


def _run_command(arguments: Sequence[str] | None) -> None:
    """Output files are put in place last of all, since even printing the results can fail."""
    from thalweg._runtime.files import all_or_none
    from thalweg.cli.commands import app

    with all_or_none():
        try:
            app(arguments, prog_name="thalweg")
        except SystemExit as end:  # also how a command that succeeded ends
            if end.code:
                raise
        finally:
            sys.stdout.flush()


def _run(arguments: Sequence[str] | None) -> None:
    from thalweg.cli.text import tell

    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: tell(f"Warning: {message}")
            _run_command(arguments)
        sys.exit(0)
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
