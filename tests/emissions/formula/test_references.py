"""The fits of depmixS4 and momentuHMM with covariates on emissions."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import markovia as mk

TEXTBOOK = {"stationary": False, "pseudocount": 0}


def _coefficients(point, column):
    return [state[column]["coefficients"] for state in point["emission_by_state"]]


def _tool_errors(reference):
    """Those of the emission, a row for each state."""
    entries = reference["fit"]["standard_errors_in_getpars_order"][6:]
    return np.reshape([entry["se"] for entry in entries], (2, -1))


def test_speed(shared):
    reference = json.loads(shared("references/covariates/speed_glm.json").read_text())
    frame, point = pd.read_csv(shared("references/covariates/speed.csv")), reference["fixed"]
    data = mk.Sequences.from_frame(frame, ["rt", "corr"], by="series", covariates="Pacc")
    family = {
        "rt": mk.Gaussian.family(means="~ Pacc"),
        "corr": mk.Bernoulli.family(probabilities="~ Pacc"),
    }
    variances = [state["rt"]["sd"][0] ** 2 for state in point["emission_by_state"]]
    parts = {
        "rt": mk.GLM(family["rt"], data, means=_coefficients(point, "rt"), variances=variances),
        "corr": mk.GLM(family["corr"], data, probabilities=_coefficients(point, "corr")),
    }
    model = mk.HMM(point["initial"], point["transition_by_origin"], mk.Independent(parts))
    assert model.log_likelihood(data) == pytest.approx(point["loglik"], abs=1e-9)

    fit = mk.fit(data, family, 2, **TEXTBOOK)
    assert fit.log_likelihood > reference["fit"]["loglik"] - 1e-5
    assert fit.n_parameters == reference["fit"]["df"]
    errors, deviations = fit.standard_errors(), np.sqrt(fit.model.emission["rt"].variances)
    found = np.column_stack(
        [
            errors["emission.rt.means.coefficients"],
            errors["emission.rt.variances"] / (2 * deviations),
            errors["emission.corr.probabilities.coefficients"],
        ]
    )
    np.testing.assert_allclose(found, _tool_errors(reference), 0.02)


def test_seat_belts(shared):
    reference = json.loads(shared("references/covariates/seatbelts_poisson.json").read_text())
    frame, point = pd.read_csv(shared("references/covariates/seatbelts.csv")), reference["fixed"]
    frame, family = frame[["killed", "law", "petrol"]], mk.Poisson.family(rates="~ law + petrol")
    emission = mk.GLM(family, frame, rates=_coefficients(point, "killed"))
    model = mk.HMM(point["initial"], point["transition_by_origin"], emission)
    assert model.log_likelihood(frame) == pytest.approx(point["loglik"], abs=1e-9)

    fit = mk.fit(frame, family, 2, **TEXTBOOK)
    assert fit.log_likelihood > reference["fit"]["loglik"] - 1e-5
    errors = fit.standard_errors()["emission.rates.coefficients"]
    np.testing.assert_allclose(errors, _tool_errors(reference), 0.02)


def test_elk(shared):
    reference = json.loads(shared("references/movement/elk_stepmean.json").read_text())
    frame, point = pd.read_csv(shared("references/movement/elk2_steps.csv")), reference["fixed"]
    water = pd.read_csv(shared("references/movement/elk.csv")).dist_water
    frame["w"] = (water - water.mean()) / water.std()
    data = mk.Sequences.from_frame(frame, ["step", "angle"], by="ID", covariates="w")
    steps = mk.Gamma.family(means="~ w", standard_deviations="~ 1")
    lengths = mk.GLM(
        steps,
        data,
        means=np.transpose(point["log_step_mean"]),
        standard_deviations=point["step_sd"],
    )
    parts = {
        "step": mk.ZeroInflated(point["zero_mass"], lengths),
        "angle": mk.VonMises(point["angle_mean"], point["angle_concentration"]),
    }
    leave, come = expit(point["beta"][0])
    transition = np.array([[1 - leave, leave], [come, 1 - come]])
    model = mk.HMM(point["delta"] @ transition, transition, mk.Independent(parts))
    assert model.log_likelihood(data) == pytest.approx(point["loglik"], abs=1e-8)

    fit = mk.fit(data, {"step": mk.ZeroInflated.family(steps), "angle": mk.VonMises}, 2, **TEXTBOOK)
    assert fit.log_likelihood > reference["fit"]["loglik"] - 1e-5
    errors = fit.standard_errors()["emission.step.means.coefficients"]
    np.testing.assert_allclose(errors.T, reference["fit"]["log_step_mean_se"], 0.02)
