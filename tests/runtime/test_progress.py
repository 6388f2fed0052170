import re

import pytest
from reference import estimator, make_data

from thalweg._runtime import progress


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0.0)


@pytest.mark.usefixtures("at_once")
@pytest.mark.parametrize("terminal", [True, False])
def test_the_bar_shows_the_gap_on_stderr(capsys, monkeypatch, terminal):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    estimator("logistic", verbose=True).fit(*make_data("logistic", 100, 5))
    out, err = capsys.readouterr()
    assert out == ""
    assert re.search(r"fitting.* gap \d\.\de[-+]\d+ \(target 1e-06\)", err)
    assert ("\x1b" in err) == terminal


@pytest.mark.usefixtures("at_once")
def test_a_fit_is_silent_unless_asked(capsys):
    estimator("logistic").fit(*make_data("logistic", 100, 5))
    assert capsys.readouterr() == ("", "")
