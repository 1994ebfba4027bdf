"""What a person sees while waiting."""

import sys

import numba
import pytest
from numba.core import event

import markovia as mk
from markovia.progress import Compiling


@pytest.mark.parametrize(
    ("module", "is_terminal", "remarks"),
    [("markovia.engine", True, 1), ("markovia.engine", False, 0), ("elsewhere", True, 0)],
)
def test_our_compiling_is_told_once(module, is_terminal, remarks, capsys, monkeypatch):
    def double(x):
        return 2 * x

    double.__module__ = module
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setitem(event._registered, "numba:compile", [Compiling()])
    kernel = numba.njit(double)
    assert (kernel(1), kernel(1.5)) == (2, 3)
    assert capsys.readouterr().err.count("compiling") == remarks


def test_a_search_shows_its_progress(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    mk.fit([0, 1, 0, 9, 8, 9], mk.Poisson, 2, progress=True)
    assert "starts tried, best log-likelihood" in capsys.readouterr().err
