"""The user's choices, and the checks of them that need no data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from thalweg import losses
from thalweg.tables.messages import listing, quote, suggestion

LOSSES = {"classify": losses.CLASSIFICATION, "regress": losses.REGRESSION}
VECTOR_KERNELS = ("gaussian", "laplacian", "polynomial", "linear")
WINDOW_KERNELS = ("spectrum", "mismatch", "gapped")
STRING_KERNELS = (*WINDOW_KERNELS, "subsequence")
INTERACTIONS = ("none", "pairs", "all")


def check_kernel_name(name: str | None) -> None:
    names = VECTOR_KERNELS + STRING_KERNELS
    if name is not None and name not in names:
        hint = suggestion(name, names) or f" Choose from {listing(names, most=len(names))}."
        raise ValueError(f"there is no kernel {quote(name)}.{hint}")


@dataclass(frozen=True)
class Options:
    """The options of `fit_table` and `thalweg fit`. None leaves a choice to Thalweg."""

    target: str | None = None
    task: str | None = None  # "classify" or "regress"
    loss: str | None = None
    linear: bool = False  # as asked, or since the table does not suit an additive model
    interactions: str | None = None
    monotone: Mapping[str, int] = field(default_factory=dict)  # 1 or -1 for some columns
    alpha: float | None = None
    l1_ratio: float = 0.0
    kernel: str | None = None
    drop: Sequence[str] = ()
    weight: str | None = None
    log: Sequence[str] = ()
    order: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    log_target: bool | None = None  # whether to model the target's logarithm
    verbose: bool = False
    memory: float = math.inf  # bytes for the whole process

    def __post_init__(self) -> None:
        if self.task not in (None, *LOSSES):
            raise ValueError(f"--task must be classify or regress, not {quote(self.task)}.")
        if self.alpha is not None and not 0 <= self.alpha < math.inf:
            raise ValueError(f"--alpha must be 0 or more, and finite, not {self.alpha}.")
        if not 0 <= self.l1_ratio <= 1:
            raise ValueError(f"--l1-ratio must be from 0 to 1, not {self.l1_ratio}.")
        check_kernel_name(self.kernel)
        if self.kernel and self.l1_ratio:
            raise ValueError(
                "--l1-ratio cannot be used with --kernel: a kernel model has no coefficient for each feature "
                "to set to 0. Leave out one of the two."
            )
        if self.kernel and self.alpha == 0:
            raise ValueError("--alpha must be above 0 with --kernel.")
        tasks = [self.task] if self.task else list(LOSSES)
        names = list(dict.fromkeys(name for task in tasks for name in LOSSES[task]))
        if self.loss is not None and self.loss not in names:
            scope = f" for --task {self.task}" if self.task else ""
            hint = suggestion(str(self.loss), names) or f" Choose from {listing(names, most=len(names))}."
            raise ValueError(f"there is no loss {quote(self.loss)}{scope}.{hint}")
        if self.interactions not in (None, *INTERACTIONS):
            raise ValueError(f"--interactions must be none, pairs or all, not {quote(self.interactions)}.")
        if not isinstance(self.monotone, Mapping) or any(s not in (1, -1) for s in self.monotone.values()):
            raise ValueError("monotone must give 1 or -1 for each column: {'age': 1, 'debt': -1}.")
        if option := self._linear_option():
            self.refuse_additive_options(f"{option} rules one out. Leave out one of the two")

    def _linear_option(self) -> str | None:
        """The option that asks for a linear or kernel model, if there is one."""
        kinked = any(not known[self.loss].smooth for known in LOSSES.values() if self.loss in known)
        given = {
            "--kernel": self.kernel,
            "--alpha": self.alpha is not None,
            "--l1-ratio": self.l1_ratio,
            f"--loss {self.loss}, which has a kink,": kinked,
            "--linear": self.linear,
        }
        return next((option for option, value in given.items() if value), None)

    def refuse_additive_options(self, why: str) -> None:
        given = ["--increasing" if sign > 0 else "--decreasing" for sign in self.monotone.values()]
        given += ["--interactions"] * (self.interactions is not None)
        if given:
            raise ValueError(f"{given[0]} needs an additive model, and {why}.")

    @property
    def additive(self) -> bool:
        """Whether the model is a sum of curves, levels and pairs, and not a linear or kernel model."""
        return self._linear_option() is None

    # These hold once the task and the loss are filled in.

    @property
    def link(self) -> losses.Link:
        """Unless it is the identity, the loss needs the target in its own units, and never logged."""
        return LOSSES[str(self.task)][str(self.loss)].link

    @property
    def kinked(self) -> bool:
        return not LOSSES[str(self.task)][str(self.loss)].smooth

    @property
    def predicts_mean(self) -> bool:
        """Whether the loss estimates a mean, which, unlike a quantile, is biased by a logged target."""
        return self.loss == "squared"
