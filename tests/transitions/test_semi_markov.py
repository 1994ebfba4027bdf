"""Semi-Markov inference, against enumeration, a plain chain, and mhsmm."""

import copy
import itertools
import json
import pickle

import numpy as np
import pytest
from scipy import special, stats

import markovia as mk

MOVES = np.array([[0, 0.7, 0.3], [0.5, 0, 0.5], [1, 0, 0]])
SWAP = [[0, 1], [1, 0]]
INITIAL = np.array([0.5, 0.3, 0.2])
EMISSION = mk.Gaussian([0, 1, 3], variances=[1, 0.5, 2])
ROWS = np.array([0.1, 2.5, np.nan, 1.0, -0.4, 3.3])
X = np.arange(20_000.0)[:, None]
TABLE = [[0.2, 0, 0.8], [0.5, 0.5, 0], [0, 0.1, 0.9]]


def rounded_down(law):
    return law.sf(X) - law.sf(X + 1)


LAWS = {
    "poisson": (mk.Poisson([2, 0.5, 4]), stats.poisson.pmf(X, [2, 0.5, 4])),
    "negative binomial": (
        mk.NegativeBinomial([2, 30, 4], [0.3, 1, 8]),
        stats.nbinom.pmf(X, [0.3, 1, 8], [0.3 / 2.3, 1 / 31, 8 / 12]),
    ),
    "binomial": (mk.Binomial([0.2, 0.5, 0.9], 3), stats.binom.pmf(X, 3, [0.2, 0.5, 0.9])),
    "table": (TABLE, np.pad(np.transpose(TABLE), ((0, 20), (0, 0)))),
    "gamma": (
        mk.Gamma([0.5, 3, 2], [4, 1, 200]),
        rounded_down(stats.gamma([0.5, 3, 2], 0, [4, 1, 200])),
    ),
    "weibull": (
        mk.Weibull([0.7, 3, 1], [4, 2, 100]),
        rounded_down(stats.weibull_min([0.7, 3, 1], 0, [4, 2, 100])),
    ),
    "log-normal": (
        mk.LogNormal([0, 1, 4], [1, 0.3, 0.7]),
        rounded_down(stats.lognorm([1, 0.3, 0.7], 0, np.exp([0, 1, 4]))),
    ),
}


def enumerated(masses, rows, *, stationary=False, final=(1, 1, 1), moves=MOVES):
    """Every path, and its joint probability with the rows."""
    survivals = masses[::-1].cumsum(0)[::-1]
    tables = masses, survivals, survivals[::-1].cumsum(0)[::-1]
    densities = np.nan_to_num(stats.norm.pdf(rows[:, None], [0, 1, 3], np.sqrt([1, 0.5, 2])), nan=1)
    paths = np.array([*itertools.product(range(3), repeat=len(rows))])
    joint = INITIAL[paths[:, 0]] * densities[np.arange(len(rows)), paths].prod(1)
    for number, path in enumerate(paths.tolist()):
        runs = [(state, len([*run])) for state, run in itertools.groupby(path)]
        for place, (state, length) in enumerate(runs):
            is_under_way, is_last = stationary and not place, place == len(runs) - 1
            if np.any(moves[state]):
                joint[number] *= tables[is_under_way + is_last][length - 1, state]
            joint[number] /= tables[2][0, state] if is_under_way else 1
            joint[number] *= final[state] if is_last else moves[state][runs[place + 1][0]]
    return paths, joint


def marginals(paths, joint):
    return np.einsum("p,ptk->tk", joint, np.eye(3)[paths]) / joint.sum()


def plain_log_likelihood(log_masses, log_survivals, logs):
    """For two alternating states that start alike, over all pairs of rows, in logarithms."""
    sums = np.vstack([[0, 0], logs.cumsum(0)])
    entries = np.full(sums.shape, np.log(0.5))
    for t in range(1, len(sums)):
        table = log_masses if t < len(logs) else log_survivals
        entries[t] = special.logsumexp(entries[:t] + sums[t] - sums[:t] + table[:t][::-1], 0)[::-1]
    return special.logsumexp(entries[-1])


@pytest.mark.parametrize("stationary", [False, True])
@pytest.mark.parametrize("name", LAWS)
def test_inference_matches_enumeration(name, stationary):
    durations, masses = LAWS[name]
    model = mk.HMM(INITIAL, mk.SemiMarkov(MOVES, durations, stationary=stationary), EMISSION)
    paths, joint = enumerated(masses, ROWS, stationary=stationary)
    close = {"rtol": 1e-9, "atol": 1e-13}
    np.testing.assert_allclose(model.log_likelihood(ROWS), np.log(joint.sum()), **close)
    np.testing.assert_allclose(model.row_log_likelihoods(ROWS).sum(), np.log(joint.sum()), **close)
    np.testing.assert_allclose(model.smooth(ROWS), marginals(paths, joint), **close)
    states = np.eye(3)[paths]
    pairs = np.einsum("p,pti,ptj->tij", joint, states[:, :-1], states[:, 1:]) / joint.sum()
    np.testing.assert_allclose(model.pairwise(ROWS), pairs, **close)
    np.testing.assert_allclose(model.expected_transitions(ROWS), pairs.sum(0), **close)
    best = model.viterbi(ROWS)
    assert best.states.tolist() == paths[joint.argmax()].tolist()
    np.testing.assert_allclose(best.log_probability, np.log(joint.max()), **close)
    np.testing.assert_allclose(model.path_log_probability(best, ROWS), best.log_probability)
    early = enumerated(masses, ROWS[:4], stationary=stationary)
    np.testing.assert_allclose(model.filter(ROWS)[3], marginals(*early)[3], **close)
    np.testing.assert_allclose(np.exp(model.forward(ROWS)[3]).sum(), early[1].sum(), **close)
    np.testing.assert_allclose(model.mean_stays(), (masses * (X[: len(masses)] + 1)).sum(0), 1e-9)
    drawn = model.sample_paths(ROWS, 4000, rng=0)
    assert joint[drawn @ 3 ** np.arange(6)[::-1]].min() > 0
    np.testing.assert_allclose(np.eye(3)[drawn].mean(0), marginals(paths, joint), atol=0.03)


def test_end_weights_known_states_and_a_state_that_is_never_left():
    moves, final = [[0, 0.7, 0.3], [0.5, 0, 0.5], [0, 0, 0]], [0, 1, 0.5]
    durations, masses = LAWS["poisson"]
    model = mk.HMM(INITIAL, mk.SemiMarkov(moves, durations), EMISSION, final=final)
    paths, joint = enumerated(masses, ROWS, final=final, moves=moves)
    np.testing.assert_allclose(model.smooth(ROWS), marginals(paths, joint), atol=1e-13)
    known = model.log_likelihood(ROWS, known_states=[None, None, {0, 1}, 1, None, None])
    assert known == pytest.approx(np.log(joint[(paths[:, 2] < 2) & (paths[:, 3] == 1)].sum()))
    assert model.sample(8, rng=0)[1][-1] != 0
    assert model.mean_stays()[2] == np.inf
    with pytest.raises(mk.ImpossibleDataError, match="row 2"):
        model.smooth(ROWS, known_states=[None, 2, 1, None, None, None])


@pytest.mark.parametrize("stationary", [False, True])
def test_forecasts_and_streams_match_enumeration(stationary):
    durations, masses = LAWS["poisson"]
    model = mk.HMM(INITIAL, mk.SemiMarkov(MOVES, durations, stationary=stationary), EMISSION)
    rows = np.array([0.1, 2.5, 1.0, np.nan, np.nan, np.nan])
    paths, joint = enumerated(masses, rows, stationary=stationary)
    stream = mk.OnlineFilter(model)
    np.testing.assert_allclose(stream.forecast(2).state_probabilities[0], INITIAL)
    stream.update(rows[0])
    stream = pickle.loads(pickle.dumps(copy.copy(stream)))
    np.testing.assert_allclose(stream.extend(rows[1:3]), model.filter(rows)[1:3])
    assert stream.log_likelihood == pytest.approx(np.log(joint.sum()))
    left = (paths[:, 3:] == paths[:, 2:3]).cumprod(1).sum(1)
    for forecast in (model.forecast(rows[:3], 3), stream.forecast(3)):
        np.testing.assert_allclose(forecast.state_probabilities, marginals(paths, joint)[3:])
        np.testing.assert_allclose(forecast.time_left, np.bincount(left, joint)[:3] / joint.sum())
    means = np.array([0, 1, 3])[paths]
    futures = forecast.simulate(40_000, rng=0)
    expected = joint @ (means[:, 3] * means[:, 5]) / joint.sum()
    assert (futures[:, 0] * futures[:, 2]).mean() == pytest.approx(expected, abs=0.1)
    both = model.forecast(mk.Sequences([rows[:2], rows[:3]]), 3)
    np.testing.assert_allclose(both.time_left[1], forecast.time_left)
    blank = np.full(4, np.nan)
    rng = np.random.default_rng(0)
    drawn = [model.sample(4, rng=rng)[1] for _ in range(500)]
    np.testing.assert_allclose(np.eye(3)[drawn].mean(0), model.smooth(blank), atol=0.07)


def test_geometric_stays_reproduce_the_plain_chain():
    staying = np.array([0.9, 0.99, 0.6])
    plain = mk.HMM(INITIAL, MOVES * (1 - staying[:, None]) + np.diag(staying), EMISSION)
    rows = plain.sample(12_000, rng=0)[0]
    rows[100], rows[200:900] = 60, np.nan
    data = mk.Sequences.from_lengths(rows, [5000, 1, 3000, 3999], weights=[1, 2, 0.5, 3])
    counts = mk.NegativeBinomial(staying / (1 - staying), [1, 1, 1])
    for durations in (counts, mk.Exponential(-np.log(staying))):
        model = mk.HMM(INITIAL, mk.SemiMarkov(MOVES, durations), EMISSION)
        for name in ("log_likelihood", "smooth", "forward", "expected_transitions", "residuals"):
            found, expected = getattr(model, name)(data), getattr(plain, name)(data)
            np.testing.assert_allclose(found, expected, 1e-9, 1e-9, err_msg=name)
        best = plain.viterbi(data).log_probability
        assert model.viterbi(data).log_probability == pytest.approx(best, rel=1e-12)
        np.testing.assert_allclose(model.stationary(), plain.stationary())
        np.testing.assert_allclose(model.time_to(2), plain.time_to(2))
    stream = mk.OnlineFilter(model)
    beliefs = np.vstack([stream.extend(part) for part in np.array_split(rows[:2000], 17)])
    np.testing.assert_allclose(beliefs, plain.filter(rows[:2000]), 1e-9, 1e-12)


@pytest.mark.parametrize("gap", [0.0, 1.0, 4.0, 60.0])
def test_a_stay_far_longer_than_expected_gets_its_exact_probability(gap):
    rng = np.random.default_rng(1)
    rows = np.repeat([0, gap, 0, gap], [8, 600, 5, 300]) + rng.normal(size=913)
    x, logs = X[:1400], stats.norm.logpdf(rows[:, None], [0, gap])
    tail = stats.lognorm.logsf(X[:1401], 0.4, 0, [8, 5])
    for durations, masses in (
        (mk.Poisson([8, 5]), stats.poisson.logpmf(x, [8, 5])),
        (
            mk.LogNormal(np.log([8, 5]), [0.4, 0.4]),
            tail[:-1] + np.log(-np.expm1(np.diff(tail, 1, 0))),
        ),
    ):
        is_poisson = isinstance(durations, mk.Poisson)
        survivals = np.logaddexp.accumulate(masses[::-1])[::-1] if is_poisson else tail
        emission = mk.Gaussian([0, gap], variances=[1, 1])
        model = mk.HMM([0.5, 0.5], mk.SemiMarkov(SWAP, durations), emission)
        expected = plain_log_likelihood(masses, survivals, logs)
        assert model.log_likelihood(rows) == pytest.approx(expected, rel=1e-12)
        assert model.expected_transitions(rows).sum() == pytest.approx(912, rel=1e-10)


def test_the_far_tails_of_a_gamma_are_exact():
    stays = mk.SemiMarkov(SWAP, mk.Gamma([2, 2000], [0.5, 1]))
    model = mk.HMM([0.5, 0.5], stays, mk.Poisson([1, 2]))
    long = np.log(0.5) - 2 * 999 + np.log1p(2 * 999)
    assert model.path_log_probability([0] * 1000) == pytest.approx(long, rel=1e-12)
    short = np.log(0.5) + special.logsumexp(stats.poisson.logpmf(np.arange(2000, 2020), 1))
    assert model.path_log_probability([1, 0]) == pytest.approx(short, rel=1e-12)


@pytest.mark.parametrize("name", ["huron_poisson", "geyser_nonpar"])
def test_mhsmm(shared, name):
    reference = json.loads(shared(f"references/semi_markov/{name}.json").read_text())
    table = np.genfromtxt(
        shared(f"references/semi_markov/{reference['data']}"), delimiter=",", names=True
    )
    rows = table[reference["column"]]
    for own in (reference["fixed"], reference["maximum"]):
        stays, emission = own["sojourn"], own["emission"]
        durations = stays.get("d_by_state") or mk.Poisson(stays["lambda"])
        gaussian = mk.Gaussian(emission["mean"], variances=emission["variance"])
        model = mk.HMM(own["init"], mk.SemiMarkov(own["transition"], durations), gaussian)
        assert model.log_likelihood(rows) == pytest.approx(own["loglik"], abs=1e-8)
    is_table = "d_by_state" in stays
    options = (
        {"durations": mk.Categorical, "longest": 10} if is_table else {"durations": mk.Poisson}
    )
    family = mk.SemiMarkov.family(**options)
    fit = mk.fit(rows, mk.Gaussian, 2, transition=family, stationary=False, pseudocount=0)
    assert fit.log_likelihood >= own["loglik"] - 1e-5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.backward(ROWS), "no β"),
        (lambda m: m.best_paths(ROWS, 2), "SemiMarkov has none"),
        (lambda m: mk.OnlineViterbi(m), "SemiMarkov"),
        (lambda m: mk.OnlineLearner(m), "SemiMarkov"),
        (lambda m: mk.OnlineFilter(m, lag=2), "lag=0"),
        (lambda m: mk.OnlineFilter(m).forecast(times=[1]), "continuous time"),
        (lambda m: mk.concatenate([m, m]), "SemiMarkov"),
        (lambda m: mk.fit(ROWS, start=m, stay=5), "stay cannot"),
        (lambda m: mk.SemiMarkov([[0.5, 0.5], [1, 0]], mk.Poisson([1, 2])), "diagonal"),
        (lambda m: mk.SemiMarkov(SWAP, mk.Poisson([1, 2, 3])), "3 states"),
        (lambda m: mk.SemiMarkov(SWAP, mk.Poisson), "with its parameters"),
        (lambda m: mk.SemiMarkov(SWAP, mk.Gaussian([0, 1], variances=[1, 1])), "no counts"),
        (lambda m: mk.SemiMarkov(SWAP, mk.Categorical(np.eye(2), "ab")), "whole numbers"),
        (lambda m: mk.SemiMarkov([[0, 1], [0, 0]], np.eye(2), stationary=True), "never left"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call(mk.HMM(INITIAL, mk.SemiMarkov(MOVES, LAWS["poisson"][0]), EMISSION))


def test_stays_that_were_all_of_one_row_leave_longer_ones_likely_enough():
    x = np.tile([0, 9, 10, 11], 40) + np.random.default_rng(0).normal(size=160)
    fit = mk.fit(x, mk.Gaussian, 2, transition=mk.SemiMarkov.family(durations=mk.Poisson))
    assert 1e-5 < fit.model.transition.stay_probabilities(2)[0, 1] < 1e-3
