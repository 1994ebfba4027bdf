"""The engine on an NVIDIA GPU. Importing this module does not touch CUDA; its siblings do."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from markovia.engine.records import Rows

if TYPE_CHECKING:
    from markovia.engine.cuda.launch import Card
    from markovia.engine.cuda.residence import Resident

_INSTALL = "install markovia's extra cuda13 or cuda12, whichever the driver supports"


def card(rows: Rows, resident: "Resident | None") -> "Card":
    """The rows, moved to the GPU unless they are `resident` there."""
    require()
    from markovia.engine.cuda.launch import Card

    return Card(rows, resident and resident.table)


def resident(name: str, array: Any) -> "Resident":
    """The rows of an array that is on the GPU."""
    require()
    from markovia.engine.cuda.residence import Resident

    return Resident(name, array)


def require() -> None:
    """Refuse to go on without a GPU, or Numba's simulator of one."""
    if not find_spec("numba_cuda"):
        raise ValueError(f"device 'cuda' needs numba-cuda; {_INSTALL}, or use 'cpu'")
    import numba_cuda
    from numba import cuda

    if numba_cuda.__version__.startswith("0.30.") and not hasattr(np, "row_stack"):
        raise ValueError(
            "device 'cuda' needs a NumPy before 2.5 for numba-cuda 0.30 to compile, and this is "
            f"{np.__version__}; {_INSTALL}, or use 'cpu'"
        )
    if not cuda.is_available():
        raise ValueError(
            "device 'cuda' needs an NVIDIA GPU, and none was found; check that nvidia-smi lists "
            f"one and {_INSTALL}, or use 'cpu'"
        )
