import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia.learning import each

MOVES = [[0.95, 0.05], [0.1, 0.9]]


def many(emission, count=40):
    model = mk.HMM([0.5, 0.5], MOVES, emission)
    return {f"s{n}": model.sample(150 + 3 * n, rng=n)[0] for n in range(count)}


@pytest.fixture
def slow(monkeypatch):
    """The sequences that took the full search."""
    keys, fit = [], each.Refits.fit
    monkeypatch.setattr(each.Refits, "fit", lambda *a: keys.append(a[1].keys[0]) or fit(*a))
    return keys


@pytest.mark.parametrize(
    ("emission", "options"),
    [
        (mk.Gaussian([0, 3], [1, 2]), {}),
        (mk.Gaussian([0, 0], [1, 16]), {"stationary": False, "pseudocount": 0}),
        (mk.Gaussian([0, 3], [2, 1]), {"stationary": False, "pseudocount": 2}),
        (mk.Poisson([9, 2]), {"order_by": mk.HMM([1, 0], MOVES, mk.Poisson([9, 2]), ["hi", "lo"])}),
    ],
)
def test_the_search_in_batches_gives_what_fit_does(emission, options, slow):
    series, family = many(emission), type(emission)
    if family is mk.Gaussian:
        series["s3"] *= 1e-6
        series["s6"][10:20] = np.nan
    fits = mk.fit_each(mk.Sequences(series), family, 2, **options)
    assert list(fits) == list(series)
    assert not slow
    for key in list(series)[::3]:
        found, expected = fits[key], mk.fit(series[key], family, 2, **options)
        assert found.log_likelihood == pytest.approx(found.model.log_likelihood(series[key]))
        assert found.bic == pytest.approx(expected.bic, abs=0.01)
        assert (found.converged, found.stationary) == (True, expected.stationary)
        assert found.model.states == expected.model.states
        assert_allclose(found.model.transition, expected.model.transition, atol=2e-3)
        assert_allclose(found.model.emission.mean(), expected.model.emission.mean(), atol=0.01)
    assert_allclose(*(f.standard_errors()["transition"] for f in (found, expected)), 0.01)


def test_doubtful_and_hopeless_sequences_leave_the_others_alone(slow):
    series = many(mk.Gaussian([0, 3], [1, 2]))
    series["s1"][70], series["s2"][:], series["s4"] = 1e6, np.nan, np.ones(1)
    with pytest.warns(mk.FitWarning) as caught:
        fits = mk.fit_each(mk.Sequences(series), mk.Gaussian, 2)
    assert slow == ["s1", "s2", "s4"]
    assert series.keys() - fits.keys() == {"s2", "s4"}
    first, _, last = (str(warning.message) for warning in caught)
    assert first.startswith("sequence 's2' is left out: every value of the data is missing")
    assert last.startswith("sequence 's1': the value 1e+06 at row 70")
    assert fits["s1"].model.emission.means.max() < 4
    with pytest.raises(ValueError, match="n_states is 0"):
        mk.fit_each(mk.Sequences(series), mk.Gaussian, 0)


def test_known_states_follow_the_rows_of_a_frame():
    frame = pd.DataFrame({"id": list("abababab"), "t": range(8), "n": [1, 20, 2, 22, 9, 4, 8, 6]})
    frame = frame.assign(state=list("xxxxyyyy"))[::-1]
    data = mk.Sequences.from_frame(frame, "n", "id", "t")
    fits = mk.fit_each(data, mk.Poisson, known_states=frame["state"], pseudocount=0)
    assert_allclose(fits["a"].model.emission.rates, [1.5, 8.5])
    assert_allclose(fits["b"].model.emission.rates, [21, 5])
