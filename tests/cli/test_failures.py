import errno
import re
import subprocess
import sys
from pathlib import Path

import pytest

from thalweg import __version__, workflow

GOOD = "x,y\n1,2\n2,4.5\n3,5\n4,9\n"


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", "fit d.csv --target y", "d.csv: the file is empty"),
        ('[{"x": 1, "y": 2}]', "fit d.csv --target y", "this is JSON"),
        (GOOD, "fit absent.csv --target y", "absent.csv: No such file"),
        (GOOD, "fit penguins.csv --target speceis", "no column 'speceis'. Did you mean 'species'?"),
        (GOOD, "fit d.csv --target y --drop z", "no column 'z'. The columns are 'x', 'y'"),
        (GOOD, "fit d.csv --target y --drop x", "no column to predict 'y' from"),
        (GOOD, "fit d.csv --target y --loss hubber", "Did you mean 'huber'?"),
        (GOOD, "fit d.csv --target y --loss huber --task classify", "no loss 'huber' for --task classify"),
        (GOOD, "fit d.csv --target y --alpha nan", "--alpha must be"),
        (GOOD, "fit d.csv --target y --l1-ratio 2", "--l1-ratio must be from 0 to 1"),
        (GOOD, "fit d.csv --target y --model ./d.csv", "is also an input"),
        (GOOD, "fit d.csv --target y --model nowhere/m", "no folder nowhere"),
        (GOOD, "fit d.csv --target y --report d.csv", "is also an input"),
        (GOOD, "fit d.csv --target y --model new --report ./new", "is also another output"),
        (GOOD, "fit d.csv", "say with --target which column to predict: 'x', 'y'"),
        (GOOD, "fit d.csv --target y --log y --loss poisson", "has a logarithm of its own"),
        (GOOD, "fit d.csv --target y --log y --plain-target", "contradicts"),
        (GOOD, "fit d.csv --target y --order y=1,2", "not one to predict from"),
        (GOOD + "5,0\n", "fit d.csv --target y --log y", "line 6, column 'y': '0' has no logarithm"),
        ("x,y\n1,a\n2,b\n", "fit d.csv --target y --task regress", "line 2, column 'y': 'a' is not a number"),
        (GOOD, "show d.thalweg --report d.thalweg", "is also an input"),
        ("x,y\n1,\n", "evaluate d.thalweg d.csv", "there is no row to score"),
        ("x,y\n1,a\n2,A\n", "fit d.csv --target y", "'y' has a single class"),
        ("x,y\n1,1\n2,1\n", "fit d.csv --target y", "'y' is 1 in every row"),
        ("x,y\n1,\n2,NA\n", "fit d.csv --target y", "'y' is empty"),
        ("x,y\n1,\n2,a\ninf,b\n", "fit d.csv --target y", "d.csv, line 4, column 'x': 'inf' is infinite"),
        (GOOD + "5,inf\n", "fit d.csv --target y", "line 6, column 'y': 'inf' is not a finite number"),
        (GOOD + "5,-1\n", "fit d.csv --target y --loss poisson", "line 6, column 'y': '-1' is negative"),
        (GOOD + ",1\n", "fit d.csv --target y --weight x", "line 6, column 'x': an empty cell"),
        (
            "x,y\n" + "".join(f"{i},kg{i}\n" for i in range(30)),
            "fit d.csv --target y",
            "too many for classes",
        ),
        ("z\n1\n", "predict d.thalweg d.csv --output out.csv", "d.csv: there is no column 'x'"),
        (GOOD, "predict d.thalweg d.csv --proba --output out.csv", "no probabilities"),
        (GOOD, "predict d.thalweg d.csv --output d.thalweg", "is also an input"),
        (GOOD, "predict d.csv d.thalweg", "d.csv is not a Thalweg model"),
        ("x\n1\n", "evaluate d.thalweg d.csv", "no column 'y'"),
        (GOOD, "show .", "Is a directory"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(thalweg, content, line, cause):
    Path("d.csv").write_text(GOOD)
    thalweg("fit d.csv --target y")
    Path("d.csv").write_text(content)
    Path("out.csv").write_text("old")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = thalweg(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_ctrl_c_is_quiet(thalweg, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(workflow.end_to_end, "train", interrupt)
    assert thalweg("fit penguins.csv --target species --task classify") == (130, "", "")
    assert not Path("penguins.thalweg").exists()


def test_a_closed_pipe_is_quiet(thalweg):
    thalweg("fit penguins.csv --target species")
    command = [sys.executable, "-m", "thalweg", "predict", "penguins.thalweg", "penguins.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_version(thalweg):
    assert thalweg("--version") == (0, f"thalweg {__version__}\n", "")


@pytest.mark.usefixtures("thalweg")
@pytest.mark.parametrize(
    ("line", "slow"),
    [("--help", {"numpy"}), ("fit penguins.csv --target species", {"numba", "matplotlib", "pandas.core"})],
)
def test_slow_imports_are_avoided(line, slow):
    command = [sys.executable, "-X", "importtime", "-m", "thalweg", *line.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {row.rpartition("|")[2].strip() for row in log.splitlines()}
    assert "typer" in imported
    assert not slow & imported


@pytest.mark.parametrize(
    ("line", "stream"),
    [
        ("fit d.csv --target y --model old --report new", "stdout"),
        ("fit d.csv --target y --model new --report old --json", "stdout"),
        ("fit d.csv --target y --model old", "stderr"),
        ("show d.thalweg --report old", "stdout"),
        ("cluster d.csv --clusters 2 --output old", "stderr"),
    ],
)
def test_a_command_that_cannot_print_changes_no_file(thalweg, monkeypatch, line, stream):
    Path("d.csv").write_text(GOOD)
    thalweg("fit d.csv --target y")
    Path("old").write_text("old")
    before, write = {path: path.read_bytes() for path in Path().iterdir()}, getattr(sys, stream).write

    def full(text):
        if stream == "stdout" or re.match(r"Saved|.*cluster", text):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(text)

    with monkeypatch.context() as patch:
        patch.setattr(getattr(sys, stream), "write", full)
        assert thalweg(line).status == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
