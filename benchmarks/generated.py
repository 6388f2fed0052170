"""Seeded and bundled data sets of many shapes, which need no data folder."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits

from benchmarks.storage import Data, Matrix

FACTORS = 10  # shared factors make the columns correlated, as real ones are
SUPPORT = 50  # columns that carry the signal


def _dense(rows: int, columns: int, dtype: type = np.float64) -> np.ndarray:
    rng = np.random.default_rng(0)
    shared = rng.normal(size=(rows, FACTORS)) @ rng.normal(size=(FACTORS, columns)) / np.sqrt(FACTORS)
    return (shared + rng.normal(size=(rows, columns))).astype(dtype)


def _sparse(rows: int, columns: int, per_row: int) -> sparse.csr_matrix:
    """Counts whose first columns are far more frequent than the last, like words."""
    entries = rows * per_row
    indices = (columns ** np.random.default_rng(0).random(entries)).astype(np.int32) - 1
    positions = np.repeat(np.arange(rows, dtype=np.int32), per_row), indices
    return sparse.csr_matrix((np.full(entries, per_row**-0.5), positions), shape=(rows, columns))


def _regression(X: Matrix) -> Data:
    rng = np.random.default_rng(1)
    signal = X[:, :SUPPORT] @ rng.normal(size=SUPPORT)
    noisy = (signal - signal.mean()) / signal.std() + 0.5 * rng.normal(size=len(signal))
    return Data(X, noisy.astype(X.dtype))


def _classification(X: Matrix) -> Data:
    return Data(X, np.sign(_regression(X).y))


def _cancer() -> Data:
    X, y = load_breast_cancer(return_X_y=True)
    return Data(X, 2.0 * y - 1)


GENERATED: dict[str, Callable[[], Data]] = {
    "cancer": _cancer,
    "digits": lambda: Data(*load_digits(return_X_y=True)),
    "diabetes": lambda: Data(*load_diabetes(return_X_y=True)),
    "tall": lambda: _classification(_dense(200_000, 50)),
    "tall-float32": lambda: _classification(_dense(50_000, 300, np.float32)),
    "wide": lambda: _classification(_dense(1_000, 10_000)),
    "sparse": lambda: _classification(_sparse(100_000, 20_000, per_row=30)),
    "tall-regression": lambda: _regression(_dense(100_000, 200)),
    "wide-regression": lambda: _regression(_dense(1_000, 10_000)),
    "sparse-regression": lambda: _regression(_sparse(50_000, 100_000, per_row=30)),
}
