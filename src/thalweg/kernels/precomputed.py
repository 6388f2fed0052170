"""A Gram matrix that the user has computed."""

from typing import Any

import numpy as np

from thalweg._runtime.arrays import Array
from thalweg.kernels import rows
from thalweg.kernels.base import Domain, Kernel, named
from thalweg.kernels.objects import count
from thalweg.kernels.points import Points, Tabulated


@named
class Precomputed(Kernel):
    """The objects are rows of a Gram matrix: n × n to fit; m × n, against the training rows, to predict."""

    domain: Domain = "gram"

    def points(self, objects: Any) -> Points:
        values = self.checked(objects)
        if values.shape[0] != values.shape[1]:
            raise ValueError(
                f"A precomputed kernel needs a square matrix to fit, not one of shape {values.shape}."
            )
        return Tabulated.square(values)

    @staticmethod
    def checked(objects: Any, n_features: int | None = None) -> Array:
        """The values as a dense, finite array in float32 or float64, with so many columns."""
        values = rows.dense(rows.as_rows(objects, n_features))
        values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
        if not all(rows.by_blocks(lambda span: np.isfinite(values[span]).all(), values)):
            raise rows.bad_values(values, "The precomputed kernel")
        return values

    def __call__(self, A: Any, B: Any = None) -> Array:
        """`A` itself, which has a column for each row of `B`."""
        return self.checked(A, count(A if B is None else B)).astype(np.float64)
