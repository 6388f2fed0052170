"""What kind of model was fitted, in Thalweg's terms whatever the estimator calls its parameters."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from thalweg.additive.terms import Term
from thalweg.kernels import Kernel
from thalweg.losses import CLASSIFICATION, REGRESSION
from thalweg.tables import SequenceEncoder, TableEncoder, TableModel
from thalweg.tables.columns import Variable
from thalweg.tables.messages import counted

_ALPHA_SOURCES: dict[str | None, str] = {
    "cross-validation": ", chosen by cross-validation",
    "given": ", as given",
    "default": ", the default (too few rows to cross-validate)",
}
_NAMED_CLASSES = 10


class Description(NamedTuple):
    loss: str
    alpha: float
    l1_ratio: float
    nonzero_features: int | None  # for any class; None if the model has no coefficient for each feature
    kernel: str | None
    support: int | None  # rows that have a coefficient
    restricted: bool  # to some centres, or to the chosen terms and smoothing
    terms: int | None  # None unless the model is additive


def describe(model: TableModel) -> Description:
    estimator = model.estimator
    settings, kernel = estimator._settings(), getattr(estimator, "kernel_", None)
    names = {cls(): name for name, cls in (*CLASSIFICATION.items(), *REGRESSION.items())}
    terms = len(estimator.terms_) if hasattr(estimator, "terms_") else None
    is_linear = kernel is None and terms is None
    return Description(
        names.get(settings.loss, repr(settings.loss)),
        float(np.squeeze(estimator.alpha_)),
        float(getattr(settings.penalty, "l1_ratio", 0.0)),
        int(np.atleast_2d(estimator.coef_).any(axis=0).sum()) if is_linear else None,
        None if kernel is None else kernel_name(kernel),
        None if kernel is None else len(estimator.support_),
        bool(estimator.certificate_.restricted),
        terms,
    )


def settings(model: TableModel) -> list[tuple[str, str]]:
    """The facts of a fit, each with its name."""
    facts, encoder = [], model.encoder
    if model.classes_ is not None:
        more = len(model.classes_) - _NAMED_CLASSES
        named = ", ".join(map(str, model.classes_[:_NAMED_CLASSES]))
        facts.append(("classes", named + (f" and {more} more" if more > 0 else "")))
    elif model.units.log:
        facts.append(("target", "modelled by its logarithm, so effects multiply"))
    if model.rows is not None:
        facts.append(("rows", f"{model.rows:,}" + (f", weighted by {model.weight}" if model.weight else "")))
    loss, alpha, l1_ratio, nonzero, kernel, support, restricted, terms = describe(model)
    if terms is not None:
        smoothing = "chosen for each term by marginal likelihood"
        return [*facts, ("terms", _terms(model)), ("loss", loss), ("smoothing", smoothing)]
    if isinstance(encoder, SequenceEncoder):
        facts.append(("sequences", f"column {encoder.column}"))
    else:
        origin = f" from {counted(len(encoder.columns_), 'column')}" if hasattr(encoder, "columns_") else ""
        kept = f", {nonzero:,} non-zero" if l1_ratio else ""
        facts.append(("features", f"{model.estimator.n_features_in_:,}{origin}{kept}"))
    if kernel is not None and support is not None:
        facts += [("kernel", kernel), ("support", counted(support, "centre" if restricted else "row"))]
    facts.append(("loss", loss))
    penalty = {0.0: "L2", 1.0: "L1"}.get(l1_ratio, f"elastic net (L1 ratio {l1_ratio:g})")
    return [*facts, ("penalty", f"{penalty}, alpha {alpha:.3g}{_ALPHA_SOURCES.get(model.alpha_source, '')}")]


def _kind(term: Term, variables: list[Variable]) -> str:
    if len(term.axes) != 1:
        return "pair" if term.axes else "kernel term"
    variable = variables[term.variables[0]]
    return "text" if variable.kind == "text" else "symbol" if variable.labels else "curve"


def _terms(model: TableModel) -> str:
    """Such as "5 curves, 2 symbols, 1 pair"."""
    kinds = Counter(_kind(term, model.estimator.variables_) for term in model.estimator.terms_)
    return ", ".join(counted(count, kind) for kind, count in kinds.items()) or "none"


def columns(model: TableModel) -> list[tuple[str, str]]:
    """How each column was read, starting with those that were left out."""
    encoder = model.encoder
    left_out = [(name, f"left out ({reason})") for name, reason in encoder.left_out_.items()]
    if isinstance(encoder, TableEncoder):
        used = [(column.name, column.describe()) for column in encoder.columns_]
    else:
        kind = "sequences" if isinstance(encoder, SequenceEncoder) else "numbered features, used as they are"
        used = [(encoder.column, kind)]
    known = {model.target, model.weight, *dict(left_out + used)}
    dropped = [name for name in (model.style.columns if model.style else ()) if name not in known]
    return left_out + [(name, "left out (as asked)") for name in dropped] + used


def kernel_name(kernel: Kernel) -> str:
    """As it is written in Python, with long decimals rounded."""
    return re.sub(r"\d+\.\d{5,}(e-?\d+)?", lambda number: f"{float(number[0]):.3g}", repr(kernel))
