"""Models and scores on the terminal."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from thalweg._runtime.text import printable
from thalweg.readings.wording import SCORE_NAMES, score
from thalweg.report import columns, describe, settings, strongest_effects
from thalweg.report.cautions import cautions
from thalweg.tables import SequenceEncoder, TableModel
from thalweg.tables.messages import counted

_FEATURES_IN_BRIEF, _FEATURES_IN_FULL = 8, 25
_WIDTH_OF_A_PIPE = 200  # Rich would otherwise wrap redirected output at 80


def summary(model: TableModel) -> dict[str, Any]:
    certificate, validation = model.estimator.certificate_, model.validation
    return {
        "task": "regress" if model.classes_ is None else "classify",
        "target": model.target,
        "log_target": model.units.log,
        "rows": model.rows,
        "features": 1 if isinstance(model.encoder, SequenceEncoder) else model.estimator.n_features_in_,
        "left_out": model.encoder.left_out_,
        **describe(model)._asdict(),
        "alpha_source": model.alpha_source,
        **{name: float(getattr(certificate, name)) for name in ("objective", "gap", "relative_gap")},
        **{name: bool(getattr(certificate, name)) for name in ("converged", "proven")},
        "held_out_rows": validation.rows if validation else 0,
        **model.scores,
        "baseline": validation and validation.baseline,
        "cautions": cautions(model),
        "notes": model.notes,
    }


def print_json(results: dict[str, Any]) -> None:
    """JSON has no infinity, so that becomes null."""
    print(json.dumps(json.loads(json.dumps(results), parse_constant=lambda _: None), indent=2))


def print_scores(scores: dict[str, Any]) -> None:
    rows = [(SCORE_NAMES.get(name, name), score(name, value)) for name, value in scores.items()]
    _print(_grid((), rows, right={1}))


def print_model(model: TableModel, in_full: bool = False) -> None:
    task = "Regression" if model.classes_ is None else "Classification"
    overview = task + (f" of {model.target}" if model.target else ""), _grid((), settings(model))
    sections = [overview, _certificate(model)]
    if model.rows is not None:
        sections.insert(1, _validation(model))
    if describe(model).kernel is None or describe(model).terms is not None:
        sections.append(_effects(model, _FEATURES_IN_FULL if in_full else _FEATURES_IN_BRIEF))
    if in_full:
        sections.append(("Columns", _grid((), columns(model))))
    if in_full and model.notes:
        sections.append(("Notes", _grid((), [[note] for note in model.notes])))
    parts: list[RenderableType] = []
    for title, body in sections:
        parts += [Text(printable(title), style="bold"), Padding(body, (0, 0, 0, 2)), ""]
    _print(*parts[:-1])


def _validation(model: TableModel) -> tuple[str, RenderableType]:
    found = model.validation
    if not found:
        return "Held-out score", Text("None: there are too few rows to hold any out.")
    folds = f" in {found.folds} folds" if found.folds > 1 else ""
    baseline = "always the mean" if model.classes_ is None else "commonest class"
    rows = [
        (SCORE_NAMES.get(name, name), score(name, value), score(name, found.baseline[name]))
        for name, value in found.scores.items()
    ]
    title = f"Held-out score ({counted(found.rows, 'row')}{folds})"
    if found.ordinary_r2 is not None:
        rows.append(("R² without wild targets", score("r2", found.ordinary_r2), ""))
    grid = _grid(("", "model", baseline), rows, right={1, 2})
    return title, Group(grid, *(Text(caution, "yellow") for caution in cautions(model)))


def _certificate(model: TableModel) -> tuple[str, RenderableType]:
    certificate = model.estimator.certificate_
    verdict = Text("Converged", "green") if certificate.converged else Text("Not converged", "red")
    gap = f"{certificate.gap:.1e}"
    bound = f"provably within {gap}" if certificate.proven else f"an estimated {gap} (no proof) short"
    scope = " of the model restricted to its centres" if certificate.restricted else ""
    if describe(model).terms is not None:
        scope = " of the final fit, at the chosen terms and smoothing"
    return "Certificate", Text.assemble(
        verdict, f": objective {certificate.objective:.6g}, {bound} of the optimum{scope}"
    )


def _effects(model: TableModel, count: int) -> tuple[str, RenderableType]:
    effects = strongest_effects(model, count)
    title = "Strongest features" if describe(model).terms is None else "Strongest terms"
    return title, _grid((), effects) if effects else Text("None: no column changes the prediction.")


def _grid(header: Sequence[str], rows: Iterable[Sequence[str]], right: Iterable[int] = ()) -> Table:
    grid = Table.grid(padding=(0, 3))
    if header:
        grid.add_row(*(Text(printable(cell), style="dim") for cell in header))
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    for place, column in enumerate(grid.columns):
        column.overflow = "fold"
        column.justify = "right" if place in right else "left"
    return grid


def _print(*parts: RenderableType) -> None:
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_OF_A_PIPE)
    with console.capture() as capture:
        for part in parts:
            console.print(part)
    text = "\n".join(line.rstrip() for line in capture.get().splitlines())
    print(text.encode(console.encoding, "backslashreplace").decode(console.encoding))
