"""Data sets on disk, in a form that every entrant's environment can read with NumPy and SciPy alone."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

Matrix = np.ndarray | sparse.csr_matrix | sparse.csc_matrix


class Data(NamedTuple):
    """Features and target. Two classes are labelled ±1."""

    X: Matrix
    y: np.ndarray


def write(path: Path, data: Data) -> None:
    """Store `data` as one .npz file, which appears only once it is complete."""
    X, y = data
    partial = path.with_suffix(".partial.npz")
    if sparse.issparse(X):
        np.savez(
            partial, y=y, values=X.data, indices=X.indices, indptr=X.indptr, shape=X.shape, format=X.format
        )
    else:
        np.savez(partial, y=y, X=X)
    partial.replace(path)


def read(path: Path) -> Data:
    with np.load(path) as stored:
        if "X" in stored:
            return Data(stored["X"], stored["y"])
        layout = sparse.csc_matrix if stored["format"] == "csc" else sparse.csr_matrix
        parts = stored["values"], stored["indices"], stored["indptr"]
        return Data(layout(parts, shape=tuple(stored["shape"])), stored["y"])


def size_in_bytes(X: Matrix) -> int:
    return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes
