"""The weak priors are proper, cover every free entry, and follow the data's units."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import markovia as mk
from markovia.components import priors
from markovia.learning.default_priors import default_priors

RNG = np.random.default_rng(0)
X = RNG.normal(size=200)
Y = np.repeat([0, 3, 0, 3], 50) + X + RNG.normal(size=200)


def start(data, family, **options):
    return mk.fit(data, family, 2, restarts=0, max_iter=3, **options).model


def draws(data, family, **options):
    """Values from the default priors, under one seed."""
    model, rng = start(data, family, **options), np.random.default_rng(1)
    found = default_priors(model, data)
    drawn = {name: found[name].draw(rng, p.values) for name, p in model._parameters().items()}
    assert all(np.isfinite(found[name].log_density(drawn[name])) for name in drawn)
    return drawn


@pytest.mark.parametrize(
    ("family", "data", "powers"),
    [
        (mk.Gaussian, Y, {"means": 1, "variances": 2}),
        (mk.Gaussian, np.column_stack([X, Y]), {"means": 1, "covariances": 2}),
        (mk.StudentT, Y, {"locations": 1, "scales": 1, "degrees_of_freedom": 0}),
        (mk.Gamma, np.exp(Y / 3), {"shapes": 0, "scales": 1}),
        (mk.Exponential, np.exp(Y / 3), {"rates": -1}),
    ],
)
def test_they_follow_the_units(family, data, powers):
    metres, microns = draws(data, family), draws(data * 1e6, family)
    for name, power in powers.items():
        expected = metres[f"emission.{name}"] * 1e6**power
        np.testing.assert_allclose(microns[f"emission.{name}"], expected, 1e-6)


def test_they_follow_the_origin():
    celsius, kelvin = draws(Y, mk.Gaussian), draws(Y + 273, mk.Gaussian)
    np.testing.assert_allclose(kelvin["emission.means"], celsius["emission.means"] + 273)
    np.testing.assert_allclose(kelvin["emission.variances"], celsius["emission.variances"])


def test_they_follow_the_units_of_covariates():
    options = {
        "family": mk.Gaussian.family(means="~ x"),
        "transition": mk.LogitTransition.family("~ x"),
    }
    plain, scaled = (
        draws(
            mk.Sequences.from_frame(pd.DataFrame({"y": Y, "x": x}), "y", covariates="x"), **options
        )
        for x in (X, X * 1000)
    )
    slopes = scaled["transition.coefficients"] * 1000
    np.testing.assert_allclose(slopes, plain["transition.coefficients"], 1e-6)
    np.testing.assert_allclose(
        scaled["emission.means.coefficients"] * [1, 1000],
        plain["emission.means.coefficients"],
        1e-6,
    )


def test_they_fill_the_gaps_in_the_callers():
    counts = np.abs(Y).round()
    given = {"emission.rates": [stats.gamma(7), None]}
    found = default_priors(start(counts, mk.Poisson), counts, given)
    assert isinstance(found["transition"], priors.Dirichlet)
    assert found["emission.rates"].shapes.tolist() == [7, 1]
    assert found["emission.rates"].covered.all()
