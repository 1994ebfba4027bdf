"""From the same seed or the same start, the estimators give hmmlearn's numbers."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytest.importorskip("sklearn")
hmm = pytest.importorskip("hmmlearn.hmm")

from markovia import estimators  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:hmmlearn")

RNG = np.random.default_rng(0)
STATES = RNG.integers(0, 3, 60).repeat(6)
LENGTHS = [200, 1, 159]
NORMAL = 3.0 * STATES[:, None] + RNG.normal(size=(360, 3)) @ RNG.uniform(0.3, 1, (3, 3))
SHARES = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.6, 0.2, 0.1], [0.1, 0.1, 0.2, 0.6]])
DATA = {
    "CategoricalHMM": RNG.multinomial(1, SHARES[STATES]).argmax(1)[:, None],
    "MultinomialHMM": RNG.multinomial(8, SHARES[STATES]),
    "PoissonHMM": RNG.poisson(20 * SHARES[STATES, :2]),
    "GaussianHMM": NORMAL,
    "GMMHMM": NORMAL,
}
KINDS = ["spherical", "diag", "full", "tied"]
CHAIN = {"startprob_prior": np.arange(1, 4), "transmat_prior": 1 + 4 * np.eye(3)}
MEANS = {"means_prior": 1.5, "means_weight": 2.0}
CASES = [
    ("CategoricalHMM", {}),
    ("CategoricalHMM", {"emissionprob_prior": 1 + SHARES, **CHAIN}),
    ("CategoricalHMM", {"n_features": 6, "params": "te"}),
    ("MultinomialHMM", {}),
    ("MultinomialHMM", {"n_trials": 8, **CHAIN}),
    ("PoissonHMM", {}),
    ("PoissonHMM", {"lambdas_prior": 30.0, "lambdas_weight": 5.0, "params": "sl"}),
    ("GaussianHMM", {"params": "st"}),
    ("GaussianHMM", {"params": "m", "means_weight": np.arange(3.0)[:, None]}),
    ("GMMHMM", {"n_mix": 2, "params": "cw"}),
    ("GMMHMM", {"n_mix": 2, "params": "tm"}),
]
for kind in KINDS:
    plain, matrices = {"covariance_type": kind}, kind in ("full", "tied")
    scale = {"covars_prior": np.eye(3) if matrices else 2.0, "covars_weight": 5}
    CASES += [("GaussianHMM", plain), ("GaussianHMM", plain | MEANS | scale)]
    plain = plain | {"n_mix": 2}
    CASES += [("GMMHMM", plain), ("GMMHMM", plain | MEANS | scale | {"weights_prior": 3.0})]


def fitted_pair(name, options, x):
    options = {"n_components": 3, "random_state": 1, "n_iter": 4, "tol": -np.inf} | options
    return [getattr(module, name)(**options).fit(x, LENGTHS) for module in (estimators, hmm)]


def assert_same_fit(ours, theirs):
    assert_allclose(ours.monitor_.history, theirs.monitor_.history, rtol=1e-9)
    assert ours.n_features == theirs.n_features
    for name in ours._attributes.values():
        mine, peer = getattr(ours, name), getattr(theirs, name)
        assert mine.shape == peer.shape
        assert_allclose(mine, peer, rtol=1e-7, atol=1e-10, err_msg=name)


@pytest.mark.parametrize(("name", "options"), CASES)
def test_fit_and_inference(name, options):
    ours, theirs = fitted_pair(name, options, x := DATA[name])
    assert_same_fit(ours, theirs)
    score, posterior = theirs.score_samples(x, LENGTHS)
    assert ours.score(x, LENGTHS) == pytest.approx(score, rel=1e-9)
    assert_allclose(ours.score_samples(x, LENGTHS)[1], posterior, atol=1e-7)
    assert ours.decode(x, LENGTHS)[0] == pytest.approx(theirs.decode(x, LENGTHS)[0], rel=1e-9)
    assert_array_equal(ours.decode(x, LENGTHS, "map")[1], posterior.argmax(1))
    assert_allclose(
        ours.get_stationary_distribution(), theirs.get_stationary_distribution(), atol=1e-7
    )
    uncounted = 2 * (name == "GMMHMM")  # hmmlearn counts the weights of one state only
    assert ours.aic(x) == pytest.approx(theirs.aic(x) + 2 * uncounted)
    assert ours.bic(x) == pytest.approx(theirs.bic(x) + np.log(len(x)) * uncounted)


@pytest.mark.parametrize("name", ["GaussianHMM", "GMMHMM"])
@pytest.mark.parametrize("kind", KINDS)
def test_one_column(name, kind):
    options = {"covariance_type": kind} | MEANS | ({"n_mix": 2} if name == "GMMHMM" else {})
    assert_same_fit(*fitted_pair(name, options, NORMAL[:, :1]))


def test_the_prior_and_not_a_floor_bounds_a_constant_column():
    assert_same_fit(*fitted_pair("GaussianHMM", {}, np.c_[NORMAL.round(), np.ones(360)]))


@pytest.mark.parametrize("name", DATA)
def test_it_stops_where_hmmlearn_does(name):
    ours, theirs = fitted_pair(name, {"n_iter": 200, "tol": 0.1}, DATA[name])
    assert ours.monitor_.converged
    assert ours.monitor_.iter == theirs.monitor_.iter < 200
    assert_same_fit(ours, theirs)


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("currstate", [None, 2])
def test_a_seed_gives_the_same_sample(name, currstate):
    options = {"GMMHMM": {"n_mix": 2}, "GaussianHMM": {"covariance_type": "full"}}.get(name, {})
    ours, theirs = (m.sample(50, 7, currstate) for m in fitted_pair(name, options, DATA[name]))
    assert_array_equal(ours[1], theirs[1], strict=True)
    assert_allclose(ours[0], theirs[0], atol=1e-6, strict=True)


@pytest.mark.parametrize("name", DATA)
def test_the_constructors_match(name):
    def signature(module):
        found = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in found if p.name != "by"]  # our addition

    assert signature(estimators) == signature(hmm)


@pytest.mark.parametrize("name", DATA)
def test_samples_after_a_fit_follow_on_as_hmmlearns_do(name):
    options = {"n_trials": 8} if name == "MultinomialHMM" else {}
    ours, theirs = (
        getattr(module, name)(2, random_state=0, **options).fit(DATA[name])
        for module in (estimators, hmm)
    )
    for _ in range(3):
        assert_allclose(ours.sample(4)[0], theirs.sample(4)[0].reshape(4, -1), 1e-6)
    assert ours.get_params()["random_state"] == 0


def test_every_method_of_hmmlearn_that_a_subclass_could_replace_is_refused():
    peers = [getattr(hmm, name) for name in DATA]
    shared = set.intersection(*(set(dir(peer)) for peer in peers)) - set(
        dir(estimators.GaussianHMM)
    )
    for hook in shared - {"_check_sum_1"}:
        with pytest.raises(TypeError, match=f"Mine defines {hook}, which .* never call"):
            type("Mine", (estimators.GaussianHMM,), {hook: lambda self: None})
