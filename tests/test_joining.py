"""Models in a row and side by side, and states that share an emission."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import markovia as mk


def phone(*means):
    emission = mk.Gaussian(means, variances=[1, 1])
    return mk.HMM([0.9, 0.1], [[0.6, 0.3], [0, 0.7]], emission, final=[0.1, 0.3])


def test_a_row_of_models_sums_over_all_divisions_of_the_rows():
    a, b, x = phone(0, 1), phone(3, 5), np.random.default_rng(0).normal(2, 2, 7)
    cuts = [*itertools.combinations(range(1, 7), 2)]
    pieces = [[*zip((a, b, a), np.split(x, cut), strict=True)] for cut in cuts]
    joined = mk.concatenate([a, b, a])
    total = logsumexp([sum(m.log_likelihood(own) for m, own in each) for each in pieces])
    assert_allclose(joined.log_likelihood(x), total)
    best = np.argmax([sum(m.viterbi(own).log_probability for m, own in each) for each in pieces])
    assert_array_equal(joined.viterbi(x).groups, np.searchsorted(cuts[best], range(7), "right"))


def test_a_mixture_weighs_its_models():
    a, b, rng = phone(0, 1), phone(1, 2), np.random.default_rng(1)
    data = mk.Sequences([rng.normal(1, 1, n) for n in (1, 4, 9)])
    logs = np.column_stack([m.log_likelihoods(data) for m in (a, b)]) + np.log([0.3, 0.7])
    mixture = mk.mix([a, b], [0.3, 0.7])
    assert_allclose(mixture.log_likelihoods(data), logsumexp(logs, 1))
    assert_allclose(mixture.cluster_probabilities(data), softmax(logs, 1))


def test_words_learn_their_shared_phones_together(tmp_path):
    def vocabulary(a, b, c):
        return {"ab": mk.concatenate([a, b]), "cb": mk.concatenate([c, b])}

    rng = np.random.default_rng(2)
    truth, spoken = vocabulary(phone(0, 3), phone(6, 9), phone(-6, -3)), ["ab", "cb"] * 150
    rows = mk.Sequences([truth[word].sample(12, rng=rng)[0] for word in spoken])
    start = mk.mix(vocabulary(phone(1, 2), phone(5, 8), phone(-4, -2)))
    fit = mk.baum_welch(start, rows, known_states=[[word] * 12 for word in spoken])
    assert_allclose(fit.model.emission.means.ravel(), [0, 3, 6, 9, -6, -3], atol=0.2)
    mk.save(fit.model, tmp_path / "words.json")
    heard = mk.load(tmp_path / "words.json").cluster_probabilities(rows).argmax(1)
    assert np.mean(np.array(fit.model.group_names)[heard] == spoken) > 0.99


@pytest.mark.parametrize(
    "inner",
    [
        mk.Poisson([1, 4]),
        mk.Gaussian([1, 4], variances=[1, 2]),
        mk.Categorical(np.eye(2, 30) * 0.7 + 0.01),
    ],
)
def test_tied_states_pool_their_posteriors(inner):
    rng, of_state = np.random.default_rng(3), [1, 0, 1]
    model = mk.HMM([0.2, 0.3, 0.5], rng.dirichlet(np.ones(3), 3), mk.Tied(inner, of_state))
    x = model.sample(300, rng=rng)[0]
    assert_allclose(model.emission.log_density(x), inner.log_density(x)[:, of_state])
    pooled = model.smooth(x) @ np.eye(2)[of_state]
    expected = inner.updated(inner.statistics(x, None, pooled))
    fit = mk.baum_welch(model, x, max_iter=1)
    assert_allclose(fit.model.emission.emission.log_density(x), expected.log_density(x))
    assert fit.n_parameters == 2 + 6 + inner.n_parameters


def test_models_that_cannot_end_cannot_be_joined():
    with pytest.raises(ValueError, match="model 1 has no probabilities of ending"):
        mk.concatenate([phone(0, 1), mk.HMM([1], [[1]], mk.Gaussian([0], variances=[1]))])
