"""From a table to a matrix of features."""

import warnings
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from thalweg.tables.cells import check_plain
from thalweg.tables.columns import Block, Column, Feature, Unusable, learn_column
from thalweg.tables.frames import Frame
from thalweg.tables.messages import Remark, TableError, TableWarning, quote

# Dense products are several times faster per entry, so sparse storage has to skip most of them to pay.
_SPARSE_BELOW = 0.05
_SPARSE_BELOW_IF_LARGE = 0.25
_LARGE = 5_000_000  # entries


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a pandas or Polars table into features for a linear model.

    Numbers are standardised, symbols become indicators, dates become a trend and seasons, and
    missing values are filled in and flagged. Columns are matched by name.

    Parameters
    ----------
    min_rows : int
        Levels of a symbol with fewer training rows than this share one indicator.
    max_levels : int
        So do the levels beyond this many, commonest first.
    sparse_output : "auto" or bool
        Whether `transform` returns a CSR array. "auto" decides during `fit`, by the share of zeros.

    Attributes
    ----------
    columns_ : list
        How each column in use is encoded.
    left_out_ : dict
        The name of each other column, and the reason.
    sparse_output_ : bool

    Examples
    --------
    >>> import polars as pl
    >>> table = pl.DataFrame({"age": [30, 40, None, 50], "city": ["Oslo", "oslo ", "Rome", "Rome"]})
    >>> TableEncoder().fit(table).get_feature_names_out().tolist()
    ['age', 'age=(missing)', 'city=Oslo', 'city=Rome']
    """

    def __init__(
        self, min_rows: int = 2, max_levels: int = 1000, sparse_output: bool | Literal["auto"] = "auto"
    ) -> None:
        self.min_rows = min_rows
        self.max_levels = max_levels
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind and statistics. `y` is ignored."""
        self._check_parameters()
        frame = Frame(X)
        if frame.height == 0:
            raise TableError("the table has no rows.")
        columns: list[Column] = []
        left_out: dict[str, str] = {}
        for values in frame.columns(frame.names):
            try:
                columns.append(learn_column(values, self.min_rows, self.max_levels))
            except Unusable as reason:
                left_out[values.name] = str(reason)
        if not columns:
            reasons = [f"{quote(name)} is left out ({reason})" for name, reason in left_out.items()]
            raise TableError(f"no column can be used as a feature: {'; '.join(reasons[:6])}.")

        self.columns_, self.left_out_ = columns, left_out
        self.feature_names_in_ = np.array(frame.names, dtype=object)
        self.n_features_in_ = len(frame.names)
        densities = [feature.density for feature in self.features()]
        limit = _SPARSE_BELOW_IF_LARGE if frame.height * len(densities) > _LARGE else _SPARSE_BELOW
        pays = np.mean(densities) < limit
        self.sparse_output_ = bool(pays if self.sparse_output == "auto" else self.sparse_output)
        return self

    def transform(self, X: Any) -> np.ndarray | sparse.csr_array:
        """The features, of shape (rows, features). Unreadable cells give a `TableWarning`."""
        features, remarks = self.encode(X)
        for remark in remarks:
            if not remark.routine:
                warnings.warn(str(remark), TableWarning, stacklevel=3)
        return features

    def encode(self, X: Any) -> tuple[np.ndarray | sparse.csr_array, list[Remark]]:
        """The features, and remarks on unreadable cells and unseen levels in place of warnings."""
        check_is_fitted(self)
        frame = Frame(X)
        remarks: list[Remark] = []
        names = [column.name for column in self.columns_]
        blocks: list[Block] = []
        for column, values in zip(self.columns_, frame.columns(names), strict=True):
            check_plain(values)
            blocks += column.encode(values, remarks)
        return (_stack_sparse if self.sparse_output_ else _stack_dense)(blocks), remarks

    def features(self) -> list[Feature]:
        """The name, spread and unit of each feature."""
        check_is_fitted(self)
        return [feature for column in self.columns_ for feature in column.features()]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names such as `age`, `age=(missing)` and `city=Oslo`."""
        return np.array([feature.name for feature in self.features()], dtype=object)

    def _check_parameters(self) -> None:
        for name in ("min_rows", "max_levels"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < 1:
                raise ValueError(f"{name} must be a whole number of at least 1, not {value!r}.")
        if self.sparse_output not in ("auto", True, False):
            raise ValueError(f"sparse_output must be 'auto', True or False, not {self.sparse_output!r}.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _stack_sparse(blocks: list[Block]) -> sparse.csr_array:
    rows = blocks[0].shape[0]
    layout = np.zeros(rows, dtype=np.int32), np.arange(rows + 1, dtype=np.int32)
    return sparse.hstack(
        [
            sparse.csr_array((block, *layout), shape=(rows, 1)) if block.ndim == 1 else block
            for block in blocks
        ],
        format="csr",
    )


def _stack_dense(blocks: list[Block]) -> np.ndarray:
    edges = np.cumsum([0] + [1 if block.ndim == 1 else block.shape[1] for block in blocks])
    matrix = np.zeros((blocks[0].shape[0], edges[-1]), order="F")
    for block, start, stop in zip(blocks, edges, edges[1:], strict=False):
        if isinstance(block, np.ndarray):
            matrix[:, start] = block
        else:
            block.toarray(out=matrix[:, start:stop])
    return matrix
