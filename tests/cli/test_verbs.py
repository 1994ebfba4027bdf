"""The verbs that put a saved model to work."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import poisson

import markovia as mk

QUAKES = "quakes.json examples/earthquakes.csv"
PUBLISHED_PATH = (
    "11111333333222222221111222222222222222222233333333322222222222222222333222222222211111111111"
    "111111111111111"
)


def test_decode_gives_the_published_path(run, quakes):
    found = run(f"decode {QUAKES}")
    assert "".join(str(state + 1) for state in found.column("state", int)) == PUBLISHED_PATH
    assert found.column("year", int) == list(range(1900, 2007))
    likeliest = run(f"decode {QUAKES} --method smooth").column("state")
    differing = np.flatnonzero(np.array(likeliest) != found.column("state")) + 1900
    assert differing.tolist() == [1911, 1941, 1980]


def test_decode_keeps_the_files_rows_and_cells(run, quakes):
    rows = "id,t,count,state\n007,2,30,=1+1\n07,1,9,\n007,1,12,x\n"
    found = run("decode quakes.json - --by id --time t --method filter", rows)
    assert found.column("id") == ["007", "07", "007"]
    assert found.column("state") == ["'=1+1", "", "x"]
    (first, second), (alone,) = quakes.filter([12, 30]), quakes.filter([9])
    assert found.column("p_0", float) == pytest.approx([second[0], alone[0], first[0]])
    stays = run("decode quakes.json - --by id --time t --segments", rows.replace("30", "11"))
    assert stays.out == "id,start,end,rows,state\n007,1,2,2,0\n07,1,1,1,0\n"


def test_decode_keeps_columns_with_odd_names(run, quakes):
    found = run("decode quakes.json -", ",*,^a$,count,b,b\n0,x,y,13,1,2\n")
    assert found.out.splitlines()[1].startswith("0,x,y,13,1,2,0,")


def test_the_fits_order_is_remembered(run):
    rows = "id,t,n\na,4,9\nb,1,0\na,1,1\na,2,0\nb,2,8\n"
    fit = run("fit - --family poisson -k 2 --by id --time t --step 1 -o m.json --json", rows)
    scores = run("score m.json - --json", rows).json
    assert [row["rows"] for row in scores["rows"]] == [4, 2]
    assert scores["log_likelihood"] == pytest.approx(fit.json["log_likelihood"])
    assert run("forecast m.json - -n 1", rows).column("t") == ["5", "3"]
    assert "the rows are one sequence" in run("score m.json -", "n\n1\n").err


def test_a_failure_leaves_the_output_as_it_was(run, weather):
    Path("out.csv").write_text("earlier")
    found = run("decode weather.json - -o out.csv", "sky\ndry\nfog\n", status=1)
    assert "'fog' at line 3 of standard input" in found.err
    assert Path("out.csv").read_text() == "earlier"
    run("decode weather.json - -o out.csv", "sky\nvery wet\n")
    assert Path("out.csv").read_text().splitlines()[1].startswith("very wet,'=rainy,0.")


def test_forecast_gives_the_published_figures(run, quakes):
    found = run(f"forecast {QUAKES} --steps 3 --time year")
    assert found.column("year", int) == [2007, 2008, 2009]
    assert found.column("p_0", float) == pytest.approx([0.951, 0.909, 0.871], abs=1e-3)
    assert found.column("count_mean", float) == pytest.approx([13.679, 14.125, 14.521], abs=3e-3)
    uneven = "day,count\n4 Jan 2024,9\n5 Jan 2024,9\n8 Jan 2024,9\n"
    assert run("forecast quakes.json - -n 1 --time day", uneven).column("after") == ["8 Jan 2024"]


def test_a_long_autoregressive_forecast_has_a_mean_and_an_interval(run):
    emission = mk.Autoregressive([0, 2], [[0.5], [0.5]], variances=1)
    mk.save(model := mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], emission), "lags.json")
    found = run("forecast lags.json - --steps 30", "x\n1\n3\n")
    assert found.column("x_mean", float) == pytest.approx(model.forecast([1, 3], 30).mean)
    assert found.column("x_low", float)[-1] < 2 < found.column("x_high", float)[-1]


def test_a_column_of_another_name(run, quakes):
    assert "with --observed" in run("score quakes.json -", "n\n12\n", status=1).err
    run("score quakes.json - --observed n -o scores.json", "n\n12\n")
    scores = json.loads(Path("scores.json").read_text())
    assert scores["log_likelihood"] == pytest.approx(quakes.log_likelihood([12]))


def test_sample_is_the_librarys(run, quakes):
    found, (counts, states) = run("sample quakes.json -n 20 --seed 3"), quakes.sample(20, rng=3)
    assert found.column("count", int) == counts.tolist()
    assert found.column("state", int) == states.tolist()


def test_stream_filters_each_id(run, quakes):
    found = run("stream quakes.json --by id", "id;count\na;12\nb;30\n\na;NA\nb;28\na;20")
    a, b = quakes.filter([12, None, 20])[:, 2], quakes.filter([30, 28])[:, 2]
    assert found.column("p_2", float) == pytest.approx([a[0], b[0], a[1], b[1], a[2]])


def test_stream_answers_the_rows_before_a_bad_one(run, weather):
    found = run("stream weather.json", "very wet\nNA\ndry\nfog\ndry\n", status=1)
    expected = weather.filter(["very wet", "NA", "dry"])[:, 0]
    assert found.column("p_sunny", float) == pytest.approx(expected)
    assert "'fog' at line 4" in found.err


def test_stream_answers_before_the_next_row_comes(run, quakes):
    run("stream quakes.json", "1\n")  # compiles, so that the child finds it all cached
    command = [sys.executable, "-m", "markovia", "stream", "quakes.json", "--json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        for count, belief in zip([12, 30], quakes.filter([12, 30]), strict=True):
            child.stdin.write(b"%d\n" % count)
            child.stdin.flush()
            assert json.loads(child.stdout.readline())["p_0"] == pytest.approx(belief[0])
    assert child.returncode == 0


@pytest.mark.parametrize(
    "command",
    [
        f"decode {QUAKES}",
        f"score {QUAKES}",
        f"forecast {QUAKES}",
        "fit examples/nile.csv --time year",
    ],
)
def test_the_device_reaches_the_data(run, quakes, command, monkeypatch):
    def refuse(data, device):
        raise ValueError(f"there is no {device}")

    monkeypatch.setattr(mk.Sequences, "to", refuse)
    last = run(f"{command} --device cuda", status=1).err.splitlines()[-1]
    assert last == "error: there is no cuda"


def test_the_name_of_a_fasta_record_stays_text(run):
    fasta = ">=1+1\nACGTNacgt\n>b\nGGCC\n"
    run("fit - --states 1 -o bases.json", fasta)
    for verb in ("score", "decode", "decode --segments"):
        assert run(f"{verb} bases.json -", fasta).column("record")[0] == "'=1+1"


def test_simulated_futures_average_to_the_forecast_of_each_id(run, quakes):
    command, content = "forecast quakes.json - --by id -n 2", "id,count\na,10\nb,40\na,11\n"
    means = [*quakes.forecast([10, 11], 2).mean, *quakes.forecast([40], 2).mean]
    assert run(command, content).column("count_mean", float) == pytest.approx(means)
    drawn = run(f"{command} --simulate 2000 --seed 0", content)
    assert drawn.column("id")[:5] == [*"aabba"]
    assert drawn.column("future", int)[:5] == [1, 1, 1, 1, 2]
    counts = np.reshape(drawn.column("count", float), (2000, 4))
    assert counts.mean(0) == pytest.approx(means, abs=0.5)


def test_backtest_judges_rows_by_the_mean_of_the_window_before(run):
    counts = np.random.default_rng(0).poisson(np.linspace(5, 20, 30))
    content = "t,n\n" + "".join(f"{t},{counts[t]}\n" for t in reversed(range(30)))
    found = run("backtest - --family poisson --time t -k 1 --window 10 --json", content).json
    rows = found["rows"][::-1]
    rates = counts[:20].reshape(2, 10).mean(1).repeat(10)
    assert {(row["state"], row["n_mean"], row["p_0"]) for row in rows[:10]} == {(None,) * 3}
    assert [row["n_mean"] for row in rows[10:]] == pytest.approx(rates, rel=1e-3)
    assert found["log_likelihood"] == pytest.approx(poisson.logpmf(counts[10:], rates).sum(), 1e-3)


def test_a_forecast_of_mixed_columns_for_each_id(run):
    chances = np.array([[0.8, 0.2], [0.3, 0.7]])
    emission = mk.Independent({"sky": mk.Categorical(chances, "ab"), "n": mk.Poisson([1, 9])})
    mk.save(mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], emission), "m.json")
    found = run("forecast m.json - --by id -n 2", "id,sky,n\nx,a,0\ny,b,12\n")
    beliefs = np.array([found.column("p_0", float), found.column("p_1", float)]).T
    assert beliefs[::2, 0] == pytest.approx([0.9, 0.2], abs=1e-3)
    assert found.column("sky_b", float) == pytest.approx(beliefs @ chances[:, 1])
    assert found.column("n_mean", float) == pytest.approx(beliefs @ [1, 9])
    assert found.column("sky_likeliest") == [*"aabb"]
