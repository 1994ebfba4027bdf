"""Clusters, groups, known states and end states, and a model for each sequence."""

from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import markovia as mk

COUNTS = [1, 2, 9, 4, 0]


@pytest.fixture
def grouped(run):
    """Two quiet states and a loud one, saved as grouped.json."""
    moves = [[0.6, 0.3, 0.1], [0.3, 0.5, 0.2], [0.1, 0.2, 0.7]]
    emission, groups = mk.Poisson([1, 3, 6]), ["=quiet", "=quiet", "loud"]
    model = mk.HMM([0.3, 0.3, 0.4], moves, emission, groups=groups, columns=["n"])
    mk.save(model, "grouped.json")
    return model


@pytest.fixture
def shops(run):
    """Six shops of two kinds, with ids that would make poor names for files."""
    rng, ids = np.random.default_rng(0), ["../up", "A", "a", "=1+1", "/", "x" * 300]
    rates = np.array([[1, 8], [20, 40]] * 3)[:, np.arange(40) // 8 % 2]
    columns = {"shop": np.repeat(ids, 40), "kind": np.tile(np.repeat(["low", "high"], 40), 3)}
    frame = pl.DataFrame(columns | {"n": rng.poisson(rates).ravel()})
    frame.write_csv("shops.csv")
    return mk.Sequences.from_frame(frame, "n", "shop")


def rows(*labels):
    return "n,seen\n" + "".join(f"{n},{label}\n" for n, label in zip(COUNTS, labels, strict=True))


def test_known_states_against_enumeration(run, grouped):
    text, allowed = rows("", "loud", "0|1", "1.0", "=quiet"), [range(3), [2], [0, 1], [1], [0, 1]]
    paths = np.array([*product(*allowed)])
    weights = np.exp([grouped.path_log_probability(path, COUNTS) for path in paths])
    decoded = run("decode grouped.json - --known-states seen", text)
    assert decoded.column("state", int) == paths[weights.argmax()].tolist()
    assert decoded.column("p_group_loud", float) == pytest.approx(
        weights @ (paths == 2) / weights.sum()
    )
    scored = run("score grouped.json - --known-states seen", text)
    assert scored.column("log_likelihood", float) == pytest.approx([np.log(weights.sum())])
    failed = run("decode grouped.json - --known-states seen", rows("", 3, "", "", ""), status=1)
    assert "line 3: column 'seen' has '3'; give one of" in failed.err


def test_the_likeliest_group_need_not_hold_the_likeliest_state(run):
    emission, moves = mk.Poisson([1, 1, 1]), np.full((3, 3), 1 / 3)
    mk.save(mk.HMM([0.3, 0.3, 0.4], moves, emission, groups="aab", columns=["n"]), "even.json")
    for command in ("decode even.json - --method smooth", "stream even.json"):
        found = run(command, "n\n1\n")
        assert (found.column("state"), found.column("group")) == (["2"], ["a"])
    assert run("decode even.json - --method smooth --segments", "n\n1\n").column("group") == ["a"]


def test_segments_are_stays_in_groups(run, grouped):
    found = run("decode grouped.json - --known-states seen --segments", rows(0, 1, 2, 1, 0))
    assert found.out.split() == [
        "start,end,rows,group",
        "1,2,2,'=quiet",
        "3,3,1,loud",
        "4,5,2,'=quiet",
    ]


def test_clusters(run, shops):
    run("fit shops.csv --observed n:poisson --by shop -k 2+2 --restarts 3 -o m.json")
    model, scored = mk.load("m.json"), run("score m.json shops.csv")
    clusters = scored.column("cluster", int)
    assert clusters in ([0, 1] * 3, [1, 0] * 3)
    assert scored.column("p_cluster_1", float) == pytest.approx(
        model.cluster_probabilities(shops)[:, 1]
    )
    decoded = run("decode m.json shops.csv")
    assert decoded.column("cluster", int) == np.repeat(clusters, 40).tolist()
    assert set(decoded.column("state")) == {"0_0", "0_1", "1_0", "1_1"}


def test_clusters_that_share_words(run, shops):
    options = "--clusters 2 --share-emission --membership n -k 2 --restarts 0 --max-iter 3"
    found = run(f"fit shops.csv --observed kind --by shop {options} -o m.json --json").json
    scored = run("score m.json shops.csv --json").json
    assert scored["log_likelihood"] == pytest.approx(found["log_likelihood"])
    assert run("forecast m.json shops.csv -n 1").column("kind_likeliest")[0] in ("low", "high")


def test_final(run, shops):
    options = "--observed n:poisson --by shop -k 2 --left-right --restarts 1 -o m.json"
    run(f"fit shops.csv {options} --final 0,1")
    assert run("decode m.json shops.csv").column("state")[39::40] == ["1"] * 6
    run(f"fit shops.csv {options} --final learn")
    assert 0 < mk.load("m.json").final[1] < 1


def test_each(run, shops):
    options = "--observed n:poisson --by shop -k 2 --each"
    found = run(f"fit shops.csv {options} -o models --coefficients c.csv")
    fits = mk.fit_each(shops, mk.Poisson, 2).values()
    assert found.column("log_likelihood", float) == pytest.approx([f.log_likelihood for f in fits])
    assert found.column("shop")[3] == pl.read_csv("c.csv")["shop"].unique(maintain_order=True)[3]
    assert found.column("shop")[3] == "'=1+1"

    paths = found.column("model", Path)
    assert sorted(paths) == sorted(Path("models").iterdir())
    assert len({path.name.lower() for path in paths}) == 6
    for path, fit in zip(paths, fits, strict=True):
        assert mk.load(path).emission.rates == pytest.approx(fit.model.emission.rates)


def test_each_leaves_out_what_cannot_be_fitted(run):
    text = "id,n\na,1\nb,1\nc,1\nc,-2\nb,9\nb,8\nb,2\n"
    found = run("fit - --family poisson --by id -k 2 --each", text)
    assert found.column("id") == ["b"]
    assert "sequence 'a' is left out" in found.err
    assert "line 5 of standard input" in found.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-k 2", "with --by"),
        ("--by shop", "one number of states"),
        ("--by shop -k 2 -o m.json", "is a folder"),
        ("--by shop -k 2 --report a.html", "--report is about all sequences"),
    ],
)
def test_mistakes_with_each(run, shops, options, message):
    assert message in run(f"fit shops.csv --observed n --each {options}", status=1).err
