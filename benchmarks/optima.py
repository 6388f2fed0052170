"""The best known objective of each race, at each of its alphas."""

import json
from collections.abc import Sequence
from pathlib import Path

FILE = Path(__file__).with_suffix(".json")
DIGITS = 12


def recorded() -> dict[str, list[float]]:
    return json.loads(FILE.read_text())


def record(race: str, values: Sequence[float]) -> None:
    optima = recorded() | {race: [round(value, DIGITS) for value in values]}
    lines = [f"  {json.dumps(name)}: {json.dumps(known)}" for name, known in optima.items()]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
