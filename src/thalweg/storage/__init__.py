"""Model files: JSON and arrays in a zip archive, with no code in them."""

import os
from typing import Any

from thalweg._runtime.files import all_or_none, replacing
from thalweg.storage.archive import read_archive, write_archive
from thalweg.storage.codec import Decoder, Encoder
from thalweg.storage.values import Invalid

__all__ = ["all_or_none", "load", "replacing", "save"]


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a Thalweg estimator, a `TableEncoder` or a `Pipeline` of them to a file.

    If saving fails, a file that is already at `path` stays as it was.
    """
    encoder = Encoder()
    try:
        description = encoder.encode_object(model)
    except Invalid as fault:
        raise ValueError(f"cannot save a damaged model: {fault}.") from None
    with replacing(path) as file:
        write_archive(file, description, encoder.arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by `save` or `thalweg fit`. Nothing in the file is run.

    Raises ValueError if the file is not a model, is damaged, or needs a newer Thalweg.
    """
    with read_archive(path) as (description, arrays, version):
        return Decoder(arrays, version).decode_object(description)
