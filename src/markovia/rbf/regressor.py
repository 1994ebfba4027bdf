"""`fit` as a scikit-learn estimator."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from markovia.checks import Floats
from markovia.rbf.building import fit

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("RBFRegressor needs scikit-learn; run pip install scikit-learn") from error


class RBFRegressor(RegressorMixin, BaseEstimator):
    """A radial basis function network that works in pipelines and parameter searches.

    The parameters are those of `markovia.rbf.fit`, two of them under scikit-learn's names:
    `fit_intercept` is `bias`, and is on by default, and `random_state` is `rng`.

    Attributes
    ----------
    network_ : Network
        The fitted centres, widths, weights and bias.
    """

    def __init__(
        self,
        *,
        method: str = "hybrid",
        max_nodes: int = 20,
        widths: ArrayLike | None = None,
        ridge: float = 1e-6,
        fit_intercept: bool = True,
        tol: float = 0.0,
        criterion: str | None = None,
        starts: int = 1,
        pool_size: int | None = None,
        random_state: int | np.random.Generator | None = 0,
    ) -> None:
        self.method = method
        self.max_nodes = max_nodes
        self.widths = widths
        self.ridge = ridge
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.criterion = criterion
        self.starts = starts
        self.pool_size = pool_size
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Build the network from inputs (N, d) and targets (N,)."""
        X, y = validate_data(self, X, y, y_numeric=True)
        options = self.get_params()
        options["bias"], options["rng"] = options.pop("fit_intercept"), options.pop("random_state")
        self.network_ = fit(X, y, **options)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The network's output (N,) for inputs (N, d)."""
        check_is_fitted(self)
        return self.network_.predict(validate_data(self, X, reset=False))
