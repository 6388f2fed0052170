"""The container: an uncompressed zip archive of `model.json` and `arrays/N.npy`."""

import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from thalweg import __version__
from thalweg.storage.migrations import VERSION
from thalweg.storage.values import Invalid

_MANIFEST = "model.json"
_ARRAY = "arrays/{}.npy"
# What zipfile, json, NumPy and the constructors raise when they are fed nonsense.
_SIGNS_OF_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


class Unreadable(Exception):
    """A whole file that this release cannot load. The message continues "<path> ..."."""


def write_archive(file: BinaryIO, description: Any, arrays: list[np.ndarray]) -> None:
    manifest = {"format": "thalweg", "version": VERSION, "written_by": __version__, "model": description}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(_ARRAY.format(number), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


@contextmanager
def read_archive(path: str | os.PathLike[str]) -> Iterator[tuple[Any, list[np.ndarray], int]]:
    """The description, the arrays and the version. Failures, also in the block, become one ValueError."""
    data = Path(path).read_bytes()
    try:
        yield _unpack(data)
    except Unreadable as reason:
        raise ValueError(f"{os.fspath(path)} {reason}") from None
    except Invalid as fault:
        raise ValueError(f"{os.fspath(path)} is damaged: {fault}. Copy or fit the model again.") from None
    except _SIGNS_OF_DAMAGE as error:
        raise ValueError(
            f"{os.fspath(path)} is damaged or cut short. Copy or fit the model again."
        ) from error


def _unpack(data: bytes) -> tuple[Any, list[np.ndarray], int]:
    # The manifest comes first, so even a file that is cut short shows what it was.
    if not data.startswith(b"PK") or _MANIFEST.encode() not in data[:64]:
        raise Unreadable("is not a Thalweg model file." if data else "is empty.")
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        # Nothing may unpack to more than the file's own size.
        compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
        if compressed or sum(member.compress_size for member in members) > len(data):
            raise Unreadable("is not a Thalweg model file: those are never compressed.")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest.get("format") != "thalweg":
            raise Unreadable("is not a Thalweg model file.")
        version = manifest["version"]
        if not (isinstance(version, int) and version >= 1):
            raise Invalid("its version must be a whole number above 0")
        if version > VERSION:
            raise Unreadable(
                f"was written by Thalweg {manifest['written_by']} in a newer format than this release "
                f"({__version__}) reads. Upgrade Thalweg."
            )
        arrays = [_read_array(archive.read(_ARRAY.format(number))) for number in range(len(members) - 1)]
    return manifest["model"], arrays, version


def _read_array(data: bytes) -> np.ndarray:
    """Unlike `np.load`, this allocates what the file holds and not what its header claims."""
    stream = io.BytesIO(data)
    npy.read_magic(stream)
    shape, fortran_order, dtype = npy.read_array_header_1_0(stream)
    flat = np.frombuffer(data, dtype, offset=stream.tell())  # refuses arrays of objects
    return flat.copy().reshape(shape, order="F" if fortran_order else "C")
