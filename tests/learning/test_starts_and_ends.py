"""Fits with clusters, a formula for the first state, or end states."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import markovia as mk
from markovia.formulas import Design
from markovia.learning.search import subsample_search

pytestmark = pytest.mark.filterwarnings("ignore::markovia.FitWarning")


def reference(shared, name, table):
    folder = shared(f"references/{name}.json")
    return json.loads(folder.read_text()), pd.read_csv(folder.with_name(table), dtype=str)


def biofam(shared):
    case, wide = reference(shared, "clusters/seqhmm_biofam", "biofam.csv")
    channels = [*case["symbols"]]
    frame = wide.assign(**{c: wide[c].map(list) for c in channels}).explode(channels).astype(int)
    return case, mk.Sequences.from_frame(frame, channels, "id", covariates=case["covariates"])


def seqhmm_model(case, key, data):
    parts = [
        mk.HMM(
            np.divide(own["initial"], sum(own["initial"])),
            own["transition"],
            mk.Independent({name: mk.Categorical(p) for name, p in own["emission"].items()}),
        )
        for own in case[key]["clusters"]
    ]
    mixture = mk.mix(parts)
    within = mixture.initial * 2 * np.eye(2)[list(mixture.groups)].T
    design = Design.learn("~ " + " + ".join(case["covariates"]), data)
    initial = mk.LogitInitial(np.transpose(case[key]["coefficients"]), design, within)
    return mk.HMM(initial, mixture.transition, mixture.emission, groups=mixture.groups)


def test_seqhmm_at_its_parameters_and_from_its_start(shared):
    case, data = biofam(shared)
    for key in ("fit", "fixed"):
        model = seqhmm_model(case, key, data)
        assert_allclose(model.log_likelihood(data), case[key]["loglik"], rtol=1e-10)
    fit = mk.baum_welch(model, data, max_iter=500, tol=1e-8)
    assert_allclose(fit.log_likelihood, case["fit"]["loglik"], atol=1e-3)
    assert_allclose(fit.model.initial.coefficients.T, case["fit"]["coefficients"], atol=2e-3)


def test_a_default_search_does_as_well_as_seqhmm(shared):
    case, data = biofam(shared)
    clusters = mk.Clusters(2, membership="~ woman + cohort1936 + cohort1946")
    fit = mk.fit(data, dict.fromkeys(case["symbols"], mk.Categorical), [5, 4], clusters=clusters)
    assert fit.log_likelihood > case["fit"]["loglik"]
    assert fit.model.groups == (0,) * 5 + (1,) * 4
    assert "cohort1946" in str(fit.summary())


def test_lmest_classes_that_share_their_emission(shared):
    case, frame = reference(shared, "clusters/lmest_psid", "psid.csv")
    channels, fixed = ["fertility", "employment"], case["fixed"]
    data = mk.Sequences.from_frame(frame.astype(int), channels, "id", "time")
    emission = mk.Independent({name: mk.Categorical(p) for name, p in fixed["emission"].items()})
    chains = zip(fixed["initial_by_class"], fixed["transition_by_class"], strict=True)
    model = mk.mix([mk.HMM(*chain, emission) for chain in chains], fixed["weights"])
    assert_allclose(model.log_likelihood(data), fixed["loglik"], rtol=1e-11)
    family, clusters = dict.fromkeys(channels, mk.Categorical), mk.Clusters(2, share_emission=True)
    fit = mk.fit(data, family, 2, clusters=clusters, pseudocount=0)
    assert fit.log_likelihood > case["fit"]["loglik"] - 1e-3
    assert fit.n_parameters == case["fit"]["n_free"]


def test_depmixs4_classes_that_depend_on_age(shared):
    case, frame = reference(shared, "covariates/balance_prior", "balance.csv")
    items, fixed = ["d1", "d2", "d3", "d4"], case["fixed"]
    data = mk.Sequences.from_frame(
        frame.astype(float).reset_index(), items, "index", covariates="age"
    )
    tables = {d: [own[d]["coefficients"] for own in fixed["emission_by_state"]] for d in items}
    emission = mk.Independent({d: mk.Categorical(table) for d, table in tables.items()})
    initial = mk.LogitInitial(np.transpose(fixed["initial"]), Design.learn("~ age", data))
    model = mk.HMM(initial, np.eye(3), emission)
    assert_allclose(model.log_likelihood(data), fixed["loglik"], rtol=1e-11)

    family = dict.fromkeys(items, mk.Bernoulli)
    fit = mk.fit(data, family, 1, clusters=mk.Clusters(3, "~ age"), pseudocount=0)
    assert fit.log_likelihood > case["fit"]["loglik"] - 1e-4
    assert fit.n_parameters == case["fit"]["df"]
    fit = mk.fit(data, start=model, fixed=["transition"], pseudocount=0, tol=1e-9)
    theirs = [row["se"] or np.nan for row in case["fit"]["standard_errors_in_getpars_order"][:6]]
    errors = fit.standard_errors()["initial.coefficients"]
    assert_allclose(errors[1:], np.reshape(theirs, (2, 3)).T[1:], rtol=0.02)


def panel(rng, count, odds):
    """Short sequences whose first state follows log odds in z."""
    z, frames = rng.normal(size=count), []
    for p in 1 / (1 + np.exp(-odds(z))):
        model = mk.HMM([1 - p, p], [[0.9, 0.1], [0.2, 0.8]], mk.Gaussian([0, 4], variances=[1, 1]))
        frames.append(model.sample(4, rng=rng)[0].ravel())
    ids = np.arange(count).repeat(4)
    frame = pd.DataFrame({"id": ids, "x": np.concatenate(frames), "z": z[ids] * 1e3 + 1e6})
    return mk.Sequences.from_frame(frame, "x", "id", covariates="z")


def test_a_formula_for_the_first_state_is_recovered_in_any_units():
    fit = mk.fit(
        panel(np.random.default_rng(0), 1500, lambda z: 0.5 + z), mk.Gaussian, 2, initial="~ z"
    )
    slope, error = (
        fit.model.initial.coefficients[1, 1],
        fit.standard_errors()["initial.coefficients"][1, 1],
    )
    assert abs(slope - 1e-3) < 3 * error < 3e-4
    assert not fit.notes
    assert (np.diff(fit.history) > -1e-3).all()


def test_a_spline_for_the_first_state_is_recovered():
    data = panel(np.random.default_rng(1), 2500, lambda z: 1.5 * np.sin(2 * z))
    fit, z = mk.fit(data, mk.Gaussian, 2, initial="~ s(z)"), np.linspace(-1.5, 1.5, 9)
    found = fit.model.initial.probabilities({"z": z * 1e3 + 1e6})[:, 1]
    assert_allclose(found, 1 / (1 + np.exp(-1.5 * np.sin(2 * z))), atol=0.08)


def test_separated_starts_end_finite_with_a_note():
    fit = mk.fit(
        panel(np.random.default_rng(2), 60, lambda z: 30 * np.sign(z)),
        mk.Gaussian,
        2,
        initial="~ z",
    )
    assert np.isfinite(fit.model.initial.coefficients).all()
    assert any("separate the starts" in note for note in fit.notes)


@pytest.mark.parametrize("shares", [False, True])
def test_clusters_are_found_and_ordered(shares):
    rng, chains = np.random.default_rng(3), ([[0.95, 0.05], [0.05, 0.95]], [[0.3, 0.7], [0.6, 0.4]])
    rates = [[1, 9], [1, 9] if shares else [3, 16]]
    models = [mk.HMM([0.5, 0.5], a, mk.Poisson(r)) for a, r in zip(chains, rates, strict=True)]
    truth = (rng.random(120) < 0.3) * 1
    rows = mk.Sequences([models[c].sample(40, rng=rng)[0] for c in truth])
    fit = mk.fit(rows, mk.Poisson, 2, clusters=mk.Clusters(2, share_emission=shares))
    assert (fit.model.cluster_probabilities(rows).argmax(1) == truth).mean() > 0.97
    assert_allclose(fit.model.emission.mean().ravel(), np.ravel(rates), rtol=0.1)
    assert fit.model.states == ((0, 0), (0, 1), (1, 0), (1, 1))
    assert fit.n_parameters == 3 + 4 + (2 if shares else 4)
    told = mk.fit(rows, mk.Poisson, 2, clusters=2, known_states=[[1 - c] * 40 for c in truth])
    assert (told.model.cluster_probabilities(rows).argmax(1) == 1 - truth).mean() > 0.97


def test_probabilities_of_ending_are_learnt():
    rng, rows = np.random.default_rng(4), []
    for _ in range(400):
        states = np.repeat([0, 1, 2], rng.geometric([0.3, 0.1, 0.2]))
        rows.append(rng.normal(3 * states))
    rows = mk.Sequences(rows)
    fit = mk.fit(rows, mk.Gaussian, 3, topology="left-right", final=True)
    assert_allclose(fit.model.final, [0, 0, 0.2], atol=0.025)
    assert_allclose(fit.model.mean_stays(), [1 / 0.3, 10, 5], rtol=0.12)
    assert fit.n_parameters == 3 + 6
    assert "-> end" in str(fit.summary())
    free = mk.fit(rows, mk.Gaussian, 3, final=True)
    assert_allclose(free.model.final, [0, 0, 0.2], atol=0.025)
    held = mk.fit(rows, mk.Gaussian, 3, topology="left-right", final=[0, 0, 1])
    assert held.model.final.tolist() == [0, 0, 1]


def test_sets_of_known_states_guide_a_fit():
    model = mk.HMM([1 / 3] * 3, np.eye(3) * 0.85 + 0.05, mk.Poisson([9, 1, 25]))
    x, states = model.sample(900, rng=5)
    known = [
        {0: "mid", 1: "low", 2: "top"}[k] if t % 90 == 0 else {"mid", "top"} if k != 1 else None
        for t, k in enumerate(states)
    ]
    fit = mk.fit(pd.DataFrame({"x": x, "label": known}), mk.Poisson, known_states="label")
    assert fit.model.states == ("low", "mid", "top")
    assert_allclose(fit.model.emission.rates.ravel(), [1, 9, 25], rtol=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clusters": 3}, "3 clusters, but 2 sequences"),
        ({"clusters": 2, "initial": "~ z"}, "as its membership"),
        ({"initial": [0.5, 0.5]}, "give a formula"),
        ({"final": True, "stationary": True}, "probabilities of ending"),
        ({"final": [1]}, "each of 2 states"),
    ],
)
def test_contradictions_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        mk.fit(mk.Sequences([[1, 2, 3], [4, 5, 6]]), mk.Poisson, 2, **options)


def test_an_excerpt_keeps_sequences_whole(monkeypatch):
    monkeypatch.setattr(subsample_search, "SEARCHED_ROWS", 2000)
    rng = np.random.default_rng(6)
    rows = [rng.normal(3 * np.repeat([0, 1, 2], rng.integers(1, 9, 3))) for _ in range(600)]
    fit = mk.fit(mk.Sequences(rows), mk.Gaussian, 3, topology="left-right", final=True)
    assert_allclose(fit.model.emission.means.ravel(), [0, 3, 6], atol=0.1)
    with pytest.raises(ValueError, match="keeps the sequences' lengths"):
        fit.bootstrap()
