"""Where output goes. It is checked before the work starts."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

File = str | os.PathLike[str] | int  # a path, or an open file's descriptor
_STDIN, STDOUT = 0, 1


def check_outputs(outputs: Sequence[File], inputs: Sequence[File]) -> None:
    """Refuse an output that cannot be written, or that under any name is an input or another output."""
    sources = (_STDIN if str(file) == "-" else file for file in inputs)
    taken = {_identity(file): "an input, and would be overwritten" for file in sources}
    for output in outputs:
        if not isinstance(output, int):
            _check_writable(Path(output))
        identity = _identity(output)
        if identity and identity in taken:
            name = "the output" if isinstance(output, int) else os.fspath(output)
            raise ValueError(f"{name} is also {taken[identity]}. Choose another name.")
        taken[identity] = "another output"


def _identity(file: File) -> object:
    """The same for all names of one file. None for a pipe or a device, which holds nothing to lose."""
    try:
        found = os.stat(file)  # noqa: PTH116 (it also takes a descriptor)
    except OSError:
        return None if isinstance(file, int) else os.path.realpath(file)
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def _check_writable(path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Give the name of a file to write.")
    needed = [path] if path.exists() else []
    if path.is_file() or not needed:  # a file is replaced by a draft that is written beside it
        needed.append(folder := Path(os.path.realpath(path)).parent if path.is_symlink() else path.parent)
        if not folder.is_dir():
            raise ValueError(f"cannot write {path}: there is no folder {folder}.")
    if not all(os.access(part, os.W_OK) for part in needed):
        raise ValueError(f"cannot write {path}: permission denied.")
