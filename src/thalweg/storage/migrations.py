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
    """Online models with step="auto" now note the sizes of recent entries. An older one has noted none."""
    if stored.name in ("OnlineClassifier", "OnlineRegressor") and "ranges_" in stored.fitted:
        _, columns = np.shape(stored.fitted["ranges_"])
        stored.fitted["window_"] = np.zeros((2, columns + 1))


# The first step leads from version 1 to 2, and so on. Adding one raises the version that is written.
_STEPS: list[Callable[[Stored], None]] = [_add_online_window]
VERSION = len(_STEPS) + 1


def migrate(stored: Stored, version: int) -> None:
    """Change an object from a file of this version into what the present version would hold."""
    for step in _STEPS[version - 1 :]:
        step(stored)
