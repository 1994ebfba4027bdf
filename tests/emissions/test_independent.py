import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import markovia as mk
from markovia.testing import check_emission
from tests.emissions.combining import Counts, chain, one_update, reloaded, with_gaps
from tests.reference import maximum

PARTS = {
    "size": mk.Gaussian([0, 3], [1, 2]),
    "calls": mk.Poisson([2, 7]),
    "mood": mk.Categorical([[0.8, 0.2], [0.3, 0.7]], ["calm", "cross"]),
}
MIXED = mk.Independent(PARTS)
FRAME = pd.DataFrame(chain(MIXED).sample(600, rng=0)[0], columns=list(PARTS)).infer_objects()
FRAME = FRAME.mask(np.isnan(with_gaps(np.zeros(FRAME.shape))))


def test_density_is_the_product_over_the_entries_that_are_there():
    size, calls = (FRAME[[name]].to_numpy(float) for name in ("size", "calls"))
    terms = [
        stats.norm.logpdf(size, [0, 3], np.sqrt([1, 2])),
        stats.poisson.logpmf(calls, [2, 7]),
        np.log([{"calm": [0.8, 0.3], "cross": [0.2, 0.7]}.get(m, [1, 1]) for m in FRAME["mood"]]),
    ]
    assert_allclose(MIXED.log_density(FRAME), np.nansum(terms, 0), 1e-12)
    shuffled = FRAME[["mood", "size", "calls"]].assign(other=1)
    assert_array_equal(MIXED.log_density(shuffled), MIXED.log_density(FRAME))


def test_an_update_treats_each_column_on_its_own():
    found, weights = one_update(MIXED, FRAME), chain(MIXED).smooth(FRAME)

    def average(column, values):
        seen = FRAME[column].notna().to_numpy()
        return values[seen].to_numpy(float) @ weights[seen] / weights[seen].sum(0)

    assert_allclose(found["size"].means, average("size", FRAME["size"]))
    assert_allclose(found["calls"].rates, average("calls", FRAME["calls"]))
    assert_allclose(found["mood"].probabilities[:, 0], average("mood", FRAME["mood"] == "calm"))


def test_fixed_names_a_column_and_a_parameter():
    found = one_update(MIXED, FRAME, fixed=["emission.size.means", "emission.calls.rates"])
    assert_array_equal([found["size"].means, found["calls"].rates], [[0, 3], [2, 7]])
    assert (found["size"].variances != [1, 2]).all()


def test_a_dict_is_a_family_and_samples_keep_the_order_of_the_data():
    fit = maximum(FRAME, {"calls": mk.Poisson, "mood": mk.Categorical, "size": mk.Gaussian}, 2)
    assert fit.log_likelihood >= mk.baum_welch(chain(MIXED), FRAME).log_likelihood - 1e-3
    assert_allclose(fit.model.emission["calls"].rates, [2, 7], atol=0.4)
    assert fit.n_parameters == 11
    drawn = fit.model.sample(20, rng=0)[0]
    assert set(drawn[:, fit.model.columns.index("mood")]) == {"calm", "cross"}


def test_positions_and_parts_of_several_columns(tmp_path):
    pair = mk.Gaussian([[0, 1], [2, 3]], [[1, 1], [4, 4]])
    emission = mk.Independent({(2, 0): pair, 1: mk.Gaussian([5, 6], [9, 9])})
    whole = mk.Gaussian([[1, 5, 0], [3, 6, 2]], [[1, 9, 1], [4, 9, 4]])
    x = with_gaps(chain(whole).sample(100, rng=1)[0])
    assert_allclose(reloaded(emission, tmp_path).log_density(x), whole.log_density(x))
    assert_allclose(emission.cdf(x), whole.cdf(x))
    assert_array_equal(emission.mean(), whole.means)
    assert_allclose(emission.sample(np.ones(4000, int), None, 0).mean(0), [3, 6, 2], atol=0.2)


def test_a_users_emission_gives_the_same_results(tmp_path):
    own = mk.Independent(PARTS | {"calls": Counts([2, 7])})
    fits = [mk.baum_welch(chain(e), FRAME, max_iter=3, tol=0) for e in (MIXED, own)]
    assert_allclose(fits[0].history, fits[1].history, 1e-12)
    copy = reloaded(own, tmp_path, emissions=[Counts])
    assert_array_equal(copy.log_density(FRAME), own.log_density(FRAME))


def test_check_emission_accepts_it():
    check_emission(MIXED, n_samples=1000)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: MIXED.log_density(FRAME[["size", "calls"]]), "give them 'mood' too"),
        (lambda: MIXED.log_density(FRAME.assign(calls=-1)), "-1 at row 0, column 'calls'"),
        (lambda: mk.Independent([mk.Poisson([1, 2]), mk.Poisson([1])]), r"parts\[1\] has 1 states"),
        (lambda: mk.Independent([mk.Poisson([[1, 2]])]), "another number of columns"),
        (lambda: mk.Independent({0: PARTS["size"], "a": PARTS["size"]}), "only names"),
        (lambda: maximum(FRAME, mk.Independent, 2), "give a dict"),
        (lambda: maximum(FRAME, {"size": "normal"}, 2), "family is 'normal'"),
    ],
)
def test_errors(build, message):
    with pytest.raises(ValueError, match=message):
        build()
