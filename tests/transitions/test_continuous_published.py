"""Against the fits of R's msm to heart and lung transplant data."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk

CAV = ["cav", "cav_sex", "cav_misc", "cav_misc_nofirst"]
SEEN = [1, 2, 3, 4]
TEXTBOOK = {"stationary": False, "pseudocount": 0}


def reference(shared, name):
    """The record; the data, with any known states; the model at the fixed values; and a family."""
    record = json.loads(shared(f"references/continuous_time/{name}.json").read_text())
    frame, fixed = (
        pd.read_csv(shared(f"references/continuous_time/{record['data']}")),
        record["fixed"],
    )
    rates, known, terms, formula = np.array(fixed["Q_offdiag"]), None, {}, None
    if name == "fev":
        is_dead = frame.fev == 999
        known = [2 if dead else {0, 1} for dead in is_dead]
        frame = frame.assign(fev=frame.fev.mask(is_dead))
        data = mk.Sequences.from_frame(frame, "fev", "ptnum", "days", covariates="acute")
        family, exact = mk.Gaussian.family(means="~ shared(acute)"), [2]
        means = [[mean, fixed["b_acute"]] for mean in [*fixed["mean"], 0]]
        emission = mk.GLM(
            family, frame[["acute"]], means=means, variances=np.square([*fixed["sd"], 1])
        )
    else:
        family, emission, exact = mk.Observed, mk.Observed(SEEN), [False, False, False, True]
        if "beta" in fixed:
            terms = {"coefficients": np.array(fixed["beta"]["sex"])[..., None], "covariates": "sex"}
            formula = "~ sex"
        if "E_offdiag" in fixed:
            errors = np.array(fixed["E_offdiag"])
            family = emission = mk.Categorical(errors + np.diag(1 - errors.sum(1)), SEEN)
        if name == "cav_misc":
            known = [s - 1 if first else None for s, first in frame[["state", "firstobs"]].values]
            frame = frame.assign(state=frame.state.mask(frame.firstobs == 1))
        data = mk.Sequences.from_frame(
            frame, "state", "PTNUM", "years", covariates=formula and "sex"
        )
    model = mk.HMM(np.eye(len(rates))[0], mk.ContinuousTransition(rates, exact, **terms), emission)
    search = {
        "family": family,
        "n_states": len(rates),
        "transition": mk.ContinuousTransition.family(formula, exact=exact),
        "topology": rates > 0,
    }
    return record, data, known, model, search


@pytest.mark.parametrize("name", [*CAV, "fev"])
def test_the_likelihood_at_fixed_values(shared, name):
    record, data, known, model, _ = reference(shared, name)
    found = model.log_likelihood(data, known_states=known)
    assert found == pytest.approx(record["fixed"]["loglik"], abs=1e-8)


@pytest.mark.filterwarnings("ignore:the covariates separate")
@pytest.mark.parametrize("name", [*CAV, "fev"])
def test_a_default_search_gets_as_high(shared, name):
    record, data, known, _, search = reference(shared, name)
    fit = mk.fit(data, **search, known_states=known, **TEXTBOOK)
    assert fit.log_likelihood > record["fit"]["loglik"] - 1e-4


@pytest.mark.filterwarnings("ignore:the covariates separate")
@pytest.mark.parametrize("name", [*CAV, "fev"])
def test_estimates_and_standard_errors(shared, name):
    record, data, known, start, _ = reference(shared, name)
    fit = mk.fit(data, start=start, known_states=known, tol=1e-8, **TEXTBOOK)
    theirs, jumps = record["fit"], start.transition.free
    assert fit.log_likelihood == pytest.approx(theirs["loglik"], abs=1e-4)
    rates, errors = theirs["Q_at_covariates_0"], fit.standard_errors()
    assert_allclose(fit.model.transition.rates, rates["estimate"], rtol=5e-3)
    assert_allclose(errors["transition.rates"], np.array(rates["se"]) * jumps, rtol=0.02)
    stays = [row["estimates"] for row in theirs["mean_sojourn_at_covariates_0"]]
    at = {"sex": 0} if name == "cav_sex" else None
    assert_allclose(fit.model.mean_stays(covariates=at), [*stays, np.inf], rtol=2e-3)
    if name == "cav":
        assert_allclose(fit.model.transition.probabilities(10), theirs["P_10_years"], atol=1e-4)
    if name == "cav_sex":
        ours, ratios = fit.hazard_ratios(), theirs["hazard_ratios"]["sex"]
        for row, ratio in zip(ours.rows(), ratios, strict=True):
            if ratio["U"] is None:  # no woman died in that state, as far as the data can tell
                assert row[2:4] == (None, None)
            else:
                assert_allclose(row[1:4], [ratio["HR"], ratio["L"], ratio["U"]], rtol=0.02)
