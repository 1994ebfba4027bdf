"""Regimes as features, and sequences that stay whole through scikit-learn's machinery."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.utils import estimator_checks

from markovia.estimators import CategoricalHMM, GaussianHMM

REGIMES = np.arange(240) // 15 % 2
X = np.random.default_rng(0).normal(2.5 * REGIMES)[:, None]
LENGTHS = [40, 80, 50, 70]
IDS = np.repeat([*"dacb"], LENGTHS)
FRAME = pd.DataFrame({"id": IDS, "x": X[:, 0]}, index=np.arange(240) + 1000)


def estimator(**options):
    return GaussianHMM(2, random_state=0, **options)


def test_transform_knows_only_the_past():
    fitted = estimator().fit(X)
    for row in (0, 15, 100):
        assert_allclose(fitted.transform(X)[row], fitted.predict_proba(X[: row + 1])[-1])
    parts = np.split(X, np.cumsum(LENGTHS)[:-1])
    assert_allclose(fitted.transform(X, LENGTHS), np.vstack([*map(fitted.transform, parts)]))


def test_a_target_is_not_taken_for_lengths():
    pipeline = make_pipeline(estimator(), LogisticRegression()).fit(X, REGIMES)
    assert pipeline.score(X, REGIMES) > 0.9
    assert_allclose(make_union(estimator()).fit(X, REGIMES).transform(X), pipeline[0].transform(X))
    expected = estimator().fit(X, LENGTHS).transform(X, LENGTHS)
    assert_allclose(estimator().fit_transform(X, LENGTHS), expected)
    assert_allclose(estimator().fit_transform(X, REGIMES, lengths=LENGTHS), expected)


def test_interleaved_sequences_keep_their_order_and_index():
    order = np.argsort(FRAME.groupby("id").cumcount().to_numpy(), kind="stable")
    plain = estimator().fit(X, LENGTHS)
    grouped = clone(plain).set_params(by="id").set_output(transform="pandas")
    grouped.set_params(init_params="", n_iter=0)
    for name in ("startprob_", "transmat_", "means_"):
        setattr(grouped, name, getattr(plain, name))
    grouped.covars_ = plain.covars_[:, 0]
    found = grouped.fit_transform(FRAME.iloc[order])
    assert found.columns.tolist() == ["gaussianhmm0", "gaussianhmm1"]
    assert_allclose(found.sort_index(), plain.transform(X, LENGTHS))
    assert (grouped.predict(FRAME.iloc[order]) == plain.predict(X, LENGTHS)[order]).all()


def test_folds_hold_whole_sequences():
    scores = cross_val_score(estimator(by="id"), FRAME, groups=IDS, cv=GroupKFold(2))
    beliefs = cross_val_predict(
        estimator(by="id"), FRAME, groups=IDS, cv=GroupKFold(2), method="predict_proba"
    )
    for score, (train, test) in zip(scores, GroupKFold(2).split(X, groups=IDS), strict=True):
        lengths = [FRAME.iloc[rows].groupby("id", sort=False).size() for rows in (train, test)]
        fitted = estimator().fit(X[train], lengths[0])
        assert score == pytest.approx(fitted.score(X[test], lengths[1]))
        assert_allclose(beliefs[test], fitted.predict_proba(X[test], lengths[1]))


def test_ids_by_position_beside_symbols():
    table = np.column_stack([REGIMES, np.repeat(range(4), LENGTHS)])
    found = CategoricalHMM(2, random_state=0, by=-1).fit(table)
    plain = CategoricalHMM(2, random_state=0).fit(table[:, :1], LENGTHS)
    assert found.score(table) == plain.score(table[:, :1], LENGTHS)
    with pytest.raises(ValueError, match="leave out lengths"):
        found.score(table, LENGTHS)
    with pytest.raises(ValueError, match="by is 'who', which is no column"):
        estimator(by="who").fit(FRAME)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_pipeline_consistency",
        "check_transformers_unfitted",
        "check_fit_score_takes_y",
    ],
)
def test_scikit_learns_own_checks(check):
    getattr(estimator_checks, check)("GaussianHMM", estimator())
