"""Several threads to a chunk, on models small enough for the plain twins."""

import numpy as np
import pytest

import markovia as mk
from markovia.engine import plan
from tests import reference
from tests.engine import test_operands
from tests.engine.geometry import geometry
from tests.engine.test_properties import CHAINS, FAMILIES, hostile_model, hostile_rows
from tests.gpu.card import SIMULATED, assert_same_update
from tests.gpu.families import CHAIN, EMISSIONS

not_simulated = pytest.mark.skipif(SIMULATED, reason="the simulator's threads meet too slowly")


@pytest.fixture
def team(request, monkeypatch):
    monkeypatch.setattr(plan, "_team_size", lambda *sizes: request.param)


@pytest.mark.parametrize(
    ("states", "chunks", "size"),
    [(16, 1, 1), (17, 10**6, 2), (17, 10, 8), (45, 80_000, 4), (256, 1000, 32), (4000, 10**6, 32)],
)
def test_teams_grow_with_the_states_and_with_an_empty_card(states, chunks, size):
    assert plan._team_size(states, chunks) == size


@pytest.mark.parametrize("team", [2], indirect=True)
def test_an_update(team):
    model = mk.HMM(*CHAIN, mk.Poisson([1, 4, 9]))
    assert_same_update(model, mk.Sequences([[1, 0, 7, 4], [9, 12, 3]]))


@not_simulated
@pytest.mark.parametrize("seed", range(14))
@pytest.mark.parametrize("team", [4], indirect=True)
def test_hostile_models(team, seed):
    rng = np.random.default_rng(seed)
    model = hostile_model(rng, (3, 5, 18)[seed % 3], CHAINS[seed % 7], FAMILIES[seed % 4])
    parts = [hostile_rows(rng, model, length) for length in (3, 37, 1)]
    with geometry(4):
        reference.assert_agrees(model, parts, device="cuda")


@not_simulated
@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
@pytest.mark.parametrize("name", EMISSIONS)
@pytest.mark.parametrize("team", [32], indirect=True)
def test_every_family(team, name):
    model = mk.HMM(*CHAIN, EMISSIONS[name])
    x = model.sample(100, rng=0)[0].astype(float)
    x.flat[[4, 31]] = np.nan
    assert_same_update(model, mk.Sequences([x[:71], x[71:]]))


@not_simulated
@pytest.mark.parametrize("used", [("starts", "ends", "map", "weights"), ("codes", "weights")])
@pytest.mark.parametrize("team", [2], indirect=True)
def test_the_other_operands(team, used):
    with geometry(4):
        test_operands.check(used, [1, 40, 2, 17], device="cuda")
