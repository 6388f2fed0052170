"""Steps that bring a file of an older version up to the present one.

A step sees one object at a time, innermost first, under its stored names and before anything is checked or
built. It must not call the model's classes, which will change while the step may not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Stored:
    """One object of a file."""

    name: str  # of its class
    parameters: dict[str, Any]
    fitted: dict[str, Any]


def _add_online_window(stored: Stored) -> None:
    """Online models with step="auto" now note the sizes of recent entries. An older one has noted none.

    Before its 32nd row, its `ranges_` were only those of columns that might yet be centred, and `totals_`
    counted them. Those now belong to the window.
    """
    if stored.name in ("OnlineClassifier", "OnlineRegressor") and "ranges_" in stored.fitted:
        ranges, totals = np.array(stored.fitted["ranges_"]), np.array(stored.fitted["totals_"])
        _, columns = ranges.shape
        window = np.zeros((4, columns + 1))
        if ranges.any() and totals[0, 0] < 32:
            window[2:, :-1], window[2, -1] = ranges, totals[0, 6]
            ranges[:] = totals[0, 6] = 0.0
        stored.fitted.update(ranges_=ranges, totals_=totals, window_=window)


# The first step leads from version 1 to 2, and so on. Adding one raises the version that is written.
_STEPS: list[Callable[[Stored], None]] = [_add_online_window]
VERSION = len(_STEPS) + 1


def migrate(stored: Stored, version: int) -> None:
    """Change an object from a file of this version into what the present version would hold."""
    for step in _STEPS[version - 1 :]:
        step(stored)
