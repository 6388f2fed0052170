import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from thalweg.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def thalweg(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in a folder that holds penguins.csv."""
    shutil.copyfile(Path(__file__).parents[2] / "examples" / "penguins.csv", tmp_path / "penguins.csv")
    monkeypatch.chdir(tmp_path)

    def run(line: str) -> Result:
        with pytest.raises(SystemExit) as end:
            main(line.split())
        return Result(end.value.code, *capsys.readouterr())

    return run
