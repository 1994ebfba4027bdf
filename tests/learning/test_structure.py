"""What the user gave stays apart from what was estimated: zeros, and fixed entries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import markovia as mk
from tests.learning.cases import chain, returns
from tests.learning.test_uncertainty import by_differences
from tests.reference import maximum

# The user forbids the move from 2 to 0 and symbol 3 in state 0.
GIVEN = mk.HMM(
    np.full(3, 1 / 3),
    [[0.6, 0.2, 0.2], [0.2, 0.6, 0.2], [0, 0.3, 0.7]],
    mk.Categorical([[0.8, 0.1, 0.1, 0], [0.1, 0.7, 0.1, 0.1], [0.1, 0.1, 0.4, 0.4]]),
)
FEW = np.repeat([0, 1, 2], 10)  # which shows neither symbol 3 nor any move back


@pytest.mark.parametrize("order_by", [None, "probabilities"])
def test_estimates_of_zero_come_back_after_saving_and_the_users_zeros_do_not(order_by, tmp_path):
    first = maximum(FEW, start=GIVEN, known_states=FEW, order_by=order_by)
    assert np.count_nonzero(first.model.transition) == 5
    mk.save(first.model, tmp_path / "model.json")
    loaded = mk.load(tmp_path / "model.json")
    assert loaded.log_likelihood([3, 0]) == -np.inf
    order = first.model.emission.probabilities.argmax(1)

    x = GIVEN.sample(3000, rng=0)[0]
    textbook = mk.baum_welch(loaded, FEW)
    assert_array_equal(textbook.model.transition == 0, first.model.transition == 0)
    for start in (first.model, loaded, textbook.model):
        again = maximum(x, start=start)
        assert again.n_parameters == first.n_parameters == textbook.n_parameters == 2 + 5 + 8
        assert_array_equal(again.model.transition == 0, GIVEN.transition[np.ix_(order, order)] == 0)
        assert_array_equal(
            again.model.emission.probabilities == 0, GIVEN.emission.probabilities[order] == 0
        )


def test_a_model_built_from_the_same_numbers_has_them_as_structure():
    found = maximum(FEW, start=GIVEN, known_states=FEW).model
    rebuilt = mk.HMM(found.initial, found.transition, found.emission)
    assert mk.fit(FEW, start=rebuilt).n_parameters == 2


def test_an_online_learner_takes_what_an_estimate_of_zero_lacked():
    learner = mk.OnlineLearner(maximum(FEW, start=GIVEN, known_states=FEW).model)
    learner.extend(GIVEN.sample(3000, rng=0)[0])
    assert_array_equal(learner.model.transition == 0, GIVEN.transition == 0)


@pytest.mark.filterwarnings("ignore::markovia.FitWarning")
@pytest.mark.parametrize(("learn", "count"), [(maximum, 14), (mk.fit, 12)])
def test_rolling_refits_keep_their_number_of_parameters(learn, count):
    usd = returns().usd.to_numpy()
    fit = learn(usd[:1000], mk.Gaussian, 3)
    for end in range(1063, 3000, 63):
        fit = learn(usd[end - 1000 : end], start=fit.model)
        assert fit.n_parameters == count


MATRICES = [[[1, 0.6], [0.6, 1]], [[2, -0.5], [-0.5, 1]]]
MEANS = [[0, 0], [3, 2]]
FIRST, CORNER = [True, False], [[True, False], [False, False]]
THREE = [[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]]
HELD = [
    (mk.Poisson([2, 9]), "emission.rates", FIRST),
    (mk.Poisson([[2, 1], [9, 5]]), "emission.rates", CORNER),
    (mk.Poisson([[2, 1], [9, 5]]), "emission.rates", FIRST),
    (mk.Gaussian([0, 3], [1, 2]), "emission.means", FIRST),
    (mk.Gaussian([0, 3], [1, 2]), "emission.variances", FIRST),
    (mk.Gaussian([0, 3], [1, 1], covariance="tied"), "emission.means", FIRST),
    (mk.Gaussian(MEANS, [1, 2]), "emission.means", CORNER),
    (mk.Gaussian(MEANS, covariances=MATRICES), "emission.means", CORNER),
    (mk.Gaussian(MEANS, covariances=MATRICES), "emission.covariances", FIRST),
    (mk.MultivariateT(MEANS, MATRICES, [4, 6]), "emission.locations", CORNER),
    (mk.MultivariateT(MEANS, MATRICES, [4, 6]), "emission.degrees_of_freedom", FIRST),
    (mk.Gamma([2, 9], [1, 2]), "emission.shapes", FIRST),
    (mk.StudentT([0, 4], [1, 1], [4, 6]), "emission.scales", FIRST),
    (mk.Categorical(THREE), "emission.probabilities", [[True, False, False], [False] * 3]),
    (mk.Autoregressive([0, 3], [[0.5, 0.1], [0.1, -0.3]], [1, 2]), "emission.coefficients", CORNER),
    (mk.Autoregressive([1, 3], [0.5, -0.3], [1, 2]), "emission.intercepts", FIRST),
    (mk.ZeroInflated([0.2, 0.4], mk.Poisson([3, 9])), "emission.zero_probabilities", FIRST),
    (
        mk.Mixture.gaussian([[0.5, 0.5]] * 2, [[0, 4], [9, 13]], np.ones((2, 2))),
        "emission.means",
        CORNER,
    ),
    (mk.Independent([mk.Poisson([2, 9]), mk.Gamma([2, 9], [1, 2])]), "emission.1.scales", FIRST),
]


@pytest.mark.parametrize(("emission", "name", "mask"), HELD)
def test_a_mask_holds_its_entries_and_the_others_reach_a_maximum(emission, name, mask):
    model = chain(emission, 0.9)
    x, before = model.sample(300, rng=0)[0], model._attributes()[name]
    held = np.broadcast_to(np.transpose(mask), before.T.shape).T
    textbook = mk.baum_welch(model, x, fixed={name: mask}, tol=1e-9)
    assert (np.diff(textbook.history) > -1e-9).all()
    searched = maximum(x, start=model, fixed={name: mask}, restarts=1, tol=1e-9)
    for fit in (textbook, searched):
        assert_array_equal(fit.model._attributes()[name] == before, held)
        assert_array_equal(fit.standard_errors()[name] == 0, held)
    lost = 3 if name.endswith("covariances") else held.sum()
    assert textbook.n_parameters == mk.baum_welch(model, x, max_iter=0).n_parameters - lost

    # No small step in one free value gains.
    blocks = textbook.model._parameters()
    values = {path: block.values for path, block in blocks.items()}
    for path, block in blocks.items():
        mine = (
            held.reshape(block.values.shape) if path == name else np.zeros(block.values.shape, bool)
        )
        for place in np.argwhere(~mine) if path.startswith("emission") else ():
            for step in (1e-3, -1e-3):
                offset = np.zeros(block.values.shape)
                offset[tuple(place)] = step
                moved = values | {path: block.kept_in(block.moved(offset), mine)}
                near = textbook.model._with_parameters(moved).log_likelihood(x)
                assert near < textbook.log_likelihood + 1e-6


@pytest.mark.parametrize("stationary", [True, False])
def test_one_move_can_be_held(stationary):
    start = chain(mk.Gaussian([0, 3, 6], np.ones(3)), 0.8)
    x, mask = chain(start.emission, 0.6).sample(500, rng=0)[0], np.zeros((3, 3), bool)
    mask[0, 1] = True
    fixed = {"transition": mask, "emission": True, "initial": not stationary}
    fit = mk.fit(x, start=start, fixed=fixed, stationary=stationary, pseudocount=0, tol=1e-10)
    assert fit.model.transition[0, 1] == start.transition[0, 1]
    assert fit.n_parameters == 5

    def score(free):
        rows = np.insert(free, 1, start.transition[0, 1]).reshape(3, 2)
        model = mk.HMM(start.initial, np.c_[rows, 1 - rows.sum(1)], start.emission)
        initial = model.stationary() if stationary else start.initial
        return mk.HMM(initial, model.transition, start.emission).log_likelihood(x)

    free = np.delete(fit.model.transition[:, :2], 1)
    slopes = [(score(free + h) - score(free - h)) / 2e-6 for h in 1e-6 * np.eye(5)]
    assert_allclose(slopes, 0, atol=0.01)
    errors = np.delete(fit.standard_errors()["transition"][:, :2], 1)
    assert_allclose(errors, by_differences(score, [free]), 1e-3)


def test_an_online_learner_holds_single_entries():
    start = chain(mk.Gaussian([0.5, 2], [1, 1]))
    learner = mk.OnlineLearner(start, fixed={"emission.means": FIRST})
    learner.extend(chain(mk.Gaussian([0, 4], [1, 1])).sample(5000, rng=0)[0])
    assert learner.model.emission.means[0] == 0.5
    assert learner.model.emission.means[1] == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize(
    ("fixed", "message"),
    [
        ({"emission.means": [True]}, r"has shape \(1,\); give it shape \(2, 2\)"),
        ({"emission.means": [0.5, 3]}, "give True or False for each entry"),
        ({"emission": FIRST}, "is a mask; give it True, or name a parameter"),
        ({"emission.covariances": CORNER}, "holds part of a matrix"),
    ],
)
def test_bad_masks(fixed, message):
    with pytest.raises(ValueError, match=message):
        mk.baum_welch(chain(mk.Gaussian(MEANS, covariances=MATRICES)), np.eye(2), fixed=fixed)
    tied = chain(mk.Gaussian([0, 3], [1, 1], covariance="tied"))
    with pytest.raises(ValueError, match="differs between states that share it"):
        mk.baum_welch(tied, [0.0, 1], fixed={"emission.variances": FIRST})
