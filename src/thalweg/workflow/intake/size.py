"""What reading shows about the size of a fit: the rows, their bytes, and the classes."""

from collections import Counter
from dataclasses import dataclass, field

from thalweg.additive.choice import bytes_per_row
from thalweg.tables import Table, cells
from thalweg.workflow.memory import SCORE_BYTES, working_bytes
from thalweg.workflow.options import LOSSES, Options
from thalweg.workflow.preparation.targets import FEW_NUMBERS, MOST_CLASSES

_MOST_LABELS, _MOST_NUMBERS = 3 * MOST_CLASSES, 3 * FEW_NUMBERS  # a class may be spelt `1`, `1.0` and `+1`


@dataclass(frozen=True)
class SizeEstimate:
    """The counts that decide how much memory a fit needs. Those of two batches are merged with `+`."""

    rows: int = 0
    blank: int = 0  # rows without a target
    size: float = 0.0  # bytes that a fit in memory would take for the cells
    labels: Counter[str] | None = field(default_factory=Counter)  # rows of each; None for a quantity
    numbers: frozenset[str] = frozenset()  # the labels that, if there are many, show the target a quantity

    @classmethod
    def of(cls, table: Table, options: Options) -> "SizeEstimate":
        if not table.frame.height:
            return cls()
        values = table.frame[str(options.target)]
        size = working_bytes(table.frame)
        if options.additive and table.style.format != "libsvm":
            size += len(values) * bytes_per_row(table.frame.width - 1)
        sums = len(values), values.null_count(), size
        if options.task == "regress" or not cells.are_plain(values) or values.n_unique() > _MOST_LABELS:
            return cls(*sums, None)
        labels, counts = cells.as_text(values).drop_nulls().rename("label").value_counts()
        classify = options.task or options.loss not in (None, *LOSSES["regress"])
        numbered = classify or table.style.format == "libsvm"
        numbers = frozenset(() if numbered else labels.filter(cells.numbers(labels).is_not_null()))
        return cls() + cls(*sums, Counter(dict(zip(labels, counts, strict=True))), numbers)

    def __add__(self, other: "SizeEstimate") -> "SizeEstimate":
        sums = self.rows + other.rows, self.blank + other.blank, self.size + other.size
        if self.labels is not None and other.labels is not None:
            labels, numbers = self.labels + other.labels, self.numbers | other.numbers
            if len(labels) <= _MOST_LABELS and len(numbers) <= _MOST_NUMBERS:
                return SizeEstimate(*sums, labels, numbers)
        return SizeEstimate(*sums, None)

    @property
    def need(self) -> float:
        """Bytes for a fit in memory."""
        return self.size + SCORE_BYTES * self.rows * len(self.labels or ())
