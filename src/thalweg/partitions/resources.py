"""The threads and scratch files with which one machine works on partitions."""

import errno
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any


class ContextPool(ThreadPoolExecutor):
    """A thread pool whose tasks see the caller's deadline and memory allowance."""

    def submit(self, work: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return super().submit(copy_context().run, work, *arguments, **keywords)


@dataclass(frozen=True)
class SpillFile:
    """A value on disk. Loading a pickle can run code, so only this user may have access to its folder."""

    path: Path

    def write(self, value: Any) -> None:
        with self.path.open("wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)

    def load(self) -> Any:
        with self.path.open("rb") as file:
            return pickle.load(file)


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
