"""The report: one page of HTML that needs no network and no script."""

import re
from functools import cache, partial
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from thalweg import __version__
from thalweg._runtime.arrays import Array
from thalweg._runtime.text import printable, shortened
from thalweg.readings import wording
from thalweg.readings.gauge import Gauge
from thalweg.readings.terms import HeatMap
from thalweg.report import charts
from thalweg.report.cautions import SLIGHT, cautions
from thalweg.report.description import columns, describe, settings
from thalweg.report.effects import effects
from thalweg.tables import TableModel
from thalweg.tables.messages import counted

_RANKED_COLUMNS, _RANKED_TERMS = 20, 30
_LONGEST_NAME, _LONGEST_LABEL = 50, 24  # characters; labels head narrow columns and share lines
_MISTAKES = 8
_BETWEEN_WORDS = re.compile(r"(?<=[_/.:])(?=[^\W\d_])|(?<=[a-z])(?=[A-Z][a-z])")  # as in a_b, a.b and aBc


def render(model: TableModel) -> str:
    confusion = None if model.validation is None else model.validation.confusion
    return (
        _templates()
        .get_template("page.html")
        .render(
            model=model,
            held=model.validation,
            cautions=cautions(model),
            slight=SLIGHT,
            certificate=model.estimator.certificate_,
            description=describe(model),
            settings=settings(model),
            columns=columns(model),
            gauge=Gauge.of(model),
            effects=effects(model, _RANKED_COLUMNS if describe(model).terms is None else _RANKED_TERMS),
            mistakes=[] if confusion is None else _mistakes(confusion),
        )
    )


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(charts=charts, HeatMap=HeatMap, wording=wording, np=np, version=__version__)
    templates.filters.update(
        name=_name,
        label=partial(_name, most=_LONGEST_LABEL),
        counted=counted,
        percent=wording.percent,
        quantity=wording.quantity,
    )
    return templates


def _name(value: Any, most: int = _LONGEST_NAME) -> Markup:
    """Isolated, so that a name written from right to left does not reorder the sentence around it.

    A browser wraps only at spaces and hyphens, so the other joints between words are marked.
    """
    whole, shown = printable(value), shortened(value, most)
    words = Markup("<wbr>").join(_BETWEEN_WORDS.split(shown))
    return Markup("<bdi>{0}</bdi>" if shown == whole else '<bdi title="{1}">{0}</bdi>').format(words, whole)


def _mistakes(confusion: Array) -> list[tuple[int, int]]:
    """The commonest pairs of a true and a wrongly predicted class."""
    wrong = confusion - np.diag(confusion.diagonal())
    order = np.argsort(-wrong, axis=None, kind="stable")[: min(_MISTAKES, np.count_nonzero(wrong))]
    return [divmod(place, len(wrong)) for place in order.tolist()]
