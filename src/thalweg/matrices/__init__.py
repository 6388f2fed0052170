"""Storage that never sees a loss."""

from thalweg.matrices.base import Matrix, MatrixInfo
from thalweg.matrices.dense import Dense
from thalweg.matrices.sparse import Sparse
from thalweg.matrices.storage import as_matrix, column_shifts, dense_matrix
from thalweg.matrices.strips import Strips

__all__ = ["Dense", "Matrix", "MatrixInfo", "Sparse", "Strips", "as_matrix", "column_shifts", "dense_matrix"]
