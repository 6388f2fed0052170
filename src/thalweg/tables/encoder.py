"""From a table to a matrix of features."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import accumulate
from numbers import Integral, Real
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import polars as pl
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from thalweg._runtime.threads import each
from thalweg.tables.blocks import FeatureBlock, stack_dense, stack_sparse
from thalweg.tables.columns import Column, EncoderOptions, Feature, Unusable, plan_column
from thalweg.tables.columns.bulk import encode_plain
from thalweg.tables.columns.date import ADVICE
from thalweg.tables.columns.number import Number
from thalweg.tables.columns.ordered import Ordered
from thalweg.tables.columns.statistics import MOST_KEPT
from thalweg.tables.frames import FrameView
from thalweg.tables.messages import Remark, TableError, TableWarning, quote
from thalweg.tables.names import literal, match_names
from thalweg.tables.plan import EncodingPlan, Summary, each_column, threads_for
from thalweg.tables.quantities import Notation

Features: TypeAlias = np.ndarray | sparse.csr_array

# Dense products are several times faster per entry, so sparse storage has to skip most of them to pay.
_SPARSE_BELOW = 0.05
_SPARSE_BELOW_IF_LARGE = 0.25
_LARGE = 5_000_000  # entries


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a pandas or Polars table into features for a linear model.

    Numbers are standardised, symbols become indicators, dates become a trend and seasons, free text
    becomes tf-idf, and missing values are filled in and flagged. Columns are matched by name.

    Parameters
    ----------
    log : list of str, optional
        Columns of numbers to replace by their logarithms.
    order : dict, optional
        For each column with ordered levels, the levels from lowest to highest.
    extrapolation : float, optional
        Hold numbers and dates within their training range, widened on each side by up to this share of it.
    min_rows : int
        Levels of a symbol with fewer training rows than this share one indicator. Such terms are ignored.
    max_levels, max_terms : int
        Likewise for the levels of a symbol, and the terms of a text, beyond this many; commonest first.
    sparse_output : "auto" or bool
        Whether `transform` returns a CSR array. "auto" decides during `fit`, by the share of zeros.

    Attributes
    ----------
    columns_ : list
        How each column in use is encoded.
    left_out_ : dict
        The name of each other column, and the reason.
    n_features_out_ : int
    sparse_output_ : bool

    Examples
    --------
    >>> import polars as pl
    >>> table = pl.DataFrame({"age": [30, 40, None, 50], "city": ["Oslo", "oslo ", "Rome", "Rome"]})
    >>> TableEncoder().fit(table).get_feature_names_out().tolist()
    ['age', 'age=(missing)', 'city=Oslo', 'city=Rome']
    """

    def __init__(
        self,
        log: Sequence[str] | None = None,
        order: Mapping[str, Sequence[Any]] | None = None,
        *,
        extrapolation: float | None = None,
        min_rows: int = 2,
        max_levels: int = 1000,
        max_terms: int = 100_000,
        sparse_output: bool | Literal["auto"] = "auto",
    ) -> None:
        self.log = log
        self.order = order
        self.extrapolation = extrapolation
        self.min_rows = min_rows
        self.max_levels = max_levels
        self.max_terms = max_terms
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's kind and statistics. `y` is ignored."""
        frame = FrameView(X)
        plan = self.plan(frame)
        self.finish(plan, plan.summarise(frame))
        _warn(self._doubts())
        return self

    def transform(self, X: Any) -> Features:
        """The features, of shape (rows, features). Unreadable cells give a `TableWarning`."""
        features, remarks = self.encode(X)
        _warn([remark for remark in remarks if not remark.routine])
        return self._for_output(features)

    def fit_transform(self, X: Any, y: Any = None) -> Features:
        """`fit` and `transform`, parsing each column once."""
        features, remarks = self.fit_encode(X)
        _warn([*self._doubts(), *(remark for remark in remarks if not remark.routine)])
        return self._for_output(features)

    def _for_output(self, features: Features) -> Features:
        """scikit-learn makes data frames only of dense features, so "auto" gives those if one is wanted."""
        wanted = getattr(self, "_sklearn_output_config", {}).get(
            "transform", get_config()["transform_output"]
        )
        densify = wanted != "default" and self.sparse_output == "auto"
        return features.toarray() if densify and isinstance(features, sparse.csr_array) else features

    def plan(self, sample: Any) -> EncodingPlan:
        """Decide from some rows what kind each column is and how its cells are written."""
        options, frame = self._options(), FrameView(sample)
        if frame.n_rows == 0:
            raise TableError("the table has no rows.")
        log = [self.log] if isinstance(self.log, str) else [] if self.log is None else self.log
        logged = set(match_names([str(name) for name in log], frame.names))
        order = {str(name): levels for name, levels in (self.order or {}).items()}
        order = dict(zip(match_names(list(order), frame.names), order.values(), strict=True))
        columns: list[Column] = []
        left_out: dict[str, str] = {}
        for name, values in zip(frame.names, frame.columns(frame.names), strict=True):
            if name in logged:
                if name in order or (notation := Notation.find(values)) is None:
                    raise TableError(f"column {quote(name)} is not read as numbers, so it has no logarithm.")
                columns.append(Number(literal(name), notation, log=True))
            elif name in order:
                columns.append(Ordered.of(literal(name), pl.Series([str(level) for level in order[name]])))
            else:
                try:
                    columns.append(plan_column(values, options))
                except Unusable as reason:
                    left_out[values.name] = str(reason)
        return EncodingPlan(frame.names, columns, left_out)

    def finish(self, plan: EncodingPlan, summary: Summary) -> Self:
        """Fit to the sum of `plan.summarise(partition)` over the partitions of a table."""
        if summary.rows == 0:
            raise TableError("the table has no rows.")
        options, columns, left_out = self._options(), [], dict(plan.left_out)
        for column, statistics in zip(plan.columns, summary.columns, strict=True):
            try:
                columns.append(column.finish(statistics, summary.rows, options))
            except Unusable as reason:
                left_out[column.name] = str(reason)
        left_out = {name: left_out[name] for name in map(literal, plan.names) if name in left_out}
        if not columns:
            reasons = [f"{quote(name)} is left out ({reason})" for name, reason in left_out.items()]
            raise TableError(f"no column can be used as a feature: {'; '.join(reasons[:6])}.")

        self.columns_, self.left_out_ = columns, left_out
        self.feature_names_in_ = np.array(plan.names, dtype=object)
        self.n_features_in_ = len(plan.names)
        self._lay_out(summary.rows)
        return self

    def _lay_out(self, n_rows: int) -> None:
        """Count the features, and choose their storage."""
        columns = self.columns_
        self.n_features_out_ = sum(column.n_features for column in columns)
        limit = _SPARSE_BELOW_IF_LARGE if n_rows * self.n_features_out_ > _LARGE else _SPARSE_BELOW
        pays = sum(column.entries for column in columns) < limit * self.n_features_out_
        self.sparse_output_ = bool(pays if self.sparse_output == "auto" else self.sparse_output)

    def _blocks(self, column: Column, parsed: Any, remarks: list[Remark]) -> list[FeatureBlock]:
        return column.encode(parsed, remarks)

    def _in_bulk(self, frame: FrameView) -> dict[str, list[FeatureBlock]]:
        """The features of the columns that are quicker to encode together."""
        return encode_plain(self.columns_, frame)

    def encode(self, X: Any, plan: EncodingPlan | None = None) -> tuple[Features, list[Remark]]:
        """The features, and remarks on unreadable cells and unseen levels in place of warnings.

        For a partition of the training rows give the `plan`, since it need not look like the whole.
        """
        check_is_fitted(self)
        readers = {column.name: column for column in (plan.columns if plan else self.columns_)}

        def encode(column: Column, values: pl.Series) -> tuple[list[FeatureBlock], list[Remark]]:
            remarks: list[Remark] = []
            return self._blocks(column, readers[column.name].read(values, remarks), remarks), remarks

        frame = FrameView(X)
        frame.require([column.name for column in self.columns_])
        plain = self._in_bulk(frame)
        with threads_for(frame):
            rest = iter(each_column(encode, [c for c in self.columns_ if c.name not in plain], frame))
            encoded = [(plain[c.name], []) if c.name in plain else next(rest) for c in self.columns_]
            return self._assemble(encoded, frame.n_rows)

    def fit_encode(self, X: Any, plan: EncodingPlan | None = None) -> tuple[Features, list[Remark]]:
        """`fit` and `encode`, parsing each column once. A given `plan` settles the kinds."""
        frame = FrameView(X)
        plan = plan or self.plan(frame)
        held: dict[str, tuple[Any, list[Remark]]] = {}

        def summarise(column: Column, values: pl.Series) -> Any:
            remarks: list[Remark] = []
            held[column.name] = column.read(values, remarks), remarks
            return column.summarise(held[column.name][0])

        def encode(column: Column) -> tuple[list[FeatureBlock], list[Remark]]:
            parsed, remarks = held.pop(column.name)
            return self._blocks(column, parsed, remarks), remarks

        with threads_for(frame):
            self.finish(plan, Summary(frame.n_rows, each_column(summarise, plan.columns, frame)))
            return self._assemble(each(encode, self.columns_), frame.n_rows)

    def _assemble(
        self, encoded: list[tuple[list[FeatureBlock], list[Remark]]], rows: int
    ) -> tuple[Features, list[Remark]]:
        stack = stack_sparse if self.sparse_output_ else stack_dense
        features = stack([block for blocks, _ in encoded for block in blocks], rows)
        return features, [remark for _, remarks in encoded for remark in remarks]

    def notes(self) -> list[str]:
        """A sentence on each column that is read as something other than plain numbers or symbols."""
        check_is_fitted(self)
        return [f"column {quote(column.name)}: {column.note}." for column in self.columns_ if column.note]

    def _doubts(self) -> list[str]:
        """The columns that are left out although they could be used once rewritten."""
        reasons = self.left_out_.items()
        return [f"column {quote(name)} is left out: {why}." for name, why in reasons if why.endswith(ADVICE)]

    def features(self) -> list[Feature]:
        """The name, spread and unit of each feature."""
        check_is_fitted(self)
        return [feature for column in self.columns_ for feature in column.features()]

    def slices(self) -> dict[str, slice]:
        """The features that each column in use gives."""
        check_is_fitted(self)
        ends = accumulate(column.n_features for column in self.columns_)
        return {c.name: slice(end - c.n_features, end) for c, end in zip(self.columns_, ends, strict=True)}

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names such as `age`, `age=(missing)`, `city=Oslo`, `size>=M` and `review: not bad`."""
        return np.array([feature.name for feature in self.features()], dtype=object)

    def _options(self) -> EncoderOptions:
        for name in ("min_rows", "max_levels", "max_terms"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or not 1 <= int(value) <= MOST_KEPT:
                raise ValueError(f"{name} must be a whole number from 1 to {MOST_KEPT:,}, not {value!r}.")
        margin = self.extrapolation
        if margin is not None and not (isinstance(margin, Real) and 0 <= margin < np.inf):
            raise ValueError(f"extrapolation must be None or a number of at least 0, not {margin!r}.")
        if self.sparse_output not in ("auto", True, False):
            raise ValueError(f"sparse_output must be 'auto', True or False, not {self.sparse_output!r}.")
        order = self.order or {}
        if not isinstance(order, Mapping) or any(isinstance(levels, str | set) for levels in order.values()):
            raise ValueError("order must give a list of levels for each column: {'size': ['S', 'M', 'L']}.")
        return EncoderOptions(self.min_rows, self.max_levels, self.max_terms, margin)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags


def _warn(remarks: Sequence[Remark | str]) -> None:
    for remark in remarks:
        warnings.warn(str(remark), TableWarning, stacklevel=4)
