import numpy as np
import pytest
from scipy import stats

import markovia as mk

MODEL = mk.HMM([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], mk.Poisson([2, 9]))


def test_each_sequence_is_scored_by_the_fit_to_the_others():
    parts, weights = [MODEL.sample(60, rng=n)[0] for n in range(3)], np.array([1, 2, 3])
    found = mk.select(mk.Sequences(parts, weights=weights), mk.Poisson, [1, 2], criterion="cv")
    rates = (weights @ np.mean(parts, 1) - weights * np.mean(parts, 1)) / (6 - weights)
    expected = weights @ stats.poisson.logpmf(parts, rates[:, None]).sum(1)
    assert found.held_out[1] == pytest.approx(expected)
    assert found.best is found.fits[2]
    assert found.table[1]["held_out"] == found.held_out[2]
    assert "held out" in repr(found)


def test_one_sequence_is_scored_forward_in_time():
    x = MODEL.sample(400, rng=0)[0]
    found = mk.select(x, mk.Poisson, [1, 2], criterion="cv", folds=2)
    expected = sum(stats.poisson.logpmf(x[n : n + 100], x[:n].mean()).sum() for n in (200, 300))
    assert found.held_out[1] == pytest.approx(expected)
    assert found.best.model.n_states == 2


def test_a_symbol_that_only_one_fold_has_can_be_scored():
    data = mk.Sequences(["aaabbbaaabbb", "aaaabbbbaabb", "bbbaaacaaabb"])
    found = mk.select(data, n_states=[1, 2], criterion="cv")
    assert np.isfinite([*found.held_out.values()]).all()
    with pytest.raises(ValueError, match="folds is 1"):
        mk.select(data, criterion="cv", folds=1)
