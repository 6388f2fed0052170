"""What `plain` hands to its compiled loop."""

from typing import NamedTuple

SCALE, MASS, SQUARE, LOSS, STEPS = range(5)  # each output's totals; SQUARE is ‖v‖²


class StepOptions(NamedTuple):
    batch: int
    intercept: float  # 1 or 0
    l1: float
    l2: float
    power: int  # of the norm that is bounded, or 0
    radius: float
    spent: bool
