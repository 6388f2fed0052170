"""A table as the variables of an additive model: numbers in their own units, and the codes of levels."""

from dataclasses import replace
from typing import Any

from thalweg.tables.blocks import FeatureBlock
from thalweg.tables.columns import Column, EncoderOptions, Number, Variable
from thalweg.tables.encoder import TableEncoder
from thalweg.tables.frames import FrameView
from thalweg.tables.messages import Remark
from thalweg.tables.plan import EncodingPlan


class VariableEncoder(TableEncoder):
    """Reads columns as `TableEncoder` does, and gives one entry of a row to each of their `variables`.

    A missing number is NaN, and a level that training did not see is −1.
    """

    def plan(self, sample: Any) -> EncodingPlan:
        """No number is set aside as wild or as a code for "missing": a curve gives it its own effect."""
        plan = super().plan(sample)
        columns = [
            replace(column, gap_code=None) if type(column) is Number else column for column in plan.columns
        ]
        return replace(plan, columns=columns).trusting({column.name for column in columns})

    def variables(self) -> list[Variable]:
        return [variable for column in self.columns_ for variable in column.variables()]

    def _blocks(self, column: Column, parsed: Any, remarks: list[Remark]) -> list[FeatureBlock]:
        return column.variable_values(parsed, remarks)

    def _in_bulk(self, frame: FrameView) -> dict[str, list[FeatureBlock]]:
        return {}

    def _lay_out(self, n_rows: int) -> None:
        self.n_features_out_, self.sparse_output_ = len(self.variables()), False

    def _options(self) -> EncoderOptions:
        return super()._options()._replace(extrapolation=None)
