"""The hard cases, alone and in a batch, however the rows are divided."""

import numpy as np
import pytest

import markovia as mk
from tests.engine.geometry import geometry
from tests.engine.hard_cases import CASES, build


def exactly(value):
    return pytest.approx(float(value), rel=1e-10, abs=1e-10)


@pytest.mark.parametrize(("warmup", "threads"), [(None, 1), (3, 2), (700, 3)])
@pytest.mark.parametrize("batched", [False, True], ids=["alone", "batched"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, batched, warmup, threads):
    with geometry(warmup, threads):
        check(case, batched)


def check(case, batched, device="cpu"):
    model, x = build(case)
    others = [model.sample(n, rng=n)[0] for n in (5, 130, 1, 40)] if batched else []
    data, offset = mk.Sequences([*others[:2], x, *others[2:]]).to(device), 135 * batched

    assert model.log_likelihoods(data)[2 * batched] == exactly(case["log_likelihood"])
    if case["log_likelihood"] == "-inf":
        for method in (model.filter, model.smooth, model.viterbi):
            with pytest.raises(mk.ImpossibleDataError, match=f"20002 of sequence {2 * batched}"):
                method(data)
        tables = {"filtered": model.filter(x[:20002])}
        offset = 0
    else:
        tables = {"filtered": model.filter(data), "smoothed": model.smooth(data)}
        path, best = model.viterbi(data), case["viterbi_log_probability"]
        assert model.path_log_probability(path.states[offset:][: len(x)], x) == exactly(best)
        rest = sum(model.viterbi(other).log_probability for other in others)
        assert path.log_probability == exactly(best + rest)
        assert np.isfinite(model.expected_transitions(data)).all()
    for name, table in tables.items():
        for t, expected in case[name].items():
            np.testing.assert_allclose(table[offset + int(t)], expected, rtol=0, atol=1e-8)
