"""The report holds the figures that apply, and nothing that a user's text could turn into code."""

import base64
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia import plot

HOSTILE = '<script>document.title="x"</script>'
STICKY = [[0.9, 0.1], [0.2, 0.8]]
TAGS = {
    "html",
    "meta",
    "title",
    "style",
    "main",
    "h1",
    "h2",
    "p",
    "br",
    "ul",
    "li",
    "strong",
    "img",
    "div",
}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.images, self.text = set(), {}, ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            kind, _, content = dict(attributes)["src"].partition(",")
            assert kind == "data:image/svg+xml;base64"
            self.images[dict(attributes)["alt"]] = ElementTree.fromstring(base64.b64decode(content))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    model = mk.HMM([0.5, 0.5], STICKY, mk.Gaussian([0, 5], [1, 1]), ["<b>&$a$", "低\x00"])
    data = pd.Series(model.sample(80, rng=0)[0], name='"><i>')
    path, found = tmp_path_factory.mktemp("report") / "a.html", mk.select(data, mk.Gaussian, [1, 2])
    times = pd.date_range("2020", periods=80)
    plot.report(mk.baum_welch(model, data), data, path, selection=found, times=times, title=HOSTILE)
    return path


def test_it_is_whole_and_escaped(written):
    page = Page(written.read_text("utf-8"))
    assert page.tags <= TAGS | {"table", "thead", "tbody", "tr", "th", "td"}
    assert page.text.count(HOSTILE) == 2
    assert "<b>&$a$" in page.text
    assert len(page.images) == 8
    assert "<b>&$a$" in page.images['The series by state: "><i>'].itertext()
    assert [*written.parent.iterdir()] == [written]


def test_a_browser_finds_no_script_in_it(written, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    done = subprocess.run([*command, written.as_uri()], capture_output=True, check=True, timeout=60)
    page = Page(done.stdout.decode())
    assert page.text.count(HOSTILE) == 2
    assert not page.tags & {"script", "b", "i"}
    assert len(page.images) == 8


def test_symbols_in_several_sequences_have_no_residuals(tmp_path):
    data = mk.Sequences({"<u>": "aabbbaab", "<s>": "bbbaaaab"})
    model = mk.HMM([0.5, 0.5], STICKY, mk.Categorical(STICKY, "ab"))
    plot.report(mk.baum_welch(model, data, max_iter=1), data, path := tmp_path / "a.html")
    page = Page(path.read_text("utf-8"))
    assert "rows of sequence <s>" in page.text
    assert "Forecast: symbol" in page.images
    assert "Checks" not in page.text


def test_mixed_columns_with_covariates(tmp_path):
    moves = mk.LogitTransition([[0, -2], [-2, 0]], np.zeros((2, 2, 1)), covariates=["z"])
    parts = {"size": mk.Gaussian([0, 5], [1, 1]), "kind": mk.Categorical(STICKY, "ab")}
    model, z = mk.HMM([0.5, 0.5], moves, mk.Independent(parts)), np.linspace(0, 1, 90)
    rows = model.sample(90, covariates={"z": z}, rng=0)[0]
    frame = pd.DataFrame({"z": z, "size": rows[:, 0].astype(float), "kind": rows[:, 1]})
    data = mk.Sequences.from_frame(frame, ["size", "kind"], covariates="z")
    plot.report(mk.baum_welch(model, data, max_iter=1), data, path := tmp_path / "a.html")
    page = Page(path.read_text("utf-8"))
    assert {"Fitted distributions: size", "Fitted distributions: kind"} <= page.images.keys()
    assert "averaged over the data" in page.text
    assert "Forecast" not in page.text


def test_a_failure_leaves_the_old_file(tmp_path):
    (path := tmp_path / "a.html").write_text("old")
    fit = mk.fit(np.arange(9.0), mk.Gaussian, 1)
    with pytest.raises(ValueError, match="give a number"):
        plot.report(fit, ["a", "b"], path)
    with pytest.raises(ValueError, match="fit is a HMM"):
        plot.report(fit.model, np.arange(9.0), path)
    assert path.read_text() == "old"


def text_of(fit, data, tmp_path):
    plot.report(fit, data, path := tmp_path / "a.html")
    return Page(path.read_text("utf-8")).text


def test_it_opens_with_words_and_gives_correlations(tmp_path):
    covariances = [[[4, 1.2], [1.2, 1]], [[1, 0], [0, 25]]]
    emission = mk.Gaussian([[0, 0], [20, 0]], covariances=covariances)
    model = mk.HMM([0.5, 0.5], STICKY, emission, ["calm", "wild"], columns=["a", "b"])
    rows, states = model.sample(600, rng=0)
    text = text_of(mk.baum_welch(model, rows), rows, tmp_path)
    calm, run = rows[states == 0], np.argmax(states[::-1] != states[-1])
    assert f"calm: low a, {calm[:, 0].mean():z.1f} ± {calm[:, 0].std():.1f}; steady b" in text
    assert f"end in {model.states[states[-1]]}, with probability over 99%" in text
    assert f"has lasted {run} row" in text
    assert "found nothing" in text
    assert "covariance" not in text
    found = re.search(r"correlations: a, b(\S+)\n(\S+) to (0\.\d\d)", text).groups()
    fisher = np.arctanh(np.corrcoef(calm.T)[0, 1]) + np.array([0, -1.96, 1.96]) / len(calm) ** 0.5
    assert [*map(float, found)] == pytest.approx(np.tanh(fisher), abs=0.015)


def test_a_wrong_model_is_doubted(tmp_path):
    noise = np.random.default_rng(0).standard_t(2, 1501)
    rows = noise[1:] + noise[:-1]
    text = text_of(mk.fit(rows, mk.Gaussian, 1), rows, tmp_path)
    assert "heavier tails" in text
    assert "depend on the row before" in text


def test_many_sequences_stand_side_by_side(tmp_path):
    model = mk.HMM([0.5, 0.5], STICKY, mk.Categorical([[0.99, 0.01], [0.01, 0.99]], "ab"))
    data = mk.Sequences(["bbb", "aaab", "aaa", "aaa"] * 250)
    image = plot.sequences(model, data).images[0].get_array()
    assert (
        image.filled(9).tolist() == [[0, 0, 0, 1]] * 50 + [[0, 0, 0, 9]] * 100 + [[1, 1, 1, 9]] * 50
    )
    text = text_of(mk.baum_welch(model, data, max_iter=1), data, tmp_path)
    assert "Each line is a sequence" in text
    assert re.search("1,000 sequences are 5[01]% in state", text)


def test_formulas_get_tables_and_figures(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600), "pen": rng.choice(["<u>", "b", "c"], 600)})
    moves = mk.LogitTransition([[0, -2], [-1, 0]], [[[0], [1]], [[0], [0]]], ["x"])
    chain = mk.HMM([1, 0], moves, mk.Poisson([2, 20]))
    frame["y"] = chain.sample(600, covariates=frame[["x"]], rng=rng)[0]
    data = mk.Sequences.from_frame(frame, "y", covariates=["x", "pen"])
    family = mk.Poisson.family(rates="~ x + re(pen)")
    fit = mk.fit(data, family, 2, transition=mk.LogitTransition.family("~ x + pen"))
    plot.report(fit, data, path := tmp_path / "a.html")
    page = Page(path.read_text("utf-8"))
    titles = "Rates", "Probability of the move", "Stationary probability"
    assert {f"{a} against {b}" for a in titles for b in ("x", "pen")} <= page.images.keys()
    assert "u" not in page.tags
    assert "log(rates) ~ x + re(pen)" in page.text
    slope = fit.model.transition.coefficients[0, 1, 0]
    error = fit.standard_errors()["transition.coefficients"][0, 1, 0]
    cell = re.search(r"<td>x</td><td>(\S+)\n(\S+) to (\S+?)</td>", path.read_text("utf-8"))
    expected = slope + np.array([0, -1.96, 1.96]) * error
    assert [*map(float, cell.groups())] == pytest.approx(expected, abs=0.02)
    for name, term in fit.smooth_terms.items():
        assert f"{name}{term.degrees_of_freedom:z.1f} of 3{term.variance**0.5:.2g}" in page.text
    assert "rates coefficients: re(pen)" not in page.text


def test_clusters_are_counted_and_kept_together(tmp_path):
    rates, rng = ([1, 20], [60, 120]), np.random.default_rng(0)
    parts = [mk.HMM([0.5, 0.5], STICKY, mk.Poisson(own)) for own in rates]
    data = mk.Sequences([parts[int(n % 4 == 0)].sample(12, rng=rng)[0] for n in range(40)])
    fit = mk.baum_welch(mk.mix(parts), data)
    ax = plot.sequences(fit, data)
    assert (ax.images[0].get_array()[:, 0] // 2).tolist() == [0] * 30 + [1] * 10
    assert [text.get_text() for text in ax.texts] == ["cluster 0", "cluster 1"]
    text = text_of(fit, data, tmp_path)
    assert "cluster 075.0%30over 99%cluster 125.0%10" in text
    assert "cluster 1, state 0: " in text
    assert text.count("to cluster 1, state 0") == 1


def test_ends_and_ties(tmp_path):
    emission = mk.Tied(mk.Poisson([1, 30]), [0, 1, 0])
    moves = [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 0.5]]
    model = mk.HMM([1, 0, 0], moves, emission, final=[0, 0, 0.5], groups=["off", "on", "off"])
    data = mk.Sequences([[1, 30, 30, 2, 0, 1, 1]] * 3)
    fit = mk.baum_welch(model, data)
    text = text_of(fit, data, tmp_path)
    assert re.search(r"to the end.*from state 2000\.750\n.*0\.250", text, re.DOTALL)
    assert re.search(r"rates(1\.0+\n\S+ to \S+?)30\.0\n\S+ to \S+?\1", text)
    assert "off71.4%0, 2" in text
    assert "Forecast" not in text
    assert {"end", "0.25"} <= {text.get_text() for text in plot.transitions(fit).texts}


def test_symbols_that_depend_on_the_last(tmp_path, ax):
    table = [[[0.1, 0.9], [0.7, 0.3]]]
    model = mk.HMM([1], [[1]], mk.ConditionalCategorical(table))
    rows = np.append(model.sample(200, rng=0)[0], 0)
    outline = plot.forecast(model, rows, 2, ax=ax).collections[0].get_paths()[0].vertices
    assert np.unique(outline[:, 1]) == pytest.approx([0, 0.1, 0.64], abs=0.02)
    text = text_of(mk.baum_welch(model, rows), rows, tmp_path)
    assert "probabilities: 1 after 0" in text
    assert "left out" not in text


def test_a_switching_mean_has_densities(tmp_path, ax):
    model = mk.HMM([0.5, 0.5], STICKY, mk.SwitchingMean([0, 8], [0.4, 0.4], 1))
    rows, states = model.sample(150, rng=0)
    x, y = plot.densities(model, rows, ax=ax).lines[1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(states.mean(), abs=0.02)
    assert "left out" not in text_of(mk.baum_welch(model, rows, max_iter=5), rows, tmp_path)


def test_continuous_time_has_rates_and_mean_stays(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.arange(120).repeat(2), "state": ["well", "dead"] * 120})
    frame["sex"] = np.where(frame["id"] < 80, "f", "m")
    frame["t"] = (frame["state"] == "dead") * rng.exponential(np.where(frame["id"] < 80, 8, 4))
    data = mk.Sequences.from_frame(frame, "state", by="id", time="t", covariates="sex")
    jumps = mk.ContinuousTransition.family("~ sex", exact=["dead"])
    family = mk.Observed(["well", "dead"])
    fit = mk.fit(data, family, 2, transition=jumps)
    text = text_of(fit, data, tmp_path)
    mean = frame.query("sex == 'f' and state == 'dead'")["t"].mean()
    assert f"A stay lasts {mean:.3g} units of time on average" in text
    assert "mean stay, in units of time, at sex = f" in text
    assert "for ever" in text
    assert "hazard ratio" in text
    assert "left out" not in text


def test_a_semi_markov_chain_has_mean_stays(tmp_path):
    stays = mk.SemiMarkov([[0, 1], [1, 0]], mk.Poisson([10, 5]))
    model = mk.HMM([0.5, 0.5], stays, mk.Poisson([1, 20]))
    rows = model.sample(300, rng=0)[0]
    fit = mk.baum_welch(model, rows)
    text = text_of(fit, rows, tmp_path)
    assert f"A stay lasts {1 + fit.model.transition.durations.rates[0]:.3g} rows" in text
    assert "Where the chain goes when a stay ends" in text
    assert "left out" not in text
