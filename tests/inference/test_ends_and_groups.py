"""End states, known states and groups, against enumeration."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from markovia.formulas import Design
from markovia.sequences import blocks, stored

K = 3


def random_model(rng, ending):
    rows = rng.dirichlet(np.ones(K + 1), K)
    rows[0, -1] = 0
    final = {"none": None, "weights": np.array([0, 2.5, 0.3])}.get(ending)
    rows = rows if ending == "stops" else rows[:, :K]
    rows /= rows.sum(1, keepdims=True)
    return mk.HMM(
        rng.dirichlet(np.ones(K)),
        rows[:, :K],
        mk.Categorical(rng.dirichlet(np.ones(4), K)),
        "abc",
        final=rows[:, K] if ending == "stops" else final,
        groups=["x", "y", "y"],
    )


def enumerated(model, x, allowed=None, initial=None):
    """Every path and its probability."""
    paths = np.array([*itertools.product(range(K), repeat=len(x))])
    initial = model.initial if initial is None else initial
    p = initial[paths[:, 0]] * model.transition[paths[:, :-1], paths[:, 1:]].prod(1)
    p *= model.emission.probabilities[paths, x].prod(1)
    p *= 1 if model.final is None else model.final[paths[:, -1]]
    return paths, p if allowed is None else p * allowed[np.arange(len(x)), paths].all(1)


def marginals(paths, p):
    return np.einsum("p,ptk->tk", p, np.eye(K)[paths]) / p.sum()


KNOWN = [None, "a", {"a", "c"}, "y", None, {"x", "b"}]
ALLOWED = np.array([[1, 1, 1], [1, 0, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1], [1, 1, 0]], bool)


@pytest.mark.parametrize("ending", ["none", "weights", "stops"])
@pytest.mark.parametrize("known", [None, KNOWN])
@pytest.mark.usefixtures("either_way_of_drawing")
def test_inference_agrees_with_enumeration(ending, known):
    rng = np.random.default_rng(0)
    model, x = random_model(rng, ending), rng.integers(4, size=6)
    paths, p = enumerated(model, x, known and ALLOWED)
    given = {"known_states": known}
    assert_allclose(model.log_likelihood(x, **given), np.log(p.sum()))
    gamma = marginals(paths, p)
    assert_allclose(model.smooth(x, **given), gamma, atol=1e-14)
    both = model.forward(x, **given) + model.backward(x, **given)
    assert_allclose(np.exp(both) / p.sum(), gamma, atol=1e-14)
    best = model.viterbi(x, **given)
    assert_array_equal(best.states, paths[p.argmax()])
    assert_allclose(best.log_probability, np.log(p.max()))
    assert list(best.groups) == [model.groups[k] for k in best.states]
    assert_allclose(model.path_log_probability(best.states, x), np.log(p.max()))
    found = [path.log_probability for path in model.best_paths(x, 5, **given)]
    assert_allclose(found, np.log(np.sort(p)[::-1][:5]))
    drawn = model.sample_paths(x, 20_000, rng=0, **given)
    assert_allclose(np.eye(K)[drawn].mean(0), gamma, atol=0.015)
    assert_allclose(model.by_group(gamma), np.column_stack([gamma[:, 0], gamma[:, 1:].sum(1)]))


@pytest.mark.parametrize("ending", ["weights", "stops"])
def test_a_filter_does_not_take_the_last_row_for_the_end(ending):
    rng = np.random.default_rng(1)
    model, x = random_model(rng, ending), rng.integers(4, size=700)
    assert_allclose(model.filter(x[:5]), model.filter(x)[:5])
    assert_allclose(mk.OnlineFilter(model).extend(x), model.filter(x))
    stream = mk.OnlineViterbi(model)
    assert_array_equal(np.append(stream.extend(x), stream.finish()), model.viterbi(x).states)


@pytest.mark.parametrize("ending", ["weights", "stops"])
def test_samples_end_where_they_may(ending):
    rng = np.random.default_rng(2)
    model = random_model(rng, ending)
    blind = mk.HMM(
        model.initial, model.transition, mk.Categorical(np.ones((K, 1))), final=model.final
    )
    drawn = [model.sample(3, rng=rng)[1] for _ in range(1500)]
    assert_allclose(np.eye(K)[drawn].mean(0), marginals(*enumerated(blind, [0] * 3)), atol=0.045)


def test_eisners_ice_creams(shared):
    case = json.loads(shared("data/textbook.json").read_text())["ice_cream"]
    published, x = case["published"], np.array(case["observations"]) - 1
    model = mk.HMM(
        case["start"], case["transition"], mk.Categorical(case["emission"]), final=case["stop"]
    )
    assert_allclose(model.smooth(x)[:, 1], published["smoothed_hot_initial_model"], atol=1e-12)
    for updates, key in ((1, "after_1_iteration"), (10, "after_10_iterations")):
        fit, after = mk.baum_welch(model, x, max_iter=updates, tol=0), published[key]
        assert_allclose(fit.model.initial, after["start"], atol=1e-12)
        assert_allclose(fit.model.transition, after["transition"], atol=1e-12)
        assert_allclose(fit.model.final, after["stop"], atol=1e-12)
        assert_allclose(fit.model.emission.probabilities, after["emission"], atol=1e-12)
    assert_allclose(
        np.exp(fit.history), published["likelihood_after_0_to_10_iterations"], rtol=1e-10
    )


def with_a_formula(rng):
    model, covariates = random_model(rng, "stops"), pd.DataFrame({"z": rng.normal(size=5)})
    design = Design.learn("~ z", mk.Sequences([np.zeros(5)], covariates=[covariates]))
    initial = mk.LogitInitial([[0, 0], [0.5, 2], [-1, -1]], design)
    return mk.HMM(initial, model.transition, model.emission, final=model.final), covariates


def test_a_formula_for_the_first_state_reads_the_first_row(tmp_path):
    rng = np.random.default_rng(3)
    (model, covariates), x = with_a_formula(rng), rng.integers(4, size=5)
    odds = np.exp(np.array([0, 0.5, -1]) + covariates["z"][0] * np.array([0, 2, -1]))
    paths, p = enumerated(model, x, initial=odds / odds.sum())
    data = mk.Sequences([x], covariates=[covariates])
    mk.save(model, tmp_path / "model.json")
    for each in (model, mk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_allclose(each.log_likelihood(data), np.log(p.sum()))
    assert_allclose(model.initial.probabilities({"z": covariates["z"][0]}), [odds / odds.sum()])
    assert_allclose(model.smooth(data), marginals(paths, p), atol=1e-14)
    assert_array_equal(model.viterbi(data).states, paths[p.argmax()])
    assert_allclose(model.predict(data).state_probabilities[0], odds / odds.sum())
    stream = mk.OnlineFilter(model)
    beliefs = [stream.update(x[0], covariates={"z": covariates["z"][0]}), *stream.extend(x[1:])]
    assert_allclose(beliefs, model.filter(data))
    assert model.sample(4, covariates={"z": 40.0}, rng=0)[1][0] == 1


def test_blocks_learn_starts_and_ends_as_memory_does(tmp_path, monkeypatch):
    rng = np.random.default_rng(4)
    model, lengths = with_a_formula(rng)[0], rng.integers(2, 900, 60)
    x, z = rng.integers(4, size=lengths.sum()), rng.normal(size=(lengths.sum(), 1))
    np.save(tmp_path / "x.npy", x)
    monkeypatch.setattr(stored, "LARGE", 0)
    monkeypatch.setattr(blocks, "MARGIN", 8)
    monkeypatch.setattr(blocks, "ENTRIES", 3000)
    held, mapped = (
        mk.Sequences.from_lengths(values, lengths, covariates=pd.DataFrame(z, columns=["z"]))
        for values in (x, np.load(tmp_path / "x.npy", mmap_mode="r"))
    )
    assert mapped.is_stored
    assert len(mapped.blocks(K)) > 3
    ours, theirs = (mk.baum_welch(model, data, max_iter=3, tol=0) for data in (mapped, held))
    assert_allclose(ours.history, theirs.history)
    assert_allclose(ours.model.initial.coefficients, theirs.model.initial.coefficients)
    assert_allclose(ours.model.final, theirs.model.final)


def test_known_states_may_name_a_column():
    rng = np.random.default_rng(5)
    model, x = random_model(rng, "none"), rng.integers(4, size=6)
    frame = pd.DataFrame({"x": x, "label": KNOWN})
    assert_allclose(model.smooth(frame, known_states="label"), model.smooth(x, known_states=KNOWN))


@pytest.mark.parametrize(
    ("known", "message"),
    [(["a", "q"], "'q'.*choose from"), ([{"a", "q"}, None], "at row 0"), (["a"], "each of 2 rows")],
)
def test_bad_known_states_are_named(known, message):
    with pytest.raises(ValueError, match=message):
        random_model(np.random.default_rng(0), "none").viterbi([0, 1], known_states=known)


def test_a_sequence_too_short_to_end_is_impossible():
    model = mk.HMM([1, 0], [[0.5, 0.5], [0, 0.5]], mk.Poisson([1, 2]), final=[0, 0.5])
    assert model.log_likelihood([1]) == -np.inf
    with pytest.raises(mk.ImpossibleDataError, match="may end there"):
        model.viterbi([1])
    with pytest.raises(ValueError, match="no path can end after 1 rows"):
        model.sample(1)
    with pytest.raises(ValueError, match="no long run"):
        model.stationary()


@pytest.mark.parametrize("ending", ["weights", "stops"])
def test_row_scores_and_forecasts_take_it_that_the_sequence_goes_on(ending):
    rng = np.random.default_rng(6)
    model, x = random_model(rng, ending), rng.integers(4, size=5)
    last = model.filter(x)[-1]
    total = model.row_log_likelihoods(x).sum() + np.log(last @ model.final)
    assert_allclose(total, np.log(enumerated(model, x)[1].sum()))
    later = last @ model.transition @ model.transition
    forecast = model.forecast(x, 2)
    assert_allclose(forecast.state_probabilities[1], later / later.sum())
    drawn = np.ravel(forecast.simulate(20_000, rng=0)[:, 1]).astype(int)
    expected = forecast.state_probabilities[1] @ model.emission.probabilities
    assert_allclose(np.bincount(drawn) / len(drawn), expected, atol=0.012)


def test_stays_count_an_end_only_if_it_has_a_probability():
    moves, emission = np.array([[0.5, 0.5], [0.25, 0.75]]), mk.Poisson([1, 2])
    weighted = mk.HMM([1, 0], moves, emission, final=[0, 3], groups=["near", "far"])
    assert_allclose(weighted.mean_stays(), [2, 4])
    assert_allclose(weighted.time_to("far"), [2, 0])
    ending = mk.HMM([1, 0], moves * [[1], [0.8]], emission, final=[0, 0.2])
    assert_allclose(ending.mean_stays(), [2, 2.5])
    assert_allclose(ending.time_to(0), [0, np.inf])
