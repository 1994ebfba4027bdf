"""Every operand of the engine, alone and together, against a plain recursion."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia.engine import records
from markovia.engine.component_kernels import CompiledKernels
from markovia.engine.expectations import Expectations, for_m_step
from markovia.engine.operands import Operands
from markovia.engine.records import Job
from markovia.engine.request import Request
from markovia.engine.runner import Runner
from tests.engine.geometry import geometry
from tests.functional.plain import recursion

OPERANDS = ("starts", "ends", "codes", "plain codes", "map", "weights")


def check(used, lengths, spread=1.0, device="cpu"):
    """A chain of 4 states on 5 symbols, with the operands that are `used`."""
    rng, rows, count = np.random.default_rng(len(used)), sum(lengths), len(lengths)
    symbols, codes = rng.integers(5, size=rows), rng.integers(3, size=rows)
    of_state = np.array([2, 0, 2, 1]) if "map" in used else np.arange(4)
    densities = rng.normal(0, spread, (5, of_state.max() + 1))
    starts = rng.normal(0, spread, (count if "starts" in used else 1, 4))
    ends = np.array([[-np.inf, 0.5, -spread, 2]]) if "ends" in used else records.NO_TABLE
    matrices = rng.normal(0, spread, (3, 4, 4))
    weights = rng.integers(4, size=count) + np.eye(count)[1] / 2 if "weights" in used else None
    options = {"log_ends": ends} | ({"emission_of_state": of_state} if "map" in used else {})
    varies = "codes" in used or "plain codes" in used
    if "plain codes" in used:
        matrices -= matrices.max()
        lookup = CompiledKernels.looking_up(np.exp(matrices).reshape(3, -1), are_logs=False)
    elif varies:
        lookup = CompiledKernels.looking_up(matrices.reshape(3, -1), are_logs=True)
    emission = CompiledKernels.looking_up(densities, are_logs=True)
    if varies:
        operands = Operands.from_logs(
            starts, np.zeros((4, 4)), emission, time_varying=lookup, **options
        )
    else:
        operands, codes = Operands.from_logs(starts, matrices[0], emission, **options), 0 * codes

    bounds = np.cumsum([0, *lengths])
    runner = Runner(
        np.column_stack([symbols, codes]),
        bounds,
        4,
        transition=1 if varies else -1,
        weights=records.NO_NUMBERS if weights is None else weights,
        device=device,
    )
    plain = [
        recursion(
            starts[min(n, len(starts) - 1)],
            matrices[codes[first:last]],
            densities[symbols[first:last]][:, of_state],
            ends[0] if ends.size else 0.0,
        )
        for n, (first, last) in enumerate(pairwise(bounds))
    ]

    def expected(name):
        return np.concatenate([np.atleast_1d(getattr(each, name)) for each in plain])

    def run(job, **wanted):
        return runner.run(Request(job, **wanted), operands)

    weights = np.ones(count) if weights is None else weights
    assert_allclose(run(Job.SCORE).scores, expected("score"), 1e-11)
    assert run(Job.SCORE).total == pytest.approx(weights @ expected("score"), 1e-11)
    assert run(Job.DECODE).total == pytest.approx(expected("best").sum(), 1e-11)
    tables = {
        Job.FILTER: "filtered",
        Job.SMOOTH: "gamma",
        Job.LOG_ALPHA: "alpha",
        Job.LOG_BETA: "beta",
    }
    for job, name in tables.items():
        assert_allclose(run(job).rows, expected(name), 1e-10, 1e-10, err_msg=name)
    pairs = np.delete(expected("xi"), bounds[:-1], 0).reshape(-1, 16)
    assert_allclose(run(Job.PAIRWISE).rows, pairs, atol=1e-10)

    found = Expectations.of(run(Job.EXPECT, emission_statistics=True, transition_statistics=True))
    gamma = expected("gamma") * weights.repeat(lengths)[:, None]
    xi = expected("xi") * weights.repeat(lengths)[:, None, None]
    assert_allclose(found.start_counts, gamma[bounds[:-1]].sum(0), atol=1e-9)
    assert_allclose(found.state_counts, gamma.sum(0), atol=1e-8)
    assert_allclose(found.transition_counts, xi.sum(0), atol=1e-8)
    pooled = np.eye(5)[symbols].T @ gamma @ np.eye(densities.shape[1])[of_state]
    assert_allclose(found.emission[:5, : densities.shape[1]], pooled, atol=1e-8)
    if varies:
        assert_allclose(found.transition[:3], np.eye(3)[codes].T @ xi.reshape(rows, -1), atol=1e-8)


@pytest.mark.parametrize(("warmup", "sequential"), [(None, False), (2, False), (40, True)])
@pytest.mark.parametrize("spread", [1.0, 400.0], ids=["mild", "beyond the guard"])
@pytest.mark.parametrize("used", [(), *zip(OPERANDS), OPERANDS[:3] + OPERANDS[4:]], ids="+".join)
def test_operands(used, spread, warmup, sequential):
    if "plain codes" in used:
        spread = min(spread, 100)  # a double must hold them
    with geometry(warmup, 2, sequential):
        check(used, [1, 700, 2, 17, 16, 1], spread)


def test_chunks_on_different_semirings_agree_on_the_scale():
    """An outlier sends some chunks to logarithms, while their neighbours use plain numbers."""
    rng = np.random.default_rng(0)
    logit = mk.LogitTransition([[0, -1], [-1, 0]], [[[0], [1]], [[-1], [0]]])
    model = mk.HMM([0.5, 0.5], logit, mk.Gaussian([0, 3], variances=[1, 1]))
    x, z = rng.normal(size=(2, 4000))
    x[2000], z[2001] = 900, 800
    expected = recursion(
        np.log(model.initial), logit.log_matrices(z), model.emission.log_density(x)
    )
    with geometry(20):
        found = model.log_likelihood(mk.Sequences([x], covariates=[z]))
    assert found == pytest.approx(expected.score, 1e-13)


def test_only_an_m_step_gets_the_sums_of_a_faint_state_scaled_up():
    emission = CompiledKernels.looking_up(np.array([[0, -900.0], [0, -901]]), are_logs=True)
    operands = Operands.from_logs(np.zeros((1, 2)), np.zeros((2, 2)), emission)
    runner, request = Runner(np.array([0, 1]), np.array([0, 2]), 2), Request(Job.EXPECT, True)
    assert not runner.run(request, operands).statistics.emission[:2, 1].any()
    sums = for_m_step(lambda asked: runner.run(asked, operands), request, operands).emission
    assert sums[0, 1] / sums[1, 1] == pytest.approx(np.e)
