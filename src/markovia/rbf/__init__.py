"""Small radial basis function networks, built one tuned node at a time.

The algorithms are reconstructions, after Peng, Li and Huang (2006) and Peng, Li and Irwin
(2007), made without the papers' text. `RBFRegressor` needs scikit-learn; nothing else does.
"""

from typing import TYPE_CHECKING, Any

from markovia.rbf.building import fit
from markovia.rbf.network import Network

if TYPE_CHECKING:
    from markovia.rbf.regressor import RBFRegressor as RBFRegressor

__all__ = ["Network", "fit"]


def __getattr__(name: str) -> Any:
    if name == "RBFRegressor":
        from markovia.rbf.regressor import RBFRegressor

        return RBFRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
