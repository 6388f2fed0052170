"""What every kind of column provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl
from scipy import sparse

from thalweg.tables.messages import Remark

# One dense feature, of shape (rows,), or several sparse ones, of shape (rows, features).
Block: TypeAlias = np.ndarray | sparse.csr_array


class Unusable(Exception):
    """A column has nothing to learn from. The message says why, in a few words."""


class Feature(NamedTuple):
    name: str
    spread: float = 1.0  # standard deviation in training, which makes coefficients comparable
    density: float = 1.0  # share of the training rows in which it is not zero
    step: str = ""  # what a rise of 1 means in the column's own units; "" for an indicator

    @classmethod
    def indicator(cls, name: str, share: float) -> Self:
        return cls(name, spread=(share * (1 - share)) ** 0.5, density=share)


@dataclass
class Column(ABC):
    """How one column becomes features. The fields are all that was learnt from the training rows."""

    name: str

    @classmethod
    @abstractmethod
    def recognises(cls, values: pl.Series) -> bool:
        """Whether a training column is of this kind."""

    @classmethod
    @abstractmethod
    def learn(cls, values: pl.Series, min_rows: int, max_levels: int) -> Self:
        """Learn from a training column, or raise `Unusable`."""

    @abstractmethod
    def features(self) -> list[Feature]:
        """The features, in the order of `encode`."""

    @abstractmethod
    def encode(self, values: pl.Series, remarks: list[Remark]) -> list[Block]:
        """Encode values of any type as in training, and add to `remarks` what the user should know."""


def one_hot(codes: np.ndarray, width: int) -> sparse.csr_array:
    """A 1 in column `codes[row]` of each row; a negative code leaves its row empty."""
    present = codes >= 0
    starts = np.zeros(len(codes) + 1, dtype=np.int32)
    np.cumsum(present, out=starts[1:])
    indices = codes[present].astype(np.int32)
    return sparse.csr_array((np.ones(len(indices)), indices, starts), shape=(len(codes), width))
