"""Choose the number of states by an information criterion, or by cross-validation."""

import numbers
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from markovia.checks import as_count, check_choice
from markovia.display import html_table, text_table
from markovia.errors import FitWarning
from markovia.inference.marginal import needed_for
from markovia.learning.fit import fit
from markovia.learning.refits import Refits, quietly
from markovia.learning.result import Fit
from markovia.learning.template import MOST_STATES
from markovia.learning.validation import held_out
from markovia.sequences import Data

_COLUMNS = ("log_likelihood", "n_parameters", "aic", "bic", "converged", "collapsed")


@dataclass(frozen=True, eq=False)
class Selection:
    """Fits with different numbers of states.

    Attributes
    ----------
    fits : dict of int to Fit
        By number of states, in increasing order.
    criterion : {"bic", "aic", "cv"}
    held_out : dict of int to float, or None
        With "cv", the log-likelihood of the rows that were held out. Higher is better.
    """

    fits: dict[int, Fit]
    criterion: str
    held_out: dict[int, float] | None = None

    @property
    def best(self) -> Fit:
        """The fit that the criterion prefers. A collapsed one wins only if all have collapsed."""
        if scores := self.held_out:
            return self.fits[min(scores, key=lambda n: (self.fits[n].collapsed, -scores[n]))]
        return min(self.fits.values(), key=lambda f: (f.collapsed, getattr(f, self.criterion)))

    @property
    def table(self) -> list[dict[str, Any]]:
        """A row for each fit, ready for a data frame.

        The keys are n_states, log_likelihood, n_parameters, aic, bic, converged and collapsed,
        and held_out after cross-validation.
        """
        return [
            {"n_states": count}
            | {name: getattr(found, name) for name in _COLUMNS}
            | ({"held_out": self.held_out[count]} if self.held_out else {})
            for count, found in self.fits.items()
        ]

    def _cells(self) -> list[list[str]]:
        names = ["AIC", "BIC", *["held out"] * bool(self.held_out)]
        rows, best = [["states", "log-likelihood", "parameters", *names, ""]], self.best
        for count, found in self.fits.items():
            remarks = {
                f"best by {self.criterion.upper()}": found is best,
                "collapsed": found.collapsed,
                "not converged": not found.converged,
            }
            scores = f"{found.log_likelihood:.3f}", f"{round(found.n_parameters, 1):,}"
            criteria = [f"{found.aic:.2f}", f"{found.bic:.2f}"]
            criteria += [f"{self.held_out[count]:.2f}"] if self.held_out else []
            rows.append([str(count), *scores, *criteria, ", ".join(filter(remarks.get, remarks))])
        return rows

    def _repr_html_(self) -> str:
        return html_table(self._cells())

    def __repr__(self) -> str:
        return text_table(self._cells())


def select(
    data: Data,
    family: Any = None,
    n_states: Iterable[int] | int = range(1, 6),
    *,
    criterion: str = "bic",
    folds: int = 5,
    **fit_options: Any,
) -> Selection:
    """Fit each number of states, and compare.

    Only the best fit raises its warnings. Those of the others are in their `notes`.

    Parameters
    ----------
    n_states : list or range of int
    criterion : {"bic", "aic", "cv"}
        BIC tends to find the true number of states; AIC takes more, for the sake of prediction.
        "cv" goes by the log-likelihood of rows that were held out of further fits.
    folds : int
        For "cv". Several sequences are dealt into so many groups, each held out in turn. Of one
        sequence, the later half is cut into so many blocks, each predicted from all before it.
    **fit_options
        Passed to `fit`.
    """
    check_choice("criterion", criterion, ("bic", "aic", "cv"))
    folds = as_count("folds", folds, 2)
    if isinstance(n_states, numbers.Number | str) or not isinstance(n_states, Iterable):
        n_states = [n_states]  # type: ignore[list-item]
    listed = [as_count("n_states", count, 1) for count in islice(n_states, MOST_STATES + 1)]
    if len(listed) > MOST_STATES:
        raise ValueError(f"n_states has more than {MOST_STATES:,} entries; try a few")
    counts = sorted(set(listed))
    if not counts:
        raise ValueError("n_states is empty; give the numbers of states to try, as range(1, 6)")
    with quietly():
        # The largest comes first, so that one too large for the data is refused at once.
        fits = {count: fit(data, family, count, **fit_options) for count in reversed(counts)}
        scores = None
        if criterion == "cv":
            refits = Refits(data, family, fit_options)
            scores = {count: held_out(refits, family, count, folds) for count in counts}
    selection = Selection(dict(sorted(fits.items())), criterion, scores)
    with needed_for(criterion.upper(), "models cannot be compared without it"):
        best = selection.best
    for note in best.notes:
        warnings.warn(note, FitWarning, stacklevel=2)
    return selection
