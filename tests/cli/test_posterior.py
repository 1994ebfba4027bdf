"""`markovia fit --posterior` gives what the library does."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import markovia as mk

QUAKES = "fit examples/earthquakes.csv --observed count:poisson"
SHORT = "--posterior --draws 60 --chains 2"


def test_the_draws_the_table_and_the_saved_means(run):
    outcome = run(f"{QUAKES} -k 2 {SHORT} --seed 3 --save-draws d.csv --coefficients - -o m.json")
    counts = np.loadtxt("examples/earthquakes.csv", delimiter=",", skiprows=1, usecols=1)
    rates = mk.sample_posterior(counts, mk.Poisson, 2, None, 60, 2, 3).draws["emission.rates"]
    table = pl.read_csv("d.csv")
    assert table["chain"].to_list() == [0] * 60 + [1] * 60
    assert_allclose(table.select("^emission.rates.*$"), rates.reshape(-1, 2))
    assert_allclose(outcome.column("mean", float)[-2:], rates.mean((0, 1)))
    assert_allclose(mk.load("m.json").emission.rates.ravel(), rates.mean((0, 1)))
    assert "make --draws about" in outcome.err
    assert len(run("decode m.json examples/earthquakes.csv").column("state")) == 107


def test_the_number_of_states_in_json_and_in_the_report(run):
    found = run(
        f"fit examples/nile.csv --time year {SHORT} --max-states 4 --json --report r.html"
    ).json
    chances = found["n_states_probabilities"]
    assert str(found["n_states"]) == max(chances, key=chances.get)
    assert sum(chances.values()) == pytest.approx(1)
    assert all(row["low"] <= row["high"] for row in found["coefficients"])
    assert "95% credible interval" in Path("r.html").read_text("utf-8")


def test_a_range_of_states_is_compared_first(run):
    printed = run(f"{QUAKES} -k 1-2 {SHORT}").out
    assert printed.index("best by BIC") < printed.index("Posterior of 2 Poisson states")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--draws 5", "--draws is about the posterior; add --posterior"),
        ("--posterior --pseudocount 0", "--posterior does not go with --pseudocount"),
        ("--posterior --max-states 4 -k 2", "leave it or --states out"),
        ("--posterior --max-states 4 --left-right", "--max-states does not go with"),
        ("--posterior --save-draws examples/earthquakes.csv", "would replace"),
        ("--posterior --save-draws a.csv --coefficients a.csv", "would replace"),
        ("--posterior --save-draws - --json", "give --save-draws the name of a file"),
    ],
)
def test_options_that_do_not_go_together(run, options, message):
    assert message in run(f"{QUAKES} {options}", status=1).err
