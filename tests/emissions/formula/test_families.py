"""Every form against SciPy, and against its own samples."""

import numpy as np
import pytest
from scipy.optimize import minimize

import markovia as mk
from tests.emissions.formula.cases import CASES, covariates

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@each_case
def test_densities_are_scipys(case):
    emission, frame = case.emission(), covariates(300)
    y = emission.sample(np.arange(300) % 2, frame, 0)
    found = emission.log_density(y, frame)
    for k in range(2):
        expected = case.scipy_logs(y, frame, {name: own[k] for name, own in case.values.items()})
        usual = expected > -1e6
        np.testing.assert_allclose(found[usual, k], expected[usual], 1e-10, 1e-10)


@each_case
def test_no_optimiser_improves_on_a_fit_of_one_state(case):
    frame = covariates(400)
    y = case.emission().sample(np.zeros(400, int), frame, 1)
    data = mk.Sequences([y], covariates=[frame[list(case.family.covariates)]])
    fit = mk.fit(data, case.family, 1, pseudocount=0, restarts=0, tol=1e-10)
    emission = fit.model.emission
    values = {
        n: (emission.coefficients.get(n, None) if n in emission.formulas else getattr(emission, n))[
            0
        ]
        for n in case.values
    }
    ends = np.cumsum([np.size(own) for own in values.values()])

    def loss(flat):
        parts = zip(values.items(), np.split(flat, ends), strict=False)
        return -case.scipy_logs(y, frame, {n: p.reshape(np.shape(v)) for (n, v), p in parts}).sum()

    best = minimize(loss, np.concatenate([np.ravel(own) for own in values.values()]), tol=1e-3)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-6)
    assert fit.n_parameters == ends[-1]
    assert fit.n_iter < 30


@each_case
def test_members_agree(case):
    mk.testing.check_emission(
        case.emission(), covariates=covariates(50)[list(case.emission().covariates)], n_samples=1000
    )
