"""The losses, by class and by name. Subclass `Loss` to add your own."""

import re
from types import ModuleType

from thalweg.losses import classification, regression
from thalweg.losses.base import Loss
from thalweg.losses.classification import *  # noqa: F403
from thalweg.losses.links import IDENTITY_LINK, LOG_LINK, LOGIT_LINK, Link
from thalweg.losses.regression import *  # noqa: F403

__all__ = ["IDENTITY_LINK", "LOGIT_LINK", "LOG_LINK", "Link", "Loss"]
__all__ += classification.__all__
__all__ += regression.__all__


def _by_name(module: ModuleType) -> dict[str, type[Loss]]:
    """`SquaredHinge` is "squared_hinge", and `SquaredMargin` just "squared"."""
    words = {name: re.findall("[A-Z][^A-Z]*", name.removesuffix("Margin")) for name in module.__all__}
    return {"_".join(words[name]).lower(): getattr(module, name) for name in words}


CLASSIFICATION, REGRESSION = _by_name(classification), _by_name(regression)
