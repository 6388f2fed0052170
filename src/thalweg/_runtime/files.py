"""Writing files completely or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

# Inside `all_or_none`: each finished draft, and the file whose place it is to take.
_waiting: ContextVar[list[tuple[Path, Path]] | None] = ContextVar("waiting", default=None)


@contextmanager
def all_or_none() -> Iterator[None]:
    """Files written through `replacing` in this block take their places only if it ends without error."""
    if _waiting.get() is not None:
        yield
        return
    waiting: list[tuple[Path, Path]] = []
    token = _waiting.set(waiting)
    try:
        yield
        _put_in_place(waiting)
    finally:
        _waiting.reset(token)
        for draft, _ in waiting:
            draft.unlink(missing_ok=True)


def _put_in_place(waiting: list[tuple[Path, Path]]) -> None:
    """If one file cannot be replaced, those before it are put back."""
    with ExitStack() as copies, ExitStack() as undo:
        for draft, final in waiting[:-1]:
            if final.exists():
                copy = _draft_beside(final)
                copies.callback(copy.unlink, missing_ok=True)
                shutil.copy2(final, copy)
                _rename(draft, final)
                undo.callback(copy.replace, final)
            else:
                _rename(draft, final)
                undo.callback(final.unlink)
        if waiting:
            _rename(*waiting[-1])
        undo.pop_all()


def _rename(draft: Path, final: Path) -> None:
    try:
        draft.replace(final)
    except OSError as error:
        error.filename, error.filename2 = str(final), None
        raise


def _draft_beside(final: Path) -> Path:
    return final.with_name(f".thalweg-{secrets.token_hex(8)}.tmp")


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path`, and its permissions, when the block ends without error."""
    path = Path(path)
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced, only written to
        with path.open("wb") as file:
            yield file
        return
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))

    final = path.resolve()  # a link stays a link
    draft = _draft_beside(final)
    try:
        with draft.open("xb") as file:  # unlike tempfile, this honours the umask
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if (waiting := _waiting.get()) is None:
            _rename(draft, final)
        else:
            waiting.append((draft, final))
    except BaseException as error:
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)
        if draft.exists():
            draft.unlink()
        raise
