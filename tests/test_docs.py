"""The examples in the manual and in the docstrings run, and the manual's links lead somewhere."""

import doctest
import inspect
import re
import shutil
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest
import typer

import thalweg as tw
from thalweg.cli.commands import app
from thalweg.solvers.planning.routes import ROUTES, SHORTCUTS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", text(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts)
    for path in sorted(ROOT.glob("src/**/*.py"))
    if ">>> " in text(path)
]


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(text(p))], ids=lambda page: page.name)
def test_a_pages_examples_run_in_order_and_their_fits_converge(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    source, names = text(page), {"__name__": "example"}
    for example in EXAMPLE.finditer(source):
        padding = "\n" * source.count("\n", 0, example.start(1))  # so that a traceback shows the page's line
        exec(compile(padding + example[1], str(page), "exec"), names)
    assert all(value.certificate_.converged for value in names.values() if hasattr(value, "certificate_"))


@pytest.mark.parametrize("module", MODULES)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted
    assert not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text(page)):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def signature(name):
    found = inspect.signature(attrgetter(name)(tw))
    bare = [parameter.replace(annotation=parameter.empty) for parameter in found.parameters.values()]
    return str(inspect.Signature(bare)).replace("1000000000.0", "1e9")


def test_the_reference_has_every_public_name():
    reference = text(ROOT / "docs/reference.md")
    for name in tw.__all__:
        inner = getattr(getattr(tw, name), "__all__", None)
        for full in [f"{name}.{member}" for member in inner] if inner else [name]:
            assert re.search(rf"^{full}\(|`{full}`", reference, re.MULTILINE), full


def test_the_references_signatures_are_true_and_each_option_is_explained():
    reference, unexplained = text(ROOT / "docs/reference.md"), []
    for block, after in re.findall(
        r"```text\n(.*?)```([^#]*(?:[\w(]#[^#]*)*?)(?=```|\n#|\Z)", reference, re.DOTALL
    ):
        prose = after + "".join(text(ROOT / "docs" / page) for page in re.findall(r"\(([\w-]+\.md)", after))
        for name, options in re.findall(r"^([\w.]+)(\(.*)", block.replace("\n    ", " "), re.MULTILINE):
            assert options == signature(name)
            unexplained += [
                (name, word) for word in re.findall(r"(\w+)=", options) if word not in prose.replace("-", "_")
            ]
    assert not unexplained


def test_every_option_of_the_commands_is_in_the_manual():
    manual = text(ROOT / "docs/command-line.md")
    for command in typer.main.get_command(app).commands.values():
        flags = [flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")]
        assert not [flag for flag in flags if flag not in manual]


def test_the_architectures_table_names_exactly_the_routes():
    table = text(ROOT / "docs/architecture.md").split("| route | needs |")[1].split("\n\n")[0]
    first_cells = re.findall(r"^\|(.*?)\|", table, re.MULTILINE)
    listed = re.findall(r"`(\w+)`", " ".join(first_cells))
    assert sorted(listed) == sorted(route.name for route in [*ROUTES, *SHORTCUTS])
