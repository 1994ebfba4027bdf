"""Figures and the report, for a posterior."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia import plot
from markovia.learning.bayes.posterior import Posterior
from tests.learning.bayes.test_posterior import CHAIN, around
from tests.plot.test_report import HOSTILE, Page

MODEL = mk.HMM(*CHAIN, mk.Poisson([2, 9]), [HOSTILE, "busy"])
X = MODEL.sample(80, rng=0)[0]


def test_traces_show_the_entry_that_mixes_worst():
    draws = dict(around(MODEL, (3, 50)).draws)
    draws["emission.rates"] = draws["emission.rates"] + np.outer(np.arange(50), [0, 1])
    posterior = Posterior(MODEL, draws)
    ax = plot.traces(posterior)
    assert ax.get_title("left").startswith("emission.rates[busy]\nR-hat")
    assert_allclose([line.get_ydata() for line in ax.lines], draws["emission.rates"][..., 1])
    assert plot.traces(posterior, "initial").get_title("left").startswith("initial[")
    with pytest.raises(ValueError, match="parameter is 'rates'; choose from"):
        plot.traces(posterior, "rates")


def test_the_fan_is_that_of_the_mixture():
    posterior = around(MODEL, spread=1.0)
    assert_allclose(
        plot.forecast(posterior, X, 3).lines[-1].get_ydata()[1:-1], posterior.forecast(X, 3).mean
    )


@pytest.mark.parametrize("numbers", [None, 1 + (np.arange(40).reshape(2, 20) % 5 > 0)])
def test_the_report_has_credible_intervals_and_traces(tmp_path, numbers):
    posterior = around(MODEL, (2, 20), n_states=numbers)
    plot.report(posterior, X, tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    low, high = posterior.interval(lambda model: model.emission.rates[1])
    assert f"{low:.1f} to {high:.1f}" in page.text
    assert "The chains disagree about" in page.text
    assert ("80.0%" in page.text) == (numbers is not None)
    assert sum(name.startswith("Draws of") for name in page.images) == 4
    assert "script" not in page.tags
