import csv
import io
import json
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import markovia as mk
from markovia.cli import main

ROOT = Path(__file__).parents[2]


class Outcome(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def column(self, name, kind=str):
        return [kind(row[name]) for row in csv.DictReader(io.StringIO(self.out))]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in a folder that holds the examples."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)

    def run(command, stdin="", status=0):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as end:
            main(shlex.split(command))
        outcome = Outcome(*capsys.readouterr())
        assert end.value.code == status, outcome.err
        return outcome

    return run


@pytest.fixture
def quakes(run):
    """The published stationary model of the earthquake counts, saved as quakes.json."""
    transition = [[0.9546, 0.0245, 0.0209], [0.0498, 0.8993, 0.0509], [0, 0.1966, 0.8034]]
    emission = mk.Poisson([13.1457, 19.7211, 29.7144])
    model = mk.HMM([0.4436, 0.4045, 0.1519], transition, emission, columns=["count"])
    mk.save(model, "quakes.json")
    return model


@pytest.fixture
def weather(run):
    """A model of words with named states, and no name for its column, saved as weather.json."""
    emission = mk.Categorical([[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]], ["dry", "NA", "very wet"])
    model = mk.HMM([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], emission, ["sunny", "=rainy"])
    mk.save(model, "weather.json")
    return model
