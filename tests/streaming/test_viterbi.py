import pickle

import numpy as np
import pytest

import markovia as mk
from markovia.streaming import OnlineViterbi
from tests.engine.hard_cases import hard_cases
from tests.streaming.cases import MODELS, feed, simulate, uneven, whole


@pytest.mark.parametrize("name", MODELS)
def test_any_split_gives_the_batch_path(name):
    model, x, covariates = simulate(name, 40_000)
    stream, expected = OnlineViterbi(model), model.viterbi(whole(x, covariates))
    early = feed(stream, x, covariates, uneven(len(x)))
    assert stream.pending == len(x) - len(early)
    assert stream.log_probability == pytest.approx(expected.log_probability, 1e-12)
    assert np.array_equal(np.append(early, stream.finish()), expected.states)


def test_hard_cases():
    for case, model, x in hard_cases():
        stream, expected = OnlineViterbi(model), case["viterbi_log_probability"]
        if expected == "-inf":
            with pytest.raises(mk.ImpossibleDataError):
                feed(stream, x, None, uneven(len(x)))
            continue
        path = np.append(feed(stream, x, None, uneven(len(x))), stream.finish())
        assert model.path_log_probability(path, x) == pytest.approx(expected, 1e-10, 1e-10)


def test_a_state_is_given_out_as_soon_as_all_paths_agree():
    model, x, _ = simulate("gaussian", 700)
    moves, stream = np.log(model.transition), OnlineViterbi(model)
    densities, paths, given = model.emission.log_density(x), np.arange(3)[:, None], 0
    scores = np.log(model.initial) + densities[0]
    for t in range(len(x)):
        if t:
            best = (scores[:, None] + moves).argmax(0)
            scores = (scores[:, None] + moves).max(0) + densities[t]
            paths = np.column_stack([paths[best], np.arange(3)])
        given += len(stream.update(x[t]))
        assert given == (paths == paths[0]).all(0).sum()
    assert len(OnlineViterbi(model).extend(x)) == given


def test_a_wrong_guess_at_the_end_of_a_long_chunk_is_put_right():
    emission = mk.Categorical([[0.6, 0.4, 0], [0.4, 0.5, 0.1]])
    model = mk.HMM([0.5, 0.5], np.eye(2), emission)
    assert OnlineViterbi(model).extend([0] * 999 + [2]).tolist() == [1] * 1000


def test_checkpoints_refusals_and_a_second_sequence():
    model, x, _ = simulate("symbols", 2000)
    stream = OnlineViterbi(model)
    early = stream.extend(x[:1000])
    saved = pickle.dumps(stream)
    for place in (0, 500, 990):
        with pytest.raises(mk.ImpossibleDataError, match=f"row {1000 + place} of"):
            stream.extend(np.insert(x[1000:], place, 3))
    assert pickle.dumps(stream) == saved
    stream = pickle.loads(saved)
    path = np.concatenate([early, stream.extend(x[1000:]), stream.finish()])
    assert np.array_equal(path, model.viterbi(x).states)
    assert not len(stream.finish())
    assert np.array_equal(
        np.append(stream.extend(x[:9]), stream.finish()), model.viterbi(x[:9]).states
    )
