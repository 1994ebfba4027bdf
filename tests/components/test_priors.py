"""Priors on one parameter, against SciPy."""

import numpy as np
import pytest
from scipy import stats

import markovia as mk
from markovia.components import priors
from markovia.components.prior_parsing import parse_priors

CHAIN = [0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]]
SCALE = np.array([[2.0, 0.5], [0.5, 1.0]])
POISSON = mk.HMM(*CHAIN, mk.Poisson([0.4, 0.7]))
FULL = mk.HMM(*CHAIN, mk.Gaussian([[0.0, 1], [2, 3]], covariances=[SCALE / 2, np.eye(2)]))

CASES = [
    *[
        (POISSON, "emission.rates", frozen)
        for frozen in (
            stats.gamma([2, 3], scale=4),
            stats.gamma(2, loc=0.1),
            stats.expon(scale=2),
            stats.invgamma(5, scale=2),
            stats.beta(2, b=3),
            stats.uniform(0.1, 3),
            stats.lognorm(0.5, scale=2),
            stats.halfnorm(scale=2),
            stats.halfcauchy(scale=2),
            stats.truncnorm(-1, 3, loc=1),
            stats.weibull_min(2),
        )
    ],
    *[
        (FULL, "emission.means", frozen)
        for frozen in (
            stats.norm([0, 1], 2),
            stats.t(3, 1, 2),
            stats.cauchy(),
            stats.laplace(1),
            stats.logistic(),
            stats.multivariate_normal([1, 2], SCALE),
        )
    ],
    (FULL, "emission.covariances", stats.invwishart(9, SCALE)),
    (FULL, "emission.covariances", stats.wishart(4, SCALE)),
    (FULL, "transition", stats.dirichlet([0.3, 2])),
]


@pytest.mark.parametrize(("model", "name", "frozen"), CASES)
def test_density_and_draws_are_scipys(model, name, frozen):
    prior, values = parse_priors({name: frozen}, model)[name], model._parameters()[name].values
    expected = [frozen.logpdf(c) for c in values] if prior.cell_axes else frozen.logpdf(values)
    np.testing.assert_allclose(prior.log_densities(values), expected, 1e-10)

    rng = np.random.default_rng(0)
    ours = np.array([prior.draw(rng, values)[-1] for _ in range(300)]).reshape(300, -1)
    size = 3000 if prior.cell_axes else (3000, *values.shape)
    theirs = frozen.rvs(size=size, random_state=rng).reshape(3000, -1)[:, -ours.shape[1] :]
    assert stats.ks_2samp(ours, theirs).pvalue.min() > 1e-3


def test_a_list_of_one_kind_keeps_its_hyperparameters():
    given = {"transition": [stats.dirichlet([5, 1]), stats.dirichlet([2, 3])]}
    prior = parse_priors(given, POISSON)["transition"]
    assert isinstance(prior, priors.Dirichlet)
    assert prior.concentrations.tolist() == [[5, 1], [2, 3]]


def test_a_list_may_mix_kinds_and_leave_gaps():
    joint, single = stats.multivariate_normal([1, 2], SCALE), stats.t(3)
    prior = parse_priors({"emission.means": [joint, [None, single]]}, FULL)["emission.means"]
    means = FULL.emission.means
    assert prior.log_density(means) == pytest.approx(joint.logpdf(means[0]) + single.logpdf(3))
    assert (prior.draw(np.random.default_rng(0), means) == means).tolist() == [[0, 0], [1, 0]]


def test_a_dirichlet_leaves_forbidden_moves_alone():
    model = mk.HMM([1, 0, 0], [[0.5, 0.5, 0], [0, 0.2, 0.8], [0, 0, 1]], mk.Poisson([1, 2, 3]))
    prior = parse_priors({"transition": stats.dirichlet([2, 3, 4])}, model)["transition"]
    expected = stats.beta(2, 3).logpdf(0.5) + stats.beta(3, 4).logpdf(0.2)
    assert prior.log_density(model.transition) == pytest.approx(expected)
    drawn = prior.draw(np.random.default_rng(0), model.transition)
    assert ((drawn > 0) == (model.transition > 0)).all()
    np.testing.assert_allclose(drawn.sum(1), 1)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (stats.gamma(2), "give a dict"),
        ({"rates": stats.gamma(2)}, "choose from 'initial', 'transition', 'emission.rates'"),
        ({"emission.rates": stats.gamma}, "with its arguments"),
        ({"emission.rates": stats.poisson(2)}, "continuous"),
        ({"emission.rates": 2}, "is 2"),
        ({"emission.rates": stats.gamma(-1)}, "does not allow"),
        ({"emission.rates": stats.norm()}, "never negative"),
        ({"emission.rates": stats.dirichlet([1, 1])}, "never negative"),
        ({"emission.rates": stats.gamma([1, 2, 3])}, r"broadcasts to \(2,\)"),
        ({"emission.rates": [stats.gamma(2)]}, "list of 1"),
        ({"transition": stats.beta(2, 2)}, "use dirichlet"),
        ({"transition": [None, stats.dirichlet([1, 1, 1])]}, r"\['transition'\]\[1\].*\(3,\)"),
    ],
)
def test_refusals(prior, message):
    with pytest.raises(ValueError, match=message):
        parse_priors(prior, POISSON)
