"""What every kind of column provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl
from scipy import sparse

from thalweg.tables.blocks import FeatureBlock
from thalweg.tables.messages import Remark, quote

# What some rows say about a column. Those of two partitions are merged by adding the values of each key.
Statistics: TypeAlias = dict[str, Any]


class Unusable(Exception):
    """A column has nothing to learn from. The message says why, in a few words."""


class EncoderOptions(NamedTuple):
    """The parameters of `TableEncoder` that concern every column."""

    min_rows: int
    max_levels: int
    max_terms: int
    extrapolation: float | None


class Feature(NamedTuple):
    name: str
    spread: float = 1.0  # standard deviation in training, which makes coefficients comparable
    density: float = 1.0  # share of the training rows in which it is not zero

    @classmethod
    def indicator(cls, name: str, share: float) -> Self:
        return cls(name, spread=max(0.0, share * (1 - share)) ** 0.5, density=share)


@dataclass(frozen=True)
class Variable:
    """A quantity that a column gives an additive model.

    `kind` is "number", "date" (in seconds since 1970), "levels", "ordered" or "text". The values of "levels"
    and "ordered" are positions in `labels`, and the latter are fitted as numbers. A text takes an entry of
    the row for each of its `words`, and comes after all variables of other kinds.
    """

    name: str
    column: str
    kind: str = "number"
    labels: Sequence[str] = ()
    log: bool = False  # whether the values are the logarithms of the column's
    vocabulary: str = field(default="", repr=False)  # a text's words and pairs of words, one on each line

    @property
    def words(self) -> list[str]:
        return self.vocabulary.split("\n") if self.kind == "text" else []

    @property
    def width(self) -> int:
        """How many entries of a row it takes."""
        return self.vocabulary.count("\n") + 1

    @property
    def n_levels(self) -> int:
        return len(self.labels) if self.kind == "levels" else 0

    def show(self, value: float) -> str:
        """A value in the column's own terms."""
        if self.labels:
            return self.labels[round(value)]
        if self.kind == "date":
            return str(np.datetime64(int(value), "s").astype("datetime64[D]"))
        number = np.exp(value) if self.log else value
        return f"{number:,.0f}" if 1e4 <= abs(number) < 1e12 else f"{number:.6g}"


class Examples(NamedTuple):
    """Values of a column in its own terms. `features @ coefficients` is the effect of each."""

    title: str
    values: Any  # a sorted array for a curve, or a list of labels for bars
    features: sparse.csr_array  # of shape (values, the column's features)
    shares: np.ndarray  # of the training rows that each value stands for


@dataclass
class Column(ABC):
    """How one column becomes features. The fields are all that was learnt from the training rows.

    `plan` settles how the cells are read. The statistics come later, from `summarise` and `finish`.
    """

    name: str

    kind: ClassVar[str]

    @classmethod
    @abstractmethod
    def plan(cls, values: pl.Series, preview: pl.Series, options: EncoderOptions) -> Self | None:
        """A column without statistics, or None if the sample is of another kind. May raise `Unusable`.

        `preview` is `cells.preview(values)`, which is enough to turn most columns down.
        """

    @abstractmethod
    def read(self, values: pl.Series, remarks: list[Remark]) -> Any:
        """Parse values of any type as planned, and add to `remarks` what the user should know."""

    @abstractmethod
    def summarise(self, parsed: Any) -> Statistics:
        """The statistics of some training rows, whose size has a bound."""

    @abstractmethod
    def finish(self, statistics: Statistics, rows: int, options: EncoderOptions) -> Self:
        """A copy that has learnt from all training rows. May raise `Unusable`."""

    @abstractmethod
    def encode(self, parsed: Any, remarks: list[Remark]) -> list[FeatureBlock]:
        """The features of the parsed rows."""

    @abstractmethod
    def features(self) -> list[Feature]:
        """The features, in the order of `encode`."""

    @abstractmethod
    def variables(self) -> list[Variable]:
        """What the column gives an additive model, in the order of `variable_values`."""

    @abstractmethod
    def variable_values(self, parsed: Any, remarks: list[Remark]) -> list[FeatureBlock]:
        """The parsed rows' value of each variable: NaN for a missing number, and −1 for an unknown level."""

    @abstractmethod
    def describe(self) -> str:
        """One line on how the column is read."""

    @abstractmethod
    def examples(self) -> list[Examples]:
        """The curves and sets of bars that together show the column's effect."""

    @property
    def n_features(self) -> int:
        return len(self.features())

    @property
    def entries(self) -> float:
        """How many of the features are not zero in a typical row."""
        return 1.0

    @property
    def note(self) -> str:
        """How the cells are read, if that is not evident."""
        return ""


def bars(title: str, labels: list[str], shares: list[float], start: int, n_features: int) -> Examples:
    """Examples for a run of indicators, of which the first is feature `start` of the column."""
    features = sparse.eye_array(len(labels), n_features, k=start, format="csr")
    return Examples(title, labels, features, np.asarray(shares))


def first_of(value: object, complaint: str, count: int) -> str:
    """The start of a remark on `count` cells."""
    return f"{quote(value)} {complaint}" + (f" (the first of {count:,} such cells)" if count > 1 else "")


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def missing_part(share: float) -> str:
    """The end of a description."""
    return f"; {percent(share)} missing" if share else ""
