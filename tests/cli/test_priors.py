"""`markovia fit --prior`."""

from pathlib import Path

import numpy as np
import pytest

import markovia as mk
from markovia.cli.priors import parse_priors

FIT = "fit examples/earthquakes.csv --observed count:poisson -o model.json"


def test_the_mode_of_one_rate(run):
    outcome = run(f"{FIT} -k 1 --prior 'emission.rates=gamma(501, scale=0.01)'")
    counts = np.loadtxt("examples/earthquakes.csv", delimiter=",", skiprows=1, usecols=1)
    expected = (counts.sum() + 500) / (len(counts) + 100)
    assert mk.load("model.json").emission.rates.item() == pytest.approx(expected)
    assert "priors on emission.rates" in outcome.out


def test_lists_vectors_and_signs():
    found = parse_priors(["a = [dirichlet(9, 1), None]", "b=truncnorm(-1, inf, loc=[0, -2])"])
    assert found["a"][0].alpha.tolist() == [9, 1]
    assert found["a"][1] is None
    assert found["b"].support()[0].tolist() == [-1, -3]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("emission.rates", "write it as in"),
        ("emission.rates=gamma", "with its arguments"),
        ("emission.rates=gamma()", "does not take these"),
        ("emission.rates=gamma(2, seed=1)", "does not take these"),
        ("emission.rates=gamma(1 + 1)", "must be a number"),
        ("emission.rates=gamma(-2)", "does not allow"),
        ("emission.rates=norm(20, 5)", "never negative"),
        ("rates=gamma(2)", "choose from"),
        ('emission.rates=open("made.txt", "w")', "give one of"),
        ('emission.rates=gamma(open("made.txt", "w"))', "must be a number"),
    ],
)
def test_refusals(run, text, message):
    assert message in " ".join(run(f"{FIT} -k 2 --prior '{text}'", status=1).err.split())
    assert not Path("made.txt").exists()
