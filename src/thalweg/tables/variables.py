"""A table as the variables of an additive model: numbers in their own units, codes of levels, and words."""

from dataclasses import replace
from typing import Any

from scipy import sparse

from thalweg.tables.blocks import FeatureBlock
from thalweg.tables.columns import Column, EncoderOptions, Number, Variable
from thalweg.tables.encoder import Features, TableEncoder
from thalweg.tables.frames import FrameView
from thalweg.tables.messages import Remark
from thalweg.tables.plan import EncodingPlan


class VariableEncoder(TableEncoder):
    """Reads columns as `TableEncoder` does, and gives one entry of a row to each of their `variables`.

    A missing number is NaN, and a level that training did not see is −1. Texts come last, with an entry
    for the tf-idf of each word. If there are any the result is a CSR array, and otherwise a NumPy array.
    """

    def plan(self, sample: Any) -> EncodingPlan:
        """No number is set aside as wild or as a code for "missing": a curve gives it its own effect."""
        plan = super().plan(sample)
        columns = [
            replace(column, gap_code=None) if type(column) is Number else column for column in plan.columns
        ]
        return replace(plan, columns=columns).trusting({column.name for column in columns})

    def variables(self) -> list[Variable]:
        variables = [variable for column in self.columns_ for variable in column.variables()]
        return sorted(variables, key=lambda variable: variable.kind == "text")

    def _assemble(
        self, encoded: list[tuple[list[FeatureBlock], list[Remark]]], rows: int
    ) -> tuple[Features, list[Remark]]:
        texts_last = sorted(encoded, key=lambda column: any(map(sparse.issparse, column[0])))
        return super()._assemble(texts_last, rows)

    def _blocks(self, column: Column, parsed: Any, remarks: list[Remark]) -> list[FeatureBlock]:
        return column.variable_values(parsed, remarks)

    def _in_bulk(self, frame: FrameView) -> dict[str, list[FeatureBlock]]:
        return {}

    def _lay_out(self, n_rows: int) -> None:
        variables = self.variables()
        self.n_features_out_ = sum(variable.width for variable in variables)
        self.sparse_output_ = any(variable.kind == "text" for variable in variables)

    def _options(self) -> EncoderOptions:
        return super()._options()._replace(extrapolation=None)
