"""Results as the rows of a Markdown table."""

from benchmarks.judging import Attempt, Judge
from benchmarks.runner import Result

MEMORY_ALLOWANCE = 200e6  # bytes that a fit may use beyond one more copy of its input
COLUMNS = ("race", "shape", "accuracy", "fastest peer", "peer s", "Thalweg s", "ratio", "target", "extra MB")
NOTHING = "–"


def header() -> str:
    return _line(*COLUMNS) + "\n" + "|---" * len(COLUMNS) + "|"


def row(result: Result) -> str:
    race, judge, peer, thalweg = result.race, result.judge, result.peer, result.thalweg
    return _line(
        race.name,
        "{:,} × {:,}".format(*result.shape),
        _scientific(race.accuracy),
        f"{peer.entrant}{_miss(judge, peer)}" if peer else NOTHING,
        f"{peer.seconds:.3g}" if peer else NOTHING,
        "failed" if thalweg.failure else f"{thalweg.seconds:.3g}{_miss(judge, thalweg)}",
        f"{peer.seconds / thalweg.seconds:.1f}×" if peer and judge.arrives(thalweg) else NOTHING,
        f"{race.target:g}×",
        _memory(result),
    )


def _line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _scientific(value: float) -> str:
    return f"{value:.1e}".replace(".0e", "e").replace("e-0", "e-")


def _miss(judge: Judge, attempt: Attempt) -> str:
    return "" if judge.arrives(attempt) else f" (misses: {_scientific(judge.error(attempt))})"


def _memory(result: Result) -> str:
    if result.peak_bytes is None:
        return NOTHING
    limit = result.input_bytes + MEMORY_ALLOWANCE
    verdict = "of" if result.peak_bytes <= limit else "exceeds"
    return f"{result.peak_bytes / 1e6:.0f} {verdict} {limit / 1e6:.0f}"
