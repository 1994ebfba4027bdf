"""`markovia fit` reaches the published fits, and refuses mistakes in one line."""

from pathlib import Path

import numpy as np
import pytest

import markovia as mk

QUAKES = "fit examples/earthquakes.csv --observed count:poisson"
TEXTBOOK = "--no-stationary --pseudocount 0"


def test_earthquakes(run):
    found = run(f"{QUAKES} --states 3 {TEXTBOOK} --json -o model.json")
    assert found.json["log_likelihood"] == pytest.approx(-328.52748, abs=1e-5)
    assert (found.json["n_states"], found.json["converged"], found.err) == (3, True, "")
    assert found.json["model"]["columns"] == ["count"]
    assert mk.load("model.json").emission.rates == pytest.approx([13.134, 19.713, 29.71], abs=1e-3)


def test_a_messy_file_gives_the_same_model(run):
    rows = Path("examples/earthquakes.csv").read_text().replace(",", ";").splitlines()[:0:-1]
    Path("messy.csv").write_text("\r\n".join(["Séismes", "", "Year; COUNT", *rows]), "utf-16")
    messy = QUAKES.replace("examples/earthquakes", "messy")
    options = "-k 2 --time year --json"
    assert run(f"{messy} {options}").json == run(f"{QUAKES} {options}").json
    assert "runs backwards" in run(f"{messy} -k 1").err


def test_range_of_states(run):
    found = run(f"{QUAKES} --states 1-3 --criterion aic {TEXTBOOK} --json").json
    scores = [row["log_likelihood"] for row in found["selection"]]
    assert scores == pytest.approx([-391.9189, -341.8787, -328.5275], abs=1e-4)
    assert found["n_states"] == 3


def test_the_default_family_is_told(run):
    found = run(f"fit examples/nile.csv --time year -k 2 {TEXTBOOK} --json")
    assert found.json["log_likelihood"] == pytest.approx(-629.80446, abs=1e-4)
    assert "'volume' holds numbers, so its family is gaussian" in found.err


def test_warnings_are_notes(run):
    found = run("fit - --family poisson -k 3 --json", "n\n" + "1\n9\n" * 10)
    assert found.err.startswith("note: there are 3 states but only 2 distinct values")


def test_known_states_are_counted(run):
    rows = "id,word,tag\n007,NA,N\n007,run,V\n7,run,N\n7,run,V\n7,NA,N\n"
    run("fit - --by id --known-states tag --pseudocount 0 -o tags.json", rows)
    model = mk.load("tags.json")
    assert (model.states, model.emission.symbols) == (("N", "V"), ("NA", "run"))
    assert model.emission.probabilities == pytest.approx(np.array([[2 / 3, 1 / 3], [0, 1]]))
    assert run("score tags.json -", rows).column("id") == ["007", "7"]


def test_several_families_and_a_covariate(run, shared):
    speed = shared("data/speed.csv")
    options = "--observed rt corr --by series --covariate Pacc -k 2 --restarts 2 -o speed.json"
    found = run(f"fit {speed} {options} {TEXTBOOK} --json").json
    assert found["log_likelihood"] == pytest.approx(-247.89151, abs=1e-3)
    scored = run(f"score speed.json {speed} --json").json
    assert scored["log_likelihood"] == pytest.approx(found["log_likelihood"])

    ahead = run(f"forecast speed.json {speed} -n 2 --covariate Pacc=0.5")
    states = np.array([ahead.column(f"p_{k}", float) for k in range(2)]).T
    parts = mk.load("speed.json").emission
    assert ahead.column("rt_mean", float) == pytest.approx(states @ parts["rt"].means)
    assert ahead.column("corr_cor", float) == pytest.approx(
        states @ parts["corr"].probabilities[:, 0]
    )
    drawn = run("sample speed.json --covariate Pacc=0 --seed 0")
    assert set(drawn.column("corr")) == {"cor", "inc"}
    assert "add --covariate Pacc=NUMBER" in run("sample speed.json", status=1).err


@pytest.mark.parametrize(
    ("command", "stdin", "message"),
    [
        ("fit absent.csv", "", "absent.csv: No such file"),
        ("fit examples/geyser.csv", "", "--observed; examples/geyser.csv has 'waiting', 'dur"),
        ("fit examples/nile.csv --observed volume:poison", "", "did you mean 'poisson'?"),
        (f"{QUAKES} --states 5-2", "", "--states is '5-2'"),
        (f"{QUAKES} --states 500", "", "--states is 500, but the data have only 107 rows"),
        (f"{QUAKES} --covariance tied", "", "--covariance applies to none of these columns"),
        (f"{QUAKES} -o examples/../examples/earthquakes.csv", "", "would replace"),
        (f"{QUAKES} --covariate COUNT", "", "cannot also explain itself"),
        (f"{QUAKES} -o absent/model.json", "", "no folder absent"),
        ("fit - --family poisson --time t -k 1", "t,n\n2,1\n1,-3\n", "line 3 of standard input"),
        (
            "fit - --family poisson --time t",
            "t,n\n1,1\n1,3\n",
            "line 3: column 't' has '1'; an earlier",
        ),
        ("fit - --family poisson --by id", "id,n\na,1\n,3\n", "line 3: column 'id' has no value"),
        ("fit - --observed w0", "".join(f"w{n}\n" for n in range(40)), "never repeats"),
        ("fit - --family binomial -k 1", "n\n1\n", "add --trials N"),
        ("fit - --family regression -k 1", "n\n1\n", "name them with --regressor COL"),
        (f"{QUAKES} --report report.pdf", "", "name it .html"),
        ("decode examples/nile.csv model.json", "", "the model comes before the data"),
        ("decode examples/nile.csv examples/nile.csv", "", "is not a model file"),
    ],
)
def test_mistakes(run, command, stdin, message):
    found = run(command, stdin, status=1)
    assert message in found.err
    assert (found.out, found.err[:7], found.err.count("\n")) == ("", "error: ", 1)


def test_a_mistyped_option(run):
    found = run(f"{QUAKES} --stats 3", status=2)
    assert "--states" in found.err
    assert found.err.count("\n") == 1


def test_the_summary_has_scores_and_standard_errors(run):
    out = run("fit examples/earthquakes.csv --observed count:poisson --states 2").out
    assert "Log-likelihood -342.318" in out
    assert "std. error" in out


def test_the_report_calls_sequences_by_their_ids(run):
    rows = "id,n\n" + "north,1\nnorth,9\nnorth,8\n" * 5 + "south,0\nsouth,2\nsouth,9\n" * 5
    run("fit - --family poisson --by id -k 2 --report report.html", rows)
    assert "rows of sequence south" in Path("report.html").read_text("utf-8")


def test_each_autoregressive_column_has_its_own_lags(run):
    run(
        "fit examples/geyser.csv --observed waiting duration --family autoregressive -k 1 -o m.json"
    )
    waiting = np.loadtxt("examples/geyser.csv", delimiter=",", skiprows=1, usecols=0)
    slope = np.polyfit(waiting[:-1], waiting[1:], 1)[0]
    assert mk.load("m.json").emission["waiting"].coefficients[0, 0] == pytest.approx(slope)


def test_one_sequence_is_stationary_by_default(run):
    default, free = (run(f"{QUAKES} -k 3 --json {more}").json for more in ("", "--no-stationary"))
    assert (default["stationary"], free["stationary"]) == (True, False)
    assert default["log_likelihood"] == pytest.approx(-329.4603, abs=0.01)


def test_a_saved_model_is_a_start_and_a_guide_to_the_order(run):
    emission = mk.Poisson([28, 14])
    guess = mk.HMM(
        [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission, ["busy", "calm"], columns="count"
    )
    mk.save(guess, "guess.json")
    for options in (
        "--start",
        "--observed count:poisson --start",
        "--observed count:poisson --order-by",
    ):
        model = run(f"fit examples/earthquakes.csv {options} guess.json --json").json["model"]
        assert model["states"] == ["busy", "calm"]
        assert model["emission"]["parameters"]["rates"] == pytest.approx([26.1, 15.5], abs=0.1)
    refusal = run("fit examples/earthquakes.csv --start guess.json --lags 2", status=1)
    assert "leave out --lags" in refusal.err
    assert (
        "would replace"
        in run("fit examples/nile.csv --start guess.json -o guess.json", status=1).err
    )


def test_columns_of_student_t_are_joint(run):
    found = run(
        "fit examples/geyser.csv --observed waiting duration --family student-t -k 1 --json"
    )
    assert found.json["model"]["emission"]["family"] == "MultivariateT"


def test_human_dna_falls_into_tens_of_segments(run, shared):
    path = shared("data/human_chr17.fasta")
    assert "stays are taken to last about 1,000 bases" in run(f"fit {path} -k 2 -o dna.json").err
    assert 10 <= len(run(f"decode dna.json {path} --segments").column("state")) < 100
    rich = mk.load("dna.json").emission.probabilities[:, 1:3].sum(1)
    assert sorted(rich) == pytest.approx([0.51, 0.70], abs=0.01)


def test_only_dna_gets_long_stays_by_default(run):
    Path("protein.fasta").write_text(">p\n" + "MKVLAAGIWEQRHDEYF" * 5 + "\n")
    Path("dna.fasta").write_text(">d\n" + "ACGTTGCA" * 9 + "GGCGC" * 9 + "\n")
    assert "stays near 1,000 rows" in run("fit dna.fasta -k 1").out
    assert "stays near 50 rows" in run("fit protein.fasta -k 1 --stay 50").out
    for command in ("fit protein.fasta -k 1", "fit dna.fasta -k 1 --stay 0"):
        assert "stays" not in "".join(run(command))


def test_a_weight_counts_as_copies_of_its_sequence(run):
    a, b = [1, 0, 2, 9, 8], [7, 9, 1]
    lines = [*(f"a,2,{n}" for n in a), *(f"b,1,{n}" for n in b)]
    content = "\n".join(["id,w,n", *lines[::2], *lines[1::2]])
    found = run("fit - --by id --weights w --family poisson -k 1 -o m.json --json", content).json
    model = mk.load("m.json")
    assert model.emission.rates == pytest.approx([(2 * sum(a) + sum(b)) / 13], rel=1e-3)
    expected = pytest.approx(model.log_likelihood(mk.Sequences([a, a, b])))
    assert found["log_likelihood"] == expected
    assert run("score m.json - --weights w --json", content).json["log_likelihood"] == expected
    assert "line 10" in run("score m.json - --weights w", content + "\nb,3,4", status=1).err


def test_states_chosen_on_held_out_rows(run):
    found = run(f"{QUAKES} -k 1-2 --criterion cv --json --report a.html").json
    one, two = (row["held_out"] for row in found["selection"])
    assert (two > one, found["n_states"]) == (True, 2)
    assert "held-out rows wins" in Path("a.html").read_text("utf-8")
