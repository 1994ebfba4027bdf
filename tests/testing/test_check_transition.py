"""`check_transition` accepts right transitions, and says what is wrong with the others."""

import numpy as np
import pytest

import markovia as mk
from tests.transitions.continuous import Continuous

RATES = [[0, 0.3, 0.1], [0.5, 0, 0.2], [0, 0, 0]]
SLOPES = np.random.default_rng(0).normal(size=(3, 3, 2)) * (1 - np.eye(3))[..., None]
LOGIT = mk.LogitTransition([[0, -1, -np.inf], [-2, 0, -1], [1, -3, 0]], SLOPES)


def test_right_transitions_pass():
    mk.testing.check_transition(Continuous(RATES))
    mk.testing.check_transition(Continuous(RATES), covariates=[0, 0.01, 30])
    mk.testing.check_transition(LOGIT)
    mk.testing.check_transition(LOGIT, covariates=np.random.default_rng(0).normal(5, 9, (50, 2)))


def _in_place(self, statistics):
    self.rates = Continuous.updated(self, statistics).rates
    return self


def _averaged(self, covariates, weights):
    return {
        n: v / len(weights) for n, v in Continuous.statistics(self, covariates, weights).items()
    }


@pytest.mark.parametrize(
    ("member", "broken", "message"),
    [
        ("log_matrices", lambda s, c: Continuous.log_matrices(s, c).mT, "sum to .*, not 1"),
        ("log_matrices", lambda s, c: Continuous.log_matrices(s, c)[0], "gives shape"),
        ("log_matrices", lambda s, c: Continuous.log_matrices(s, c / c.mean()), "on the others"),
        ("statistics", _averaged, "does not add up"),
        ("updated", lambda s, _: None, "must return a new transition"),
        ("updated", lambda s, _: s, "learns nothing"),
        ("updated", lambda s, _: type(s)(s.rates * 3), "lowers the weighted log-likelihood"),
        ("updated", _in_place, "changes the transition itself"),
        ("reordered", lambda s, order: type(s)(s.rates[order]), "does not just permute"),
        ("to_dict", lambda s: {"rates": s.rates / 2}, "does not restore"),
    ],
)
def test_mistakes_are_named(member, broken, message):
    with pytest.raises(AssertionError, match=message):
        mk.testing.check_transition(type("Broken", (Continuous,), {member: broken})(RATES))


def test_a_class_is_refused():
    with pytest.raises(ValueError, match="give an instance"):
        mk.testing.check_transition(Continuous)
