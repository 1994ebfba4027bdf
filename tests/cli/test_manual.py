"""The shell examples of the manual run, and print what they say."""

import doctest
import re

import pytest

from markovia.cli.app import app
from tests.cli.conftest import ROOT

PAGE = (ROOT / "docs" / "command-line.md").read_text("utf-8")
EXAMPLE = re.compile(r"^\$ (?:printf '(.*)' \| )?markovia (.*)\n((?:[^$].*\n)*)", re.MULTILINE)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def test_examples(run):
    shell = "".join(re.findall(r"^```console\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE))
    examples = EXAMPLE.findall(shell)
    assert len(examples) == shell.count("$ ") > 0
    for stdin, command, expected in examples:
        printed = run(command, stdin.replace("\\n", "\n")).out
        assert doctest.OutputChecker().check_output(expected, printed, LOOSELY), printed[:2000]


@pytest.mark.parametrize("verb", [command.callback.__name__ for command in app.registered_commands])
def test_help_has_an_example(run, verb):
    assert run(f"{verb} --help").out.count(f"markovia {verb} ") >= 2
