"""Continuous time and semi-Markov stays, through every verb."""

import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.linalg import expm

import markovia as mk

TEXTBOOK = "--no-stationary --pseudocount 0"
VISITS = "fit visits.csv --observed state:observed --by id --time day"
HEADER = "id,day,sex,state\n"


@pytest.fixture
def visits(run):
    """Thirty people, each seen on six dates, of which some are the same."""
    rng, frames = np.random.default_rng(0), []
    chain = mk.ContinuousTransition([[0, 0.1], [0.2, 0]])
    model = mk.HMM([0.5, 0.5], chain, mk.Observed(["ill", "well"]))
    for person in range(30):
        days = rng.integers(0, 9, 6).cumsum().tolist()
        dates = [datetime.date(2024, 1, 1) + datetime.timedelta(day) for day in days]
        states = model.sample(times=days, rng=rng)[0].tolist()
        sex = "fm"[person % 2]
        frames.append(pl.DataFrame({"id": person, "day": dates, "sex": sex, "state": states}))
    (frame := pl.concat(frames)).write_csv("visits.csv")
    return mk.Sequences.from_frame(frame, "state", "id", "day", covariates=["sex"])


def test_every_verb_in_continuous_time(run, visits):
    found = run(f"{VISITS} --unit 1w --transition sex -o m.json --report m.html --json").json
    family = mk.ContinuousTransition.family("~ sex", unit="1w")
    expected = mk.fit(visits, mk.Observed, transition=family).log_likelihood
    assert found["log_likelihood"] == pytest.approx(expected)
    assert run("score m.json visits.csv --json").json["log_likelihood"] == pytest.approx(expected)

    rates = mk.load("m.json").transition.rates_at({"sex": "m"})
    rows = f"{HEADER}a,2024-01-01,f,well\na,2024-03-01,m,ill\n"
    ahead = run("forecast m.json - --ahead 0.5,3", rows)
    assert ahead.column("after") == ["2024-03-01"] * 2
    assert ahead.column("p_well", float) == pytest.approx([expm(rates * t)[0, 1] for t in (0.5, 3)])

    _, *lines = Path("visits.csv").read_text().splitlines(keepends=True)
    parts = [
        run("stream m.json --state s.json", HEADER + "".join(p)) for p in (lines[:3], lines[3:])
    ]
    scores = [score for part in parts for score in part.column("log_likelihood", float)]
    assert scores == pytest.approx(run("decode m.json visits.csv").column("log_likelihood", float))

    drawn = run("sample m.json --times 0,0,2.5 --covariate sex=f --seed 0")
    assert drawn.column("day", float) == [0, 0, 2.5]
    assert drawn.column("state")[0] == drawn.column("state")[1]


def test_a_stream_refuses_a_row_from_the_past(run, visits):
    run(f"{VISITS} --continuous -o m.json")
    rows = f"{HEADER}a,2024-01-05,f,ill\na,2024-01-02,f,ill\na,2024-01-09,f,well\n"
    assert run("stream m.json", rows, status=1).column("day") == ["2024-01-05"]
    assert run("stream m.json --skip-bad", rows).column("day") == ["2024-01-05", "2024-01-09"]
    assert "no column 'day'" in run("decode m.json -", "id,state\na,ill\n", status=1).err


def test_an_exact_death_and_a_censored_state(run):
    """One death in ten years at risk, with no state between."""
    rows = "id,t,state\n1,0,1\n1,3,2\n2,0,1\n2,7,9\n"
    options = "--family observed --by id --time t --exact 2 --censored 9=1 --moves 1:2"
    run(f"fit - {options} {TEXTBOOK} -o m.json", rows)
    assert mk.load("m.json").transition.rates[0, 1] == pytest.approx(0.1, rel=1e-2)


def test_cav_as_in_msm(run, shared):
    options = "--by PTNUM --time years --exact 4 --moves 1:2,1:4,2:1,2:3,2:4,3:2,3:4"
    cav = shared("references/continuous_time/cav.csv")
    found = run(f"fit {cav} --observed state:observed {options} {TEXTBOOK} --json").json
    assert found["log_likelihood"] == pytest.approx(-1984.3989, abs=1e-3)


def test_uneven_times_get_a_note(run, visits):
    rows = "t,x\n" + "".join(f"{n**2},{n % 3}\n" for n in range(20))
    assert "add --continuous" in run("fit - --time t -k 2 --restarts 0", rows).err


def test_moves_in_discrete_time(run):
    run("fit examples/earthquakes.csv --observed count:poisson -k 3 --moves 0:1,1:2,2:0 -o m.json")
    assert ((mk.load("m.json").transition > 0) == np.eye(3) + np.roll(np.eye(3), 1, 1)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--continuous --step 1d", "leave out --step"),
        ("--exact dead", "the states are ['ill', 'well']"),
        ("--continuous --moves ill-well", "give pairs FROM:TO"),
        ("--continuous --censored ill", "give SYMBOL=A|B"),
        ("--continuous --durations poisson", "leave one out"),
        ("", "an earlier row has that time too"),
    ],
)
def test_mistakes(run, visits, options, message):
    assert message in run(f"{VISITS} {options}", status=1).err


def test_dates_written_as_numbers_need_a_unit(run):
    rows, command = "t,x\n20240130,a\n20240131,a\n20240201,b\n", "fit - --family observed --time t"
    assert "--unit 1d" in run(f"{command} --continuous", rows, status=1).err
    run(f"{command} --unit 1d --exact b {TEXTBOOK} -o m.json", rows)
    assert mk.load("m.json").transition.rates[0, 1] == pytest.approx(0.5, rel=1e-2)


def test_every_verb_with_stays(run):
    quakes = "examples/earthquakes.csv"
    options = "--observed count:poisson -k 2 --durations poisson --restarts 1"
    found = run(f"fit {quakes} {options} -o m.json --report m.html --json").json
    counts, family = pl.read_csv(quakes)["count"], mk.SemiMarkov.family(durations=mk.Poisson)
    fit = mk.fit(counts, mk.Poisson, 2, transition=family, restarts=1)
    assert found["log_likelihood"] == pytest.approx(fit.log_likelihood)

    model = mk.load("m.json")
    decoded = run(f"decode m.json {quakes}").column("state", int)
    assert decoded == model.viterbi(counts).states.tolist()
    ahead = run(f"forecast m.json {quakes} -n 3").column("p_first_change", float)
    assert ahead == pytest.approx(model.forecast(counts, 3).time_left)
    drawn = run("sample m.json -n 30 --seed 0").column("state", int)
    assert drawn == model.sample(30, rng=0)[1].tolist()
    streamed = run(f"stream m.json {quakes}").column("p_1", float)
    assert streamed == pytest.approx(model.filter(counts)[:, 1])
    assert not run(f"stream m.json {quakes} --state s.json", status=1).out
    skipping = run("stream m.json --skip-bad", "13\n14\n-1\n8\n").column("p_1", float)
    assert skipping == pytest.approx(model.filter([13, 14, 8])[:, 1])


def test_a_table_of_stays_as_in_mhsmm(run, shared):
    geyser = shared("references/semi_markov/geyser.csv")
    found = run(f"fit {geyser} -k 2 --durations table --longest 10 {TEXTBOOK} --json").json
    assert found["log_likelihood"] > -1086.2424 - 1e-3
