"""The jobs that predict each row, against a plain recursion in logarithms."""

import numpy as np
import pytest
from scipy.special import logsumexp

from markovia.engine.records import Job
from markovia.functional.trellis import Trellis


def plain(starts, transitions, densities, lengths):
    predictions, scores, firsts = [], [], np.cumsum([0, *lengths]).tolist()
    belief = np.zeros(densities.shape[1])
    for t, density in enumerate(densities):
        matrix = transitions[t] if transitions.ndim == 3 else transitions
        ahead = starts if t in firsts else logsumexp(belief[:, None] + matrix, 0)
        predictions.append(np.exp(ahead - logsumexp(ahead)))
        scores.append(logsumexp(ahead + density))
        belief = ahead + density - scores[-1]
    return np.array(predictions), np.array(scores)


@pytest.mark.parametrize("lengths", [[1], [3, 1, 40, 2], [1500]])
@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize(("states", "spread"), [(1, 1), (3, 1), (5, 400)])
def test_weights_of_any_size(lengths, varies, states, spread):
    rng, rows = np.random.default_rng(0), sum(lengths)
    starts = rng.normal(size=states)
    transitions = spread * rng.normal(size=(rows,) * varies + (states, states))
    densities = spread * rng.normal(size=(rows, states))
    predictions, scores = plain(starts, transitions, densities, lengths)
    trellis = Trellis(starts, transitions, densities, lengths)
    found = trellis.answer(Job.PREDICT).rows
    np.testing.assert_allclose(found, predictions, rtol=1e-8, atol=1e-300)
    np.testing.assert_allclose(trellis.answer(Job.ROW_SCORE).rows[:, 0], scores, atol=1e-9)
