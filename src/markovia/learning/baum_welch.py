"""Textbook Baum-Welch."""

from markovia.checks import as_amount, as_count
from markovia.datasets.known import KnownStates
from markovia.learning.em import EMRun
from markovia.learning.fixed import FixedArgument
from markovia.learning.learner import Learner
from markovia.learning.result import Fit, conclude
from markovia.model import HMM
from markovia.sequences import Data


def baum_welch(
    model: HMM,
    data: Data,
    *,
    max_iter: int = 1000,
    tol: float = 1e-6,
    fixed: FixedArgument = (),
    known_states: KnownStates = None,
) -> Fit:
    """Climb from `model` to the nearest optimum by EM, iterate for iterate as in the textbooks.

    Zeros stay zeros, and the states keep their order. To search for the best model, use `fit`.

    Parameters
    ----------
    max_iter : int
        The most updates to make.
    tol : float
        Stop when an update gains less than this in total log-likelihood. With 0, make exactly
        `max_iter` updates.
    fixed : list of str, or dict of str to mask
        What to leave as it is: "initial", "transition", "emission", or a parameter such as
        "emission.means". A mask holds single entries, as in `{"emission.rates": [True, False]}`.
    known_states : optional
        As for the methods of `HMM`.
    """
    if not isinstance(model, HMM):
        raise ValueError(f"model is a {type(model).__name__}; give an HMM first, then the data")
    limit, tol = as_count("max_iter", max_iter, 0), as_amount("tol", tol)
    learner = Learner(model, model._knowing(data, known_states), fixed=fixed)
    return conclude(EMRun(learner, learner.template, limit).advance(tol), tol)
