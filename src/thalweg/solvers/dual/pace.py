"""A test of whether a linearly convergent method is too slow, and should give way to another."""

import math


def too_slow(gaps: list[float], wanted: float, budget: float) -> bool:
    """Whether the gap would need over `budget` steps, at the rate of the later half of those so far.

    Steps that are taken are spent either way, so a method that is nearly there may finish.
    """
    half = len(gaps) // 2
    before, now = min(gaps[:half]), min(gaps)
    if not (0 < now < before and wanted > 0):
        return True
    to_go = (len(gaps) - half) * (math.log(now) - math.log(wanted)) / math.log(before / now)
    return to_go > max(budget - len(gaps), budget / 4)
