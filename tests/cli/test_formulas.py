"""Formulas on the command line, and the other verbs with the models that they give."""

import json
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import markovia as mk

TEXTBOOK = "--no-stationary --pseudocount 0"
DIARY = "fit diary.csv --by site --family poisson -k 2 --restarts 1"


@pytest.fixture
def diary(run):
    """Counts at three sites, whose names a reader could take for numbers or for a formula."""
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "site": np.repeat(["007", "7", "=A1"], 60),
            "habitat": rng.choice(["bog", "wood"], 180),
            "hour": [f"{row % 24:02}" for row in range(180)],
        }
    )
    is_busy, is_wood = np.arange(180) // 10 % 2, (frame["habitat"] == "wood").to_numpy()
    frame = frame.with_columns(count=rng.poisson(np.exp(0.5 + 2 * is_busy + 0.5 * is_wood)))
    frame.write_csv("diary.csv")
    frame = frame.with_columns(pl.col("hour").cast(int))
    return mk.Sequences.from_frame(frame, "count", "site", covariates=["site", "habitat", "hour"])


def test_every_verb_agrees_with_the_library(run, diary):
    formulas = "--formula 'count ~ habitat + site' --transition 'cos(hour)'"
    found = run(f"{DIARY} {formulas} -o m.json --coefficients c.csv --json")
    family = mk.Poisson.family(rates="~ habitat + site")
    fit = mk.fit(diary, family, 2, transition=mk.LogitTransition.family("~ cos(hour)"), restarts=1)
    assert "'habitat' holds text, so it is a factor with 2 levels" in found.err
    assert found.json["log_likelihood"] == pytest.approx(fit.log_likelihood)
    table = pl.read_csv("c.csv")
    assert table["entry"].to_list() == [row["entry"] for row in found.json["coefficients"]]
    assert table["estimate"].to_numpy() == pytest.approx(fit.coefficients()["estimate"], abs=1e-6)

    model = mk.load("m.json")
    decoded = run("decode m.json diary.csv")
    assert decoded.column("p_1", float) == pytest.approx(model.smooth(diary)[:, 1])
    assert decoded.column("site")[-1] == "'=A1"
    streamed = run("stream m.json diary.csv").column("p_1", float)
    assert streamed == pytest.approx(model.filter(diary)[:, 1])
    # Alone, this site's name would pass for a number.
    alone = run("stream m.json", "site,habitat,hour,count\n7,bog,08,3\n").column("p_1", float)
    row = mk.Sequences([[3]], covariates=[{"site": ["7"], "habitat": ["bog"], "hour": [8]}])
    assert alone == pytest.approx(model.filter(row)[:, 1])

    ahead = run("forecast m.json diary.csv -n 2 --covariate habitat=wood --covariate hour=12,13")
    coming = [{"site": site, "habitat": "wood", "hour": [12, 13]} for site in diary.keys]
    expected = model.forecast(diary, 2, covariates=coming).mean.ravel()
    assert ahead.column("count_mean", float) == pytest.approx(expected)
    assert "--covariate habitat=VALUE" in run("forecast m.json diary.csv", status=1).err

    held = "--covariate habitat=bog --covariate hour=1 --covariate site==A1"
    drawn = run(f"sample m.json -n 5 --seed 0 {held}")
    given = {"site": "=A1", "habitat": "bog", "hour": 1}
    assert drawn.column("count", int) == model.sample(5, covariates=given, rng=0)[0].tolist()
    assert drawn.column("site") == ["'=A1"] * 5

    new = run("score m.json -", "site,habitat,hour,count\n7,bog,1,3\n7,ice,2,3\n", status=1)
    assert "new level 'ice' at line 3 of standard input" in new.err


def test_a_new_group_has_no_random_effect(run, diary):
    run(f"{DIARY} --formula 'count ~ re(site)' -o m.json")
    scores = run("score m.json -", "site,count\nnew,3\n8,3\n").column("log_likelihood", float)
    assert scores[0] == scores[1]


def test_the_first_state_needs_no_covariates_to_come(run, diary):
    run(f"{DIARY} --observed count --initial '~ habitat' -o m.json")
    expected = mk.load("m.json").forecast(diary, 1).mean.ravel()
    ahead = run("forecast m.json diary.csv -n 1")
    assert ahead.column("count_mean", float) == pytest.approx(expected)


def test_backtest(run, diary):
    walk = run("backtest diary.csv --formula 'count ~ habitat' --family poisson -k 1 --window 120")
    frame = pl.read_csv("diary.csv", columns=["habitat", "count"])
    means = dict(frame.head(120).group_by("habitat").agg(pl.mean("count")).rows())
    expected = [means[habitat] for habitat in frame["habitat"][120:]]
    assert [*map(float, walk.column("count_mean")[120:])] == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("", {"waiting": ["means"], "duration": ["means"]}),
        ("variance", {"waiting": ["variances"], "duration": ["variances"]}),
        ("Waiting", {"waiting": ["means"]}),
        ("duration:variances", {"duration": ["variances"]}),
    ],
)
def test_what_a_formula_is_for(run, subject, expected):
    pl.read_csv("examples/geyser.csv").with_row_index("t").write_csv("timed.csv")
    run(f"fit timed.csv --observed waiting duration --formula '{subject} ~ t' -k 1 -o m.json")
    parts = mk.load("m.json").emission.parts.items()
    assert {name: [*p.formulas] for name, p in parts if isinstance(p, mk.GLM)} == expected


def test_symbols_with_a_formula_or_with_lags(run, diary):
    run("fit diary.csv --formula 'habitat ~ I(hour)' -k 1 -o glm.json")
    ahead = run("forecast glm.json diary.csv -n 1 --covariate hour=3")
    chances = mk.load("glm.json").emission.parameters_at({"hour": 3})["probabilities"]
    assert ahead.column("habitat_wood", float) == pytest.approx(chances[0, :, 1])

    rows = "symbol\n" + "a\nb\nb\n" * 20
    run("fit - --lags 2 -k 1 -o chain.json", rows)
    assert run("forecast chain.json - -n 1", rows).column("symbol_likeliest") == ["a"]


@pytest.mark.parametrize(
    ("file", "options", "best"),
    [
        (
            "references/covariates/balance.csv",
            "--observed d* --family bernoulli --by child --initial age -k 3",
            -917.5330,
        ),
        (
            "references/vector_autoregression/us_growth.csv",
            "--observed realgdp realcons --family vector-autoregressive -k 2",
            -360.7191,
        ),
    ],
)
def test_published_fits(run, shared, file, options, best):
    pl.read_csv(shared(file)).with_row_index("child").write_csv("data.csv")
    assert run(f"fit data.csv {options} {TEXTBOOK} --json").json["log_likelihood"] > best - 1e-3


def test_hamilton(run, shared):
    options = "--observed growth:autoregressive --lags 4 --switching mean -k 2 --pseudocount 0"
    found = run(f"fit {shared('data/us_gnp.csv')} {options} --json").json
    assert found["log_likelihood"] == pytest.approx(-181.26339, abs=1e-3)


@pytest.mark.parametrize("switching", ["mean", "intercept"])
def test_an_autoregression_with_a_text_covariate_resumes_its_stream(run, diary, switching):
    options = f"--switching {switching} --transition habitat -k 2 --restarts 0 --max-iter 5"
    run(f"fit diary.csv --observed count:autoregressive {options} -o m.json")
    header, *lines = Path("diary.csv").read_text().splitlines(keepends=True)
    parts = [header + "".join(own) for own in (lines[:7], lines[7:8], lines[8:])]
    found = [run("stream m.json --state s.json", part).column("p_1", float) for part in parts]
    expected = run("decode m.json diary.csv --method filter").column("p_1", float)
    assert np.concatenate(found) == pytest.approx(expected)


HOSTILE = [
    "__import__('pathlib').Path('ran').touch()",
    "I(open('ran', 'w'))",
    "{open('ran', 'w')}",
    "C(habitat, reference=open('ran', 'w'))",
    "I(eval(\"open('ran', 'w')\"))",
    "I([open('ran', 'w') for hour in hour])",
    "I((lambda: open('ran', 'w'))())",
    "hour.tofile('ran')",
    "`hour`.__class__",
    "`open('ran', 'w')`",
    "hour\nopen('ran', 'w')",
    "I(9**9**9**9)",
]


@pytest.mark.parametrize("terms", HOSTILE)
def test_a_formula_in_an_option_runs_no_code(run, diary, terms):
    for option in ("--formula", "--transition", "--initial", "--clusters 2 --membership"):
        failed = run(f"{DIARY} --observed count {option} {shlex.quote('~ ' + terms)}", status=1)
        assert failed.err.count("error:") == 1
    assert not Path("ran").exists()


def test_a_formula_in_a_model_file_runs_no_code(run, diary):
    run(f"{DIARY} --formula 'count ~ I(hour)' --transition I(hour) --initial I(hour) -o m.json")
    before, *others = Path("m.json").read_text().split('"~ I(hour)"')
    assert len(others) == 3
    for terms in HOSTILE:
        for place in range(3):
            texts = [json.dumps(f"~ {terms}" if n == place else "~ I(hour)") for n in range(3)]
            Path("bad.json").write_text(before + "".join(map(str.__add__, texts, others)))
            assert "bad.json cannot be loaded" in run("decode bad.json diary.csv", status=1).err
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--formula 'count ~ habitta'", "did you mean 'habitat'?"),
        ("--formula 'count ~ log(habitat)'", "line 2: column 'habitat' has"),
        ("--formula 'count ~ count'", "cannot also explain itself"),
        ("--formula 'count:shape ~ hour'", "a parameter (rates)"),
        ("--formula 'count ~ hour' --formula 'rate ~ site'", "the rates of 'count' twice"),
        ("--observed count:autoregressive --formula '~ hour'", "takes no --formula"),
        ("--observed count --transition 'state ~ hour'", "start the formula with ~"),
        ("--observed count --transition hour --covariate hour", "leave out --covariate"),
        ("--observed count --membership hour", "--clusters N"),
        ("--observed count --switching mean", "it needs autoregressive"),
        ("--observed count --final 0,last", "--final is '0,last'"),
        ("--observed count --coefficients diary.csv", "would replace"),
        ("--observed count --coefficients m.json -o m.json", "would replace"),
    ],
)
def test_mistakes(run, diary, options, message):
    assert message in run(f"{DIARY} {options}", status=1).err
